//! A comparison as one screen, as Markdown for a pull request, as JSON or as CSV.

use anyhow::Result;
use endolake_io::text;
use endolake_metrics::BY_FINDING;
use endolake_metrics::compare::{
    Change, Comparison, Difference, GroupDifferences, SegmentChanges, SegmentPair, Shift, Verdict,
};
use endolake_metrics::definition;
use serde::Serialize;

use crate::cli::eval::page::{Page, place};
use crate::cli::output::{Format, print_json, print_rows};
use crate::cli::verdict;
use crate::compare::comparison_json;
use crate::shown::level;
use crate::shown::{UNDEFINED, show};

const SEGMENTS_OF_EACH_KIND: usize = 3;
/// The metrics that are shown even when no gate names them.
const HEADLINE: [&str; 34] = [
    "lesion_sensitivity",
    "patient_sensitivity",
    "sensitivity_in_top_100",
    "false_events_per_video",
    "reading_minutes",
    "event_f1_10",
    "false_alarms_per_video",
    "box_ap",
    "box_ap_50",
    "box_recall",
    "false_boxes_per_frame",
    "misplaced_frames",
    "pointing_accuracy",
    "auroc",
    "auprc",
    "recall",
    "specificity",
    "precision",
    "f1",
    "multiclass_accuracy",
    "multiclass_balanced_accuracy",
    "macro_f1",
    "edit_score",
    "missed_segments",
    "tji_pooled",
    "tji_mean",
    "tji_p95",
    "tdp_mean",
    "fdl_mean",
    "fp_per_1000_mean",
    "vrbi_mean",
    "vrbi_p95",
    "ece",
    "brier",
];
/// Those that are shown of each group: the first two that it has.
const OF_GROUPS: [&str; 5] =
    ["lesion_sensitivity", "false_events_per_video", "recall", "specificity", "multiclass_accuracy"];

/// Prints the results, with the checks on standard error too.
pub fn print_comparison(comparison: &Comparison, verdict: &Verdict, format: Format) -> Result<()> {
    verdict::log(verdict, format);
    match format {
        Format::Json => print_json(&comparison_json(comparison, verdict)),
        Format::Csv => {
            if comparison.metrics.is_empty() {
                return print_rows(format, &comparison.drift.videos);
            }
            if comparison.groups.is_empty() {
                return print_rows(format, &comparison.metrics);
            }
            print_rows(format, grouped_rows(comparison))
        }
        Format::Table | Format::Markdown => page(comparison, verdict, format).print(),
    }
}

#[derive(Serialize)]
struct GroupedRow<'a> {
    group_by: Option<&'a str>,
    group_value: Option<&'a str>,
    #[serde(flatten)]
    difference: &'a Difference,
}

fn grouped_rows(comparison: &Comparison) -> Vec<GroupedRow<'_>> {
    let groups = comparison
        .groups
        .iter()
        .map(|group| (Some(&*group.group_by), group.group_value.as_deref(), &group.metrics));
    let groups = [(None, None, &comparison.metrics)].into_iter().chain(groups);
    groups
        .flat_map(|(group_by, group_value, metrics)| {
            metrics.iter().map(move |difference| GroupedRow { group_by, group_value, difference })
        })
        .collect()
}

fn page(comparison: &Comparison, verdict: &Verdict, format: Format) -> Page {
    let (mut page, gates) = (Page::new(format), &verdict.gates);
    let (baseline, candidate) = (&comparison.baseline.name, &comparison.candidate.name);
    let frames = text::count(comparison.shared_frames, "shared frame");
    let frames = if comparison.shared_frames > 0 { &frames } else { "their own frames" };
    page.sentence(&format!("Candidate {candidate} against baseline {baseline}, on {frames}."));
    verdict::write(&mut page, verdict);

    let interval = format!("{} interval", level(comparison.confidence));
    let is_shown = |difference: &&Difference| {
        let is_defined = difference.baseline.or(difference.candidate).is_some();
        (is_defined
            && (HEADLINE.contains(&difference.metric.as_str()) || definition(&difference.metric).is_none()))
            || gates.iter().any(|gate| gate.metric == difference.metric)
    };
    let mut shown: Vec<_> = comparison.metrics.iter().filter(is_shown).collect();
    shown.sort_by_key(|difference| {
        HEADLINE.iter().position(|name| *name == difference.metric).unwrap_or(HEADLINE.len())
    });
    if !shown.is_empty() {
        page.heading("Metrics, marked better or worse where the interval leaves out zero");
        let header = ["", "baseline", "candidate", "difference", &interval];
        page.table("lrrrll", &header, &shown.iter().map(|difference| row(difference)).collect::<Vec<_>>());
    }
    if comparison.findings.len() > 1 && comparison.groups.iter().all(|group| group.group_by != BY_FINDING) {
        groups(&mut page, &comparison.findings, &interval);
    }
    comparison
        .groups
        .chunk_by(|a, b| a.group_by == b.group_by)
        .for_each(|of_column| groups(&mut page, of_column, &interval));
    if shown.is_empty() || gates.iter().any(|gate| gate.gate.to_lowercase().starts_with("drift.")) {
        page.heading("Drift: shares of all frames, labelled or not");
        let rows: Vec<_> = comparison.drift.measures.iter().map(drift_row).collect();
        page.table("lrrrl", &["", "baseline", "candidate", "difference", "video"], &rows);
    }
    page.undefined(
        shown
            .iter()
            .filter_map(|difference| Some((&difference.metric[..], difference.why_undefined.as_deref()?))),
    );

    segments(&mut page, &comparison.worse_segments, "Worse", "more", "missed");
    segments(&mut page, &comparison.better_segments, "Better", "less", "found");

    page
}

