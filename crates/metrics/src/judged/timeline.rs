//! Where the videos and their gaps lie among the scored frames.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use endolake_frames::Scored;
use itertools::Itertools;
use rayon::prelude::*;

use crate::settings::MaxGap;

const ROWS_PER_PART: usize = 1 << 17;
const STILLS_PER_STEP: usize = 1 << 14;

pub struct Video {
    pub rows: Range<usize>,
    /// The most common step between its scored frames.
    pub step: i64,
    pub max_gap: i64,
}

pub struct Timeline<'a> {
    scored: &'a Scored,
    pub videos: Vec<Video>,
    /// Rows of one video with no gap. A rule starts afresh in each.
    pub stretches: Vec<Range<usize>>,
}

impl<'a> Timeline<'a> {
    pub fn new(scored: &'a Scored, max_gap: MaxGap) -> Self {
        let codes = &scored.video.codes()[..scored.video_frames()];
        let mut rows_of_videos = Vec::new();
        let mut start = 0;
        while let Some(code) = codes.get(start) {
            let end = start + codes[start..].partition_point(|other| other == code);
            rows_of_videos.push(start..end);
            start = end;
        }
        let lay_out = |rows: Range<usize>| {
            let numbers = &scored.frame_number[rows.clone()];
            let step = most_common_step(numbers);
            let max_gap = match max_gap {
                MaxGap::Auto => step,
                MaxGap::Unlimited => i64::MAX,
                MaxGap::Frames(frames) => frames,
            };
            let (mut stretches, mut row) = (Vec::new(), rows.start);
            for stretch in numbers.chunk_by(|a, b| b.saturating_sub(*a) <= max_gap) {
                stretches.push(row..row + stretch.len());
                row += stretch.len();
            }
            (Video { rows, step, max_gap }, stretches)
        };
        let (videos, stretches): (Vec<_>, Vec<_>) = rows_of_videos.into_par_iter().map(lay_out).unzip();
        Self { scored, videos, stretches: stretches.concat() }
    }

    pub fn video_id(&self, video: usize) -> &'a str {
        self.scored.video.get(self.videos[video].rows.start).unwrap_or_default()
    }

    /// The stretches among rows that hold whole videos.
    pub fn stretches_in(&self, rows: &Range<usize>) -> &[Range<usize>] {
        let first_from = |row| self.stretches.partition_point(|stretch| stretch.start < row);
        &self.stretches[first_from(rows.start)..first_from(rows.end)]
    }

    /// All rows in parts of whole videos, and of stills. No window reaches across videos, so parts are worked on alone.
    pub fn parts(&self) -> Vec<Range<usize>> {
        let (stills_start, len) = (self.scored.video_frames(), self.scored.len());
        let still_ends =
            (stills_start..len).step_by(STILLS_PER_STEP).map(|start| len.min(start + STILLS_PER_STEP));
        let (mut parts, mut start) = (Vec::new(), 0);
        for end in self.videos.iter().map(|video| video.rows.end).chain(still_ends) {
            if end - start >= ROWS_PER_PART || end == len {
                parts.push(start..end);
                start = end;
            }
        }
        parts
    }
}

/// The smallest on a tie, and 1 for a lone frame.
pub fn most_common_step(numbers: &[i64]) -> i64 {
    let mut counts = BTreeMap::new();
    let steps = numbers.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
    for (length, step) in steps.dedup_with_count() {
        *counts.entry(step).or_insert(0) += length;
    }
    let most_common = counts.into_iter().max_by_key(|&(step, count)| (count, Reverse(step)));
    most_common.map_or(1, |(step, _)| step)
}
