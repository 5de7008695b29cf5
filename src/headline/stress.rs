//! Stress tests as one table, which the terminal and the report both draw.

use endolake_image::Stress;
use endolake_io::text;
use endolake_metrics::Summary;
use endolake_metrics::stress::{StressMetric, StressTest};
use itertools::Itertools;
use serde::Serialize;

use crate::shown::{range, show, signed};

/// The first three of these that the frames give are shown.
const METRICS: [&str; 6] =
    ["lesion_sensitivity", "recall", "specificity", "auroc", "multiclass_balanced_accuracy", "macro_recall"];

#[derive(Serialize)]
pub struct StressTable {
    /// What was tested.
    pub lead: String,
    pub metrics: Vec<&'static str>,
    /// These two are of the same frames as they are.
    pub clean: Vec<String>,
    pub clean_ood: Option<String>,
    pub rows: Vec<StressRow>,
}

#[derive(Serialize)]
pub struct StressRow {
    pub stress: Stress,
    pub description: String,
    /// For each metric.
    pub cells: Vec<StressCell>,
    /// Whether the OOD detector notices, with the share that it flags.
    pub ood: Option<String>,
}

#[derive(Serialize)]
pub struct StressCell {
    pub shown: String,
    pub delta: String,
    pub interval: Option<String>,
    pub is_worse: bool,
}

impl StressTable {
    /// `None` without stress tests. A mean over repeats shows those of the first.
    pub fn new(summary: &Summary) -> Option<Self> {
        let first = summary.stress.first()?;
        let is_given = |name: &&str| first.overall(name).is_some_and(|row| row.clean.is_some());
        let metrics = METRICS.into_iter().filter(is_given).take(3).collect_vec();
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        let row = |test: &StressTest| StressRow {
            stress: test.stress,
            description: test.description.clone(),
            cells: metrics.iter().filter_map(|name| test.overall(name)).map(cell).collect(),
            ood: test
                .ood_notices
                .as_ref()
                .zip(test.ood_share)
                .map(|(notices, share)| format!("{notices} ({})", percent(share))),
        };
        let frames = text::count(first.frames, "labelled frame");
        let mut lead = match first.is_sample {
            true => format!("Synthetic corruptions of a sample of {frames}, with whole lesions."),
            false => format!("Synthetic corruptions of all {frames}."),
        };
        lead.extend(
            first
                .repeat
                .as_ref()
                .map(|name| format!(" These are of `{name}`; a gate takes the worst repeat.")),
        );
        Some(Self {
            lead,
            clean: metrics.iter().filter_map(|name| Some(show(name, first.overall(name)?.clean))).collect(),
            clean_ood: first.clean_ood_share.map(percent),
            rows: summary.stress.iter().filter(|test| test.repeat == first.repeat).map(row).collect(),
            metrics,
        })
    }
}

fn cell(row: &StressMetric) -> StressCell {
    let name = &row.metric;
    StressCell {
        shown: show(name, row.value),
        delta: signed(name, row.delta),
        interval: range([row.delta_low, row.delta_high], |end| signed(name, end)),
        is_worse: row.is_worse,
    }
}
