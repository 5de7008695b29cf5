//! The top of an evaluation's screen: what a clinical lead decides from.

use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL};
use endolake_metrics::{ClassesByRole, Metric, Summary};
use indicatif::HumanCount;

use super::page::{Page, UNDEFINED, show, with_interval};
use crate::report::left_out;

pub fn write(page: &mut Page, summary: &Summary) {
    let ClassesByRole { lesion, normal, context } = &summary.roles;
    for (role, classes, own_name) in
        [("Lesions", lesion, BINARY_LESION), ("Normal", normal, BINARY_NORMAL), ("Context", context, "")]
    {
        // Labels of 0 and 1 have no names to tell.
        if classes.iter().any(|class| class != own_name) {
            page.sentence(&format!("{role}: {}.", classes.join(", ")));
        }
    }
    if Metric::count(&summary.metrics, "videos") > 0 && summary.settings.roles().has_lesions() {
        lesions_and_burden(page, summary);
    }
    let left_out = left_out(summary);
    if !left_out.is_empty() {
        page.sentence(&format!("Left out: {}.", left_out.join("; ")));
    }
    findings(page, summary);
}

/// As in `73 of 332`.
pub fn found(metrics: &[Metric]) -> String {
    let [found, lesions] =
        ["lesions_found", "lesions"].map(|name| HumanCount(Metric::count(metrics, name) as u64));
    format!("{found} of {lesions}")
}

fn lesions_and_burden(page: &mut Page, summary: &Summary) {
    let metrics = &summary.metrics;
    page.heading(&match Metric::count(metrics, "lesions") {
        0 => format!("There are no lesions to find, {}", summary.basis()),
        1 => format!("{} lesion found, {}", found(metrics), summary.basis()),
        _ => format!("{} lesions found, {}", found(metrics), summary.basis()),
    });
    let rows = [
        ("Share of lesions found", "lesion_sensitivity"),
        ("False events a video", "false_events_per_video"),
        ("Reading minutes a video", "reading_minutes"),
        ("Share of frames that alert", "review_fraction"),
    ];
    let rows = rows.map(|(title, name)| {
        let [value, interval] = with_interval(metrics, name);
        vec![title.to_owned(), value, interval, name.to_owned()]
    });
    let header: &[&str] = if page.is_markdown() { &["", "Value", "95% interval", "Metric"] } else { &[] };
    page.table("lrll", header, &rows);
}

fn findings(page: &mut Page, summary: &Summary) {
    let has_videos = Metric::count(&summary.metrics, "videos") > 0;
    if !summary.lesions_by_class.is_empty() {
        page.heading("By class. The model has one score, so an alert for anything counts");
        let rows = summary.lesions_by_class.iter().map(|row| {
            vec![
                row.class.clone(),
                format!("{} of {}", HumanCount(row.found as u64), HumanCount(row.lesions as u64)),
            ]
        });
        page.table("lr", &["class", "lesions found"], &rows.collect::<Vec<_>>());
    }
    if summary.findings.len() < 2 && summary.settings.thresholds.is_empty() {
        return;
    }
    page.heading("By finding: only an alert for that class counts");
    let (main, others, header): (_, &[&str], &[&str]) = match has_videos {
        true => (
            "lesion_sensitivity",
            &["false_events_per_video", "reading_minutes"],
            &[
                "finding",
                "lesions found",
                "share",
                "",
                "false events a video",
                "reading minutes",
                "threshold",
            ],
        ),
        false => (
            "recall",
            &["precision", "auroc"],
            &["finding", "frames found", "recall", "", "precision", "auroc", "threshold"],
        ),
    };
    let rows = summary.findings.iter().map(|group| {
        let (class, metrics) = (group.group_value.as_deref().unwrap_or(UNDEFINED), &group.metrics);
        let (hits, misses) = (Metric::count(metrics, "tp") as u64, Metric::count(metrics, "fn") as u64);
        let frames_found = format!("{} of {}", HumanCount(hits), HumanCount(hits + misses));
        let mut row = vec![class.to_owned(), if has_videos { found(metrics) } else { frames_found }];
        row.extend(with_interval(metrics, main));
        row.extend(others.iter().map(|name| show(name, group.metric(name).and_then(|metric| metric.value))));
        row.extend(summary.settings.threshold_of(class).map(|threshold| threshold.to_string()));
        row
    });
    page.table("lrrlrrr", header, &rows.collect::<Vec<_>>());
}
