//! The result of `sql/events.sql`, and the greedy matching of those events with the true runs.

use std::ops::Range;

use anyhow::Result;
use arrow::array::RecordBatch;
use itertools::Itertools;

use super::segments::{MeasuredSegment, rows_of};
use crate::judged::JudgedFrames;
use crate::sql::columns::{counts, floats};

/// The least IoU of a match, in percent.
pub const OVERLAPS: [usize; 5] = [10, 25, 50, 75, 95];

/// For each of [`OVERLAPS`], whether an event or a true run has a match.
pub type Matches = [bool; OVERLAPS.len()];

pub struct Event {
    /// An index into the timeline's videos.
    pub video: usize,
    /// From its first frame to its last, with any unlabelled ones between.
    pub rows: Range<usize>,
    pub n_frames: usize,
    pub peak: f64,
    pub is_false: bool,
    pub matches: Matches,
}

/// A burst of alerts on normal frames.
#[derive(Clone)]
pub struct FalseAlarm {
    pub rows: Range<usize>,
    pub n_frames: usize,
}

impl Event {
    pub fn read(result: &RecordBatch, frames: &JudgedFrames) -> Result<Vec<Self>> {
        let ([video, n_frames, is_false], [peak]) =
            (counts(result, ["video_id", "n_frames", "is_false"])?, floats(result, ["peak"])?);
        let event = |(index, rows)| Self {
            video: video[index],
            rows,
            n_frames: n_frames[index],
            peak: peak.value(index),
            is_false: is_false[index] == 1,
            matches: Matches::default(),
        };
        Ok(rows_of(result, frames)?.into_iter().enumerate().map(event).collect())
    }

    /// Marks the events that match a true run. Returns the matches of each segment.
    pub fn match_true_runs(
        events: &mut [Self],
        segments: &[MeasuredSegment],
        frames: &JudgedFrames,
    ) -> Vec<Matches> {
        let mut pairs = Vec::new();
        for (run, segment) in segments.iter().enumerate().filter(|(_, segment)| segment.is_lesion) {
            let first = events.partition_point(|event| event.rows.end <= segment.rows.start);
            for (index, event) in
                (first..).zip(&events[first..]).take_while(|(_, event)| event.rows.start < segment.rows.end)
            {
                let shared = event.rows.start.max(segment.rows.start)..event.rows.end.min(segment.rows.end);
                let both = frames.labelled_among(shared).count();
                pairs.push(Overlap {
                    event: index,
                    run,
                    both,
                    either: event.n_frames + segment.n_frames - both,
                });
            }
        }
        // In this order, each event meets the best run that is still free first.
        pairs.sort_by(|a, b| {
            let by_iou = (b.both * a.either).cmp(&(a.both * b.either));
            let by_peak = events[b.event].peak.total_cmp(&events[a.event].peak);
            by_peak.then(a.event.cmp(&b.event)).then(by_iou).then(a.run.cmp(&b.run))
        });
        let mut run_matches = vec![Matches::default(); segments.len()];
        for (level, percent) in OVERLAPS.into_iter().enumerate() {
            for pair in pairs.iter().filter(|pair| 100 * pair.both >= percent * pair.either) {
                let (event, run) =
                    (&mut events[pair.event].matches[level], &mut run_matches[pair.run][level]);
                if !*event && !*run {
                    (*event, *run) = (true, true);
                }
            }
        }
        run_matches
    }

    /// Its stretches of normal frames.
    pub fn false_alarms(&self, frames: &JudgedFrames) -> Vec<FalseAlarm> {
        let by_truth = frames.labelled_among(self.rows.clone()).chunk_by(|&row| frames.cells.truths[row]);
        let normal = by_truth.into_iter().filter(|(truth, _)| *truth == Some(false));
        let alarm =
            |rows: Vec<usize>| FalseAlarm { rows: rows[0]..rows[rows.len() - 1] + 1, n_frames: rows.len() };
        normal.map(|(_, rows)| alarm(rows.collect())).collect()
    }
}

/// Labelled frames that an event and a true run have.
struct Overlap {
    event: usize,
    run: usize,
    both: usize,
    either: usize,
}
