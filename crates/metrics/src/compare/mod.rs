//! Two stored evaluations side by side: paired differences, the segments that changed, and gates.

mod drift;
mod gate;
mod leaderboard;
mod pilot;
mod power;
mod repeats;
mod request;
mod shared;
mod sides;
mod stored;
mod terms;
mod true_boxes;
mod verdict;

use crate::settings::DEFAULT_CONFIDENCE;
use std::collections::HashMap;

use endolake_frames::classes::identity;
use endolake_frames::{Checks, Code};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::drift::{Drift, Shift};
pub use self::gate::{Gate, GateResult, check_draws, with_columns_of};
pub use self::leaderboard::{Entry, Leaderboard, PairTest, RankRequest};
pub use self::power::{PlanRequest, StudyPlan};
pub use self::repeats::store_mean;
pub use self::request::CompareRequest;
pub use self::sides::{Rejudging, have_same_scores};
pub use self::terms::{LabelsOf, Terms};
pub use self::verdict::{Baselines, Outcome, Verdict};
use crate::definitions::{MACRO_PREFIX, Subject};
use crate::estimate::Estimate;
use crate::estimate::GroupEstimates;
use crate::study::{BY_CLASS, BY_FINDING, CROSS, split_values};
use crate::{Better, Definition, Metric, Segment};

/// Below this, a model's false alarms are few because they never end.
const LEAST_SPECIFICITY: f64 = 0.5;
/// Ends the reason why a difference is undefined when only one side has the metric.
const LACKING: &str = "does not have it";
/// Below this, a difference is that of arithmetic.
const NOISE: f64 = 1e-12;
const SEGMENTS_KEPT: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub baseline: Side,
    pub candidate: Side,
    /// Frames that both have, with a label in both. With none, the differences are not paired.
    pub shared_frames: usize,
    pub bootstrap: usize,
    pub seed: u64,
    #[serde(default = "usual_confidence")]
    pub confidence: f64,
    #[serde(default)]
    pub terms: Terms,
    /// What the checks with the code `unlike` saw.
    pub unlike: Vec<String>,
    /// Empty when a side has no labels.
    pub metrics: Vec<Difference>,
    /// For the columns that were asked for.
    #[serde(default)]
    pub groups: Vec<GroupDifferences>,
    /// For each lesion class, where both sides score the classes.
    #[serde(default)]
    pub findings: Vec<GroupDifferences>,
    /// Lesions that the baseline scored and the candidate did not.
    #[serde(default)]
    pub lacking_lesions: usize,
    pub drift: Drift,
    pub worse_segments: SegmentChanges,
    pub better_segments: SegmentChanges,
    /// Those of the comparison and of the baseline. The candidate's own are in its summary.
    #[serde(flatten)]
    pub checks: Checks,
}

