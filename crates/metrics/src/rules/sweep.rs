//! What each of many alert rules would do to lesions found, false alarms, latency and jitter.

use serde::Serialize;

use super::trials::{Trial, Trials, try_rules};
use crate::judged::JudgedFrames;
use crate::measure::{Lesion, MeasuredSegment, Sum};
use crate::rule::AlertRule;
use crate::study::Problem;

const THRESHOLDS: [f64; 18] =
    [0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999];
/// Each kind of rule at a threshold of 1.
const PLAIN: AlertRule = AlertRule::at(1.0);
const SHAPES: [AlertRule; 12] = [
    PLAIN,
    AlertRule { off_threshold: 0.5, ..PLAIN },
    AlertRule { min_run: 2, ..PLAIN },
    AlertRule { min_run: 2, off_threshold: 0.5, ..PLAIN },
    AlertRule { min_run: 4, ..PLAIN },
    AlertRule { window: 3, ..PLAIN },
    AlertRule { window: 5, ..PLAIN },
    AlertRule { window: 9, ..PLAIN },
    AlertRule { close_gaps: 4, ..PLAIN },
    AlertRule { close_gaps: 4, min_event: 4, ..PLAIN },
    AlertRule { median: 3, ..PLAIN },
    AlertRule { median: 9, ..PLAIN },
];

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
    median: usize,
    close_gaps: usize,
    min_event: usize,
    looks_ahead: bool,
}

impl Trials {
    /// Without segments there is nothing to show.
    pub fn rows(&self, problem: &Problem, is_smoothed: bool) -> Vec<SweepRow> {
        let with_segments = self
            .iter()
            .filter(|trial| trial.sums[Sum::LesionStretches] + trial.sums[Sum::NormalStretches] > 0.0);
        with_segments.map(|trial| trial.row(problem, is_smoothed)).collect()
    }
}

impl Trial {
    fn row(&self, problem: &Problem, is_smoothed: bool) -> SweepRow {
        let count = |name| self.metric(name).unwrap_or(0.0) as usize;
        SweepRow {
            window: self.rule.window,
            min_run: self.rule.min_run,
            threshold: self.rule.threshold,
            off_threshold: self.rule.off_threshold,
            hysteresis: self.rule.off_threshold < self.rule.threshold,
            is_current: self.rule == problem.settings.rule(),
            lesion_sensitivity: self.metric("lesion_sensitivity"),
            false_alarms: count("false_alarms"),
            false_alarms_per_video: self.metric("false_alarms_per_video").filter(|_| problem.gives_rates),
            false_alarms_per_hour: self.metric("false_alarms_per_hour").filter(|_| problem.gives_rates),
            review_fraction: self.metric("review_fraction"),
            recall: self.metric("recall"),
            specificity: self.metric("specificity"),
            f1: self.metric("f1"),
            missed_segments: count("missed_segments"),
            fdl_mean: self.metric("fdl_mean"),
            tji_mean: self.metric("tji_mean"),
            vrbi_mean: self.metric("vrbi_mean"),
            median: self.rule.median,
            close_gaps: self.rule.close_gaps,
            min_event: self.rule.min_event,
            looks_ahead: self.rule.looks_ahead() || is_smoothed,
        }
    }
}

/// Every shape at every threshold, those of `current` included, the simplest shape first.
fn rules(current: &AlertRule, more_thresholds: &[f64]) -> Vec<AlertRule> {
    let mut shapes = SHAPES.to_vec();
    let has_hysteresis = current.off_threshold < current.threshold;
    shapes.push(AlertRule { off_threshold: if has_hysteresis { 0.5 } else { 1.0 }, ..*current });
    let mut rules = vec![*current];
    for &threshold in THRESHOLDS.iter().chain(more_thresholds).chain([&current.threshold]) {
        rules.extend(shapes.iter().map(|shape| AlertRule {
            threshold,
            off_threshold: threshold * shape.off_threshold,
            ..*shape
        }));
    }
    // The bits of numbers that are not negative sort as the numbers do.
    rules.sort_by_key(|rule| {
        let has_hysteresis = rule.off_threshold < rule.threshold;
        let ahead = (rule.median, rule.close_gaps, rule.min_event);
        (
            ahead,
            rule.window,
            rule.min_run,
            has_hysteresis,
            rule.threshold.to_bits(),
            rule.off_threshold.to_bits(),
        )
    });
    rules.dedup();
    rules
}

/// Tries the rules on one part.
pub fn try_sweep(
    frames: &JudgedFrames,
    segments: &[MeasuredSegment],
    lesions: &[Lesion],
    more_thresholds: &[f64],
) -> Trials {
    if frames.study.videos == 0 || !frames.study.has_labels || !frames.problem.judges_lesions() {
        return Trials::default();
    }
    let rules = rules(&frames.settings.rule(), more_thresholds).into_iter();
    try_rules(
        frames,
        segments,
        lesions,
        &rules.map(|rule| (rule, frames.settings.abstain)).collect::<Vec<_>>(),
    )
}
