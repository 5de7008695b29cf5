//! An evaluation, and a comparison, in the shape that the page draws.

use std::cmp::Reverse;

use anyhow::Result;
use arrow::array::AsArray;
use arrow::compute::{and, filter_record_batch};
use endolake_lake::{Artifact, Lake, to_rows};
use endolake_metrics::compare::{Change, Comparison, Difference, SegmentChanges, SegmentPair};
use endolake_metrics::{Metric, Segment, Summary, TABLES, definition};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::frames::Mistakes;
use super::timeline::Timelines;

const PLOTTED_TABLES: [&str; 9] = [
    "curves",
    "calibration_bins",
    "uncertainty_bins",
    "confusion",
    "class_metrics",
    "sweep",
    "abstention",
    "risk_coverage",
    "review_queue",
];
const TIMELINE_COLUMNS: [&str; 6] = ["video_id", "frame_number", "is_lesion", "p_lesion", "alert", "is_ood"];
/// What the page shows of each group.
const GROUP_METRICS: [&str; 12] = [
    "frames",
    "videos",
    "auroc",
    "recall",
    "specificity",
    "tji_mean",
    "vrbi_mean",
    "lesion_sensitivity",
    "false_alarms",
    "lesions",
    "lesions_found",
    "false_events",
];
const ALERTS_TO_REVIEW: usize = 200;
const DRIFTED_VIDEOS: usize = 200;

pub struct Gathered {
    pub view: Value,
    pub warnings: Vec<String>,
    pub mistakes: Mistakes,
}

#[derive(serde::Deserialize)]
struct MetricRow {
    group_by: Option<String>,
    group_value: Option<String>,
    #[serde(flatten)]
    metric: Metric,
}

/// `sides` is the count of evaluations that share the page's size.
pub fn gather(lake: &Lake, name: &str, artifact: &Artifact, sides: usize) -> Result<Gathered> {
    let summary: Summary = artifact.details()?;
    let mut timelines = Timelines::new(summary.counts.frames * sides);
    let mut mistakes = Mistakes::default();
    // Mistakes are shown as pictures, which a predictions file lacks.
    let has_pictures = artifact.recipe.inputs.contains_key("dataset");
    let columns = [&TIMELINE_COLUMNS[..], if has_pictures { &["frame_key"] } else { &[] }].concat();
    for batch in lake.read_batches(artifact, "evaluated_frames", &columns) {
        let batch = batch?;
        timelines.add(&batch)?;
        if has_pictures {
            mistakes.add(&batch);
        }
    }

    let mut tables = Map::new();
    for table in PLOTTED_TABLES {
        tables.insert(table.to_owned(), lake.read_rows::<Value>(artifact, table)?.into());
    }
    tables.insert("alert_events".to_owned(), unlabelled_alerts(lake, artifact, &summary)?.into());
    let view = json!({
        "name": name,
        "settings": summary.settings,
        "is_smoothed": summary.is_smoothed,
        "counts": summary.counts,
        "roles": summary.roles,
        "metrics": shown_metrics(&summary.metrics),
        "groups": groups(lake, artifact)?,
        "worst_segments": summary.worst_segments,
        "steadiest": steadiest_lesion(lake, artifact)?,
        "timelines": timelines.finish()?,
        "tables": tables,
    });
    Ok(Gathered { view, warnings: summary.warnings, mistakes })
}

fn show(metric: &str, value: Option<f64>) -> String {
    definition(metric).zip(value).map_or("–".to_owned(), |(definition, value)| definition.show(value))
}

fn shown_metrics<'a>(metrics: impl IntoIterator<Item = &'a Metric>) -> Map<String, Value> {
    let shown = |Metric { metric: name, value, low, high, why_undefined, .. }: &Metric| {
        let interval = low.map(|_| format!("{} to {}", show(name, *low), show(name, *high)));
        (
            name.clone(),
            json!({"value": value, "shown": show(name, *value), "interval": interval, "why_undefined": why_undefined}),
        )
    };
    metrics.into_iter().map(shown).collect()
}