fn usual_confidence() -> f64 {
    DEFAULT_CONFIDENCE
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    /// The evaluation's id.
    pub artifact: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupDifferences {
    pub group_by: String,
    pub group_value: Option<String>,
    pub metrics: Vec<Difference>,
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
    /// Where a side has repeats, the standard deviation of the difference between one of each side.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sd: Option<f64>,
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
    pub found: LargestChanges,
    /// Summarised lesions that both find, by the change in `tji`.
    pub jitter: LargestChanges,
    /// Summarised normal segments, by the change in `vrbi`.
    pub burden: LargestChanges,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LargestChanges {
    pub count: usize,
    /// The largest changes, largest first.
    pub largest: Vec<SegmentPair>,
    /// Those after them. They are neither stored nor printed.
    #[serde(skip)]
    pub smaller: Vec<SegmentPair>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentPair {
    pub baseline: Segment,
    pub candidate: Segment,
}

impl Comparison {
    fn list_unlike(&mut self) {
        self.unlike = self
            .checks
            .iter()
            .filter(|check| check.code == Code::Unlike)
            .map(|check| check.seen.clone())
            .collect();
    }

    pub fn difference(&self, metric: &str) -> Option<&Difference> {
        self.metrics.iter().find(|difference| difference.metric == metric)
    }
}

impl Difference {
    /// For estimates in the order of the definitions. A side may have none, or lack the last.
    pub(crate) fn all(
        definitions: &[Definition],
        old: &[Estimate],
        new: &[Estimate],
        are_paired: bool,
    ) -> Vec<Self> {
        let lacking = |side: &str| Estimate::undefined(format!("the {side} {LACKING}"));
        let (no_old, no_new) = (lacking("baseline"), lacking("candidate"));
        let mut all: Vec<_> = definitions
            .iter()
            .take(old.len().max(new.len()))
            .enumerate()
            .map(|(index, definition)| {
                let (old, new) = (old.get(index).unwrap_or(&no_old), new.get(index).unwrap_or(&no_new));
                Self::new(definition, old, new, are_paired)
            })
            .collect();
        // Alarms merge into a few long ones as a model alerts on more.
        let floods = |prefix: &str| {
            let names = ["fp", "specificity"].map(|name| format!("{prefix}{name}"));
            all.iter().any(|other| names.contains(&other.metric) && other.change == Some(Change::Worse))
        };
        let floods = [floods(""), floods(MACRO_PREFIX)];
        for (difference, definition) in all.iter_mut().zip(definitions) {
            if definition.subject == Subject::FalseAlarms && floods[usize::from(definition.is_macro())] {
                difference.change.take_if(|change| *change == Change::Better);
            }
        }
        all
    }

    fn new(definition: &Definition, old: &Estimate, new: &Estimate, are_paired: bool) -> Self {
        let Metric { metric, value: delta, low, high, sd, clusters, dropped_draws, why_undefined } =
            Metric::new(&definition.name, &new.minus(old, are_paired));
        let has_risen =
            low.zip(high).filter(|&(low, high)| low > NOISE || high < -NOISE).map(|(low, _)| low > 0.0);
        let change = has_risen.filter(|_| definition.better != Better::Neither).map(|has_risen| {
            if has_risen == (definition.better == Better::Higher) { Change::Better } else { Change::Worse }
        });
        let (baseline, candidate) = (old.value, new.value);
        Self {
            metric,
            baseline,
            candidate,
            delta,
            low,
            high,
            sd,
            change,
            clusters,
            dropped_draws,
            why_undefined,
        }
    }

    pub fn delta(&self) -> Metric {
        let Self { metric, delta: value, low, high, sd, clusters, dropped_draws, why_undefined, .. } =
            self.clone();
        Metric { metric, value, low, high, sd, clusters, dropped_draws, why_undefined }
    }
}

/// The candidate's groups, and then those that only the baseline has.
fn group_differences(
    definitions: &[Definition],
    old: &[GroupEstimates],
    new: &[GroupEstimates],
    are_paired: bool,
) -> Vec<GroupDifferences> {
    let key = |group: &GroupEstimates| {
        let is_class = group.by.split(CROSS).map(|by| [BY_CLASS, BY_FINDING].contains(&by)).collect_vec();
        let values =
            split_values(group.value.as_deref(), if is_class.contains(&true) { is_class.len() } else { 1 });
        let spelled_alike = |(value, is_class): (Option<String>, bool)| {
            value.map(|value| if is_class { identity(&value) } else { value })
        };
        (group.by.clone(), values.into_iter().zip(is_class).map(spelled_alike).collect_vec())
    };
    let [of_old, of_new] = [old, new]
        .map(|side| side.iter().map(|group| (key(group), &group.metrics[..])).collect::<HashMap<_, _>>());
    let differences = |group: &GroupEstimates| {
        let [old, new] = [&of_old, &of_new].map(|side| side.get(&key(group)).copied().unwrap_or_default());
        let metrics = Difference::all(definitions, old, new, are_paired);
        GroupDifferences { group_by: group.by.clone(), group_value: group.value.clone(), metrics }
    };
    new.iter().chain(old).unique_by(|group| key(group)).map(differences).collect()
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
        LargestChanges {
            count: changes.len(),
            largest: changes.iter().take(SEGMENTS_KEPT).map(pair).collect(),
            smaller: changes.iter().skip(SEGMENTS_KEPT).map(pair).collect(),
        }
    };
    SegmentChanges {
        found: rank(|segment| Some(if segment.is_missed() { segment.n_frames as f64 } else { 0.0 })),
        jitter: rank(|segment| segment.metric("tji").filter(|_| segment.summarised && !segment.is_missed())),
        burden: rank(|segment| segment.metric("vrbi").filter(|_| segment.summarised)),
    }
}
