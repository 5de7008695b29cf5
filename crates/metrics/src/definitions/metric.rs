//! What a metric is: its name, meaning and formula, and when it is undefined.

use indicatif::HumanCount;

use super::scale::{Better, Section, Unit};
use super::segment::SEGMENT_METRICS;
use crate::measure::{Sum, Sums, VideoOutcome};
use crate::study::Problem;

pub const MACRO_PREFIX: &str = "macro_";
/// The false events a video at which the FROC curve is read.
pub const FROC_RATES: [f64; 5] = [1.0, 2.0, 4.0, 8.0, 16.0];
const PARTLY_LABELLED: &str = "the videos are only partly labelled; see the check `partial-videos`";
pub const PARTS_OF_VIDEOS: &str = "it needs whole videos, and the group has parts of some";

/// `Mean`, `Tail` and `Worst` hold an index into [`SEGMENT_METRICS`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Formula {
    Of(fn(&Sums) -> Option<f64>),
    Mean(usize),
    Tail(usize),
    Worst(usize),
    WorstVideo(fn(&VideoOutcome) -> Option<f64>),
    /// With an index into the settings' own metrics.
    Own(usize),
    Auroc,
    PatientAuroc,
    Auprc,
    MulticlassAuroc,
    /// With an index into `OVERLAPS`.
    EventAp(usize),
    /// With an index into `AP_OVERLAPS`, or else the mean over all of those.
    BoxAp(Option<usize>),
    /// With an index into [`FROC_RATES`].
    Froc(usize),
    UnscoredLesions,
    /// Of the whole input, and so of no group.
    Unscored(fn(&Problem) -> usize),
    /// The mean over findings of the metric at this index of `DEFINITIONS`.
    Macro(usize),
}

/// What a single error is. That keeps an interval wide where the draws have nothing to vary, as when every lesion is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Model {
    NoInterval,
    /// It has no such thing.
    Free,
    /// One of the things that it rests on, at either end of its range.
    Score,
    /// The same for a share or a count of things that are right or wrong, which independent stills make binomial.
    Trials,
    /// Trials that may all fail in some patient, such as one with a kind of lesion that the model is blind to.
    Sensitivity,
    /// A share of patients, which is always binomial.
    Patients,
    /// An event in an average patient. The rate is for this many of what it is counted over.
    Events(f64),
    /// A numerator of 0 or 1, over a denominator of 1.
    Own,
}

/// What a metric is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Subject {
    /// The frames, whatever their classes.
    Input,
    /// One class a frame.
    Classes,
    Alerts,
    /// False alarms and events, of which a model that always alerts has few.
    FalseAlarms,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    /// What every screen and page calls it.
    pub title: String,
    pub section: Section,
    /// One line, for a reader who has not met the metric.
    pub meaning: &'static str,
    pub better: Better,
    pub unit: Unit,
    pub(crate) model: Model,
    pub(crate) subject: Subject,
    /// Hard labels cannot give it.
    pub needs_scores: bool,
    /// The sums that must be above zero for the metric to be defined.
    pub(super) rests_on: &'static [Sum],
    /// Its denominator, or what is nearest to one.
    pub(super) per: Sum,
    pub(crate) formula: Formula,
}

impl Definition {
    pub fn is_count(&self) -> bool {
        self.unit == Unit::Count
    }

    /// `*_worst` metrics and counts of the data get no interval.
    pub fn has_interval(&self) -> bool {
        self.model != Model::NoInterval
    }

    pub fn is_own(&self) -> bool {
        matches!(self.formula, Formula::Own(_))
    }

    /// Whether a few patients can decide it, so that the interval of a small study misses too often.
    pub(crate) fn has_heavy_tail(&self) -> bool {
        self.model != Model::Patients
            && (self.is_burden()
                || self.rests_on == [Sum::NormalFrames]
                || self.unit == Unit::Rate
                || matches!(self.model, Model::Free | Model::Own))
    }

    /// Whether it needs only lesions, and none of the frames around them.
    pub(crate) fn is_of_whole_lesions(&self) -> bool {
        matches!(self.per, Sum::Lesions | Sum::LesionPairs | Sum::PositivePatients)
            && matches!(self.formula, Formula::Of(_))
    }

    pub(crate) fn is_macro(&self) -> bool {
        matches!(self.formula, Formula::Macro(_))
    }

    /// Whether it is a cost of alerts, which a class has even where it has no lesion.
    pub(crate) fn is_burden(&self) -> bool {
        let of_alerts =
            [Sum::NormalFrames, Sum::NormalSegments, Sum::ScoredFrames, Sum::ScoredVideos, Sum::BoxFrames];
        self.subject == Subject::FalseAlarms
            || (self.better == Better::Lower && self.rests_on.iter().any(|sum| of_alerts.contains(sum)))
    }

