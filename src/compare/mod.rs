//! Two stored evaluations side by side: paired differences, the segments that changed, and gates.

mod gate;
mod shared;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::gate::{Gate, GateResult};
use crate::evaluate::{self, Better, Metric, Segment, Settings, Summary, definition};
use crate::lake::{Artifact, Lake};
use crate::scored::ABSENT;
use crate::text;

const SEGMENTS_KEPT: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub baseline: Side,
    pub candidate: Side,
    /// Frames that both have, with a label in both.
    pub shared_frames: usize,
    pub bootstrap: usize,
    pub seed: u64,
    /// How the two differ in frames, labels or settings, a clause each.
    pub unlike: Vec<String>,
    pub metrics: Vec<Difference>,
    pub worse_segments: SegmentChanges,
    pub better_segments: SegmentChanges,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    /// The evaluation's id.
    pub artifact: String,
}

/// A metric on the shared frames. `low` and `high` bound `delta`, the candidate less the baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub metric: String,
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    pub delta: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Only where the interval leaves out zero.
    pub change: Option<Change>,
    pub clusters: usize,
    pub dropped_draws: usize,
    pub why_undefined: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Better,
    Worse,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SegmentChanges {
    /// Lesions of any length that one side misses and the other finds.
    pub found: Ranked,
    /// Summarised lesions that both find, by the change in `tji`.
    pub jitter: Ranked,
    /// Summarised normal segments, by the change in `vrbi`.
    pub burden: Ranked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranked {
    pub count: usize,
    /// The largest changes, largest first.
    pub largest: Vec<SegmentPair>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentPair {
    pub baseline: Segment,
    pub candidate: Segment,
}

impl Comparison {
    pub fn difference(&self, metric: &str) -> Option<&Difference> {
        self.metrics.iter().find(|difference| difference.metric == metric)
    }
}

impl Difference {
    fn new(delta: Metric, baseline: Option<f64>, candidate: Option<f64>) -> Self {
        let Metric { metric, value: delta, low, high, clusters, dropped_draws, why_undefined } = delta;
        let has_risen =
            low.zip(high).filter(|&(low, high)| low > 0.0 || high < 0.0).map(|(low, _)| low > 0.0);
        let should_rise = definition(&metric).is_some_and(|definition| definition.better == Better::Higher);
        let change =
            has_risen.map(|has_risen| if has_risen == should_rise { Change::Better } else { Change::Worse });
        Self { metric, baseline, candidate, delta, low, high, change, clusters, dropped_draws, why_undefined }
    }

    pub fn delta(&self) -> Metric {
        let Self { metric, delta: value, low, high, clusters, dropped_draws, why_undefined, .. } =
            self.clone();
        Metric { metric, value, low, high, clusters, dropped_draws, why_undefined }
    }
}

/// Judges both again on the frames that they share, each with its own settings and both with the same draws.
/// Each side is a name and its evaluation.
pub fn compare(
    lake: &Lake,
    baseline: (&str, &Artifact),
    candidate: (&str, &Artifact),
    bootstrap: usize,
    seed: u64,
) -> Result<Comparison> {
    Settings { bootstrap, ..Settings::default() }.check()?;
    let (old, new) = rayon::join(|| evaluate::load(lake, baseline.1), || evaluate::load(lake, candidate.1));
    let ((old, old_settings), (new, new_settings)) = (old?, new?);
    let examples = [&old, &new].map(|side| side.frame_key(0));
    let ([old, new], mut unlike) = shared::share_frames([old, new]);
    let shared_frames = old.labels.codes.iter().filter(|&&code| code != ABSENT).count();
    ensure!(
        shared_frames > 0,
        "`{}` and `{}` share no labelled frame; their first frames are `{}` and `{}`",
        baseline.0,
        candidate.0,
        examples[0],
        examples[1]
    );
    unlike.extend(shared::setting_differences(&old_settings, &new_settings)?);

    let (old, old_segments) = evaluate::reevaluate(&old, &Settings { bootstrap, seed, ..old_settings })?;
    let (new, new_segments) = evaluate::reevaluate(&new, &Settings { bootstrap, seed, ..new_settings })?;
    let pairs = || old.iter().zip(&new);
    let deltas = Metric::all(&pairs().map(|(old, new)| new.minus(old)).collect::<Vec<_>>());
    let mut warnings = caveats(candidate.1)?;
    let only_baseline: Vec<_> =
        caveats(baseline.1)?.into_iter().filter(|caveat| !warnings.contains(caveat)).collect();
    warnings.extend(only_baseline.iter().map(|caveat| format!("in the baseline, {caveat}")));
    warnings.extend(evaluate::interval_warnings(&deltas, bootstrap));
    let metrics = deltas
        .into_iter()
        .zip(pairs())
        .map(|(delta, (old, new))| Difference::new(delta, old.value, new.value));

    let pairs = pair_segments(&old_segments, &new_segments);
    if pairs.len() < new_segments.len() {
        let unpaired = text::count(new_segments.len() - pairs.len(), "segment");
        unlike.push(format!("the baseline has no match for {unpaired} of the candidate"));
    }
    let side =
        |(name, artifact): (&str, &Artifact)| Side { name: name.to_owned(), artifact: artifact.id.clone() };
    Ok(Comparison {
        baseline: side(baseline),
        candidate: side(candidate),
        shared_frames,
        bootstrap,
        seed,
        unlike,
        metrics: metrics.collect(),
        worse_segments: segment_changes(&pairs, 1.0),
        better_segments: segment_changes(&pairs, -1.0),
        warnings,
    })
}

/// An evaluation's warnings about its data, such as leakage, which hold for a comparison too.
fn caveats(evaluation: &Artifact) -> Result<Vec<String>> {
    let Summary { mut warnings, metrics, settings, .. } = evaluation.details()?;
    let about_intervals = evaluate::interval_warnings(&metrics, settings.bootstrap);
    warnings.retain(|warning| !about_intervals.contains(warning));
    Ok(warnings)
}

fn pair_segments<'a>(old: &'a [Segment], new: &'a [Segment]) -> Vec<(&'a Segment, &'a Segment)> {
    let place = |segment: &'a Segment| {
        (&segment.video_id, segment.first_frame, segment.last_frame, segment.is_lesion)
    };
    let old: HashMap<_, _> = old.iter().map(|segment| (place(segment), segment)).collect();
    new.iter().filter_map(|segment| Some((*old.get(&place(segment))?, segment))).collect()
}

/// The segments whose faults grew, or with a `direction` of -1 those whose faults shrank.
fn segment_changes(pairs: &[(&Segment, &Segment)], direction: f64) -> SegmentChanges {
    let rank = |fault: fn(&Segment) -> Option<f64>| {
        let changes =
            pairs.iter().filter_map(|&(old, new)| Some((direction * (fault(new)? - fault(old)?), old, new)));
        let mut changes: Vec<_> = changes.filter(|(change, ..)| *change > 0.0).collect();
        changes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pair = |&(_, old, new): &(f64, &Segment, &Segment)| SegmentPair {
            baseline: old.clone(),
            candidate: new.clone(),
        };
        Ranked { count: changes.len(), largest: changes.iter().take(SEGMENTS_KEPT).map(pair).collect() }
    };
    SegmentChanges {
        found: rank(|segment| Some(if segment.is_missed() { segment.n_frames as f64 } else { 0.0 })),
        jitter: rank(|segment| segment.tji.filter(|_| segment.summarised && !segment.is_missed())),
        burden: rank(|segment| segment.vrbi.filter(|_| segment.summarised)),
    }
}
