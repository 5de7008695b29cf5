//! The lists of places to look at: missed lesions, false events, flicker and the rest, each with the worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{is_not_null, not};
use arrow::datatypes::{Float64Type, Int64Type};
use endolake_metrics::Segment;
use endolake_metrics::compare::{Comparison, SegmentChanges, SegmentPair};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::filmstrips::Place;
use super::html::deflate;
use super::stored::Stored;
use crate::shown::{on_page, title};

/// In all lists together. It keeps a file of millions of noisy frames small enough to mail.
const MOST_ROWS: usize = 250_000;
const MOST_FILMSTRIPS: usize = 200;
const PLACE_COLUMNS: [&str; 4] = ["video_id", "first_frame", "last_frame", "n_frames"];

pub struct List {
    kind: &'static str,
    /// `None` for any lesion.
    finding: Option<String>,
    /// With the cells that follow the place. `LISTS` in `page/failures.js` names them.
    rows: Vec<(Place, Vec<Value>)>,
    /// With the rows that there was no room for.
    total: usize,
}

/// By finding: the worst runs, in order, and how many there are in all.
type WorstRuns = BTreeMap<Option<String>, (Vec<Run>, usize)>;

impl List {
    fn whole(kind: &'static str, rows: Vec<(Place, Vec<Value>)>) -> Self {
        Self { kind, finding: None, total: rows.len(), rows }
    }
}

/// A row of `lesions`, `events` or `misplaced_alerts`.
#[derive(Deserialize)]
struct Run {
    finding: Option<String>,
    video_id: String,
    first_frame: i64,
    last_frame: i64,
    n_frames: usize,
    class: Option<String>,
    #[serde(alias = "peak_p_lesion")]
    peak: Option<f64>,
}

#[derive(Deserialize)]
struct Doubt {
    #[serde(flatten)]
    place: Place,
    path: Option<String>,
    reason: String,
    label: Option<String>,
    n_frames: usize,
}

/// Those that have rows, the most telling first.
pub fn lists(stored: &Stored, comparison: Option<&Comparison>) -> Result<Vec<List>> {
    let (runs, segments) = rayon::join(|| runs(stored), || segments(stored));
    let mut lists = Vec::from_iter(comparison.map(|comparison| changes("worse", &comparison.worse_segments)));
    lists.extend(runs?.into_iter().chain(segments?));
    lists.extend(comparison.map(|comparison| changes("better", &comparison.better_segments)));
    let doubt = |Doubt { place, path, reason, label, n_frames }| {
        (place, vec![json!(n_frames), json!(reason), json!(label), json!(path)])
    };
    lists.push(List::whole("review", stored.rows("review_queue")?.into_iter().map(doubt).collect()));
    lists.retain(|list| !list.rows.is_empty());
    Ok(lists)
}

