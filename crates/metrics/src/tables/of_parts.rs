//! The tables whose rows each belong to one video. Every part writes a file of each.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use endolake_frames::{coalesce_ranges, named_columns};
use endolake_lake::Draft;
use itertools::Itertools;

use super::video_counts::video_counts;
use super::{boxes, evaluated_frames};
use crate::judged::JudgedFrames;
use crate::measure::{Lesion, Measurements, OVERLAPS, Peaks};
use crate::sql::Results;
use crate::sql::columns::{counts, integers, with_column};

/// One problem's rows, each with the name of its table.
pub struct PartTables(Vec<(&'static str, RecordBatch)>);

impl PartTables {
    pub fn new(frames: &JudgedFrames, measurements: &Measurements, results: &mut Results) -> Result<Self> {
        let mut tables = Vec::new();
        if frames.problem.finding.is_none() {
            tables.push(("alert_events", alert_events(frames, results)?));
            tables.push(("segments", segments(frames, results)?));
        }
        if frames.problem.judges_lesions() && frames.study.has_labels {
            tables.push(("lesions", lesions(frames, &measurements.lesions)?));
            tables.push(("events", events(frames, measurements, results)?));
            tables.extend(
                frames
                    .problem
                    .is_of_detector
                    .then(|| misplaced_alerts(frames))
                    .transpose()?
                    .map(|rows| ("misplaced_alerts", rows)),
            );
        }
        Ok(Self(tables))
    }

    /// `frames` are judged for any lesion.
    pub fn write(
        of_problems: impl Iterator<Item = Self>,
        frames: &JudgedFrames,
        draft: &mut Draft,
    ) -> Result<()> {
        evaluated_frames::write(frames, draft)?;
        boxes::write(frames, draft)?;
        let batches =
            of_problems.flat_map(|tables| tables.0).filter(|(_, rows)| rows.num_rows() > 0).into_group_map();
        for (table, batches) in batches.into_iter().sorted_by_key(|(table, _)| *table) {
            draft.write_batches(table, &batches)?;
        }
        draft.write_rows("video_counts", video_counts(frames))?;
        draft.write_rows(
            "label_runs",
            frames.scored.unscored.label_runs.iter().filter(|_| frames.study.has_labels),
        )
    }
}

/// The rows of the table `segments`. The study must want its tables.
pub fn segments(frames: &JudgedFrames, results: &mut Results) -> Result<RecordBatch> {
    let mut segments = named(&results.of("segments")?, frames)?;
    segments.remove_column(segments.schema().index_of("evaluation")?);
    Ok(segments)
}

pub(super) fn events(
    frames: &JudgedFrames,
    measurements: &Measurements,
    results: &mut Results,
) -> Result<RecordBatch> {
    let matches = OVERLAPS.iter().enumerate().map(|(level, percent)| {
        let flags = measurements.events.iter().map(|event| event.matches[level]).collect_vec();
        (format!("matches_{percent}"), Arc::new(BooleanArray::from(flags)) as ArrayRef)
    });
    let events = named(&results.of("events")?, frames)?;
    let finding = ("finding".to_owned(), finding(frames, events.num_rows()));
    Ok(RecordBatch::try_from_iter(named_columns(events).chain(matches).chain([finding]))?)
}

/// The query knows only the common capture rate, and a video may have its own.
fn alert_events(frames: &JudgedFrames, results: &mut Results) -> Result<RecordBatch> {
    let mut events = results.of("alert_events")?;
    let [videos] = counts(&events, ["video_id"])?;
    for (seconds, numbers) in
        ["start_seconds", "end_seconds"].into_iter().zip(integers(&events, ["first_frame", "last_frame"])?)
    {
        let times = videos
            .iter()
            .zip(numbers)
            .map(|(&video, number)| Some(number as f64 / frames.capture_rates[video]?));
        events = with_column(&events, seconds, Arc::new(Float64Array::from_iter(times)))?;
    }
    named(&events, frames)
}

/// Puts names in place of the numbers in a result's `video_id`.
pub(super) fn named(result: &RecordBatch, frames: &JudgedFrames) -> Result<RecordBatch> {
    let [videos] = counts(result, ["video_id"])?;
    with_column(
        result,
        "video_id",
        Arc::new(StringArray::from_iter_values(videos.iter().map(|&video| frames.timeline.video_id(video)))),
    )
}

fn finding(frames: &JudgedFrames, rows: usize) -> ArrayRef {
    Arc::new(StringArray::from(vec![frames.problem.class(); rows]))
}

fn misplaced_alerts(frames: &JudgedFrames) -> Result<RecordBatch> {
    let scored = frames.scored;
    let stills = (scored.video_frames()..scored.len()).map(|row| row..row + 1);
    let runs_in = |rows: Range<usize>| {
        coalesce_ranges(rows.filter(|row| frames.is_misplaced(*row)).map(|row| row..row + 1))
    };
    let runs = frames.timeline.stretches.iter().cloned().chain(stills).flat_map(runs_in).collect_vec();
    let number = |row: usize| scored.video.get(row).map(|_| scored.frame_number[row]);
    let path = |rows: &Range<usize>| number(rows.start).is_none().then(|| scored.frame_key(rows.start));
    let peak = |rows: &Range<usize>| frames.shown_scores()[rows.clone()].iter().copied().fold(0.0, f64::max);
    let columns: [(&str, ArrayRef); _] = [
        ("finding", finding(frames, runs.len())),
        ("video_id", Arc::new(StringArray::from_iter(runs.iter().map(|rows| scored.video.get(rows.start))))),
        ("first_frame", Arc::new(Int64Array::from_iter(runs.iter().map(|rows| number(rows.start))))),
        ("last_frame", Arc::new(Int64Array::from_iter(runs.iter().map(|rows| number(rows.end - 1))))),
        ("path", Arc::new(StringArray::from_iter(runs.iter().map(path)))),
        (
            "class",
            Arc::new(StringArray::from_iter_values(runs.iter().map(|rows| frames.class_of([rows.clone()])))),
        ),
        ("n_frames", Arc::new(Int64Array::from_iter_values(runs.iter().map(|rows| rows.len() as i64)))),
        ("peak", Arc::new(Float64Array::from_iter_values(runs.iter().map(peak)))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

pub(super) fn lesions(frames: &JudgedFrames, lesions: &[Lesion]) -> Result<RecordBatch> {
    let peaks = Peaks::new(frames, &frames.scores);
    let integers = |of: fn(&Lesion) -> i64| Arc::new(Int64Array::from_iter_values(lesions.iter().map(of)));
    let columns: [(&str, ArrayRef); _] = [
        ("finding", finding(frames, lesions.len())),
        (
            "video_id",
            Arc::new(StringArray::from_iter_values(
                lesions.iter().map(|lesion| frames.timeline.video_id(lesion.video)),
            )),
        ),
        ("first_frame", integers(|lesion| lesion.first_frame)),
        ("last_frame", integers(|lesion| lesion.last_frame)),
        ("lesion_id", Arc::new(StringArray::from_iter(lesions.iter().map(|lesion| lesion.id.as_ref())))),
        ("class", Arc::new(StringArray::from_iter_values(lesions.iter().map(|lesion| lesion.class(frames))))),
        ("n_frames", integers(|lesion| lesion.n_frames as i64)),
        ("found", Arc::new(BooleanArray::from(lesions.iter().map(|lesion| lesion.is_found).collect_vec()))),
        ("peak", Arc::new(Float64Array::from_iter(lesions.iter().map(|lesion| peaks.of(lesion))))),
        (
            "top_rank",
            Arc::new(Int64Array::from_iter(lesions.iter().map(|lesion| Some(lesion.top_rank? as i64)))),
        ),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
