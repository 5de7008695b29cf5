//! How a video's sequence of most probable classes differs from its true one.

use super::edit_distance::edit_distance;
use crate::judged::{JudgedFrames, Multiclass};

pub struct ClassSequence {
    pub changes: usize,
    pub true_changes: usize,
    pub edit_score: f64,
}

impl ClassSequence {
    /// For each video that has frames of one class, where the model gives one class a frame.
    pub fn of_videos(frames: &JudgedFrames) -> Vec<Option<Self>> {
        let videos = 0..frames.timeline.videos.len();
        videos.map(|video| Self::new(frames, frames.multiclass.as_ref()?, video)).collect()
    }

    fn new(frames: &JudgedFrames, multiclass: &Multiclass, video: usize) -> Option<Self> {
        let video = &frames.timeline.videos[video];
        // The predicted side, then the true one.
        let (mut runs, mut changes, mut previous_frame) = ([Vec::new(), Vec::new()], [0; 2], None);
        for (rows, cell) in frames.cells.runs_in(video.rows.clone()) {
            let Some(true_class) = multiclass.true_class(&frames.cells.cells[cell]) else { continue };
            for row in rows {
                let number = frames.scored.frame_number[row];
                let is_neighbour =
                    previous_frame.replace(number).is_some_and(|previous| number - previous <= video.max_gap);
                for (side, class) in
                    [multiclass.top_class(row).0 as usize, true_class].into_iter().enumerate()
                {
                    if runs[side].last() != Some(&class) {
                        runs[side].push(class);
                        changes[side] += usize::from(is_neighbour);
                    }
                }
            }
        }
        let longer = runs[0].len().max(runs[1].len());
        (longer > 0).then(|| Self {
            changes: changes[0],
            true_changes: changes[1],
            edit_score: 1.0 - edit_distance(&runs[0], &runs[1]) as f64 / longer as f64,
        })
    }
}
