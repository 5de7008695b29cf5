//! The result of `sql/segment_metrics.sql`, placed among the frames and given its names.

use std::ops::Range;

use anyhow::{Result, ensure};
use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::definitions::SEGMENT_METRICS;
use crate::judged::JudgedFrames;
use crate::sql::columns::{counts, float_column, integers, optional};

/// Bursts are counted from each of these lengths on.
pub const BURST_LENGTHS: [usize; 4] = [1, 2, 4, 8];

pub struct MeasuredSegment {
    /// An index into the timeline's videos.
    pub video: usize,
    /// From its first frame to its last, with any unlabelled ones between.
    pub rows: Range<usize>,
    pub n_frames: usize,
    pub is_lesion: bool,
    pub summarised: bool,
    pub alerts: SegmentAlerts,
}

/// What an alert rule does in a segment.
#[derive(Default)]
pub struct SegmentAlerts {
    pub frames: usize,
    pub longest_burst: usize,
    /// For each of [`BURST_LENGTHS`].
    pub bursts: [usize; BURST_LENGTHS.len()],
    /// For each of [`SEGMENT_METRICS`].
    pub metrics: [Option<f64>; SEGMENT_METRICS.len()],
}

impl MeasuredSegment {
    pub fn read(result: &RecordBatch, frames: &JudgedFrames) -> Result<Vec<Self>> {
        let [video, n_frames, is_lesion, summarised] =
            counts(result, ["video_id", "n_frames", "is_lesion", "summarised"])?;
        let [alerts, longest_burst] = counts(result, ["alerts", "longest_burst"])?;
        let bursts = counts(result, ["bursts", "bursts_min_2", "bursts_min_4", "bursts_min_8"])?;
        let metrics: Vec<_> =
            SEGMENT_METRICS.iter().map(|metric| float_column(result, metric.name)).try_collect()?;
        let segment = |(index, rows)| Self {
            video: video[index],
            rows,
            n_frames: n_frames[index],
            is_lesion: is_lesion[index] == 1,
            summarised: summarised[index] == 1,
            alerts: SegmentAlerts {
                frames: alerts[index],
                longest_burst: longest_burst[index],
                bursts: bursts.each_ref().map(|column| column[index]),
                metrics: std::array::from_fn(|metric| optional(&metrics[metric], index)),
            },
        };
        Ok(rows_of(result, frames)?.into_iter().enumerate().map(segment).collect())
    }

    /// One of [`SEGMENT_METRICS`], if the segment counts in means and tails.
    pub fn summarised_metric(&self, metric: usize) -> Option<f64> {
        self.alerts.metrics[metric].filter(|_| self.summarised)
    }

    pub fn cluster(&self, frames: &JudgedFrames) -> usize {
        frames.cells.cluster_of_video[self.video]
    }

    /// In a video that is sampled, a frame stands for the whole step to the next.
    pub fn hours(&self, frames: &JudgedFrames) -> f64 {
        let video = &frames.timeline.videos[self.video];
        let captured = if video.has_scores { self.n_frames as f64 * video.step as f64 } else { 0.0 };
        frames.capture_rates[self.video].map_or(0.0, |rate| captured / rate / 3600.0)
    }

    pub fn class<'a>(&self, frames: &'a JudgedFrames) -> &'a str {
        frames.class_of([self.rows.clone()])
    }

    pub fn named(&self, frames: &JudgedFrames) -> Segment {
        let metrics = SEGMENT_METRICS.iter().zip(self.alerts.metrics);
        Segment {
            video_id: frames.timeline.video_id(self.video).to_owned(),
            first_frame: frames.scored.frame_number[self.rows.start],
            last_frame: frames.scored.frame_number[self.rows.end - 1],
            n_frames: self.n_frames,
            is_lesion: self.is_lesion,
            class: self.class(frames).to_owned(),
            summarised: self.summarised,
            alerts: self.alerts.frames,
            bursts: self.alerts.bursts[0],
            longest_burst: self.alerts.longest_burst,
            metrics: metrics.map(|(metric, value)| (metric.name.to_owned(), value.into())).collect(),
        }
    }
}

/// A segment as summaries and comparisons store it: a row of `segments` without its attributes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub video_id: String,
    pub first_frame: i64,
    pub last_frame: i64,
    pub n_frames: usize,
    pub is_lesion: bool,
    pub class: String,
    pub summarised: bool,
    pub alerts: usize,
    pub bursts: usize,
    pub longest_burst: usize,
    #[serde(flatten)]
    metrics: Map<String, Value>,
}

impl Segment {
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name)?.as_f64()
    }

    pub fn is_missed(&self) -> bool {
        self.is_lesion && self.alerts == 0
    }
}

/// For each row of a result, the rows from its `first_frame` to its `last_frame`.
pub(super) fn rows_of(result: &RecordBatch, frames: &JudgedFrames) -> Result<Vec<Range<usize>>> {
    let ([video], [first, last]) =
        (counts(result, ["video_id"])?, integers(result, ["first_frame", "last_frame"])?);
    let rows = (0..result.num_rows())
        .map(|row| frames.timeline.rows_of_frames(video[row], first[row], last[row]))
        .collect_vec();
    ensure!(!rows.iter().any(Range::is_empty), "a query gave frames that are not there");
    Ok(rows)
}