    /// Whether it has nothing to judge without a lesion.
    pub(crate) fn needs_lesions(&self) -> bool {
        self.rests_on.iter().any(|sum| {
            [
                Sum::LesionFrames,
                Sum::Lesions,
                Sum::LesionSegments,
                Sum::TrueRuns,
                Sum::PositivePatients,
                Sum::TrueBoxes,
                Sum::PointingFrames,
            ]
            .contains(sum)
        })
    }

    /// A value or a difference, with as many digits as a reader needs.
    pub fn show(&self, value: f64) -> String {
        let size = value.abs();
        let digits = match self.unit {
            Unit::Share => format!("{size:.4}"),
            Unit::Rate if size < 100.0 => format!("{size:.2}"),
            Unit::Rate if size < 1000.0 => format!("{size:.1}"),
            Unit::Rate | Unit::Count => HumanCount(size.round() as u64).to_string(),
        };
        if value < 0.0 { format!("-{digits}") } else { digits }
    }

    /// The value, for a metric that needs nothing but sums.
    pub(crate) fn of_sums(&self, sums: &Sums) -> Option<f64> {
        match self.formula {
            Formula::Of(formula) => formula(sums),
            Formula::Mean(metric) => sums.segment_metrics[metric].mean(),
            Formula::Own(metric) => sums.own[metric].mean(),
            _ => None,
        }
    }

    pub(super) fn segment_metric(&self) -> Option<usize> {
        match self.formula {
            Formula::Mean(metric) | Formula::Tail(metric) | Formula::Worst(metric) => Some(metric),
            _ => None,
        }
    }

