//! Scored frames with their labels, in columns: what an evaluation takes, from files or from the lake.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;

use crate::frames::video_frame_key;

/// Rows are sorted by video id and then frame number, with the stills last. No frame repeats.
/// Every column has one entry a row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scored {
    /// Absent for a still. Its values are sorted, so codes ascend too.
    pub video: Coded<String>,
    /// 0 for a still.
    pub frame_number: Vec<i64>,
    /// The `frame_key` of each still, in the order of their rows.
    pub still_keys: Vec<String>,
    pub patient: Coded<String>,
    /// A frame's sorted class names; absent when it has no label.
    pub labels: Coded<Vec<String>>,
    pub p_lesion: Vec<f64>,
    /// Ranks frames where `p_lesion` saturates.
    pub lesion_logit: Option<Vec<f64>>,
    pub class_scores: Option<ClassScores>,
    pub ood_score: Option<Vec<f64>>,
    pub is_ood: Option<Vec<bool>>,
    /// Further columns to group by, `split` among them.
    pub attributes: Vec<(String, Coded<String>)>,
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

    /// The count of rows that belong to videos, which come first.
    pub fn video_frames(&self) -> usize {
        self.len() - self.still_keys.len()
    }

    pub fn frame_key(&self, row: usize) -> String {
        match self.video.get(row) {
            Some(video) => video_frame_key(video, self.frame_number[row]),
            None => self.still_keys[row - self.video_frames()].clone(),
        }
    }
}

/// A column of few distinct values, each stored once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coded<T> {
    pub values: Vec<T>,
    /// An index into `values`, or [`ABSENT`]. Patients, splits and boxes have no codes where they have no values.
    pub codes: Vec<u32>,
}

pub const ABSENT: u32 = u32::MAX;

impl<T> Coded<T> {
    pub fn get(&self, row: usize) -> Option<&T> {
        self.values.get(*self.codes.get(row)? as usize)
    }
}

/// Gives each distinct value the next code.
#[derive(Default)]
pub struct Dictionary<T> {
    pub values: Vec<T>,
    codes: HashMap<T, u32>,
}

impl<T: Eq + Hash> Dictionary<T> {
    pub fn code<Q>(&mut self, value: &Q) -> u32
    where
        Q: ?Sized + Eq + Hash + ToOwned<Owned = T>,
        T: Borrow<Q>,
    {
        self.codes.get(value).copied().unwrap_or_else(|| {
            self.values.push(value.to_owned());
            self.codes.insert(value.to_owned(), self.values.len() as u32 - 1);
            self.values.len() as u32 - 1
        })
    }
}

/// Builds a [`Coded`] column a row at a time; values keep the order in which they first came.
#[derive(Default)]
pub struct Coder<T> {
    dictionary: Dictionary<T>,
    codes: Vec<u32>,
}

impl<T: Clone + Eq + Hash> Coder<T> {
    pub fn push(&mut self, value: Option<&T>) {
        self.codes.push(value.map_or(ABSENT, |value| self.dictionary.code(value)));
    }

    pub fn finish(self) -> Coded<T> {
        Coded { values: self.dictionary.values, codes: self.codes }
    }
}
