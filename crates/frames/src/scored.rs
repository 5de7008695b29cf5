//! Scored frames with their labels, in columns: what an evaluation takes, from files or from the lake.

use std::ops::Range;
use std::{fmt, mem};

use crate::frame::write_video_frame_key;
use crate::{Boxes, Checks, Descriptors, Dictionary, Unscored};

/// The attribute whose values tell a video's lesions apart.
pub const LESION_ID: &str = "lesion_id";
/// The attribute with a frame's split. A frame that is in several has them joined by `+`.
pub const SPLIT: &str = "split";
/// The attribute with the frames that the capsule took each second, where videos differ in that.
pub const CAPTURE_RATE: &str = "capture_rate";
/// The attribute with the video that a still was taken from.
pub const SOURCE_VIDEO: &str = "source_video";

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
    /// The model's own scores, where those above are smoothed.
    pub raw: Option<ScoreSet>,
    /// Only a detector has these. They take every box, while on a frame with true boxes the scores above take only
    /// those in the right place.
    pub shown: Option<ScoreSet>,
    pub boxes: Option<Boxes>,
    /// The model gave classes and no probabilities, so every score is 1 or 0.
    pub has_hard_labels: bool,
    /// The scores were float32, and are now the decimals that are printed for those.
    pub were_float32: bool,
    pub ood_score: Option<Vec<f64>>,
    pub is_ood: Option<Vec<bool>>,
    pub descriptors: Descriptors,
    /// Further columns to group by, `split` among them.
    pub attributes: Vec<(String, Dictionary<String>)>,
    pub unscored: Unscored,
    /// Those that were raised on the way to these frames.
    pub checks: Checks,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassScores {
    pub classes: Vec<String>,
    /// For each class, its probability in each row.
    pub columns: Vec<Vec<f64>>,
    /// Each class is scored on its own, so a row need not add up to 1.
    pub is_multi_label: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScoreSet {
    pub p_lesion: Vec<f64>,
    pub class_scores: Option<ClassScores>,
}

impl ClassScores {
    pub fn new(classes: Vec<String>, is_multi_label: bool) -> Self {
        Self { columns: vec![Vec::new(); classes.len()], classes, is_multi_label }
    }

    pub fn column(&self, class: &str) -> Option<&[f64]> {
        Some(&self.columns[self.classes.iter().position(|other| other == class)?])
    }

    pub fn push_row(&mut self, probabilities: &[f64]) {
        self.columns.iter_mut().zip(probabilities).for_each(|(column, value)| column.push(*value));
    }
}

impl Scored {
    pub fn len(&self) -> usize {
        self.p_lesion.len()
    }

    pub fn is_empty(&self) -> bool {
        self.p_lesion.is_empty()
    }

    /// A copy of the scores that are judged.
    pub fn score_set(&self) -> ScoreSet {
        ScoreSet { p_lesion: self.p_lesion.clone(), class_scores: self.class_scores.clone() }
    }

    /// Puts other scores in the place of those that are judged, and returns those.
    pub fn replace_scores(&mut self, scores: ScoreSet) -> ScoreSet {
        ScoreSet {
            p_lesion: mem::replace(&mut self.p_lesion, scores.p_lesion),
            class_scores: mem::replace(&mut self.class_scores, scores.class_scores),
        }
    }

    pub fn is_of_detector(&self) -> bool {
        self.shown.is_some()
    }

    /// The count of rows that belong to videos, which come first.
    pub fn video_frames(&self) -> usize {
        self.len() - self.still_keys.len()
    }

    pub fn attribute(&self, name: &str) -> Option<&Dictionary<String>> {
        self.attributes.iter().find(|(other, _)| other == name).map(|(_, column)| column)
    }

    /// Each video's name and rows.
    pub fn videos(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        let (codes, mut end) = (&self.video.codes()[..self.video_frames()], 0);
        std::iter::from_fn(move || {
            let (start, code) = (end, *codes.get(end)?);
            end += codes[start..].partition_point(|other| *other == code);
            Some((self.video.value(code)?, start..end))
        })
    }

    /// The video of a frame, or the one that a still was taken from. A dataset calls that attribute `video_id`.
    pub fn source_video(&self, row: usize) -> Option<&str> {
        self.video.get(row).or_else(|| self.attribute(SOURCE_VIDEO).or(self.attribute("video_id"))?.get(row))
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
