//! Writes an evaluation's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use serde::Serialize;

use super::groups::{BY_CLASS, BY_VIDEO};
use super::measured::Measured;
use super::queries::{self, ROWS_PER_BATCH, counts, floats};
use super::summary::{GroupMetrics, Metric, Summary};
use super::{Evaluation, evaluated_frames};
use crate::classes::sigmoid;
use crate::lake::Draft;

/// A row of the `metrics` table.
#[derive(Serialize)]
pub struct MetricRow<'a> {
    group_by: Option<&'a str>,
    group_value: Option<&'a str>,
    #[serde(flatten)]
    metric: &'a Metric,
}

impl Summary {
    /// The overall metrics, then those of its groups.
    pub fn rows(&self) -> Vec<MetricRow<'_>> {
        let overall =
            self.metrics.iter().map(|metric| MetricRow { group_by: None, group_value: None, metric });
        overall.chain(self.groups.iter().flat_map(GroupMetrics::rows)).collect()
    }
}

impl GroupMetrics {
    fn rows(&self) -> impl Iterator<Item = MetricRow<'_>> {
        let (group_by, group_value) = (Some(self.group_by.as_str()), self.group_value.as_deref());
        self.metrics.iter().map(move |metric| MetricRow { group_by, group_value, metric })
    }
}

/// A row of the `calibration_bins` table.
#[derive(Serialize)]
struct CalibrationBin {
    bin: usize,
    p_from: f64,
    p_to: f64,
    frames: usize,
    mean_p_lesion: f64,
    lesion_share: f64,
}

impl Evaluation<'_> {
    /// Writes every table, working out those that the summary did not need.
    pub fn store(&self, draft: &mut Draft) -> Result<Summary> {
        let measured = &self.measured;
        let alert_events = measured.session.start(queries::ALERT_EVENTS, &[]);
        let uncertainty_bins = measured.session.start(queries::UNCERTAINTY_BINS, &[]);
        evaluated_frames::write(measured, draft)?;
        write_batch(draft, "alert_events", &measured.name_events(&alert_events.finish()?)?)?;
        write_batch(draft, "uncertainty_bins", &uncertainty_bins.finish()?)?;
        if !measured.has_labels() {
            return Ok(self.summary.clone());
        }

        let mut segments = draft.table("segments")?;
        for tallies in measured.segments.chunks(ROWS_PER_BATCH) {
            segments
                .write_rows(&tallies.iter().map(|tally| measured.name_segment(tally)).collect::<Vec<_>>())?;
        }
        segments.finish()?;
        self.write_metrics(draft)?;
        draft.write_rows("class_metrics", &self.summary.classes)?;
        draft.write_rows("confusion", &measured.confusion())?;
        draft.write_rows("calibration_bins", &measured.calibration_bins())?;
        let probability = |score| if measured.scored.lesion_logit.is_some() { sigmoid(score) } else { score };
        draft.write_rows("curves", &measured.ranking.curves(&measured.cells, probability))?;
        let rule = measured.settings.rule();
        let sweep: Vec<_> = measured.sweep(&[])?.iter().map(|trial| trial.row(&rule)).collect();
        draft.write_rows("sweep", &sweep)?;
        Ok(self.summary.clone())
    }

    fn write_metrics(&self, draft: &mut Draft) -> Result<()> {
        let measured = &self.measured;
        let is_missing = |by: &&str| !measured.settings.by.iter().any(|done| done == by);
        let groups: Vec<_> =
            [BY_CLASS, BY_VIDEO].into_iter().filter(is_missing).flat_map(|by| measured.groups(by)).collect();
        let estimates = measured.estimate(&groups)?;
        let groups: Vec<_> = groups
            .iter()
            .zip(estimates)
            .map(|(group, estimates)| GroupMetrics::new(group, &estimates))
            .collect();
        let mut rows = self.summary.rows();
        rows.extend(groups.iter().flat_map(GroupMetrics::rows));
        draft.write_rows("metrics", &rows)
    }
}

fn write_batch(draft: &mut Draft, table: &str, batch: &RecordBatch) -> Result<()> {
    let batches = (batch.num_rows() > 0).then(|| batch.clone());
    draft.write_batches(table, batches.as_slice())
}

impl Measured<'_> {
    /// Gives the rows of `sql/alert_events.sql` their video's name and their times.
    fn name_events(&self, events: &RecordBatch) -> Result<RecordBatch> {
        let [videos] = counts(events, ["video"])?;
        let names = StringArray::from_iter_values(videos.iter().map(|&video| self.timeline.video_id(video)));
        let mut columns: Vec<(&str, ArrayRef)> = vec![("video_id", Arc::new(names))];
        let fields = events.schema_ref().fields().iter().map(|field| field.name().as_str());
        columns.extend(fields.zip(events.columns().iter().cloned()).filter(|(name, _)| *name != "video"));
        if let Some(rate) = self.settings.capture_rate {
            let frames = floats(events, ["first_frame", "last_frame"])?;
            for (name, frames) in ["start_seconds", "end_seconds"].into_iter().zip(frames) {
                let seconds: Float64Array = frames.unary(|frame| frame / rate);
                columns.push((name, Arc::new(seconds)));
            }
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    fn calibration_bins(&self) -> Vec<CalibrationBin> {
        let mut totals = BTreeMap::new();
        for (cell, rows) in self.cells.cells.iter().zip(&self.frame_sums) {
            for row in rows {
                let (frames, lesions, probability) = totals.entry(row.bin).or_insert((0.0, 0.0, 0.0));
                *frames += row.frames;
                *lesions += if cell.is_lesion { row.frames } else { 0.0 };
                *probability += row.probability;
            }
        }
        let edge = |bin: usize| bin as f64 / self.settings.bins as f64;
        let row = |(bin, (frames, lesions, probability)): (usize, (f64, f64, f64))| CalibrationBin {
            bin,
            p_from: edge(bin),
            p_to: edge(bin + 1),
            frames: frames as usize,
            mean_p_lesion: probability / frames,
            lesion_share: lesions / frames,
        };
        totals.into_iter().map(row).collect()
    }
}
