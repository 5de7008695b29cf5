//! The pages about several evaluations: a leaderboard, and the list that `view` starts with.

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_lake::{Lake, Pointer};
use endolake_metrics::compare::{Entry, Leaderboard, PairTest};
use itertools::Itertools;
use serde_json::{Value, json};

use super::html::{self, Delivery, Kind};
use super::stored::Stored;
use crate::pictures::Pictures;
use crate::shown::{self, on_page, range, signed};
use crate::verdicts::Record;

const LISTED_METRICS: [&str; 5] = ["frames", "lesions", "lesions_found", "false_events_per_video", "auroc"];

pub fn write_leaderboard(lake: &Lake, board: &Leaderboard, location: &Location) -> Result<()> {
    let Leaderboard { metric, shared_frames, entries, pairs, unlike, .. } = board;
    let entry = |entry: &Entry| {
        let stored = Stored::open(lake, &entry.name, lake.resolve(kind::EVALUATION, &entry.name)?)?;
        let mut view = json!(entry);
        view["shown"] = on_page(metric, Some(entry.value)).into();
        view["interval"] = range([entry.low, entry.high], |end| on_page(metric, end)).into();
        view["false_events_per_video"] =
            on_page("false_events_per_video", entry.false_events_per_video).into();
        view["specificity"] = on_page("specificity", entry.specificity).into();
        view["froc"] =
            stored.rows::<Value>("froc")?.into_iter().filter(|point| point["finding"].is_null()).collect();
        view["warnings"] = stored.summary.checks.iter().map(ToString::to_string).collect();
        Ok(view)
    };
    let pair = |pair: &PairTest| {
        let mut view = json!(pair);
        view["shown"] = signed(metric, Some(pair.delta)).into();
        view["interval"] = range([pair.low, pair.high], |end| signed(metric, end)).into();
        view
    };
    html::write(location, Kind::Leaderboard, || {
        let (entries, pairs) =
            (entries.iter().map(entry).collect::<Result<Vec<_>>>()?, pairs.iter().map(pair).collect_vec());
        let warnings = unlike.iter().map(|unlike| format!("not like for like: {unlike}")).collect_vec();
        Ok(
            json!({"warnings": warnings, "leaderboard": {"metric": metric, "frames": shared_frames, "entries": entries, "pairs": pairs}}),
        )
    })
}

pub fn index_page(lake: &Lake) -> Result<String> {
    const DAMAGED: &str = "damaged";
    let row = |pointer: &Pointer| {
        let Pointer { name, artifact, named_at, .. } = pointer;
        let Some(artifact) = lake.stored(artifact)? else {
            return Ok(json!({
                "name": name, "created_at": named_at, "metrics": shown::metrics([].into_iter()),
                "has_pictures": false, "verdict": DAMAGED,
            }));
        };
        let Stored { artifact, summary, .. } = Stored::open(lake, name, artifact)?;
        let metrics = shown::metrics(LISTED_METRICS.iter().filter_map(|name| summary.metric(name)));
        // The row's own page gives the cause.
        let verdict = Record::latest(lake, name, &artifact, None).map_or(json!(DAMAGED), |record| {
            json!(record.map(|record| record.verdict.outcome()).unwrap_or_default())
        });
        Ok(json!({
            "name": name, "created_at": artifact.created_at, "metrics": metrics,
            "has_pictures": Pictures::exist(&artifact), "verdict": verdict,
        }))
    };
    let evaluations = lake.current(kind::EVALUATION)?.iter().map(row).collect::<Result<Vec<_>>>()?;
    Ok(html::page(
        Kind::Index,
        Delivery::Served,
        json!({"index": {"lake": lake.root(), "evaluations": evaluations}}),
    ))
}
