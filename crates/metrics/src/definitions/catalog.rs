//! The catalog: every metric with its name, title, section, unit and formula, in the order in which they are stored.

use super::formulas::*;
use super::{
    Better, Definition, FROC_RATES, Formula, MACRO_PREFIX, Model, SEGMENT_METRICS, Section, SegmentKind,
    Subject, Unit,
};
use crate::measure::{Sum, TOP_COUNTS, ratio};

pub const IN_TOP: &str = "sensitivity_in_top_";

#[rustfmt::skip]
pub fn definitions() -> Vec<Definition> {
    use Better::*;
    use Formula::*;
    use Model::{Free, NoInterval, Sensitivity, Trials};
    use Sum::*;
    use Unit::*;
    const BOTH: &[Sum] = &[LesionFrames, NormalFrames];
    const WATCHED: &[Sum] = &[Videos, NormalVideoFrames];
    let mut all = vec![
        metric("frames", "Frames", Section::Input, Count, Neither, &[Frames], Of(|s| Some(s[Frames])), "Frames with a label").about(Subject::Input),
        metric("videos", "Videos", Section::Input, Count, Neither, &[Videos], Of(|s| Some(s[Videos])), "Videos with a labelled frame").about(Subject::Input),
        metric("tp", "Lesion frames found", Section::Frames, Count, Higher, &[LesionFrames], Of(|s| Some(s[Tp])), "Lesion frames that alert"),
        metric("fp", "Normal frames that alert", Section::Frames, Count, Lower, &[NormalFrames], Of(|s| Some(s[Fp])), "Normal frames that alert"),
        metric("tn", "Normal frames left alone", Section::Frames, Count, Higher, &[NormalFrames], Of(|s| Some(s[NormalFrames] - s[Fp])), "Normal frames that do not alert"),
        metric("fn", "Lesion frames missed", Section::Frames, Count, Lower, &[LesionFrames], Of(|s| Some(s[LesionFrames] - s[Tp])), "Lesion frames that do not alert"),
        metric("auroc", "Ranking", Section::Frames, Share, Higher, BOTH, Auroc, "Chance that a lesion frame scores above a normal one").of_scores(),
        metric("auprc", "Average precision", Section::Frames, Share, Higher, BOTH, Auprc, "Precision averaged over all thresholds").of_scores(),
        metric("accuracy", "Share of frames judged right", Section::Frames, Share, Higher, &[Frames], Of(|s| ratio(s[Tp] + s[NormalFrames] - s[Fp], s[Frames])), "Share of frames that are judged right").with(Trials),
        metric("precision", "Share of alerts that are right", Section::Frames, Share, Higher, &[Alerts], Of(|s| s.ratio(Tp, Alerts)), "Share of alerting frames that are lesions").with(Trials),
        metric("recall", "Share of lesion frames found", Section::Frames, Share, Higher, &[LesionFrames], Of(|s| s.ratio(Tp, LesionFrames)), "Share of lesion frames that alert").with(Sensitivity),
        metric("specificity", "Share of normal frames left alone", Section::Frames, Share, Higher, &[NormalFrames], Of(specificity), "Share of normal frames that do not alert").with(Trials),
        metric("f1", "Balance of misses and false alerts", Section::Frames, Share, Higher, &[LesionsPlusAlerts], Of(|s| ratio(2.0 * s[Tp], s[LesionsPlusAlerts])), "Harmonic mean of precision and recall"),
        metric("balanced_accuracy", "Balanced accuracy", Section::Frames, Share, Higher, BOTH, Of(|s| Some((s.ratio(Tp, LesionFrames)? + specificity(s)?) / 2.0)), "Mean of recall and specificity"),
    ];
    all.extend([
        metric("multiclass_auroc", "Ranking of the classes", Section::Classes, Share, Higher, &[MulticlassFrames], MulticlassAuroc, "Mean AUROC of each class against the rest").of_scores(),
        metric("multiclass_balanced_accuracy", "Mean recall of the classes", Section::Classes, Share, Higher, &[MulticlassFrames], Of(mean_class_recall), "Mean recall of the classes, by the most probable one"),
    ].map(|metric| metric.about(Subject::Classes)));

    all.extend([
        metric("lesion_segments", "Lesion segments", Section::Stability, Count, Neither, &[LesionSegments], Of(|s| Some(s[LesionSegments])), "Lesion segments long enough to be summarised"),
        metric("missed_segments", "Missed lesion segments", Section::Stability, Count, Lower, &[LesionSegments], Of(|s| Some(s[LesionSegments] - s[FoundSegments])), "Summarised lesion segments with no alert; they have no jitter"),
    ]);
    all.extend(SegmentKind::Lesion.definitions());
    all.push(metric("normal_segments", "Normal segments", Section::Burden, Count, Neither, &[NormalSegments], Of(|s| Some(s[NormalSegments])), "Normal segments long enough to be summarised"));
    all.extend(SegmentKind::Normal.definitions());
    all.push(metric("lesion_sensitivity", "Share of lesions found", Section::Lesions, Share, Higher, &[Lesions], Of(|s| s.ratio(FoundLesions, Lesions)), "Share of lesions, of any length, with an alert").with(Sensitivity));
    all.extend([
        metric("false_alarms", "False alarms", Section::Events, Count, Lower, WATCHED, Of(|s| Some(s[FalseAlarms])), "Bursts of alerts on normal frames"),
        metric("false_alarms_min_2", "False alarms from 2 frames", Section::Events, Count, Lower, WATCHED, Of(|s| Some(s[FalseAlarmsMin2])), "False alarms of 2 frames or more"),
        metric("false_alarms_min_4", "False alarms from 4 frames", Section::Events, Count, Lower, WATCHED, Of(|s| Some(s[FalseAlarmsMin4])), "False alarms of 4 frames or more"),
        metric("false_alarms_min_8", "False alarms from 8 frames", Section::Events, Count, Lower, WATCHED, Of(|s| Some(s[FalseAlarmsMin8])), "False alarms of 8 frames or more"),
        metric("false_alarms_per_video", "False alarms a video", Section::Events, Rate, Lower, WATCHED, Of(|s| s.ratio(FalseAlarms, Videos)), "False alarms that a reader meets in one video"),
        metric("false_alarms_per_hour", "False alarms an hour", Section::Events, Rate, Lower, &[Videos, Hours, NormalVideoFrames], Of(|s| per_hour(s, FalseAlarms)), "False alarms in an hour of labelled video").per(Hours),
    ].map(|metric| metric.about(Subject::FalseAlarms)));
    all.push(metric("review_fraction", "Share of frames that alert", Section::Burden, Share, Lower, &[ScoredFrames], Of(|s| s.ratio(ScoredAlerts, ScoredFrames)), "Share of all scored frames that alert, and so are reviewed").with(Trials));

    all.extend([
        metric("ece", "Calibration error", Section::Calibration, Share, Lower, &[Frames], Of(|s| ratio(total_size(&s.calibration_gaps), s[Frames])), "Calibration error: the mean gap between the probability and the share of lesions").with(Free),
        metric("ece_top_label", "Calibration error of the top class", Section::Calibration, Share, Lower, &[TopClassFrames], Of(|s| ratio(total_size(&s.top_class_gaps), s[TopClassFrames])), "Calibration error of the most probable class").with(Free).about(Subject::Input),
        metric("brier", "Brier score", Section::Calibration, Share, Lower, &[Frames], Of(|s| s.ratio(SquaredError, Frames)), "Mean squared error of the probability").with(Free),
        metric("nll", "Log loss", Section::Calibration, Share, Lower, &[Frames], Of(|s| s.ratio(LogLoss, Frames)), "Log loss, which punishes confident mistakes").with(Free),
        metric("uec", "Uncertainty against error", Section::Calibration, Share, Higher, &[Frames, RawErrors], Of(uncertainty_error_coupling), "Correlation of the model's uncertainty with its errors").with(Free),
        metric("uwds", "Accuracy weighted by certainty", Section::Calibration, Share, Higher, &[Frames, Certainty], Of(|s| Some(1.0 - s.ratio(CertaintyOfErrors, Certainty)?)), "Accuracy with each frame weighted by the model's certainty").per(Certainty),
    ].map(Definition::of_scores));

    all.extend([
        metric("lesions", "Lesions", Section::Lesions, Count, Neither, &[Videos], Of(|s| Some(s[Lesions])), "Lesions of any length"),
        metric("lesions_found", "Lesions found", Section::Lesions, Count, Higher, &[Lesions], Of(|s| Some(s[FoundLesions])), "Lesions with an alert"),
        metric("unscored_lesions", "Lesions with no score", Section::Input, Count, Lower, &[Frames], Formula::UnscoredLesions, "Labelled lesions of scored videos that have no scored frame").with(NoInterval),
        metric("unscored_frames", "Labelled frames with no score", Section::Input, Count, Lower, &[Frames], Unscored(|problem| problem.unscored_frames), "Labelled frames and stills with no score").with(NoInterval).about(Subject::Input),
        metric("unscored_videos", "Labelled videos with no score", Section::Input, Count, Lower, &[Frames], Unscored(|problem| problem.unscored_videos), "Labelled videos with no scored frame").with(NoInterval).about(Subject::Input),
        metric("events", "Events", Section::Events, Count, Neither, &[Videos], Of(|s| s.given(Events, Videos)), "Runs of alerts"),
    ]);
    all.extend([
        metric("false_events", "False events", Section::Events, Count, Lower, WATCHED, Of(|s| s.given(FalseEvents, Videos)), "Runs of alerts that touch no lesion"),
        metric("false_events_per_video", "False events a video", Section::Events, Rate, Lower, WATCHED, Of(|s| s.ratio(FalseEvents, Videos)), "Runs of alerts in one video that touch no lesion"),
        metric("false_events_per_clean_video", "False events a video with no lesion", Section::Events, Rate, Lower, &[CleanVideos], Of(|s| s.ratio(FalseEventsInCleanVideos, CleanVideos)), "Runs of alerts in one video that has no lesion"),
        metric("false_events_per_1000", "False events in 1,000 frames", Section::Events, Rate, Lower, WATCHED, Of(|s| ratio(1000.0 * s[FalseEvents], s[VideoFrames])), "Runs of alerts that touch no lesion, in 1,000 labelled frames").with(Model::Events(1000.0)).per(VideoFrames),
        metric("false_events_per_hour", "False events an hour", Section::Events, Rate, Lower, &[Videos, Hours, NormalVideoFrames], Of(|s| per_hour(s, FalseEvents)), "Runs of alerts that touch no lesion, in an hour of labelled video").per(Hours),
    ].map(|metric| metric.about(Subject::FalseAlarms)));
    all.extend([
        metric("event_f1_10", "Event F1 at 10% overlap", Section::Events, Share, Higher, &[TrueRuns], Of(|s| event_f1(s, 10)), "F1 of events that overlap a true run by a tenth"),
        metric("event_f1_25", "Event F1 at 25% overlap", Section::Events, Share, Higher, &[TrueRuns], Of(|s| event_f1(s, 25)), "F1 of events that overlap a true run by a quarter"),
        metric("event_f1_50", "Event F1 at 50% overlap", Section::Events, Share, Higher, &[TrueRuns], Of(|s| event_f1(s, 50)), "F1 of events that overlap a true run by half"),
    ]);
    all.extend([50, 75, 95].map(|percent| {
        metric(&format!("event_ap_{percent}"), &format!("Event AP at {percent}% overlap"), Section::Events, Share, Higher, &[TrueRuns], EventAp(overlap_index(percent)), "Average precision of events that overlap a true run by that percentage")
    }));
    all.extend(FROC_RATES.iter().enumerate().map(|(index, rate)| {
        metric(&format!("sensitivity_at_{rate}"), &format!("Share of lesions found at false events a video up to {rate}"), Section::Lesions, Share, Higher, &[Lesions], Froc(index), "The most lesions that any threshold finds with that many false events a video").with(Sensitivity).of_scores()
    }));
    all.push(metric("reading_minutes", "Reading minutes a video", Section::Burden, Rate, Lower, &[ScoredVideos], Of(|s| s.ratio(ReadingMinutes, ScoredVideos)), "Minutes that it takes to read one video's alerts, on labelled frames or not").with(Free));

    all.extend([
        metric("multiclass_accuracy", "Share of frames in the right class", Section::Classes, Share, Higher, &[MulticlassFrames], Of(multiclass_accuracy), "Share of frames whose most probable class is the true one").with(Trials),
        metric("macro_f1", "Mean F1 of the classes", Section::Classes, Share, Higher, &[MulticlassFrames], Of(mean_class_f1), "Mean F1 of the classes"),
        metric("mcc", "Matthews correlation", Section::Classes, Share, Higher, &[MulticlassFrames], Of(matthews_correlation), "Matthews correlation of the most probable class with the true one"),
        metric("class_changes", "Changes of class", Section::Classes, Count, Lower, &[SequenceVideos], Of(|s| s.given(ClassChanges, SequenceVideos)), "Changes of the most probable class between neighbouring frames"),
        metric("true_class_changes", "True changes of class", Section::Classes, Count, Neither, &[SequenceVideos], Of(|s| s.given(TrueClassChanges, SequenceVideos)), "Changes of the true class between neighbouring frames"),
        metric("edit_score", "Edit score", Section::Classes, Share, Higher, &[SequenceVideos], Of(|s| s.ratio(EditScores, SequenceVideos)), "How alike a video's predicted and true sequences of classes are"),
    ].map(|metric| metric.about(Subject::Classes)));

    all.extend([
        metric("patients", "Patients", Section::Patients, Count, Neither, &[Patients], Of(|s| s.given(Patients, Patients)), "Patients with a labelled video. A video that names none is one").about(Subject::Input),
        metric("positive_patients", "Patients with a lesion", Section::Patients, Count, Neither, &[Patients], Of(|s| s.given(PositivePatients, Patients)), "Patients with at least one lesion"),
        metric("patient_sensitivity", "Share of patients with a lesion found", Section::Patients, Share, Higher, &[PositivePatients], Of(|s| s.ratio(FoundPatients, PositivePatients)), "Of the patients with a lesion, the share in whom at least one is found").with(Model::Patients),
        metric("patient_specificity", "Share of lesion-free patients left alone", Section::Patients, Share, Higher, &[NegativePatients], Of(|s| s.ratio(QuietNegativePatients, NegativePatients)), "Of the patients with no lesion, the share with no alert").with(Model::Patients).about(Subject::FalseAlarms),
        metric("patient_npv", "Share of quiet examinations that are lesion-free", Section::Patients, Share, Higher, &[QuietPatients], Of(|s| s.ratio(QuietNegativePatients, QuietPatients)), "Of the patients with no alert, the share with no lesion").with(Model::Patients),
        metric("patient_auroc", "Ranking of patients", Section::Patients, Share, Higher, &[PositivePatients, NegativePatients], PatientAuroc, "Chance that the highest score of a patient with a lesion is above that of one without").of_scores(),
    ]);
    let in_top = [Of(|s| s.ratio(InTop10, Lesions)), Of(|s| s.ratio(InTop50, Lesions)), Of(|s| s.ratio(InTop100, Lesions))];
    all.extend(TOP_COUNTS.into_iter().zip(in_top).map(|(count, formula)| {
        metric(&format!("{IN_TOP}{count}"), &format!("Share of lesions in a video's top {count} frames"), Section::Lesions, Share, Higher, &[Lesions], formula, "Share of lesions that a reader sees in that many of the highest scores, each apart from the others").with(Sensitivity).of_scores()
    }));
    all.extend([
        metric("tji_pooled", "Jitter on all found lesions", Section::Stability, Rate, Lower, &[Lesions, LesionPairs], Of(|s| ratio(1000.0 * s[LesionAlertChanges], s[LesionPairs])), "Changes of alert in 1,000 pairs of neighbouring frames, in found lesions of any length").with(Trials).per(LesionPairs),
        metric("specificity_worst", "Share of normal frames left alone, in the worst video", Section::Burden, Share, Higher, &[Videos, NormalFrames], WorstVideo(|video| ratio(video.normal_frames - video.false_alerts, video.normal_frames)), "The lowest specificity of any video"),
        metric("reading_minutes_worst", "Reading minutes of the worst video", Section::Burden, Rate, Lower, &[ScoredVideos], WorstVideo(|video| video.reading_minutes), "The longest that it takes to read one video's alerts"),
    ]);

    all.extend([
        metric("box_ap", "Box AP", Section::Boxes, Share, Higher, &[TrueBoxes], BoxAp(None), "COCO's average precision: the mean over the classes, and over overlaps from 0.5 to 0.95").with(Sensitivity),
        metric("box_ap_50", "Box AP at 50% overlap", Section::Boxes, Share, Higher, &[TrueBoxes], BoxAp(Some(0)), "Average precision of boxes that overlap a true box by half").with(Sensitivity),
        metric("box_ap_75", "Box AP at 75% overlap", Section::Boxes, Share, Higher, &[TrueBoxes], BoxAp(Some(5)), "Average precision of boxes that overlap a true box by three quarters").with(Sensitivity),
        metric("box_recall", "Share of true boxes found", Section::Boxes, Share, Higher, &[TrueBoxes], Of(|s| s.ratio(FoundBoxes, TrueBoxes)), "Share of true boxes that a box at the threshold overlaps by `min_iou`").with(Sensitivity),
        metric("box_precision", "Share of boxes that are right", Section::Boxes, Share, Higher, &[AlertingBoxes], Of(|s| s.ratio(FoundBoxes, AlertingBoxes)), "Share of the boxes at the threshold that each take a true box").with(Trials),
        metric("false_boxes_per_frame", "False boxes a frame", Section::Boxes, Share, Lower, &[BoxFrames], Of(|s| ratio(s[AlertingBoxes] - s[FoundBoxes], s[BoxFrames])), "Boxes at the threshold that take no true box, on one labelled frame").with(Model::Events(1.0)),
        metric("misplaced_frames", "Lesion frames that alert in a wrong place", Section::Boxes, Count, Lower, &[LesionFrames], Of(|s| Some(s[MisplacedFrames])), "Lesion frames whose only alert is a box that lies elsewhere"),
        metric("unboxed_lesions", "Lesions with no true box to judge by", Section::Boxes, Count, Neither, &[Frames], Of(|s| Some(s[UnboxedLesions])), "Lesions and stills of lesions with no true box, and lesions that are found only on frames with none"),
        metric("pointing_accuracy", "Share of alerts that point at the lesion", Section::HeatMaps, Share, Higher, &[PointingFrames], Of(|s| s.ratio(PointingHits, PointingFrames)), "Of the alerting lesion frames with a true box, the share whose heat map peaks inside one").with(Trials),
        metric("pointing_chance", "Pointing accuracy by chance", Section::HeatMaps, Share, Neither, &[PointingFrames], Of(|s| s.ratio(PointingAreas, PointingFrames)), "The mean share of those frames that their true boxes cover"),
    ]);
    let means: Vec<_> = all.iter().enumerate().filter_map(|(index, metric)| mean_over_findings(index, metric)).collect();
    all.extend(means);
    all
}

