//! What an evaluation found, in brief. This is the `details` of its manifest, so it is a stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::abstention::Abstention;
use super::bootstrap::{ENOUGH_CLUSTERS, Estimate, FEWEST_CLUSTERS};
use super::definitions::DEFINITIONS;
use super::estimate::Estimates;
use super::groups::Group;
use super::measured::Measured;
use super::multiclass::ClassMetrics;
use super::segments::{Measure, Segment, Tally};
use super::settings::Settings;
use crate::scored::ABSENT;
use crate::text;

const WORST_SEGMENTS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// As used, with every default spelled out.
    pub settings: Settings,
    pub counts: Counts,
    /// Over all labelled frames; empty when there are none.
    pub metrics: Vec<Metric>,
    /// For the columns in `settings.by`.
    pub groups: Vec<GroupMetrics>,
    /// The classes of `evaluated_frames.probabilities`.
    pub class_names: Vec<String>,
    pub classes: Vec<ClassMetrics>,
    pub worst_segments: WorstSegments,
    /// Empty when no detector flags frames.
    pub abstention: Vec<Abstention>,
    pub warnings: Vec<String>,
}

/// Of all scored frames, labelled or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Stills included.
    pub frames: usize,
    pub videos: usize,
    pub stills: usize,
    pub patients: usize,
    pub unlabelled: usize,
    pub alerts: usize,
    pub flagged_ood: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub metric: String,
    pub value: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Patients, videos or stills that contribute.
    pub clusters: usize,
    pub dropped_draws: usize,
    pub why_undefined: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupMetrics {
    pub group_by: String,
    pub group_value: Option<String>,
    pub metrics: Vec<Metric>,
}

/// The worst first, and none that is faultless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorstSegments {
    /// Lesions of any length with no alert, by length.
    pub missed: Vec<Segment>,
    /// By `tji`.
    pub jitter: Vec<Segment>,
    /// By `vrbi`.
    pub burden: Vec<Segment>,
}

impl Metric {
    /// One for each definition.
    pub fn all(estimates: &[Estimate]) -> Vec<Self> {
        let named = DEFINITIONS.iter().zip(estimates);
        named.map(|(definition, estimate)| Self::new(definition.name, estimate)).collect()
    }

    pub fn new(name: &str, estimate: &Estimate) -> Self {
        let interval = estimate.interval();
        Self {
            metric: name.to_owned(),
            value: estimate.value,
            low: interval.map(|[low, _]| low),
            high: interval.map(|[_, high]| high),
            clusters: estimate.clusters,
            dropped_draws: estimate.dropped_draws(),
            why_undefined: estimate.why_undefined.clone(),
        }
    }

    pub fn find<'a>(metrics: &'a [Self], name: &str) -> Option<&'a Self> {
        metrics.iter().find(|metric| metric.metric == name)
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?])
    }

    /// Whether it has an interval that rests on too few clusters to be trusted.
    pub fn is_rough(&self) -> bool {
        self.low.is_some() && self.clusters < ENOUGH_CLUSTERS
    }
}

impl GroupMetrics {
    pub(super) fn new(group: &Group, estimates: &Estimates) -> Self {
        Self {
            group_by: group.by.clone().unwrap_or_default(),
            group_value: group.value.clone(),
            metrics: Metric::all(&estimates.metrics),
        }
    }
}

impl Summary {
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        Metric::find(&self.metrics, name)
    }

    pub(super) fn new(measured: &Measured) -> anyhow::Result<Self> {
        let scored = measured.scored;
        let mut summary = Self {
            settings: measured.settings.clone(),
            counts: count(measured),
            class_names: scored
                .class_scores
                .as_ref()
                .map(|scores| scores.classes.clone())
                .unwrap_or_default(),
            warnings: scored.warnings.clone(),
            ..Self::default()
        };
        if !measured.has_labels() {
            return Ok(summary);
        }
        let mut groups = vec![measured.overall()];
        groups.extend(measured.settings.by.iter().flat_map(|by| measured.groups(by)));
        let estimates = measured.estimate(&groups)?;
        summary.metrics = Metric::all(&estimates[0].metrics);
        summary.classes = measured.class_metrics(&estimates[0].class_aurocs);
        let grouped = groups.iter().zip(&estimates).skip(1);
        summary.groups = grouped.map(|(group, estimates)| GroupMetrics::new(group, estimates)).collect();
        summary.worst_segments = WorstSegments {
            missed: worst(measured, |tally| {
                (tally.is_lesion && tally.alerts == 0).then_some(tally.n_frames as f64)
            }),
            jitter: worst(measured, |tally| tally.summarised(Measure::Tji)),
            burden: worst(measured, |tally| tally.summarised(Measure::Vrbi)),
        };
        summary.abstention = measured.abstention()?;
        summary.warnings.extend(data_warnings(measured, &summary.counts));
        summary.warnings.extend(interval_warnings(&summary.metrics, measured.settings.bootstrap));
        Ok(summary)
    }
}

