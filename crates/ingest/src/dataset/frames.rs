//! A dataset's frames, held in columns. A [`Frame`] takes ten times the memory, so one is made only when needed.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};
use endolake_frames::{ABSENT, Dictionary, Frame, Unit};
use serde::{Deserialize, Serialize};

use super::numbering::Numbering;
use crate::meaning::frame_table::{FrameTable, VIDEO_OF_STILL};
use crate::pixels::in_video;

pub struct DatasetFrames {
    pub table: FrameTable,
    /// The rows of `table` that belong to the dataset, in order.
    pub rows: Vec<usize>,
    /// The other rows that have a label: frames that cannot be read or are not sampled, and intervals with such frames.
    pub left_out: Vec<usize>,
    /// By row. At first, the first of the splits that the files give.
    pub splits: Dictionary<String>,
    pub files: Vec<PixelFile>,
    /// By row, an index into `files`. The rows past its end have no pixels.
    pub file_of_row: Vec<u32>,
    /// The number of a video file's first frame.
    pub first_frame: i64,
}

/// A row of `left_out_labels`.
#[derive(Serialize, Deserialize)]
pub struct LeftOutLabel {
    pub frame_key: String,
    pub video_id: Option<String>,
    pub first_frame: Option<i64>,
    pub last_frame: Option<i64>,
    pub patient_id: Option<String>,
    pub labels: Vec<String>,
    pub split: Option<String>,
    pub attributes: BTreeMap<String, String>,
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
        let of_still = || self.table.named(VIDEO_OF_STILL)?.get(row);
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
        let keys = &self.table.keys;
        let mut frame = Frame { split: self.splits.get(row).map(str::to_owned), ..self.table.frame(row) };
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

    /// Each takes its split and patient from a frame near it, if its video has one. The rows are sorted.
    pub fn left_out_labels(&self) -> impl Iterator<Item = LeftOutLabel> {
        let (keys, patients) = (&self.table.keys, &self.table.patient);
        let place = |row: usize| (keys.video.codes()[row], keys.frame[row]);
        self.left_out.iter().filter(|row| !self.labels(**row).is_empty()).map(move |&row| {
            let next = self.rows.partition_point(|other| place(*other) < place(row));
            let near =
                [next, next.wrapping_sub(1)].into_iter().filter_map(|index| self.rows.get(index).copied());
            let near = near
                .into_iter()
                .find(|other| !keys.is_still(row) && place(*other).0 == place(row).0)
                .unwrap_or(row);
            let Frame { frame_key, video_id, frame_number, patient_id, labels, attributes, .. } =
                self.table.frame(row);
            LeftOutLabel {
                frame_key,
                video_id,
                first_frame: frame_number,
                last_frame: frame_number.map(|_| keys.last(row)),
                patient_id: patient_id.or(patients.get(near).map(str::to_owned)),
                labels,
                split: self.splits.get(near).map(str::to_owned),
                attributes,
            }
        })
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
        self.left_out.sort_by_key(|&row| (keys.video.codes()[row], keys.frame[row]));
        let first_still = self.rows.partition_point(|row| !keys.is_still(*row));
        self.rows[first_still..].sort_by_cached_key(|&row| {
            let key = keys.key(row);
            (Unit::of_still(&key), key)
        });
    }
}