impl SegmentKind {
    /// The mean, tail and worst case of each metric of these segments.
    fn definitions(self) -> impl Iterator<Item = Definition> {
        let (section, rests_on, noun): (_, &[Sum], _) = match self {
            Self::Lesion => (Section::Stability, &[Sum::LesionSegments], "a lesion"),
            Self::Normal => (Section::Burden, &[Sum::NormalSegments], "a normal segment"),
        };
        let metrics = SEGMENT_METRICS.iter().enumerate().filter(move |(_, metric)| metric.kind == self);
        metrics.flat_map(move |(index, metric)| {
            let summaries = [
                ("mean", Formula::Mean(index), metric.mean_meaning),
                (metric.tail().0, Formula::Tail(index), metric.tail_meaning),
                ("worst", Formula::Worst(index), metric.worst_meaning),
            ];
            summaries.map(|(suffix, formula, meaning)| {
                let name = format!("{}_{suffix}", metric.name);
                let title = format!("{} on {noun}", metric.title)
                    + &if suffix == "mean" { String::new() } else { format!(", {suffix}") };
                self::metric(&name, &title, section, metric.unit, metric.better, rests_on, formula, meaning)
            })
        })
    }
}

/// A metric of the alerts, whose kind of interval follows from its unit.
#[allow(clippy::too_many_arguments, reason = "they are the columns of the catalog")]
fn metric(
    name: &str,
    title: &str,
    section: Section,
    unit: Unit,
    better: Better,
    rests_on: &'static [Sum],
    formula: Formula,
    meaning: &'static str,
) -> Definition {
    let model = match (better, formula, unit, rests_on[0]) {
        (Better::Neither, ..) | (_, Formula::Worst(_) | Formula::WorstVideo(_), ..) => Model::NoInterval,
        (_, Formula::Tail(_), ..) | (_, Formula::Mean(_), Unit::Rate, _) => Model::Free,
        (.., Unit::Share, _) => Model::Score,
        (.., Sum::Videos | Sum::CleanVideos | Sum::SequenceVideos) => Model::Events(1.0),
        _ => Model::Trials,
    };
    let (name, title, subject) = (name.to_owned(), title.to_owned(), Subject::Alerts);
    Definition {
        name,
        title,
        section,
        meaning,
        better,
        unit,
        model,
        subject,
        needs_scores: false,
        rests_on,
        per: rests_on[0],
        formula,
    }
}

