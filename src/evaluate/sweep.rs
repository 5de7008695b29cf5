//! What each of many alert rules would do to lesions found, false alarms, latency and jitter.

use std::mem;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use rayon::prelude::*;
use serde::Serialize;

use super::alerts::{AlertRule, runs};
use super::definitions::definition;
use super::measured::Measured;
use super::queries::{self, Input, Prepared};
use super::segments::Tally;
use super::settings::Abstain;
use super::sums::{Sum, Sums};
use crate::progress::Progress;

const THRESHOLDS: [f64; 18] =
    [0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999];
/// The window, the shortest run, and the off threshold as a share of the threshold.
const SHAPES: [(usize, usize, f64); 8] =
    [(1, 1, 1.0), (1, 1, 0.5), (1, 2, 1.0), (1, 2, 0.5), (1, 4, 1.0), (3, 1, 1.0), (5, 1, 1.0), (9, 1, 1.0)];
/// Rules share a query until they have this many change points.
const CHANGE_POINTS_PER_QUERY: usize = 1 << 20;

/// A rule, and what it does.
pub struct Trial {
    pub rule: AlertRule,
    pub sums: Sums,
}

/// A row of the `sweep` table.
#[derive(Serialize)]
pub struct SweepRow {
    window: usize,
    min_run: usize,
    threshold: f64,
    off_threshold: f64,
    hysteresis: bool,
    is_current: bool,
    lesion_sensitivity: Option<f64>,
    false_alarms: usize,
    false_alarms_per_video: Option<f64>,
    false_alarms_per_hour: Option<f64>,
    review_fraction: Option<f64>,
    recall: Option<f64>,
    specificity: Option<f64>,
    f1: Option<f64>,
    missed_segments: usize,
    fdl_mean: Option<f64>,
    tji_mean: Option<f64>,
    vrbi_mean: Option<f64>,
}

impl Trial {
    pub fn metric(&self, name: &str) -> Option<f64> {
        definition(name)?.of_sums(&self.sums)
    }

    pub fn row(&self, current: &AlertRule) -> SweepRow {
        let count = |name| self.metric(name).unwrap_or(0.0) as usize;
        SweepRow {
            window: self.rule.window,
            min_run: self.rule.min_run,
            threshold: self.rule.threshold,
            off_threshold: self.rule.off_threshold,
            hysteresis: self.rule.off_threshold < self.rule.threshold,
            is_current: self.rule == *current,
            lesion_sensitivity: self.metric("lesion_sensitivity"),
            false_alarms: count("false_alarms"),
            false_alarms_per_video: self.metric("false_alarms_per_video"),
            false_alarms_per_hour: self.metric("false_alarms_per_hour"),
            review_fraction: self.metric("review_fraction"),
            recall: self.metric("recall"),
            specificity: self.metric("specificity"),
            f1: self.metric("f1"),
            missed_segments: count("missed_segments"),
            fdl_mean: self.metric("fdl_mean"),
            tji_mean: self.metric("tji_mean"),
            vrbi_mean: self.metric("vrbi_mean"),
        }
    }
}

/// Every shape at every threshold, those of `current` included, the simplest shape first.
fn rules(current: &AlertRule, more_thresholds: &[f64]) -> Vec<AlertRule> {
    let mut shapes = SHAPES.to_vec();
    let has_hysteresis = current.off_threshold < current.threshold;
    shapes.push((current.window, current.min_run, if has_hysteresis { 0.5 } else { 1.0 }));
    let mut rules = vec![*current];
    for &threshold in THRESHOLDS.iter().chain(more_thresholds).chain([&current.threshold]) {
        rules.extend(shapes.iter().map(|&(window, min_run, off_share)| AlertRule {
            threshold,
            off_threshold: threshold * off_share,
            window,
            min_run,
        }));
    }
    // The bits of numbers that are not negative sort as the numbers do.
    rules.sort_by_key(|rule| {
        let has_hysteresis = rule.off_threshold < rule.threshold;
        (rule.window, rule.min_run, has_hysteresis, rule.threshold.to_bits(), rule.off_threshold.to_bits())
    });
    rules.dedup();
    rules
}

