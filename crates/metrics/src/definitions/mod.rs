//! Every metric: its name, meaning and formula, in the order in which they are shown.

mod segment;

use std::sync::LazyLock;

use indicatif::HumanCount;

pub use self::segment::{SEGMENT_METRICS, SegmentKind, SegmentMetric, segment_metric_index};
use crate::measure::{Sum, Sums, mean, ratio};
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Better {
    Higher,
    Lower,
    /// The metric describes the data, not the model.
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Count,
    /// Around 0 to 1.
    Share,
    Rate,
}

/// `Mean`, `Tail` and `Worst` hold an index into [`SEGMENT_METRICS`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Formula {
    Of(fn(&Sums) -> Option<f64>),
    Mean(usize),
    Tail(usize),
    Worst(usize),
    Auroc,
    Auprc,
    MulticlassAuroc,
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    /// One line, for a reader who has not met the metric.
    pub meaning: &'static str,
    pub better: Better,
    unit: Unit,
    /// The sums that must be above zero for the metric to be defined.
    rests_on: &'static [Sum],
    pub(crate) formula: Formula,
}

pub fn definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}

pub static DEFINITIONS: LazyLock<Vec<Definition>> = LazyLock::new(definitions);

#[rustfmt::skip]
fn definitions() -> Vec<Definition> {
    use Better::*;
    use Formula::*;
    use Sum::*;
    use Unit::*;
    const BOTH: &[Sum] = &[LesionFrames, NormalFrames];
    fn metric(name: &str, unit: Unit, better: Better, rests_on: &'static [Sum], formula: Formula, meaning: &'static str) -> Definition {
        Definition { name: name.to_owned(), meaning, better, unit, rests_on, formula }
    }
    let mut all = vec![
        metric("frames", Count, Neither, &[Frames], Of(|s| Some(s[Frames])), "Frames with a label"),
        metric("videos", Count, Neither, &[Videos], Of(|s| Some(s[Videos])), "Videos with a labelled frame"),
        metric("tp", Count, Higher, &[LesionFrames], Of(|s| Some(s[Tp])), "Lesion frames that alert"),
        metric("fp", Count, Lower, &[NormalFrames], Of(|s| Some(s[Fp])), "Normal frames that alert"),
        metric("tn", Count, Higher, &[NormalFrames], Of(|s| Some(s[NormalFrames] - s[Fp])), "Normal frames that do not alert"),
        metric("fn", Count, Lower, &[LesionFrames], Of(|s| Some(s[LesionFrames] - s[Tp])), "Lesion frames that do not alert"),
        metric("auroc", Share, Higher, BOTH, Auroc, "Chance that a lesion frame scores above a normal one"),
        metric("auprc", Share, Higher, BOTH, Auprc, "Precision averaged over all thresholds"),
        metric("accuracy", Share, Higher, &[Frames], Of(|s| ratio(s[Tp] + s[NormalFrames] - s[Fp], s[Frames])), "Share of frames that are judged right"),
        metric("precision", Share, Higher, &[Alerts], Of(|s| s.ratio(Tp, Alerts)), "Share of alerting frames that are lesions"),
        metric("recall", Share, Higher, &[LesionFrames], Of(|s| s.ratio(Tp, LesionFrames)), "Share of lesion frames that alert"),
        metric("specificity", Share, Higher, &[NormalFrames], Of(specificity), "Share of normal frames that do not alert"),
        metric("f1", Share, Higher, &[LesionsPlusAlerts], Of(|s| ratio(2.0 * s[Tp], s[LesionsPlusAlerts])), "Harmonic mean of precision and recall"),
        metric("balanced_accuracy", Share, Higher, BOTH, Of(|s| Some((s.ratio(Tp, LesionFrames)? + specificity(s)?) / 2.0)), "Mean of recall and specificity"),
        metric("multiclass_auroc", Share, Higher, &[MulticlassFrames], MulticlassAuroc, "Mean AUROC of each class against the rest"),
        metric("multiclass_balanced_accuracy", Share, Higher, &[MulticlassFrames], Of(|s| mean(s.class_recalls())), "Mean recall of the classes, by the most probable one"),

        metric("lesion_segments", Count, Neither, &[LesionSegments], Of(|s| Some(s[LesionSegments])), "Lesion segments long enough to be summarised"),
        metric("missed_segments", Count, Lower, &[LesionSegments], Of(|s| Some(s[LesionSegments] - s[FoundSegments])), "Summarised lesion segments with no alert; they have no jitter"),
    ];
    all.extend(SegmentKind::Lesion.definitions());
    all.push(metric("normal_segments", Count, Neither, &[NormalSegments], Of(|s| Some(s[NormalSegments])), "Normal segments long enough to be summarised"));
    all.extend(SegmentKind::Normal.definitions());
    all.extend([
        metric("lesion_sensitivity", Share, Higher, &[Lesions], Of(|s| s.ratio(FoundLesions, Lesions)), "Share of lesions, of any length, with an alert"),
        metric("false_alarms", Count, Lower, &[NormalStretches], Of(|s| Some(s[FalseAlarms])), "Bursts of alerts on normal frames"),
        metric("false_alarms_min_2", Count, Lower, &[NormalStretches], Of(|s| Some(s[FalseAlarmsMin2])), "False alarms of 2 frames or more"),
        metric("false_alarms_min_4", Count, Lower, &[NormalStretches], Of(|s| Some(s[FalseAlarmsMin4])), "False alarms of 4 frames or more"),
        metric("false_alarms_min_8", Count, Lower, &[NormalStretches], Of(|s| Some(s[FalseAlarmsMin8])), "False alarms of 8 frames or more"),
        metric("false_alarms_per_video", Rate, Lower, &[Videos], Of(|s| s.ratio(FalseAlarms, Videos)), "False alarms that a reader meets in one video"),
        metric("false_alarms_per_hour", Rate, Lower, &[Videos, Hours], Of(|s| s.ratio(FalseAlarms, Hours)), "False alarms in an hour of labelled video"),
        metric("review_fraction", Share, Lower, &[Frames], Of(|s| s.ratio(Alerts, Frames)), "Share of frames that alert, and so are reviewed"),

        metric("ece", Share, Lower, &[Frames], Of(|s| ratio(total_size(&s.calibration_gaps), s[Frames])), "Calibration error: the mean gap between the probability and the share of lesions"),
        metric("ece_top_label", Share, Lower, &[TopClassFrames], Of(|s| ratio(total_size(&s.top_class_gaps), s[TopClassFrames])), "Calibration error of the most probable class"),
        metric("brier", Share, Lower, &[Frames], Of(|s| s.ratio(SquaredError, Frames)), "Mean squared error of the probability"),
        metric("nll", Share, Lower, &[Frames], Of(|s| s.ratio(LogLoss, Frames)), "Log loss, which punishes confident mistakes"),
        metric("uec", Share, Higher, &[Frames, RawErrors], Of(uncertainty_error_coupling), "Correlation of the model's uncertainty with its errors"),
        metric("uwds", Share, Higher, &[Frames, Certainty], Of(|s| Some(1.0 - s.ratio(CertaintyOfErrors, Certainty)?)), "Accuracy with each frame weighted by the model's certainty"),
    ]);
    all
}

