//! A dataset's frames as the stages see them. The fields are the columns of the `frames` table.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const TRAIN: &str = "train";
pub const VALIDATION: &str = "validation";
pub const TEST: &str = "test";

/// Changing this would make every lake infer its stills again.
const STILL_BUCKETS: u8 = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// [`video_frame_key`] for a frame of a video, the path for a still.
    pub frame_key: String,
    /// As the user's table or folder names it, with forward slashes.
    pub path: Option<String>,
    pub video_id: Option<String>,
    pub frame_number: Option<i64>,
    pub patient_id: Option<String>,
    /// Sorted class names; empty when the frame has no label.
    pub labels: Vec<String>,
    pub split: Option<String>,
    pub attributes: BTreeMap<String, String>,
    /// Absolute path or URL of the image, archive or video that holds the pixels.
    pub source: Option<String>,
    /// Where in `source` the pixels are, when it holds more than one frame.
    pub source_member: Option<String>,
    /// Changes whenever the pixels do. `None` in a dataset of metadata alone.
    pub content_hash: Option<String>,
}

/// A part ends with the first video that takes it to this many frames.
const PART_FRAMES: usize = 1 << 19;

/// `ENDOLAKE_PART_FRAMES` lets a small input be read and judged in many parts.
pub fn part_frames() -> usize {
    std::env::var("ENDOLAKE_PART_FRAMES")
        .ok()
        .and_then(|frames| frames.parse().ok())
        .filter(|frames| *frames > 0)
        .unwrap_or(PART_FRAMES)
}

/// The unit of work: a video, or one of a few stable buckets of stills.
/// A dataset is stored in the order of its units, then by frame number or key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Video(String),
    Stills(u8),
}

impl Frame {
    pub fn unit(&self) -> Unit {
        self.video_id.clone().map_or_else(|| Unit::of_still(&self.frame_key), Unit::Video)
    }

    pub fn has_pixels(&self) -> bool {
        self.content_hash.is_some()
    }
}

impl Unit {
    pub fn of_still(frame_key: &str) -> Self {
        Self::Stills(Sha256::digest(frame_key)[0] % STILL_BUCKETS)
    }
}

/// Our name for `train`, `val` and the like.
pub fn usual_split(word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().as_str() {
        "train" | "training" => Some(TRAIN),
        "val" | "valid" | "validation" => Some(VALIDATION),
        "test" | "testing" => Some(TEST),
        _ => None,
    }
}

pub fn split_name(word: &str) -> String {
    usual_split(word).unwrap_or(word).to_owned()
}

pub fn video_frame_key(video_id: &str, frame_number: i64) -> String {
    fmt::from_fn(|out| write_video_frame_key(video_id, frame_number, out)).to_string()
}

pub(crate) fn write_video_frame_key(
    video_id: &str,
    frame_number: i64,
    out: &mut impl fmt::Write,
) -> fmt::Result {
    write!(out, "{video_id}_{frame_number}")
}

/// Whether sorted frame numbers skip none. Their two ends tell, which spares a look at each.
pub fn is_dense(numbers: &[i64]) -> bool {
    let ends = numbers.first().zip(numbers.last());
    ends.is_some_and(|(first, last)| last.abs_diff(*first) == numbers.len() as u64 - 1)
}

/// Between sorted frame numbers: the smallest on a tie, and 1 for a lone frame.
pub fn most_common_step(numbers: &[i64]) -> i64 {
    if is_dense(numbers) {
        return 1;
    }
    let mut counts = BTreeMap::new();
    let steps = numbers.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
    for (length, step) in steps.dedup_with_count() {
        *counts.entry(step).or_insert(0) += length;
    }
    let most_common = counts.into_iter().max_by_key(|&(step, count)| (count, Reverse(step)));
    most_common.map_or(1, |(step, _)| step)
}
