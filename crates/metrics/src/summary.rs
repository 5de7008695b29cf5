//! What an evaluation found, in brief. This is the `details` of its manifest, so it is a stored format.

use std::collections::BTreeSet;

use endolake_frames::classes::same_class;
use endolake_frames::{ABSENT, Checks, Reading, SPLIT};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::checks;
use crate::definitions::{DEFINITIONS, segment_metric_index};
use crate::estimate::{ClassMetrics, ENOUGH_CLUSTERS, Estimate, FEWEST_CLUSTERS, class_metrics};
use crate::evaluation::{Evaluation, GroupEstimates};
use crate::judged::{ClassesByRole, JudgedFrames};
use crate::measure::{Lesion, MeasuredSegment, Segment};
use crate::rules::{Abstention, abstention};
use crate::settings::Settings;

const WORST_SEGMENTS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// As used, with every default spelled out.
    pub settings: Settings,
    /// The split of the frames, if they have just one.
    pub split: Option<String>,
    /// How the files of its scores and labels were read. Whoever read them fills it in.
    #[serde(skip_serializing_if = "Reading::is_empty")]
    pub reading: Reading,
    pub counts: Counts,
    /// Over all labelled frames; empty when there are none.
    pub metrics: Vec<Metric>,
    /// Where no frame has a label, the metrics that need none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub burden: Vec<Metric>,
    /// For the columns in `settings.by`.
    pub groups: Vec<GroupMetrics>,
    pub roles: ClassesByRole,
    /// Each lesion class as a binary problem of its own. Empty where the model has one score for several classes.
    pub findings: Vec<GroupMetrics>,
    /// In that case, what the one score's alerts find of each class.
    pub lesions_by_class: Vec<ClassLesions>,
    pub has_hard_labels: bool,
    pub is_smoothed: bool,
    /// The classes of `evaluated_frames.probabilities`.
    pub class_names: Vec<String>,
    pub classes: Vec<ClassMetrics>,
    pub worst_segments: WorstSegments,
    /// Empty when no detector flags frames.
    pub abstention: Vec<Abstention>,
    #[serde(flatten)]
    pub checks: Checks,
    /// How many of the checks, from the end, the evaluation itself raised. The others came with its frames.
    pub own_checks: usize,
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
    /// Those of the videos that the model left out, and whose lesions count as missed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub silent_videos: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassLesions {
    pub class: String,
    pub lesions: usize,
    pub found: usize,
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
    /// From estimates in the order of the definitions.
    pub(crate) fn all(estimates: &[Estimate]) -> Vec<Self> {
        let named = DEFINITIONS.iter().zip(estimates);
        named.map(|(definition, estimate)| Self::new(&definition.name, estimate)).collect()
    }

    pub(crate) fn new(name: &str, estimate: &Estimate) -> Self {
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

    /// Of a metric that counts something. One that is undefined counts none.
    pub fn count(metrics: &[Self], name: &str) -> usize {
        Self::find(metrics, name).and_then(|metric| metric.value).unwrap_or(0.0) as usize
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?])
    }

    /// Whether it has an interval that rests on too few clusters for the bootstrap alone.
    pub fn is_rough(&self) -> bool {
        self.low.is_some() && self.clusters < ENOUGH_CLUSTERS
    }
}

impl GroupMetrics {
    pub(crate) fn new(group: &GroupEstimates) -> Self {
        Self {
            group_by: group.by.clone(),
            group_value: group.value.clone(),
            metrics: Metric::all(&group.metrics),
        }
    }

    pub fn metric(&self, name: &str) -> Option<&Metric> {
        Metric::find(&self.metrics, name)
    }
}

