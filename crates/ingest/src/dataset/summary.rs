//! What a dataset's manifest says of it.

use std::collections::BTreeMap;

use endolake_frames::{ABSENT, Checks, ClassRoles, Reading};
use endolake_io::text;
use serde::{Deserialize, Serialize};

use super::frames::DatasetFrames;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetSummary {
    /// Stills included.
    pub frames: usize,
    pub videos: usize,
    pub stills: usize,
    pub frames_with_pixels: usize,
    pub unlabelled: usize,
    pub rejects: usize,
    pub classes: BTreeMap<String, usize>,
    pub splits: BTreeMap<String, usize>,
    /// How many there are, if its `test` is one of several folds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<usize>,
    /// As the user listed them: empty means the names that start with "normal".
    pub normal: Vec<String>,
    /// As the user listed them: empty means every class that is not normal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lesion: Vec<String>,
    pub capture_rate: Option<f64>,
    pub allow_leakage: bool,
    /// How its tables were read when it was first stored. No part of its id, which a table saved another way must share.
    #[serde(skip_serializing_if = "Reading::is_empty")]
    pub reading: Reading,
    #[serde(flatten)]
    pub checks: Checks,
}

impl DatasetSummary {
    pub fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }

    pub(super) fn add(&mut self, frames: &DatasetFrames) {
        let (keys, labels) = (&frames.table.keys, frames.table.labels.codes());
        let count =
            |is_counted: &dyn Fn(usize) -> bool| frames.rows.iter().filter(|row| is_counted(**row)).count();
        let runs = frames.rows.chunk_by(|a, b| keys.video.codes()[*a] == keys.video.codes()[*b]);
        self.frames += frames.rows.len();
        self.videos += runs.filter(|rows| !keys.is_still(rows[0])).count();
        self.stills += count(&|row| keys.is_still(row));
        self.frames_with_pixels += count(&|row| frames.file(row).is_some());
        self.unlabelled += count(&|row| labels[row] == ABSENT);
        frames
            .class_counts()
            .into_iter()
            .for_each(|(class, more)| *self.classes.entry(class).or_default() += more);
        frames
            .split_counts()
            .into_iter()
            .for_each(|(split, more)| *self.splits.entry(split).or_default() += more);
    }

    /// "59 frames (3 videos, 0 stills), 3 classes; test 12, train 47"
    pub fn describe(&self) -> String {
        let splits = self
            .splits
            .iter()
            .map(|(split, count)| format!("{split} {}", indicatif::HumanCount(*count as u64)));
        let pixels = match self.frames_with_pixels {
            0 => ", no pixels".to_owned(),
            some if some < self.frames => format!(", pixels for {}", indicatif::HumanCount(some as u64)),
            _ => String::new(),
        };
        format!(
            "{} ({}, {}), {}{pixels}; {}",
            text::count(self.frames, "frame"),
            text::count(self.videos, "video"),
            text::count(self.stills, "still"),
            text::count(self.classes.len(), "class"),
            splits.collect::<Vec<_>>().join(", ")
        )
    }
}
