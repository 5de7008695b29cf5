//! The gates, the metrics and the checks.

use endolake_frames::{Check, Level};
use endolake_metrics::compare::{Gate, GateResult, Verdict};
use endolake_metrics::{GroupMetrics, Metric, Summary};
use indicatif::HumanCount;

use super::document::Document;
use crate::shown::{level, on_page, range, show, title};

const OF_VIDEOS: [&str; 17] = [
    "patient_sensitivity",
    "patient_specificity",
    "patient_npv",
    "patient_auroc",
    "lesion_sensitivity",
    "sensitivity_in_top_10",
    "sensitivity_in_top_100",
    "false_events_per_video",
    "false_events_per_1000",
    "false_events_per_hour",
    "reading_minutes",
    "reading_minutes_worst",
    "tji_pooled",
    "recall",
    "specificity",
    "specificity_worst",
    "auroc",
];
const OF_STILLS: [&str; 5] = ["recall", "specificity", "precision", "auroc", "ece"];
const OF_DETECTORS: [&str; 6] =
    ["box_ap", "box_ap_50", "box_recall", "box_precision", "false_boxes_per_frame", "misplaced_frames"];
const OF_HEAT_MAPS: [&str; 2] = ["pointing_accuracy", "pointing_chance"];
/// Each metric of a group, with a heading that fits a column.
const OF_GROUPS_OF_VIDEOS: [(&str, &str); 4] = [
    ("patient_sensitivity", "Patients with a lesion found"),
    ("lesion_sensitivity", "Lesions found"),
    ("patient_specificity", "Lesion-free patients left alone"),
    ("false_events_per_video", "False events a video"),
];
const OF_GROUPS_OF_STILLS: [(&str, &str); 3] =
    [("recall", "Lesion frames found"), ("specificity", "Normal frames left alone"), ("auroc", "Ranking")];

pub fn gates(document: &mut Document, gates: &[Gate], verdict: &Verdict, baseline: Option<&str>) {
    document.section("The gates");
    if gates.is_empty() {
        return document
            .paragraph("No gates were set, so this document reports results and gives no verdict.");
    }
    document.paragraph(
        "A gate is a condition for a pass. The device passes only if every gate holds and no check is open.",
    );
    if let Some(baseline) = baseline.filter(|_| gates.iter().any(Gate::needs_baseline)) {
        document.paragraph(&format!("The baseline is the evaluation {baseline}."));
    }
    document
        .metrics
        .extend(gates.iter().filter(|gate| !gate.is_on_drift()).map(|gate| gate.metric_name().to_owned()));
    let row = |(gate, result): (&Gate, &GateResult)| {
        let outcome = match (result.judged, result.passed) {
            (true, true) => "Holds",
            (true, false) => "FAILS",
            (false, true) => "Skipped",
            (false, false) => "NOT JUDGED",
        };
        vec![gate.in_words(), outcome.to_owned(), result.why.replace('`', ""), result.gate.clone()]
    };
    document.table(
        "lllc",
        &["Gate", "Result", "What was found", "As it was set"],
        gates.iter().zip(&verdict.gates).map(row),
    );
}

/// The two counts that a metric is the ratio of, as in `73 of 332`.
fn counts(metrics: &[Metric], name: &str) -> Option<String> {
    // A mean of repeats that differ is no count.
    Metric::find(metrics, name).filter(|metric| metric.sd.is_none_or(|sd| sd == 0.0))?;
    let value = |name: &str| Metric::find(metrics, name)?.value;
    let below = match name {
        "patient_sensitivity" => value("positive_patients")?,
        "patient_specificity" => value("patients")? - value("positive_patients")?,
        "lesion_sensitivity" | "sensitivity_in_top_10" | "sensitivity_in_top_100" => value("lesions")?,
        "recall" => value("tp")? + value("fn")?,
        "specificity" => value("tn")? + value("fp")?,
        "precision" => value("tp")? + value("fp")?,
        "false_events_per_video" => value("videos")?,
        _ => return None,
    };
    let [above, below] = [value(name)? * below, below].map(|count| HumanCount(count.round() as u64));
    Some(format!("{above} {} {below}", if name == "false_events_per_video" { "in" } else { "of" }))
}

fn interval(metric: &Metric) -> Option<String> {
    range([metric.low, metric.high], |end| show(&metric.metric, end))
}