fn count(measured: &Measured) -> Counts {
    let scored = measured.scored;
    let set = |flags: &Vec<bool>| flags.iter().filter(|flag| **flag).count();
    let patients = scored.patient.codes.chunk_by(|a, b| a == b).map(|run| run[0]);
    Counts {
        frames: scored.len(),
        videos: measured.timeline.videos.len(),
        stills: scored.still_keys.len(),
        patients: patients.filter(|&code| code != ABSENT).collect::<BTreeSet<_>>().len(),
        unlabelled: measured.cells.truths.iter().filter(|truth| truth.is_none()).count(),
        alerts: set(&measured.alerts),
        flagged_ood: scored.is_ood.as_ref().map(set),
    }
}

fn worst(measured: &Measured, badness: impl Fn(&Tally) -> Option<f64>) -> Vec<Segment> {
    let rated = measured.segments.iter().filter_map(|tally| Some((badness(tally)?, tally)));
    let mut rated: Vec<_> = rated.filter(|(badness, _)| *badness > 0.0).collect();
    rated.sort_by(|a, b| b.0.total_cmp(&a.0));
    rated.iter().take(WORST_SEGMENTS).map(|(_, tally)| measured.name_segment(tally)).collect()
}

fn data_warnings(measured: &Measured, counts: &Counts) -> Vec<String> {
    let mut warnings = Vec::new();
    if counts.unlabelled > 0 {
        warnings.push(format!(
            "the metrics leave out {} without a label",
            text::count(counts.unlabelled, "frame")
        ));
    }
    for (is_lesion, kind) in [(true, "lesion"), (false, "normal")] {
        let segments = measured.segments.iter().filter(|tally| tally.is_lesion == is_lesion);
        if let Some(longest) = segments.max_by_key(|tally| tally.n_frames).filter(|tally| !tally.summarised) {
            warnings.push(format!(
                "no {kind} segment is summarised: the longest has {}, with min_segment {} and max_gap {}. \
                 Lower --min-segment, or bridge gaps with --max-gap",
                text::count(longest.n_frames, "frame"),
                measured.settings.min_segment,
                measured.settings.max_gap
            ));
        }
    }
    if let Some(multiclass) = &measured.multiclass
        && let unscored @ [_, ..] = &multiclass.classes[multiclass.scored_classes()..]
    {
        warnings.push(format!(
            "the model has no probability for {}: each has a recall of 0 in multiclass_balanced_accuracy, \
             and is left out of multiclass_auroc",
            text::list(unscored)
        ));
    }
    warnings
}

/// What a reader should know before trusting the intervals of `metrics`.
pub fn interval_warnings(metrics: &[Metric], draws: usize) -> Vec<String> {
    let some_of = |metrics: &[&Metric]| match metrics {
        [first, second, _, ..] => {
            format!("`{}`, `{}` and {} more", first.metric, second.metric, metrics.len() - 2)
        }
        few => text::list(few.iter().map(|metric| &metric.metric)),
    };
    let mut warnings = Vec::new();
    let rough: Vec<_> = metrics.iter().filter(|metric| metric.is_rough()).collect();
    if let Some(fewest) = rough.iter().map(|metric| metric.clusters).min() {
        warnings.push(format!(
            "the intervals of {} rest on fewer than {ENOUGH_CLUSTERS} patients or videos (as few as {fewest}), \
             and may be too narrow",
            some_of(&rough)
        ));
    }
    let lacking = DEFINITIONS.iter().zip(metrics).filter(|(definition, metric)| {
        draws > 0
            && definition.has_interval()
            && metric.value.is_some()
            && (1..FEWEST_CLUSTERS).contains(&metric.clusters)
    });
    let lacking: Vec<_> = lacking.map(|(_, metric)| metric).collect();
    if !lacking.is_empty() {
        warnings.push(format!(
            "there is no interval for {}: fewer than {FEWEST_CLUSTERS} patients or videos contribute",
            some_of(&lacking)
        ));
    }
    let dropping: Vec<_> = metrics.iter().filter(|metric| metric.dropped_draws > 0).collect();
    if let Some(most) = dropping.iter().map(|metric| metric.dropped_draws).max() {
        warnings.push(format!(
            "the intervals of {} leave out draws in which the metric is undefined: at most {most} of {draws}",
            some_of(&dropping)
        ));
    }
    warnings
}