fn runs(stored: &Stored) -> Result<Vec<List>> {
    let findings = stored.findings();
    let of_lesions = |batch: &RecordBatch, is_wanted: &BooleanArray| {
        let is_of_lesions = |finding: Option<&str>| {
            finding.is_none_or(|finding| findings.len() > 1 && findings.contains(&finding))
        };
        let rows = batch["finding"].as_string::<i32>().iter().zip(is_wanted.values());
        Ok(rows.map(|(finding, is_wanted)| Some(is_wanted && is_of_lesions(finding))).collect())
    };
    let columns = |more: &[&'static str]| [&PLACE_COLUMNS[..], more].concat();
    let mut missed: Vec<Run> =
        stored.rows_where("lesions", &columns(&["finding", "class", "peak", "found"]), |batch| {
            of_lesions(batch, &not(batch["found"].as_boolean())?)
        })?;
    missed.retain(|lesion| lesion.n_frames > 0 || stored.summary.settings.counts_unscored_lesions());
    if stored.summary.metric("lesions").is_none() {
        // The first release stored segments alone.
        missed = stored.rows_where("segments", &columns(&["class", "is_lesion", "alerts"]), |batch| {
            let rows = batch["is_lesion"]
                .as_boolean()
                .values()
                .iter()
                .zip(batch["alerts"].as_primitive::<Int64Type>().values());
            Ok(rows.map(|(is_lesion, alerts)| Some(is_lesion && *alerts == 0)).collect())
        })?;
    }
    let false_events = stored.each_row_where(
        "events",
        columns(&["finding", "peak", "is_false"]),
        |batch| of_lesions(batch, batch["is_false"].as_boolean()),
        worst_runs,
    )?;
    let misplaced = stored.each_row_where(
        "misplaced_alerts",
        columns(&["finding", "class", "peak"]),
        |batch| of_lesions(batch, &is_not_null(&batch["video_id"])?),
        worst_runs,
    )?;
    let mut unlabelled = WorstRuns::new();
    if stored.summary.counts.unlabelled > 0 {
        unlabelled = stored.each_row_where(
            "alert_events",
            columns(&["peak_p_lesion", "lesion_frames", "normal_frames"]),
            |batch| {
                let [lesion, normal] = ["lesion_frames", "normal_frames"]
                    .map(|name| batch[name].as_primitive::<Int64Type>().values());
                Ok(lesion.iter().zip(normal).map(|(lesion, normal)| Some(lesion + normal == 0)).collect())
            },
            worst_runs,
        )?;
    }

    let mut lists = Vec::new();
    let missed = worst_runs(&mut missed.into_iter().map(Ok))?;
    for (kind, by_finding) in
        [("missed", missed), ("misplaced", misplaced), ("false", false_events), ("unlabelled", unlabelled)]
    {
        for (finding, (runs, total)) in by_finding {
            let threshold = stored.rule(finding.as_deref()).threshold;
            let row = |Run { video_id, first_frame, last_frame, n_frames, class, peak, .. }| {
                let peak = peak.map(|peak| super::timeline::score_code(peak, threshold));
                (
                    Place { video_id, first_frame, last_frame },
                    vec![json!(n_frames), json!(peak), json!(class)],
                )
            };
            lists.push(List { kind, rows: runs.into_iter().map(row).collect(), finding, total });
        }
    }
    Ok(lists)
}

/// It holds little more than a page has room for, however many runs there are.
fn worst_runs(runs: &mut dyn Iterator<Item = Result<Run>>) -> Result<WorstRuns> {
    let trim = |all: &mut WorstRuns| {
        let longest = longest_list(all.values().map(|(_, total)| *total));
        for (runs, _) in all.values_mut() {
            // The bits of numbers that are not negative sort as the numbers do.
            runs.sort_by_cached_key(|run| Reverse((run.n_frames, run.peak.map(f64::to_bits))));
            runs.truncate(longest);
        }
    };
    let mut all = WorstRuns::new();
    for (count, run) in (1..).zip(runs) {
        let mut run = run?;
        let (runs, total) = all.entry(run.finding.take()).or_default();
        runs.push(run);
        *total += 1;
        if count % (MOST_ROWS / 2) == 0 {
            trim(&mut all);
        }
    }
    trim(&mut all);
    Ok(all)
}

/// How many rows each of some lists may keep.
fn longest_list(totals: impl Iterator<Item = usize> + Clone) -> usize {
    let fits = |longest: &usize| totals.clone().map(|total| total.min(*longest)).sum::<usize>() <= MOST_ROWS;
    (1..=MOST_ROWS / 100).rev().map(|hundreds| 100 * hundreds).find(fits).unwrap_or(100)
}

/// Flicker and burden, over the segments that count in their means.
fn segments(stored: &Stored) -> Result<Vec<List>> {
    let list = |kind, metric: &'static str| {
        let columns = [
            &PLACE_COLUMNS[..],
            &["is_lesion", "class", "summarised", "alerts", "bursts", "longest_burst", metric],
        ]
        .concat();
        let mut segments: Vec<Segment> = stored.rows_where("segments", &columns, |batch| {
            let (values, summarised) =
                (batch[metric].as_primitive::<Float64Type>(), batch["summarised"].as_boolean());
            Ok((0..values.len())
                .map(|row| Some(summarised.value(row) && values.is_valid(row) && values.value(row) > 0.0))
                .collect())
        })?;
        segments.sort_by_cached_key(|segment| Reverse(segment.metric(metric).map(f64::to_bits)));
        let row = |segment: &Segment| {
            let shown = on_page(&format!("{metric}_worst"), segment.metric(metric));
            (
                place_of(segment),
                vec![json!(segment.n_frames), json!(segment.bursts), json!(shown), json!(segment.class)],
            )
        };
        Ok(List::whole(kind, segments.iter().map(row).collect()))
    };
    [list("flicker", "tji"), list("burden", "vrbi")].into_iter().collect()
}