fn groups(page: &mut Page, groups: &[GroupDifferences], interval: &str) {
    let mut rows = Vec::new();
    for group in groups {
        let value = group.group_value.as_deref().unwrap_or("(no value)");
        let named = OF_GROUPS
            .iter()
            .filter_map(|name| group.metrics.iter().find(|difference| difference.metric == *name));
        let judged = named.filter(|difference| difference.delta.is_some() && difference.clusters > 0);
        rows.extend(judged.take(2).map(|difference| [vec![value.to_owned()], row(difference)].concat()));
    }
    let by = groups[0].group_by.as_str();
    page.heading(&format!("By {by} (JSON has every metric)"));
    page.table("llrrrll", &[by, "", "baseline", "candidate", "difference", interval], &rows);
}

pub(super) fn signed(metric: &str, value: Option<f64>) -> String {
    format!("{}{}", if value > Some(0.0) { "+" } else { "" }, show(metric, value))
}

fn row(difference: &Difference) -> Vec<String> {
    let name = &difference.metric;
    let signed = |value| signed(name, value);
    let interval =
        difference.low.map(|_| format!("[{}, {}]", signed(difference.low), signed(difference.high)));
    let change = match difference.change {
        Some(Change::Better) => "better",
        Some(Change::Worse) => "WORSE",
        None => "",
    };
    vec![
        name.clone(),
        show(name, difference.baseline),
        show(name, difference.candidate),
        signed(difference.delta),
        interval.unwrap_or_default(),
        change.to_owned(),
    ]
}

fn drift_row(Shift { measure, baseline, candidate, excess, video_id }: &Shift) -> Vec<String> {
    let share = |share: &Option<f64>| share.map_or(UNDEFINED.to_owned(), |share| format!("{share:.4}"));
    let excess = excess.map_or(UNDEFINED.to_owned(), |excess| format!("{excess:+.4}"));
    vec![measure.clone(), share(baseline), share(candidate), excess, video_id.clone().unwrap_or_default()]
}

fn segments(page: &mut Page, changes: &SegmentChanges, title: &str, amount: &str, now: &str) {
    let SegmentChanges { found, jitter, burden } = changes;
    let finding = |SegmentPair { baseline: old, candidate: new }: &SegmentPair| match new.is_lesion {
        _ if old.is_missed() != new.is_missed() => format!("now {now}"),
        true => format!(
            "tji {} to {}",
            show("tji_worst", old.metric("tji")),
            show("tji_worst", new.metric("tji"))
        ),
        false => format!(
            "vrbi {} to {}",
            show("vrbi_worst", old.metric("vrbi")),
            show("vrbi_worst", new.metric("vrbi"))
        ),
    };
    let pairs =
        [found, jitter, burden].into_iter().flat_map(|kind| kind.largest.iter().take(SEGMENTS_OF_EACH_KIND));
    let rows: Vec<_> = pairs.map(|pair| [vec![finding(pair)], place(&pair.candidate)].concat()).collect();
    if rows.is_empty() {
        return;
    }
    page.heading(&format!(
        "{title} segments: {} now {now}, {} with {amount} {jitter_word}, {} with {amount} burden",
        text::count(found.count, "lesion"),
        jitter.count,
        burden.count,
        jitter_word = crate::shown::title("tji").to_lowercase()
    ));
    page.table("lllrl", &["", "video", "frames", "length", "class"], &rows);
}
