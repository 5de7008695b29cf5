//! The result of `sql/event_runs.sql`: which events are false, and which match a true run.

use std::ops::Range;

use anyhow::Result;
use arrow::array::RecordBatch;
use itertools::Itertools;

use super::MeasuredSegment;
use super::segments::take_rows;
use crate::judged::JudgedFrames;
use crate::sql::Query;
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
    /// The rows follow from the lengths, since the events hold every labelled frame that alerts.
    pub fn query() -> Query {
        Query::of_file("event_runs").without(&["first_frame", "last_frame"])
    }

    pub fn read(batches: &[RecordBatch], frames: &JudgedFrames) -> Result<Vec<Self>> {
        let mut events = Vec::new();
        let mut alerting =
            frames.labelled_among(0..frames.scored.video_frames()).filter(|&row| frames.alerts[row]);
        for batch in batches {
            let ([video, n_frames], [peak]) =
                (counts(batch, ["video_id", "n_frames"])?, floats(batch, ["peak"])?);
            for index in 0..batch.num_rows() {
                events.push(Self {
                    video: video[index],
                    rows: take_rows(&mut alerting, n_frames[index])?,
                    n_frames: n_frames[index],
                    peak: peak.value(index),
                    is_false: true,
                    matches: Matches::default(),
                });
            }
        }
        Ok(events)
    }

    /// Marks the events that are near a true run, and those that match one. Returns the matches of each segment.
    pub fn judge(events: &mut [Self], segments: &[MeasuredSegment], frames: &JudgedFrames) -> Vec<Matches> {
        let mut pairs = Vec::new();
        for (run, segment) in segments.iter().enumerate().filter(|(_, segment)| segment.is_lesion) {
            let reach = frames.timeline.widened(segment.video, &segment.rows, frames.settings.tolerance);
            let first = events.partition_point(|event| event.rows.end <= reach.start);
            let near = events
                .iter_mut()
                .enumerate()
                .skip(first)
                .take_while(|(_, event)| event.rows.start < reach.end);
            for (index, event) in near {
                event.is_false = false;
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
