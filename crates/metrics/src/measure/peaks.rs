//! The highest score within a lesion's reach.

use std::ops::Range;

use super::lesions::Lesion;
use crate::judged::JudgedFrames;

const BLOCK: usize = 256;

pub struct Peaks<'a> {
    frames: &'a JudgedFrames<'a>,
    scores: &'a [f64],
    /// Of each block of rows, under a tolerance so large that every lesion would otherwise look at much of its video.
    of_blocks: Vec<Option<f64>>,
}

impl<'a> Peaks<'a> {
    pub fn new(frames: &'a JudgedFrames<'a>, scores: &'a [f64]) -> Self {
        let plain = Self { frames, scores, of_blocks: Vec::new() };
        let blocks = if frames.settings.tolerance as usize > BLOCK { scores.len() / BLOCK } else { 0 };
        Self {
            of_blocks: (0..blocks).map(|block| plain.among(block * BLOCK..(block + 1) * BLOCK)).collect(),
            ..plain
        }
    }

    /// Of the labelled frames.
    pub fn of(&self, lesion: &Lesion) -> Option<f64> {
        let peak = |rows: &Range<usize>| {
            let blocks = rows.start.div_ceil(BLOCK)..rows.end / BLOCK;
            let Some(whole) = self.of_blocks.get(blocks.clone()) else { return self.among(rows.clone()) };
            let ends =
                [rows.start..blocks.start * BLOCK, blocks.end * BLOCK..rows.end].map(|rows| self.among(rows));
            whole.iter().chain(&ends).flatten().copied().reduce(f64::max)
        };
        lesion.reach.iter().filter_map(peak).reduce(f64::max)
    }

    fn among(&self, rows: Range<usize>) -> Option<f64> {
        self.frames.labelled_among(rows).map(|row| self.scores[row]).reduce(f64::max)
    }
}
