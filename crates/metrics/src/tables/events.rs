//! The tables `lesions`, `events` and `froc`: of any lesion, and of each finding.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use endolake_lake::Draft;
use itertools::Itertools;
use serde::Serialize;

use crate::estimate::{Estimate, FrocPoint};
use crate::judged::{JudgedFrames, batch_ranges};
use crate::measure::{Event, Lesion, Measurements, OVERLAPS};

#[derive(Default)]
pub struct EventTables {
    lesions: Vec<LesionRow>,
    events: Vec<RecordBatch>,
    froc: Vec<FrocRow>,
}

#[derive(Serialize)]
struct LesionRow {
    finding: Option<String>,
    video_id: String,
    first_frame: i64,
    last_frame: i64,
    lesion_id: Option<String>,
    class: String,
    n_frames: usize,
    found: bool,
    peak: Option<f64>,
}

#[derive(Serialize)]
struct FrocRow {
    finding: Option<String>,
    point: usize,
    threshold: f64,
    false_events_per_video: f64,
    lesion_sensitivity: f64,
    low: Option<f64>,
    high: Option<f64>,
}

impl EventTables {
    pub fn add(
        &mut self,
        frames: &JudgedFrames,
        measurements: &Measurements,
        froc: &[(FrocPoint, Estimate)],
    ) -> Result<()> {
        let Measurements { lesions, events, segments, .. } = measurements;
        self.lesions.extend(lesions.iter().map(|lesion| lesion_row(lesion, frames)));
        for range in batch_ranges(0..events.len()) {
            self.events.push(event_batch(&events[range], frames)?);
        }
        let videos = frames.timeline.count_scored(segments.iter().map(|segment| segment.video).dedup());
        let counted = lesions.iter().filter(|lesion| lesion.is_counted(frames)).count() as f64;
        let points = froc.iter().filter(|_| counted > 0.0).enumerate();
        self.froc.extend(points.map(|(index, (point, band))| {
            let band = band.interval();
            FrocRow {
                finding: frames.finding.clone(),
                point: index,
                threshold: frames.probability_of(point.threshold),
                false_events_per_video: point.false_events / videos,
                lesion_sensitivity: point.found / counted,
                low: band.map(|[low, _]| low),
                high: band.map(|[_, high]| high),
            }
        }));
        Ok(())
    }

    pub fn write(self, draft: &mut Draft) -> Result<()> {
        draft.write_rows("lesions", self.lesions)?;
        draft.write_batches("events", &self.events)?;
        draft.write_rows("froc", self.froc)
    }
}

fn lesion_row(lesion: &Lesion, frames: &JudgedFrames) -> LesionRow {
    LesionRow {
        finding: frames.finding.clone(),
        video_id: frames.timeline.video_id(lesion.video).to_owned(),
        first_frame: lesion.first_frame,
        last_frame: lesion.last_frame,
        lesion_id: lesion.id.clone(),
        class: lesion.class(frames).to_owned(),
        n_frames: lesion.runs.iter().map(|rows| frames.labelled_among(rows.clone()).count()).sum(),
        found: lesion.is_found,
        peak: lesion.peak(frames, &frames.scores),
    }
}

fn event_batch(events: &[Event], frames: &JudgedFrames) -> Result<RecordBatch> {
    let integers =
        |value: &dyn Fn(&Event) -> i64| Arc::new(Int64Array::from_iter_values(events.iter().map(value)));
    let videos = events.iter().map(|event| frames.timeline.video_id(event.video));
    let mut columns: Vec<(String, ArrayRef)> = Vec::from(
        [
            (
                "finding",
                Arc::new(StringArray::from(vec![frames.finding.as_deref(); events.len()])) as ArrayRef,
            ),
            ("video_id", Arc::new(StringArray::from_iter_values(videos))),
            ("first_frame", integers(&|event| frames.scored.frame_number[event.rows.start])),
            ("last_frame", integers(&|event| frames.scored.frame_number[event.rows.end - 1])),
            ("n_frames", integers(&|event| event.n_frames as i64)),
            ("peak", Arc::new(Float64Array::from_iter_values(events.iter().map(|event| event.peak)))),
            (
                "is_false",
                Arc::new(BooleanArray::from(events.iter().map(|event| event.is_false).collect_vec())),
            ),
        ]
        .map(|(name, column)| (name.to_owned(), column)),
    );
    for (level, percent) in OVERLAPS.iter().enumerate() {
        let matches = BooleanArray::from(events.iter().map(|event| event.matches[level]).collect_vec());
        columns.push((format!("matches_{percent}"), Arc::new(matches)));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}
