//! What a reader is shown. It needs no labels, so it covers every scored frame.

use std::collections::HashMap;
use std::ops::Range;

use crate::judged::JudgedFrames;

#[derive(Clone, Copy, Default)]
pub struct Shown {
    pub frames: f64,
    pub alerts: f64,
    /// The frames within the setting `context` of an alert.
    pub frames_to_read: f64,
}

/// Frames with no label that share their video and every column that is grouped by.
pub struct UnlabelledCell {
    pub video: Option<usize>,
    pub cluster: usize,
    /// One of its rows, to look up what they all share.
    pub row: usize,
    pub shown: Shown,
}

pub struct Burden {
    pub by_cell: Vec<Shown>,
    pub unlabelled: Vec<UnlabelledCell>,
}

impl Burden {
    pub fn new(frames: &JudgedFrames) -> Self {
        let (cells, is_read) = (&frames.cells, frames_to_read(frames));
        let add = |shown: &mut Shown, rows: Range<usize>| {
            let count = |flags: &[bool]| flags[rows.clone()].iter().filter(|flag| **flag).count() as f64;
            shown.frames += rows.len() as f64;
            shown.alerts += count(&frames.alerts);
            shown.frames_to_read += count(&is_read);
        };
        let mut burden = Self { by_cell: vec![Shown::default(); cells.cells.len()], unlabelled: Vec::new() };
        let videos = frames.timeline.videos.iter().enumerate().filter(|(_, video)| video.has_scores);
        let stills = (None, frames.scored.video_frames()..frames.scored.len());
        for (video, rows) in videos.map(|(index, video)| (Some(index), video.rows.clone())).chain([stills]) {
            let mut labelled = 0;
            for (rows, cell) in cells.runs_in(rows.clone()) {
                labelled += rows.len();
                add(&mut burden.by_cell[cell], rows);
            }
            if labelled == rows.len() {
                continue;
            }
            let (mut known, mut values) = (HashMap::new(), Vec::new());
            for row in rows.filter(|&row| cells.truths[row].is_none()) {
                let cluster =
                    video.map_or(row % cells.clusters.max(1), |video| cells.cluster_of_video[video]);
                values.clear();
                values.extend(
                    frames
                        .attributes
                        .iter()
                        .map(|attribute| attribute.column.codes()[row] as usize)
                        .chain([cluster]),
                );
                let index = known.get(&values).copied().unwrap_or(burden.unlabelled.len());
                if index == burden.unlabelled.len() {
                    known.insert(values.clone(), index);
                    burden.unlabelled.push(UnlabelledCell { video, cluster, row, shown: Shown::default() });
                }
                add(&mut burden.unlabelled[index].shown, row..row + 1);
            }
        }
        burden
    }
}

fn frames_to_read(frames: &JudgedFrames) -> Vec<bool> {
    let mut is_read = vec![false; frames.scored.len()];
    for (index, video) in frames.timeline.videos.iter().enumerate() {
        let (mut start, mut read_to) = (video.rows.start, 0);
        for run in frames.alerts[video.rows.clone()].chunk_by(|a, b| a == b) {
            if run[0] {
                let rows =
                    frames.timeline.widened(index, &(start..start + run.len()), frames.settings.context);
                is_read[rows.start.max(read_to)..rows.end].fill(true);
                read_to = rows.end;
            }
            start += run.len();
        }
    }
    is_read
}