    /// How many clusters have what the metric needs. Where it needs several things, the scarcest counts.
    pub(crate) fn contributing_clusters<'a>(
        &self,
        clusters: impl Iterator<Item = &'a Sums> + Clone,
    ) -> usize {
        if self.segment_metric().is_some() || self.is_own() {
            return clusters.filter(|sums| self.size(sums, sums) > 0.0).count();
        }
        let clusters_with = |&sum: &Sum| clusters.clone().filter(|sums| sums[sum] > 0.0).count();
        self.rests_on.iter().map(clusters_with).min().unwrap_or(0)
    }

    /// Its denominator in some of the sums that make up `total`. That of a ranking of video is its lesions.
    pub(crate) fn size(&self, sums: &Sums, total: &Sums) -> f64 {
        match self.formula {
            _ if let Some(metric) = self.segment_metric() => sums.segment_metrics[metric].count,
            Formula::Own(metric) => sums.own[metric].count,
            Formula::Auroc | Formula::Auprc if total[Sum::Lesions] > 0.0 => sums[Sum::Lesions],
            _ => sums[self.per],
        }
    }

    /// How many things could each be a single error.
    pub(crate) fn trials(&self, sums: &Sums) -> f64 {
        match self.model {
            Model::Score => self.rests_on.iter().map(|&sum| sums[sum]).fold(f64::INFINITY, f64::min),
            _ => sums[self.per],
        }
    }

    /// Whether it says anything of the group of a lesion class, or else of another class.
    pub(crate) fn applies_to_class(&self, is_lesion: bool) -> bool {
        let of_lesions = [
            Sum::LesionFrames,
            Sum::Lesions,
            Sum::LesionSegments,
            Sum::LesionsPlusAlerts,
            Sum::Alerts,
            Sum::PositivePatients,
            Sum::TrueBoxes,
            Sum::AlertingBoxes,
            Sum::PointingFrames,
        ];
        let others = if is_lesion {
            &[Sum::NormalSegments, Sum::NormalVideoFrames, Sum::CleanVideos][..]
        } else {
            &of_lesions
        };
        !self.rests_on.iter().any(|sum| others.contains(sum))
    }

    /// What there is none of, when the metric has a value and no cluster contributes to it.
    pub(crate) fn what_is_lacking(&self) -> &'static str {
        match self.rests_on.last() {
            Some(Sum::LesionSegments) => "no lesion segment is long enough to be summarised",
            Some(Sum::NormalSegments) => "no normal segment is long enough to be summarised",
            Some(Sum::Lesions | Sum::LesionFrames | Sum::PositivePatients) => "there is no lesion",
            Some(Sum::NormalFrames) => "there is no normal frame",
            Some(Sum::NormalVideoFrames) => "there is no normal frame of a video",
            _ => "there is no labelled video",
        }
    }

    /// Why these frames cannot give the metric, in any group.
    pub(crate) fn why_inapplicable(&self, problem: &Problem) -> Option<&'static str> {
        if matches!(self.subject, Subject::Alerts | Subject::FalseAlarms) && !problem.judges_lesions() {
            return Some("no class is a lesion");
        }
        match (self.section, problem.is_of_detector) {
            (Section::Calibration, true) => {
                return Some("a box's confidence is not a probability of its frame");
            }
            (Section::Boxes, false) => return Some("the predictions have no boxes"),
            (Section::HeatMaps, _) if !problem.has_peaks => {
                return Some("it needs true boxes, and a model in the lake with --heat-maps");
            }
            _ => {}
        }
        let is_rate = (self.subject == Subject::FalseAlarms && self.unit == Unit::Rate)
            || matches!(self.formula, Formula::Froc(_));
        problem
            .why_unranked()
            .filter(|_| self.needs_scores)
            .or((is_rate && !problem.gives_rates).then_some(PARTLY_LABELLED))
    }

    pub(crate) fn why_undefined(&self, sums: &Sums, problem: &Problem) -> String {
        let settings = &problem.settings;
        let none_is_long = |kind: &str| {
            format!(
                "no {kind} segment has {} frames or more (min_segment {0}, max_gap {})",
                settings.min_segment, settings.max_gap
            )
        };
        let lacking = self.rests_on.iter().find(|sum| sums[**sum] <= 0.0);
        let reason = match lacking {
            Some(Sum::Frames | Sum::ScoredFrames) => "no frame has a label",
            Some(Sum::LesionFrames) => "there are no lesion frames",
            Some(Sum::NormalFrames) => "there are no normal frames",
            Some(Sum::Alerts) => "no frame alerts",
            Some(Sum::LesionsPlusAlerts) => "there are no lesion frames and no alerts",
            Some(Sum::TrueBoxes | Sum::BoxFrames) => "there are no true boxes",
            Some(Sum::AlertingBoxes) => "no box reaches the threshold",
            Some(Sum::PointingFrames) => "no lesion frame with a true box alerts",
            Some(Sum::RawErrors) => "there are no errors",
            Some(Sum::Certainty) => "every probability is 0.5",
            Some(Sum::TopClassFrames) => "every frame has several labels",
            Some(Sum::MulticlassFrames | Sum::SequenceVideos)
                if settings.multi_label || problem.finding.is_some() =>
            {
                "it needs one class a frame"
            }
            Some(Sum::MulticlassFrames | Sum::SequenceVideos) if sums[Sum::MulticlassFrames] == 0.0 => {
                "there are no probabilities for the labels' classes"
            }
            Some(_) if sums[Sum::Videos] + sums[Sum::Lesions] == 0.0 => "stills form no segments",
            Some(Sum::SequenceVideos) => PARTS_OF_VIDEOS,
            Some(Sum::CleanVideos) => "every video has a lesion",
            Some(Sum::Lesions | Sum::PositivePatients) => "there are no lesion segments",
            Some(Sum::LesionPairs) => "no found lesion has two neighbouring frames",
            Some(Sum::NegativePatients) => "every patient has a lesion",
            Some(Sum::QuietPatients) => "every patient has an event",
            Some(Sum::TrueRuns) if sums[Sum::LesionStretches] > 0.0 => {
                "events are matched by finding, not by class"
            }
            _ if self.per == Sum::Hours && sums[Sum::UntimedVideos] > 0.0 => match sums[Sum::Hours] > 0.0 {
                true => "capture_rate is not given for every video",
                false => "capture_rate is not given",
            },
            Some(Sum::Hours) => "there are no segments",
            Some(Sum::NormalSegments) if sums[Sum::NormalStretches] == 0.0 => "there are no normal segments",
            Some(Sum::NormalSegments) => return none_is_long("normal"),
            Some(_) if sums[Sum::LesionStretches] == 0.0 => "there are no lesion segments",
            Some(_) => return none_is_long("lesion"),
            None if let Some(metric) = self.segment_metric() => SEGMENT_METRICS[metric].why_undefined,
            None => match self.formula {
                Formula::Own(_) => "its denominator is 0",
                Formula::MulticlassAuroc => "the labels hold one class",
                Formula::EventAp(_) | Formula::Froc(_) => PARTS_OF_VIDEOS,
                Formula::UnscoredLesions | Formula::Unscored(_) if !problem.labels_are_apart => {
                    "the labels come only with the scores, so nobody knows what was left out; give them with --labels"
                }
                Formula::Unscored(_) => "frames with no score belong to no group",
                _ if self.subject == Subject::Classes => "the labels or the predictions hold one class",
                _ => "the entropy or the error is the same on every frame",
            },
        };
        reason.to_owned()
    }
}