impl Measured<'_> {
    /// Tries the rules on the labelled frames. Without segments there is nothing to try.
    pub fn sweep(&self, more_thresholds: &[f64]) -> Result<Vec<Trial>> {
        if self.segments.is_empty() {
            return Ok(Vec::new());
        }
        let rules = rules(&self.settings.rule(), more_thresholds).into_iter();
        self.try_rules(&rules.map(|rule| (rule, self.settings.abstain)).collect::<Vec<_>>())
    }

    /// Each rule with its way to abstain. Those with one window stand together.
    pub fn try_rules(&self, rules: &[(AlertRule, Option<Abstain>)]) -> Result<Vec<Trial>> {
        let progress = Progress::new("Trying alert rules", rules.len() as u64, "rules");
        let (mut trials, mut waiting) = (Vec::new(), Vec::new());
        for rules in rules.chunk_by(|a, b| a.0.window == b.0.window) {
            let smoothed = self.timeline.smooth(rules[0].0.window);
            for rules in rules.chunks(rayon::current_num_threads()) {
                let apply = |(offset, (rule, abstain)): (usize, &(AlertRule, _))| {
                    let alerts = self.timeline.alerts(&smoothed, rule, *abstain);
                    let trial = Trial { rule: *rule, sums: self.sums_outside_segments(&alerts) };
                    Ok((trial, self.change_points(trials.len() + offset, &alerts)?))
                };
                let applied: Vec<_> = rules.par_iter().enumerate().map(apply).collect::<Result<_>>()?;
                for (trial, change_points) in applied {
                    trials.push(trial);
                    waiting.push(change_points);
                }
                if waiting.iter().map(RecordBatch::num_rows).sum::<usize>() >= CHANGE_POINTS_PER_QUERY {
                    self.add_segments(mem::take(&mut waiting), &mut trials)?;
                }
                progress.advance(rules.len() as u64);
            }
        }
        if !waiting.is_empty() && !self.segments.is_empty() {
            self.add_segments(waiting, &mut trials)?;
        }
        Ok(trials)
    }

    fn sums_outside_segments(&self, alerts: &[bool]) -> Sums {
        let mut sums = Sums::new(0, 0);
        sums[Sum::Videos] = self.segments.chunk_by(|a, b| a.video == b.video).count() as f64;
        for (row, &alert) in alerts.iter().enumerate().skip(self.scored.video_frames()) {
            if let Some(is_lesion) = self.cells.truths[row] {
                sums.add_counts(is_lesion, 1.0, f64::from(alert));
            }
        }
        sums
    }

    /// What `sql/change_points.sql` would give for other alerts: no rule moves a segment, so only
    /// the alerts need another look. Each trial's videos get numbers of their own.
    fn change_points(&self, trial: usize, alerts: &[bool]) -> Result<RecordBatch> {
        let (mut videos, mut positions, mut segments) = (Vec::new(), Vec::new(), Vec::new());
        let (mut are_lesions, mut are_alerts) = (Vec::new(), Vec::new());
        for (segment, tally) in self.segments.iter().enumerate() {
            let mut position = tally.first_position - 1;
            for (alert, length) in runs(self.rows_of(tally).map(|row| alerts[row])) {
                position += length;
                videos.push((trial * self.timeline.videos.len() + tally.video) as i64);
                positions.push(position as i64);
                segments.push(segment as i64);
                are_lesions.push(tally.is_lesion);
                are_alerts.push(alert);
            }
        }
        let columns: [(&str, ArrayRef); 5] = [
            ("video", Arc::new(Int64Array::from(videos))),
            ("position", Arc::new(Int64Array::from(positions))),
            ("segment", Arc::new(Int64Array::from(segments))),
            ("is_lesion", Arc::new(BooleanArray::from(are_lesions))),
            ("alert", Arc::new(BooleanArray::from(are_alerts))),
        ];
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    fn add_segments(&self, change_points: Vec<RecordBatch>, trials: &mut [Trial]) -> Result<()> {
        let schema = change_points[0].schema();
        let query =
            Prepared::new(&self.engine, &self.settings, Input::ChangePoints, schema, [queries::SEGMENTS])?;
        let [segments] = query.run(change_points)?;
        let videos = self.timeline.videos.len();
        for mut tally in Tally::read(&segments)? {
            let sums = &mut trials[tally.video / videos].sums;
            tally.video %= videos;
            sums.add_counts(tally.is_lesion, tally.n_frames as f64, tally.alerts as f64);
            sums.add_segment(&tally, self.hours_of(&tally));
        }
        Ok(())
    }
}
