//! What a reader would otherwise have to find in the tables, and what the figures do not count.

use endolake_io::text;
use endolake_metrics::{GroupMetrics, Metric, Summary, UnscoredLesions};
use itertools::Itertools;
use serde::Serialize;

use super::Figure;

#[derive(Serialize)]
pub struct Remark {
    pub lead: &'static str,
    pub text: String,
    /// Whether it speaks against the model.
    pub is_fault: bool,
}

pub fn remarks(summary: &Summary, judges_lesions: bool) -> Vec<Remark> {
    let faults = [
        ("Nothing found", blind_patients(summary)),
        ("Never found", never_found(summary)),
        ("Most false events", most_false_events(summary)),
    ];
    let faults = faults.into_iter().filter(|_| judges_lesions).map(|(lead, text)| Remark {
        lead,
        text,
        is_fault: true,
    });
    let misplaced = Remark { lead: "In the wrong place", text: misplaced(summary), is_fault: true };
    let left_out = Remark { lead: "Left out", text: left_out(summary), is_fault: false };
    faults.chain([misplaced, left_out]).filter(|remark| !remark.text.is_empty()).collect()
}

/// With one finding, the figures say it all.
fn several_findings(summary: &Summary) -> impl Iterator<Item = (&str, &[Metric])> {
    let findings: &[GroupMetrics] = if summary.findings.len() > 1 { &summary.findings } else { &[] };
    findings.iter().map(|finding| (finding.group_value.as_deref().unwrap_or_default(), &finding.metrics[..]))
}

fn blind_patients(summary: &Summary) -> String {
    let positive = Metric::count(&summary.metrics, "positive_patients");
    let found = summary.metric("patient_sensitivity").and_then(|metric| metric.value).unwrap_or(1.0);
    match ((1.0 - found) * positive as f64).round() as usize {
        0 => String::new(),
        blind => format!("in {blind} of {} with a lesion", text::count(positive, "patient")),
    }
}

fn never_found(summary: &Summary) -> String {
    let by_finding = several_findings(summary).map(|(class, metrics)| {
        (class, Metric::count(metrics, "lesions_found"), Metric::count(metrics, "lesions"))
    });
    let by_class = summary.lesions_by_class.iter().map(|row| (row.class.as_str(), row.found, row.lesions));
    let blind = by_finding.chain(by_class).filter(|&(_, found, lesions)| found == 0 && lesions > 0);
    let most_first = blind.sorted_by_key(|&(.., lesions)| std::cmp::Reverse(lesions));
    most_first
        .map(|(class, _, lesions)| format!("{class} (0 of {})", text::count(lesions, "lesion")))
        .join(", ")
}

fn misplaced(summary: &Summary) -> String {
    match Metric::count(&summary.metrics, "misplaced_frames") {
        0 => String::new(),
        frames => {
            format!("the only alert on {}, which counts as a miss", text::count(frames, "lesion frame"))
        }
    }
}

fn most_false_events(summary: &Summary) -> String {
    let loudest = several_findings(summary)
        .min_by_key(|(_, metrics)| std::cmp::Reverse(Metric::count(metrics, "false_events")));
    let Some((class, metrics)) = loudest.filter(|(_, metrics)| Metric::count(metrics, "false_events") > 0)
    else {
        return String::new();
    };
    let [rate, minutes] =
        ["false_events_per_video", "reading_minutes"].map(|name| Figure::of(metrics, name).shown);
    let unlabelled =
        if Metric::count(metrics, "lesions") == 0 { ", and no frame has that label" } else { "" };
    format!("{class}, with {rate} a video. Its alerts take {minutes} minutes a video to read{unlabelled}")
}

fn left_out(summary: &Summary) -> String {
    let Summary { counts, settings, .. } = summary;
    let count = |name| Metric::count(&summary.metrics, name);
    let has_videos = count("videos") > 0;
    // What is taken as missed is not left out.
    let unless_missed =
        |name| if settings.unscored == Some(UnscoredLesions::Missed) { 0 } else { count(name) };
    let parts = [
        (
            if settings.counts_unscored_lesions() { 0 } else { count("unscored_lesions") },
            "lesion",
            " with no score",
        ),
        (unless_missed("unscored_videos"), "labelled video", " with no score"),
        (unless_missed("unscored_frames"), "labelled frame", " with no score"),
        (counts.unlabelled, "frame", " without a label, but for the reader's burden"),
        (if has_videos { counts.stills } else { 0 }, "still", ", but for the frame metrics"),
    ];
    let parts = parts.into_iter().filter(|(number, ..)| *number > 0);
    parts.map(|(number, noun, rest)| text::count(number, noun) + rest).join("; ")
}
