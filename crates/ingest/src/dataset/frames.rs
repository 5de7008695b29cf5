//! A dataset's frames, held in columns. A [`Frame`] takes ten times the memory, so one is made only when needed.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};
use endolake_frames::{ABSENT, Dictionary, Frame, Unit};
use serde::{Serialize, Serializer};

use super::numbering::Numbering;
use crate::frame_table::{FrameTable, VIDEO_OF_STILL};
use crate::pixels::in_video;

pub struct DatasetFrames {
    pub table: FrameTable,
    /// The rows of `table` that belong to the dataset, in order.
    pub rows: Vec<usize>,
    /// By row. At first, the first of the splits that the files give.
    pub splits: Dictionary<String>,
    pub files: Vec<PixelFile>,
    /// By row, an index into `files`. The rows past its end have no pixels.
    pub file_of_row: Vec<u32>,
    /// The number of a video file's first frame.
    pub first_frame: i64,
}

/// An image or a video.
pub struct PixelFile {
    pub source: String,
    pub member: Option<String>,
    /// `None` when it cannot be read.
    pub content_hash: Option<String>,
    /// `None` for an image.
    pub numbering: Option<Numbering>,
}

impl DatasetFrames {
    pub fn file(&self, row: usize) -> Option<&PixelFile> {
        self.file_of_row.get(row).map(|file| &self.files[*file as usize])
    }

    /// The video that a frame comes from. A still may have one, without a place in it.
    pub fn video_of(&self, row: usize) -> Option<&str> {
        let of_still = || self.table.attributes.iter().find(|(name, _)| name == VIDEO_OF_STILL)?.1.get(row);
        self.table.keys.video.get(row).or_else(of_still)
    }

    pub fn labels(&self, row: usize) -> Vec<&str> {
        self.table.labels.get(row).unwrap_or_default()
    }

    /// How many of the dataset's frames have each class.
    pub fn class_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for (classes, count) in self
            .table
            .labels
            .values()
            .into_iter()
            .zip(self.counts(self.table.labels.codes(), self.table.labels.value_count()))
        {
            classes
                .into_iter()
                .filter(|_| count > 0)
                .for_each(|class| *counts.entry(class).or_default() += count);
        }
        counts
    }

    pub fn split_counts(&self) -> BTreeMap<String, usize> {
        let counts = self.counts(self.splits.codes(), self.splits.value_count());
        self.splits.values().into_iter().zip(counts).filter(|(_, count)| *count > 0).collect()
    }

    fn counts(&self, codes: &[u32], value_count: usize) -> Vec<usize> {
        let mut counts = vec![0; value_count];
        for code in self.rows.iter().filter_map(|row| codes.get(*row)).filter(|code| **code != ABSENT) {
            counts[*code as usize] += 1;
        }
        counts
    }

    pub fn frame(&self, row: usize) -> Frame {
        let FrameTable { keys, patient, attributes, .. } = &self.table;
        let is_in_video = !keys.is_still(row);
        let attributes = attributes.iter().filter(|(name, _)| !(is_in_video && name == VIDEO_OF_STILL));
        let mut frame = Frame {
            frame_key: keys.key(row),
            path: Some(keys.path(row)).filter(|path| !path.is_empty()).map(str::to_owned),
            video_id: keys.video.get(row).map(str::to_owned),
            frame_number: is_in_video.then_some(keys.frame[row]),
            patient_id: patient.get(row).map(str::to_owned),
            labels: self.labels(row).into_iter().map(str::to_owned).collect(),
            split: self.splits.get(row).map(str::to_owned),
            attributes: attributes
                .filter_map(|(name, column)| Some((name.clone(), column.get(row)?.to_owned())))
                .collect(),
            ..Frame::default()
        };
        if let Some(PixelFile { source, member, content_hash, numbering }) = self.file(row) {
            let index =
                numbering.as_ref().map(|numbering| numbering.index(keys.frame[row] - self.first_frame));
            let place = |text: &Option<String>| match index {
                Some(index) => Some(in_video(text.as_deref().unwrap_or_default(), index)),
                None => text.clone(),
            };
            frame.source = Some(source.clone());
            (frame.source_member, frame.content_hash) = (place(member), place(content_hash));
        }
        frame
    }

    pub fn iter(&self) -> impl Iterator<Item = Frame> {
        self.rows.iter().map(|row| self.frame(*row))
    }

    pub fn check_keys_are_distinct(&self) -> Result<()> {
        let keys = &self.table.keys;
        let stills: HashSet<&str> =
            self.rows.iter().filter(|row| keys.is_still(**row)).map(|row| keys.path(*row)).collect();
        let mut of_videos = self
            .rows
            .iter()
            .filter(|row| !stills.is_empty() && !keys.is_still(**row))
            .map(|row| keys.key(*row));
        match of_videos.find(|key| stills.contains(key.as_str())) {
            Some(key) => {
                bail!("`{key}` is both the path of a still and a frame of a video; rename the still")
            }
            None => Ok(()),
        }
    }

    /// Gives a frame without a patient that of its video.
    pub fn share_patients(&mut self) {
        if !self.table.patient.has_values() {
            return;
        }
        let mut patients = self.table.patient.to_builder();
        let mut patient_of_video = HashMap::new();
        let in_videos = || self.rows.iter().filter_map(|&row| Some((row, self.video_of(row)?)));
        for (row, video) in in_videos().filter(|(row, _)| patients.codes[*row] != ABSENT) {
            patient_of_video.entry(video).or_insert(patients.codes[row]);
        }
        for (row, video) in in_videos() {
            if patients.codes[row] == ABSENT {
                patients.codes[row] = patient_of_video.get(video).copied().unwrap_or(ABSENT);
            }
        }
        self.table.patient = patients.finish();
    }

    /// Into the stored order: by [`Unit`], then by frame number or key.
    pub fn sort(&mut self) {
        let keys = &self.table.keys;
        self.rows.sort_by_key(|&row| (keys.video.codes()[row], keys.frame[row]));
        let first_still = self.rows.partition_point(|row| !keys.is_still(*row));
        self.rows[first_still..].sort_by_cached_key(|&row| {
            let key = keys.key(row);
            (Unit::of_still(&key), key)
        });
    }
}

impl Serialize for DatasetFrames {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}
