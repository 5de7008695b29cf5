//! What an evaluation found, in brief. This is the `details` of its manifest, so it is a stored format.

use std::collections::BTreeSet;

use endolake_frames::{Check, Checks, Reading};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::checks;
use crate::definitions::Definition;
use crate::estimate::{ENOUGH_CLUSTERS, Estimate, FEWEST_CLUSTERS, GroupEstimates};
use crate::evaluation::Evaluation;
use crate::parts::{Excluded, Parts};
use crate::rules::Abstention;
use crate::settings::Settings;
use crate::slices::SliceSearch;
use crate::state::{ClassMetrics, WorstSegments};
use crate::stress::StressTest;
use crate::study::{ClassesByRole, Study, Wanted};

/// A cut below this hardly changes average precision.
const NEGLIGIBLE_CONFIDENCE: f64 = 0.005;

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
    pub provenance: Provenance,
    /// The evaluations that it is the mean of, which alone hold frames. Most are the mean of none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Repeat>,
    pub counts: Counts,
    /// Over all labelled frames; empty when there are none.
    pub metrics: Vec<Metric>,
    /// Where no frame has a label, the metrics that need none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub burden: Vec<Metric>,
    /// For the columns in `settings.by`. A manifest leaves them to the table `metrics`, and [`Self::read`] puts them back.
    pub groups: Vec<GroupMetrics>,
    pub roles: ClassesByRole,
    /// Each lesion class as a binary problem of its own. Empty where the model has one score for several classes.
    pub findings: Vec<GroupMetrics>,
    /// In that case, what the one score's alerts find of each class.
    pub lesions_by_class: Vec<ClassLesions>,
    pub has_hard_labels: bool,
    pub is_smoothed: bool,
    /// That of any box of a detector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lowest_confidence: Option<f64>,
    /// The classes of `evaluated_frames.probabilities`.
    pub class_names: Vec<String>,
    pub classes: Vec<ClassMetrics>,
    pub worst_segments: WorstSegments,
    /// Empty when no detector flags frames.
    pub abstention: Vec<Abstention>,
    /// Only a stored evaluation is searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slice_search: Option<SliceSearch>,
    /// They lie in tables, from which [`Self::read`] takes them. A mean has those of every repeat.
    #[serde(skip)]
    pub stress: Vec<StressTest>,
    #[serde(flatten)]
    pub checks: Checks,
    /// How many of the checks, from the end, the evaluation itself raised. The others came with its frames.
    pub own_checks: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    pub name: String,
    /// The evaluation's id.
    pub artifact: String,
}

/// What a reviewer needs to trace an evaluation to its data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The labelled frames that were judged, with their classes. Any model that scores them has the same.
    pub labels_hash: Option<String>,
    /// The SHA-256 of each file on this machine, as it was when the evaluation was first stored. A cluster gives none.
    pub files: Vec<(String, String)>,
    pub excluded: Vec<Excluded>,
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
    /// Where the value is a mean over repeats, their standard deviation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sd: Option<f64>,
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

impl Metric {
    /// From estimates in the order of the definitions.
    pub(crate) fn all(definitions: &[Definition], estimates: &[Estimate]) -> Vec<Self> {
        let named = definitions.iter().zip(estimates);
        named.map(|(definition, estimate)| Self::new(&definition.name, estimate)).collect()
    }

    pub(crate) fn new(name: &str, estimate: &Estimate) -> Self {
        let interval = estimate.interval();
        Self {
            metric: name.to_owned(),
            value: estimate.value,
            low: interval.map(|[low, _]| low),
            high: interval.map(|[_, high]| high),
            sd: estimate.sd,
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
        Self::find(metrics, name).and_then(|metric| metric.value).unwrap_or(0.0).round() as usize
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?])
    }

    /// Whether it has an interval that rests on too few clusters for a burden.
    pub fn is_rough(&self) -> bool {
        self.low.is_some() && self.clusters < ENOUGH_CLUSTERS
    }
}

