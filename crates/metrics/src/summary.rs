//! What an evaluation found, in brief. This is the `details` of its manifest, so it is a stored format.

use std::collections::BTreeSet;

use endolake_frames::ABSENT;
use serde::{Deserialize, Serialize};

use crate::definitions::{DEFINITIONS, segment_metric_index};
use crate::estimate::{ClassMetrics, ENOUGH_CLUSTERS, Estimate, Estimates, Group, class_metrics, estimate};
use crate::judged::JudgedFrames;
use crate::measure::{MeasuredSegment, Measurements, Segment};
use crate::rules::{Abstention, abstention};
use crate::settings::Settings;
use crate::warnings::{data_warnings, interval_warnings};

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
    pub(crate) fn all(estimates: &[Estimate]) -> Vec<Self> {
        let named = DEFINITIONS.iter().zip(estimates);
        named.map(|(definition, estimate)| Self::new(&definition.name, estimate)).collect()
    }

    fn new(name: &str, estimate: &Estimate) -> Self {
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
    pub(crate) fn new(group: &Group, estimates: &Estimates) -> Self {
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

    pub(crate) fn new(frames: &JudgedFrames, measurements: &Measurements) -> Self {
        let (scored, segments) = (frames.scored, &measurements.segments);
        let mut summary = Self {
            settings: frames.settings.clone(),
            counts: count(frames),
            class_names: scored
                .class_scores
                .as_ref()
                .map(|scores| scores.classes.clone())
                .unwrap_or_default(),
            warnings: scored.warnings.clone(),
            ..Self::default()
        };
        if !frames.has_labels() {
            return summary;
        }
        let mut groups = vec![Group::overall(frames, segments)];
        groups.extend(frames.settings.by.iter().flat_map(|by| Group::all_by(by, frames, segments)));
        let estimates = estimate(frames, measurements, &groups);
        summary.metrics = Metric::all(&estimates[0].metrics);
        summary.classes = class_metrics(frames, measurements, &estimates[0].class_aurocs);
        let grouped = groups.iter().zip(&estimates).skip(1);
        summary.groups = grouped.map(|(group, estimates)| GroupMetrics::new(group, estimates)).collect();
        let [tji, vrbi] = ["tji", "vrbi"].map(segment_metric_index);
        summary.worst_segments = WorstSegments {
            missed: worst(frames, segments, |segment| {
                (segment.is_lesion && segment.alerts.frames == 0).then_some(segment.n_frames as f64)
            }),
            jitter: worst(frames, segments, |segment| segment.summarised_metric(tji)),
            burden: worst(frames, segments, |segment| segment.summarised_metric(vrbi)),
        };
        summary.abstention = abstention(frames, segments);
        summary.warnings.extend(data_warnings(frames, segments, &summary.counts));
        summary.warnings.extend(interval_warnings(&summary.metrics, frames.settings.bootstrap));
        summary
    }
}

fn count(frames: &JudgedFrames) -> Counts {
    let scored = frames.scored;
    let set = |flags: &Vec<bool>| flags.iter().filter(|flag| **flag).count();
    let patients = scored.patient.codes().chunk_by(|a, b| a == b).map(|run| run[0]);
    Counts {
        frames: scored.len(),
        videos: frames.timeline.videos.len(),
        stills: scored.still_keys.len(),
        patients: patients.filter(|&code| code != ABSENT).collect::<BTreeSet<_>>().len(),
        unlabelled: frames.cells.truths.iter().filter(|truth| truth.is_none()).count(),
        alerts: set(&frames.alerts),
        flagged_ood: scored.is_ood.as_ref().map(set),
    }
}

fn worst(
    frames: &JudgedFrames,
    segments: &[MeasuredSegment],
    badness: impl Fn(&MeasuredSegment) -> Option<f64>,
) -> Vec<Segment> {
    let rated = segments.iter().filter_map(|segment| Some((badness(segment)?, segment)));
    let mut rated: Vec<_> = rated.filter(|(badness, _)| *badness > 0.0).collect();
    rated.sort_by(|a, b| b.0.total_cmp(&a.0));
    rated.iter().take(WORST_SEGMENTS).map(|(_, segment)| segment.named(frames)).collect()
}