fn groups(lake: &Lake, artifact: &Artifact) -> Result<Vec<Value>> {
    let is_shown =
        |row: &MetricRow| row.group_by.is_some() && GROUP_METRICS.contains(&row.metric.metric.as_str());
    let rows = lake.rows::<MetricRow>(artifact, "metrics").filter_ok(is_shown);
    let rows: Vec<MetricRow> = rows.collect::<Result<_>>()?;
    let groups = rows.chunk_by(|a, b| (&a.group_by, &a.group_value) == (&b.group_by, &b.group_value));
    let view = |rows: &[MetricRow]| {
        let metrics = shown_metrics(rows.iter().map(|row| &row.metric));
        json!({"group_by": rows[0].group_by, "group_value": rows[0].group_value, "metrics": metrics})
    };
    Ok(groups.map(view).collect())
}

/// Of the found lesions with the least jitter, the shortest: it is the easiest to see whole.
fn steadiest_lesion(lake: &Lake, artifact: &Artifact) -> Result<Option<Segment>> {
    let table = TABLES.get("segments")?;
    let columns: Vec<&str> = table
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .filter(|name| *name != "attributes")
        .collect();
    let mut found = Vec::<Segment>::new();
    for batch in lake.read_batches(artifact, table.name, &columns) {
        let batch = batch?;
        let candidates = filter_record_batch(
            &batch,
            &and(batch["is_lesion"].as_boolean(), batch["summarised"].as_boolean())?,
        )?;
        found.extend(to_rows::<Segment>(&candidates)?);
    }
    found.retain(|segment| segment.metric("tji").is_some() && !segment.is_missed());
    Ok(found.into_iter().min_by_key(|segment| (segment.metric("tji").map(f64::to_bits), segment.n_frames)))
}

fn unlabelled_alerts(lake: &Lake, artifact: &Artifact, summary: &Summary) -> Result<Vec<Value>> {
    if summary.counts.unlabelled == 0 {
        return Ok(Vec::new());
    }
    let mut events: Vec<Value> = lake.read_rows(artifact, "alert_events")?;
    events.retain(|event| event["lesion_frames"] == 0 && event["normal_frames"] == 0);
    events.sort_by_key(|event| Reverse(event["n_frames"].as_u64()));
    events.truncate(ALERTS_TO_REVIEW);
    Ok(events)
}

pub fn comparison_view(comparison: &Comparison, baseline: Value) -> Value {
    let defined =
        comparison.metrics.iter().filter(|difference| difference.baseline.or(difference.candidate).is_some());
    json!({
        "baseline": baseline,
        "frames": comparison.shared_frames,
        "drift": comparison.drift.videos.iter().take(DRIFTED_VIDEOS).collect::<Vec<_>>(),
        "differences": defined.map(difference_view).collect::<Vec<_>>(),
        "better": changed_segments(&comparison.better_segments),
        "worse": changed_segments(&comparison.worse_segments),
    })
}

fn difference_view(difference: &Difference) -> Value {
    let name = &difference.metric;
    let signed =
        |value: Option<f64>| format!("{}{}", if value > Some(0.0) { "+" } else { "" }, show(name, value));
    let change = match difference.change {
        Some(Change::Better) => "better",
        Some(Change::Worse) => "worse",
        None if difference.delta == Some(0.0) => "same",
        None => "unclear",
    };
    json!({
        "metric": name,
        "baseline": show(name, difference.baseline),
        "candidate": show(name, difference.candidate),
        "shown": signed(difference.delta),
        "interval": difference.low.map(|_| format!("{} to {}", signed(difference.low), signed(difference.high))),
        "change": change,
    })
}

fn changed_segments(changes: &SegmentChanges) -> Vec<Value> {
    let view = |SegmentPair { baseline: old, candidate: new }: &SegmentPair| {
        let (measure, [before, after]) = match new.is_lesion {
            _ if old.is_missed() != new.is_missed() => (
                "lesion",
                [old, new].map(|side| if side.is_missed() { "missed" } else { "found" }.to_owned()),
            ),
            true => ("jitter", [old, new].map(|side| show("tji_worst", side.metric("tji")))),
            false => ("burden", [old, new].map(|side| show("vrbi_worst", side.metric("vrbi")))),
        };
        let Segment { video_id, first_frame, last_frame, .. } = new;
        json!({
            "video_id": video_id, "first_frame": first_frame, "last_frame": last_frame,
            "measure": measure, "before": before, "after": after,
        })
    };
    // The largest of each kind in turn, so that the first few rows show every kind.
    let kinds = [&changes.jitter.largest, &changes.burden.largest, &changes.found.largest];
    let longest = kinds.iter().map(|kind| kind.len()).max().unwrap_or(0);
    (0..longest).flat_map(|rank| kinds.into_iter().filter_map(move |kind| kind.get(rank))).map(view).collect()
}