impl GroupMetrics {
    pub(crate) fn new(definitions: &[Definition], group: &GroupEstimates) -> Self {
        Self {
            group_by: group.by.clone(),
            group_value: group.value.clone(),
            metrics: Metric::all(definitions, &group.metrics),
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

    pub(crate) fn without_what_has_no_mean(self) -> Self {
        let Self { classes, worst_segments, abstention, lesions_by_class, .. } = Self::default();
        Self { classes, worst_segments, abstention, lesions_by_class, ..self }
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
        if let Some(min_iou) = self.settings.min_iou {
            basis += &format!(", by a box with an IoU of {min_iou} or more");
        }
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
                    .then_some((ENOUGH_CLUSTERS, "the intervals of burdens may be too narrow"))?,
            };
            Some(format!(
                "{subject} come from fewer than {least} patients or videos ({}), so {effect}.",
                metric.clusters
            ))
        });
        let ahead = "These results look ahead in time: they hold for recorded video, and not for live use.";
        let folds = "Each fold's frames alert by the rule that was fitted with its model; the threshold shown is their mean.";
        let repeats = self.repeats.first().map(|first| {
            let count = self.repeats.len();
            format!(
                "The metrics are means over {count} repeats, but a worst case is the worst of any. Any rule, curve or video shown is that of `{}`.",
                first.name
            )
        });
        let cut = self.lowest_confidence.filter(|lowest| *lowest >= NEGLIGIBLE_CONFIDENCE && !self.metrics.is_empty()).map(|lowest| {
            format!(
                "No box has a confidence below {:.3}. If the detector was cut there, box AP stops short, and tools that extend the curve give more.",
                (lowest * 1e3).floor() / 1e3
            )
        });
        let fixed = [(self.looks_ahead(), ahead), (!self.settings.fold_rules.is_empty(), folds)];
        few.into_iter()
            .chain(fixed.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned()))
            .chain(cut)
            .chain(repeats)
            .collect()
    }
}

/// What a summary takes from the overview of the frames, before any of them is judged.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    summary: Summary,
    /// The evaluation's own checks: those that come before the one on split lesions, and those after it.
    checks: [Vec<Check>; 2],
}

impl Opening {
    pub fn new(parts: &Parts, study: &Study) -> Self {
        let overview = &parts.overview;
        let summary = Summary {
            settings: study.settings().clone(),
            split: overview.splits.keys().exactly_one().ok().cloned(),
            counts: Counts {
                frames: overview.frames,
                videos: overview.videos.len(),
                stills: overview.stills.len(),
                patients: overview.patients.len(),
                unlabelled: overview.frames - overview.labelled_frames(),
                alerts: 0,
                flagged_ood: overview.scores.has_ood_flags.then_some(0),
                silent_videos: overview.unscored.silent_videos.clone(),
            },
            roles: study.roles.clone(),
            has_hard_labels: overview.scores.has_hard_labels,
            is_smoothed: overview.scores.is_smoothed,
            lowest_confidence: overview.boxes.lowest_confidence,
            class_names: overview.scores.classes.clone(),
            checks: parts.checks.clone(),
            provenance: Provenance { excluded: parts.excluded.clone(), ..Provenance::default() },
            ..Summary::default()
        };
        Self {
            summary,
            checks: if study.has_labels { checks::raised_by(overview, study) } else { Default::default() },
        }
    }

    pub fn complete(self, evaluation: &Evaluation) -> Summary {
        let (Evaluation { study, tally, overall, groups, findings, class_aurocs, .. }, mut summary) =
            (evaluation, self.summary);
        let definitions = &study.settings().definitions();
        summary.counts.alerts = tally.alerts;
        summary.counts.flagged_ood = summary.counts.flagged_ood.and(Some(tally.flagged_ood));
        if !study.has_labels {
            summary.burden = Metric::all(definitions, overall);
            summary.burden.retain(|metric| {
                ["reading_minutes", "reading_minutes_worst", "review_fraction"].contains(&&*metric.metric)
            });
            return summary;
        }
        summary.metrics = Metric::all(definitions, overall);
        summary.classes = tally.confusion.class_metrics(&study.model_classes, class_aurocs);
        summary.groups = groups
            .iter()
            .filter(|group| study.settings().by.contains(&group.by))
            .map(|group| GroupMetrics::new(definitions, group))
            .collect();
        let headline = findings.iter().filter(|finding| finding.is_headline);
        summary.findings =
            headline.map(|finding| GroupMetrics::new(definitions, &finding.as_group())).collect();
        if study.counts_lesions_by_class() {
            let of_class = |class: &String| {
                let place = study.labelled_lesions.iter().position(|labelled| labelled == class);
                let [lesions, found] = place.map_or([0; 2], |place| tally.lesions_by_class[place]);
                ClassLesions { class: class.clone(), lesions, found }
            };
            summary.lesions_by_class = study.roles.lesion.iter().map(of_class).collect();
        }
        summary.provenance.labels_hash =
            (study.wanted == Wanted::Tables).then(|| tally.labels_hash.to_string());
        summary.worst_segments = tally.worst_segments.clone();
        summary.abstention = Abstention::rows(&tally.abstention, study.settings());
        let ([before, after], inherited) = (self.checks, summary.checks.len());
        let by_finding =
            summary.findings.iter().map(|finding| (finding.group_value.as_deref(), &finding.metrics[..]));
        let unboxed = [(None, &summary.metrics[..])].into_iter().chain(by_finding);
        let unboxed = checks::unboxed_lesions(
            unboxed.map(|(class, metrics)| (class, Metric::count(metrics, "unboxed_lesions"))),
        );
        summary.checks.extend(
            before.into_iter().chain(tally.lesion_gaps.check(&study.any_lesion)).chain(unboxed).chain(after),
        );
        summary.own_checks = summary.checks.len() - inherited;
        summary
    }
}
