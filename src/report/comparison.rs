//! A comparison in the shape that the page draws.

use anyhow::Result;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::compare::{
    Change, CompareRequest, Comparison, Difference, GroupDifferences, LargestChanges, Terms,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::stored::Stored;
use crate::shown::{level, on_page, range, signed};

/// The baseline, and the comparison with every segment that changed. A stored one has only the largest changes.
pub fn complete<'a>(
    lake: &'a Lake,
    comparison: &'a Comparison,
    candidate: &Artifact,
) -> Result<(Stored<'a>, Comparison)> {
    let artifact = lake.artifact(&comparison.baseline.artifact)?;
    let baseline = Stored::open(lake, &comparison.baseline.name, artifact.clone())?;
    let mut complete = comparison.clone();
    let is_whole = |changes: &LargestChanges| changes.count == changes.largest.len() + changes.smaller.len();
    let sides = [&comparison.worse_segments, &comparison.better_segments];
    if !sides.iter().all(|side| [&side.found, &side.jitter, &side.burden].into_iter().all(is_whole)) {
        let request = CompareRequest {
            baseline: (baseline.name, &artifact),
            candidate: (&comparison.candidate.name, candidate),
            bootstrap: 0,
            seed: 0,
            confidence: None,
            by: &[],
            terms: Terms { allow_unpaired: true, ..comparison.terms.clone() },
        };
        let Comparison { worse_segments, better_segments, .. } = request.compare(lake)?;
        complete = Comparison { worse_segments, better_segments, ..complete };
    }
    Ok((baseline, complete))
}

pub fn view(comparison: &Comparison, baseline: Value) -> Value {
    let group = |GroupDifferences { group_by, group_value, metrics }: &GroupDifferences| json!({"group_by": group_by, "group_value": group_value, "differences": differences(metrics)});
    let groups = comparison.findings.iter().chain(&comparison.groups);
    json!({
        "baseline": baseline,
        "frames": comparison.shared_frames,
        "level": level(comparison.confidence),
        "drift": comparison.drift.videos,
        "differences": differences(&comparison.metrics),
        "groups": groups.unique_by(|group| (&group.group_by, &group.group_value)).map(group).collect_vec(),
    })
}

fn differences(all: &[Difference]) -> Vec<Value> {
    let view = |difference: &Difference| {
        let name = &difference.metric;
        let change = match difference.change {
            Some(Change::Better) => "better",
            Some(Change::Worse) => "worse",
            None if difference.delta == Some(0.0) => "same",
            None => "unclear",
        };
        json!({
            "metric": name,
            "baseline": on_page(name, difference.baseline),
            "candidate": on_page(name, difference.candidate),
            "shown": signed(name, difference.delta),
            "interval": range([difference.low, difference.high], |end| signed(name, end)),
            "change": change,
        })
    };
    all.iter().filter(|difference| difference.baseline.or(difference.candidate).is_some()).map(view).collect()
}
