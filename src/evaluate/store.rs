//! Writes an evaluation's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use serde::{Deserialize, Serialize};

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

/// A row of the `uncertainty_bins` table.
#[derive(Serialize)]
struct UncertaintyBin {
    bin: usize,
    entropy_from: f64,
    entropy_to: f64,
    frames: usize,
    errors: usize,
    mean_entropy: f64,
    error_rate: f64,
}

/// A row of the `video_counts` table.
#[derive(Serialize, Deserialize)]
pub struct VideoCounts {
    pub video_id: Option<String>,
    pub frames: usize,
    pub alerts: usize,
    pub ood_frames: Option<usize>,
}

impl Evaluation<'_> {
    /// Writes every table, working out those that the summary did not need.
    pub fn store(&self, draft: &mut Draft) -> Result<Summary> {
        let measured = &self.measured;
        evaluated_frames::write(measured, draft)?;
        let [alert_events, uncertainty_bins] =
            measured.query([queries::ALERT_EVENTS, queries::UNCERTAINTY_BINS])?;
        let alert_events = alert_events.iter().filter(|events| events.num_rows() > 0);
        let alert_events: Vec<_> =
            alert_events.map(|events| measured.name_events(events)).collect::<Result<_>>()?;
        draft.write_batches("alert_events", &alert_events)?;
        draft.write_rows("video_counts", &measured.video_counts())?;
        draft.write_rows("review_queue", &measured.review_queue())?;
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
        draft.write_rows("uncertainty_bins", &uncertainty_rows(&uncertainty_bins)?)?;
        draft.write_rows("abstention", &self.summary.abstention)?;
        draft.write_rows("risk_coverage", &measured.risk_coverage())?;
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

/// Adds up the results of `sql/uncertainty_bins.sql` on each part.
fn uncertainty_rows(parts: &[RecordBatch]) -> Result<Vec<UncertaintyBin>> {
    let mut totals = BTreeMap::new();
    for part in parts {
        let [bins, frames, errors] = counts(part, ["bin", "frames", "errors"])?;
        let [entropy] = floats(part, ["entropy"])?;
        for (row, bin) in bins.into_iter().enumerate() {
            let total = totals.entry(bin).or_insert((0, 0, 0.0));
            *total = (total.0 + frames[row], total.1 + errors[row], total.2 + entropy.value(row));
        }
    }
    let row = |(bin, (frames, errors, entropy)): (usize, (usize, usize, f64))| UncertaintyBin {
        bin,
        entropy_from: bin as f64 / 10.0,
        entropy_to: (bin + 1) as f64 / 10.0,
        frames,
        errors,
        mean_entropy: entropy / frames as f64,
        error_rate: errors as f64 / frames as f64,
    };
    Ok(totals.into_iter().map(row).collect())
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

    fn video_counts(&self) -> Vec<VideoCounts> {
        let stills = self.scored.video_frames()..self.scored.len();
        let videos = self.timeline.videos.iter().map(|video| video.rows.clone()).chain([stills]);
        let counts = videos.filter(|rows| !rows.is_empty()).map(|rows| {
            let set = |flags: &Vec<bool>| flags[rows.clone()].iter().filter(|flag| **flag).count();
            VideoCounts {
                video_id: self.scored.video.get(rows.start).cloned(),
                frames: rows.len(),
                alerts: set(&self.alerts),
                ood_frames: self.scored.is_ood.as_ref().map(set),
            }
        });
        counts.collect()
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
