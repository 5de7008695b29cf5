//! The headline's table: a row for each finding, or for each class where the model has one score.

use endolake_metrics::{GroupMetrics, Metric, Summary};
use serde::Serialize;

use super::Figure;

#[derive(Serialize)]
pub struct Findings {
    /// `finding` or `class`.
    pub by: &'static str,
    /// What counts as found.
    pub caption: &'static str,
    /// Never empty. Each row has the same metrics.
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    /// The first is how many were found.
    pub figures: Vec<Figure>,
    /// The share that was found, if there was any to find.
    pub found: Option<f64>,
    /// Its false events, or without videos its false frames.
    pub false_alerts: usize,
    /// Where the finding has one of its own.
    pub threshold: Option<f64>,
}

impl Findings {
    pub(super) fn of(summary: &Summary, judges_lesions: bool) -> Option<Self> {
        if !summary.lesions_by_class.is_empty() {
            let rows = summary.lesions_by_class.iter().map(|class| Row {
                name: class.class.clone(),
                figures: vec![Figure::part_of("lesions_found", class.found, class.lesions)],
                found: (class.lesions > 0).then(|| class.found as f64 / class.lesions as f64),
                false_alerts: 0,
                threshold: None,
            });
            let caption = "the model has one score, so an alert for anything counts";
            return Some(Self { by: "class", caption, rows: rows.collect() });
        }
        let fewest = if summary.settings.thresholds.is_empty() { 2 } else { 1 };
        let row = |GroupMetrics { group_value, metrics, .. }: &GroupMetrics| {
            let (name, figure) = (group_value.clone().unwrap_or_default(), |name| Figure::of(metrics, name));
            let (figures, false_alerts) = if judges_lesions {
                let share = figure("lesion_sensitivity").titled("Share");
                let minutes = figure("reading_minutes").titled("Reading minutes");
                (
                    vec![Figure::lesions_found(metrics), share, figure("false_events_per_video"), minutes],
                    "false_events",
                )
            } else {
                let shares = [("recall", "Recall"), ("precision", "Precision"), ("auroc", "AUROC")];
                let shares = shares.map(|(name, title)| figure(name).titled(title));
                (
                    [Figure::frames_found(metrics).titled("Frames found")]
                        .into_iter()
                        .chain(shares)
                        .collect(),
                    "fp",
                )
            };
            let (found, threshold) = (figures[1].value, summary.settings.threshold_of(&name));
            Row { name, figures, found, false_alerts: Metric::count(metrics, false_alerts), threshold }
        };
        (summary.findings.len() >= fewest).then(|| Self {
            by: "finding",
            caption: "only an alert for that class counts",
            rows: summary.findings.iter().map(row).collect(),
        })
    }
}