pub fn metrics(document: &mut Document, summary: &Summary) {
    document.section("Results");
    let (has_videos, level) =
        (Metric::count(&summary.metrics, "videos") > 0, level(summary.settings.confidence));
    summary.limits().iter().for_each(|limit| document.paragraph(&limit.replace('`', "")));
    document.heading("For any lesion");
    let names = if has_videos { &OF_VIDEOS[..] } else { &OF_STILLS };
    let of_boxes = OF_DETECTORS.into_iter().filter(|_| summary.settings.min_iou.is_some());
    let of_places = of_boxes.chain(OF_HEAT_MAPS.into_iter().filter(|_| summary.settings.heat_maps));
    let names =
        names.iter().copied().chain(of_places).chain(summary.settings.metrics.keys().map(String::as_str));
    let (defined, undefined): (Vec<_>, Vec<_>) =
        names.filter_map(|name| summary.metric(name)).partition(|metric| metric.value.is_some());
    document.metrics.extend(defined.iter().map(|metric| metric.metric.clone()));
    let row = |metric: &&Metric| {
        let name = &metric.metric;
        let interval = interval(metric).unwrap_or_else(|| "none".to_owned());
        let counts = counts(&summary.metrics, name).unwrap_or_default();
        vec![title(name).to_owned(), counts, show(name, metric.value), on_page(name, metric.sd), interval]
    };
    let kinds = if summary.repeats.is_empty() { "lrr r" } else { "lrrrr" };
    document.table(
        kinds,
        &["Metric", "Counts", "Value", "SD over repeats", &format!("{level} interval")],
        defined.iter().map(row),
    );
    let why = |metric: &&Metric| {
        vec![title(&metric.metric).to_owned(), metric.why_undefined.clone().unwrap_or_default()]
    };
    document.table("ll", &["Not given", "Because"], undefined.iter().map(why));

    let findings = if summary.findings.len() > 1 { &summary.findings[..] } else { &[] };
    let subgroups = summary
        .groups
        .chunk_by(|a, b| a.group_by == b.group_by)
        .filter(|groups| groups[0].group_by != "finding");
    for groups in [findings].into_iter().filter(|groups| !groups.is_empty()).chain(subgroups) {
        of_groups(
            document,
            groups,
            if has_videos { &OF_GROUPS_OF_VIDEOS } else { &OF_GROUPS_OF_STILLS },
            &level,
        );
    }
    if !summary.lesions_by_class.is_empty() && summary.groups.iter().all(|group| group.group_by != "class") {
        document.heading("By class");
        document.paragraph("The model has one score, so an alert for anything finds a lesion of any class.");
        let rows = summary
            .lesions_by_class
            .iter()
            .map(|row| vec![row.class.clone(), format!("{} of {}", row.found, row.lesions)]);
        document.table("lr", &["Class", "Lesions found"], rows);
    }
}

fn of_groups(document: &mut Document, groups: &[GroupMetrics], columns: &[(&str, &str)], level: &str) {
    let by = groups[0].group_by.as_str();
    document.heading(&format!("By {}", by.replace(',', " and ")));
    let own = match by {
        "finding" => {
            "Only an alert for a finding counts for that finding, so the rows need not add up to the totals. "
        }
        "context" => {
            "What lies evenly in two contexts counts in both, so the rows need not add up to the totals. "
        }
        _ => "",
    };
    document.paragraph(&format!("{own}A cell has the counts, the value and any {level} interval. A dash means that there is nothing to judge."));
    document.metrics.extend(columns.iter().map(|(name, _)| name.to_string()));
    let row = |group: &GroupMetrics| {
        let cell = |(name, _): &(&str, &str)| {
            let metric = group.metric(name);
            let lines = [
                counts(&group.metrics, name),
                Some(on_page(name, metric.and_then(|metric| metric.value))),
                metric.and_then(interval),
            ];
            lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
        };
        [group.group_value.clone().unwrap_or_else(|| "(no value)".to_owned())]
            .into_iter()
            .chain(columns.iter().map(cell))
            .collect()
    };
    let header: Vec<&str> = [""].into_iter().chain(columns.iter().map(|(_, heading)| *heading)).collect();
    document.table("lrrrr", &header, groups.iter().map(row));
}

pub fn checks(document: &mut Document, verdict: &Verdict) {
    document.section("Checks on the data");
    if verdict.checks.is_empty() {
        return document.paragraph("No check was raised, and none was accepted.");
    }
    document.paragraph(
        "A check is a doubt about the data that the program raises by itself. An open one prevents a pass. \
         An accepted one would too, had the user not chosen to let it stand. A note changes nothing.",
    );
    let row = |check: &Check| {
        let state = match check.level {
            Level::Note => "Note",
            _ if verdict.is_accepted(check) => "ACCEPTED",
            _ => "OPEN",
        };
        vec![state.to_owned(), check.code.name().to_owned(), check.seen.replace('`', "")]
    };
    document.table("lll", &["State", "Check", "What it saw"], verdict.checks.iter().map(row));
}