/// Lesions that one side misses come first. After them, flicker and burden take turns.
fn changes(kind: &'static str, changes: &SegmentChanges) -> List {
    let row = |SegmentPair { baseline: old, candidate: new }: &SegmentPair| {
        let (measure, [before, after]) = match new.is_lesion {
            _ if old.is_missed() != new.is_missed() => (
                "Lesion",
                [old, new].map(|side| if side.is_missed() { "missed" } else { "found" }.to_owned()),
            ),
            true => (title("tji"), [old, new].map(|side| on_page("tji_worst", side.metric("tji")))),
            false => (title("vrbi"), [old, new].map(|side| on_page("vrbi_worst", side.metric("vrbi")))),
        };
        (place_of(new), vec![json!(measure), json!(before), json!(after)])
    };
    let [found, jitter, burden] =
        [&changes.found, &changes.jitter, &changes.burden].map(|of| of.largest.iter().chain(&of.smaller));
    List::whole(kind, found.chain(jitter.interleave(burden)).map(row).collect())
}

fn place_of(segment: &Segment) -> Place {
    Place {
        video_id: segment.video_id.clone(),
        first_frame: segment.first_frame,
        last_frame: segment.last_frame,
    }
}

/// The first row of each list, then the second of each, and so on.
pub fn first_places(lists: &[List]) -> Vec<Place> {
    let in_turn =
        (0..MOST_FILMSTRIPS).flat_map(|rank| lists.iter().filter_map(move |list| list.rows.get(rank)));
    in_turn
        .map(|(place, _)| place)
        .filter(|place| !place.video_id.is_empty())
        .unique()
        .take(MOST_FILMSTRIPS)
        .cloned()
        .collect()
}

#[derive(Serialize)]
struct Columns<'a> {
    videos: Vec<&'a String>,
    /// For each row, an index into `videos`.
    video: Vec<usize>,
    first_frame: Vec<i64>,
    span: Vec<i64>,
    cells: Vec<Vec<&'a Value>>,
}

/// Where there are too many rows, the longest lists lose their last ones.
pub fn pack(lists: &[List]) -> Result<Vec<Value>> {
    let longest = longest_list(lists.iter().map(|list| list.total));
    let pack = |List { kind, finding, rows, total }: &List| {
        // By column, since like values compress well together.
        let kept = &rows[..rows.len().min(longest)];
        let places = || kept.iter().map(|(place, _)| place);
        let videos = places().map(|place| &place.video_id).unique().sorted().collect_vec();
        let columns = Columns {
            video: places().map(|place| videos.partition_point(|video| **video < place.video_id)).collect(),
            first_frame: places().map(|place| place.first_frame).collect(),
            span: places().map(|place| place.last_frame - place.first_frame).collect(),
            cells: (0..rows[0].1.len())
                .map(|column| kept.iter().map(|(_, cells)| &cells[column]).collect())
                .collect(),
            videos,
        };
        Ok(
            json!({"kind": kind, "finding": finding, "total": total, "rows": deflate(&serde_json::to_vec(&columns)?)?}),
        )
    };
    lists.iter().map(pack).collect()
}