/// `macro_f1` has an entry of its own, since one class a frame gives it too.
fn mean_over_findings(index: usize, metric: &Definition) -> Option<Definition> {
    let is_binary = !matches!(metric.formula, Formula::Unscored(_)) && metric.subject != Subject::Classes;
    (is_binary && metric.better != Better::Neither && metric.name != "f1").then(|| Definition {
        name: format!("{MACRO_PREFIX}{}", metric.name),
        title: format!("{}, as a mean over the findings", metric.title),
        section: Section::Findings,
        meaning: match metric.is_burden() {
            true => "The mean of that metric over the findings that can alert",
            false => "The mean of that metric over the findings that have a lesion",
        },
        unit: if metric.unit == Unit::Count { Unit::Rate } else { metric.unit },
        formula: Formula::Macro(index),
        ..metric.clone()
    })
}

impl Definition {
    /// The user's own metric at this place among the settings'.
    pub(crate) fn own(name: &str, better: Better, index: usize) -> Self {
        let meaning = "The numerators of its query over the denominators";
        let own = metric(
            name,
            name,
            Section::Own,
            Unit::Share,
            better,
            &[Sum::Videos],
            Formula::Own(index),
            meaning,
        );
        own.with(Model::Own).about(Subject::Input)
    }

    fn per(self, per: Sum) -> Self {
        Self { per, ..self }
    }

    fn with(self, model: Model) -> Self {
        Self { model, ..self }
    }

    fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    fn of_scores(self) -> Self {
        Self { needs_scores: true, ..self }
    }
}