impl Summary {
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        Metric::find(&self.metrics, name)
    }

    /// Its metrics, or else those that need no label.
    pub fn known_metrics(&self) -> &[Metric] {
        if self.metrics.is_empty() { &self.burden } else { &self.metrics }
    }

    /// Whether a frame's result depends on later frames.
    pub fn looks_ahead(&self) -> bool {
        self.is_smoothed || self.settings.rule().looks_ahead()
    }

    /// The checks that came with its frames.
    pub fn inherited_checks(&self) -> Checks {
        self.checks[..self.checks.len().saturating_sub(self.own_checks)].iter().cloned().collect()
    }

    /// What the count of lesions rests on, as in `in 3 of 80 labelled videos, with a tolerance of 2 frames`.
    pub fn basis(&self) -> String {
        let [scored, unscored] = ["videos", "unscored_videos"].map(|name| Metric::count(&self.metrics, name));
        let all = text::count(scored + unscored, "labelled video");
        let mut basis = match (unscored, self.counts.silent_videos.len()) {
            (0, _) => format!("in {all}"),
            (_, 0) => format!("in {scored} of {all}"),
            _ => format!("in {all}, {unscored} of them with no score"),
        };
        let frames = |count: u32| text::count(count as usize, "frame");
        if self.settings.tolerance > 0 {
            basis += &format!(", with a tolerance of {}", frames(self.settings.tolerance));
        }
        if self.settings.lesion_gap > 0 {
            basis += &format!(", joined across gaps of up to {}", frames(self.settings.lesion_gap));
        }
        basis
    }

    /// Sentences on how far the figures reach. They are facts of the study, and no faults of its files.
    pub fn limits(&self) -> Vec<String> {
        let main =
            [("recall", "Lesions"), ("specificity", "Normal frames"), ("multiclass_accuracy", "Labels")];
        let main = main.iter().filter_map(|(name, subject)| {
            Some((self.metric(name).filter(|metric| metric.value.is_some())?, subject))
        });
        let scarcest = main.min_by_key(|(metric, _)| metric.clusters).filter(|_| self.settings.bootstrap > 0);
        let few = scarcest.and_then(|(metric, subject)| {
            let (least, effect) = match metric.clusters < FEWEST_CLUSTERS {
                true => (FEWEST_CLUSTERS, "their metrics have no interval"),
                false => metric
                    .is_rough()
                    .then_some((ENOUGH_CLUSTERS, "the intervals of means and tails may be too narrow"))?,
            };
            Some(format!(
                "{subject} come from fewer than {least} patients or videos ({}), so {effect}.",
                metric.clusters
            ))
        });
        let ahead = "These results look ahead in time: they hold for recorded video, and not for live use.";
        few.into_iter().chain(self.looks_ahead().then(|| ahead.to_owned())).collect()
    }

    pub(crate) fn new(evaluation: &Evaluation) -> Self {
        let Evaluation { frames, measurements, overall, unlabelled, groups, findings } = evaluation;
        let (scored, segments) = (frames.scored, &measurements.segments);
        let mut summary = Self {
            settings: frames.settings.clone(),
            split: scored.attribute(SPLIT).and_then(|splits| splits.values().into_iter().exactly_one().ok()),
            counts: count(frames),
            roles: ClassesByRole::new(scored, frames.settings.roles()),
            has_hard_labels: scored.has_hard_labels,
            is_smoothed: scored.raw.is_some(),
            class_names: scored
                .class_scores
                .as_ref()
                .map(|scores| scores.classes.clone())
                .unwrap_or_default(),
            checks: scored.checks.clone(),
            ..Self::default()
        };

        if !frames.has_labels() {
            summary.burden = Metric::all(unlabelled);
            summary.burden.retain(|metric| ["reading_minutes", "review_fraction"].contains(&&*metric.metric));
            return summary;
        }
        summary.metrics = Metric::all(&overall.metrics);
        summary.classes = class_metrics(frames, measurements, &overall.class_aurocs);
        summary.groups = groups.iter().map(GroupMetrics::new).collect();
        let headline = findings.iter().filter(|finding| finding.is_headline);
        summary.findings = headline.map(|finding| GroupMetrics::new(&finding.as_group())).collect();
        if findings.is_empty() && summary.counts.videos > 0 {
            let classes = summary.roles.lesion.iter();
            summary.lesions_by_class = classes.map(|class| class_lesions(class, frames, segments)).collect();
        }
        let [tji, vrbi] = ["tji", "vrbi"].map(segment_metric_index);
        summary.worst_segments = WorstSegments {
            missed: worst(frames, segments, |segment| {
                (segment.is_lesion && segment.alerts.frames == 0).then_some(segment.n_frames as f64)
            }),
            jitter: worst(frames, segments, |segment| segment.summarised_metric(tji)),
            burden: worst(frames, segments, |segment| segment.summarised_metric(vrbi)),
        };
        summary.abstention = abstention(frames, measurements);
        summary.checks.extend(checks::raised_by(frames, measurements));
        summary.own_checks = summary.checks.len() - scored.checks.len();
        summary
    }
}

fn class_lesions(class: &str, frames: &JudgedFrames, segments: &[MeasuredSegment]) -> ClassLesions {
    let mut lesions = Lesion::all(frames, segments, &|other| same_class(other, class));
    lesions.retain(|lesion| lesion.is_counted(frames));
    let found = lesions.iter().filter(|lesion| lesion.is_found).count();
    ClassLesions { class: class.to_owned(), lesions: lesions.len(), found }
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
        silent_videos: scored.unscored.silent_videos.clone(),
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
