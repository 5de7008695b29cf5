//! Scored frames with their labels, in columns: what an evaluation takes, from files or from the lake.

use std::fmt;

use crate::Dictionary;
use crate::frame::write_video_frame_key;

/// Rows are sorted by video id and then frame number, with the stills last. No frame repeats.
/// Every column has one entry a row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scored {
    /// Absent for a still. Its values are sorted, so codes ascend too.
    pub video: Dictionary<String>,
    /// 0 for a still.
    pub frame_number: Vec<i64>,
    /// The `frame_key` of each still, in the order of their rows.
    pub still_keys: Vec<String>,
    pub patient: Dictionary<String>,
    /// A frame's sorted class names; absent when it has no label.
    pub labels: Dictionary<Vec<String>>,
    pub p_lesion: Vec<f64>,
    /// Ranks frames where `p_lesion` saturates.
    pub lesion_logit: Option<Vec<f64>>,
    pub class_scores: Option<ClassScores>,
    pub ood_score: Option<Vec<f64>>,
    pub is_ood: Option<Vec<bool>>,
    /// Further columns to group by, `split` among them.
    pub attributes: Vec<(String, Dictionary<String>)>,
    /// What a reader of the results should know about this input.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassScores {
    pub classes: Vec<String>,
    /// Row-major, one column a class.
    pub probabilities: Vec<f64>,
}

impl Scored {
    pub fn len(&self) -> usize {
        self.p_lesion.len()
    }

    pub fn is_empty(&self) -> bool {
        self.p_lesion.is_empty()
    }

    /// The count of rows that belong to videos, which come first.
    pub fn video_frames(&self) -> usize {
        self.len() - self.still_keys.len()
    }

    pub fn frame_key(&self, row: usize) -> String {
        fmt::from_fn(|out| self.write_frame_key(row, out)).to_string()
    }

    pub fn write_frame_key(&self, row: usize, out: &mut impl fmt::Write) -> fmt::Result {
        match self.video.get(row) {
            Some(video) => write_video_frame_key(video, self.frame_number[row], out),
            None => out.write_str(&self.still_keys[row - self.video_frames()]),
        }
    }
}