fn total_size(gaps: &[f64]) -> f64 {
    gaps.iter().map(|gap| gap.abs()).sum()
}

fn specificity(sums: &Sums) -> Option<f64> {
    ratio(sums[Sum::NormalFrames] - sums[Sum::Fp], sums[Sum::NormalFrames])
}

fn uncertainty_error_coupling(sums: &Sums) -> Option<f64> {
    let per_frame = |sum| sums.ratio(sum, Sum::Frames);
    let (deviation, squares) = (per_frame(Sum::Deviation)?, per_frame(Sum::SquaredDeviation)?);
    let errors = per_frame(Sum::RawErrors)?;
    let entropy_variance = squares - deviation * deviation;
    let error_variance = errors * (1.0 - errors);
    // An entropy that is constant leaves this much rounding.
    let rounding = 1e-12 * squares + (1e-10 * per_frame(Sum::Entropy)?).powi(2);
    let covariance = per_frame(Sum::DeviationOfErrors)? - deviation * errors;
    (entropy_variance > rounding && error_variance > 0.0)
        .then(|| (covariance / (entropy_variance * error_variance).sqrt()).clamp(-1.0, 1.0))
}

impl Definition {
    pub fn is_count(&self) -> bool {
        self.unit == Unit::Count
    }

    /// `*_worst` metrics and counts of the data get no interval.
    pub fn has_interval(&self) -> bool {
        self.better != Better::Neither && !matches!(self.formula, Formula::Worst(_))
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
            _ => None,
        }
    }

    fn segment_metric(&self) -> Option<usize> {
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
        if let Some(metric) = self.segment_metric() {
            return clusters.filter(|sums| sums.segment_metrics[metric].count > 0.0).count();
        }
        let clusters_with = |&sum: &Sum| clusters.clone().filter(|sums| sums[sum] > 0.0).count();
        self.rests_on.iter().map(clusters_with).min().unwrap_or(0)
    }

    pub(crate) fn why_undefined(&self, sums: &Sums, settings: &Settings) -> String {
        let none_is_long = |kind: &str| {
            format!(
                "no {kind} segment has {} frames or more (min_segment {0}, max_gap {})",
                settings.min_segment, settings.max_gap
            )
        };
        let lacking = self.rests_on.iter().find(|sum| sums[**sum] <= 0.0);
        let reason = match lacking {
            Some(Sum::Frames) => "no frame has a label",
            Some(Sum::LesionFrames) => "there are no lesion frames",
            Some(Sum::NormalFrames) => "there are no normal frames",
            Some(Sum::Alerts) => "no frame alerts",
            Some(Sum::LesionsPlusAlerts) => "there are no lesion frames and no alerts",
            Some(Sum::RawErrors) => "there are no errors",
            Some(Sum::Certainty) => "every probability is 0.5",
            Some(Sum::TopClassFrames) => "every frame has several labels",
            Some(Sum::MulticlassFrames) => "there are no probabilities for the labels' classes",
            Some(_) if sums[Sum::Videos] == 0.0 => "stills form no segments",
            Some(Sum::Hours) if settings.capture_rate.is_none() => "capture_rate is not given",
            Some(Sum::Hours) => "there are no segments",
            Some(Sum::NormalSegments) if sums[Sum::NormalStretches] == 0.0 => "there are no normal segments",
            Some(Sum::NormalSegments) => return none_is_long("normal"),
            Some(_) if sums[Sum::Lesions] == 0.0 => "there are no lesion segments",
            Some(_) => return none_is_long("lesion"),
            None if let Some(metric) = self.segment_metric() => SEGMENT_METRICS[metric].why_undefined,

            None if matches!(self.formula, Formula::MulticlassAuroc) => "the labels hold one class",
            None => "the entropy or the error is the same on every frame",
        };
        reason.to_owned()
    }
}
