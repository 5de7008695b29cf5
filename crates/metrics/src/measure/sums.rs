//! Sums that add up across clusters, so that one formula serves a point value, a group and a draw.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::burden::Shown;
use super::cell_sums::{FrameSums, TopClassSums};
use super::class_sequences::ClassSequence;
use super::events::{Event, Matches, OVERLAPS};
use super::lesions::Lesion;
use super::segments::{BURST_LENGTHS, SegmentAlerts};
use super::top_frames::TOP_COUNTS;
use crate::definitions::SEGMENT_METRICS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sum {
    Frames,
    Videos,
    Hours,
    LesionFrames,
    NormalFrames,
    Alerts,
    LesionsPlusAlerts,
    Tp,
    Fp,
    SquaredError,
    LogLoss,
    RawErrors,
    Certainty,
    CertaintyOfErrors,
    Entropy,
    TopClassFrames,
    MulticlassFrames,
    /// In videos, and so not of stills.
    NormalVideoFrames,
    VideoFrames,
    /// Videos whose capture rate is not known.
    UntimedVideos,
    // Of all scored frames, with a label or not.
    ScoredFrames,
    ScoredAlerts,
    ScoredVideos,
    ReadingMinutes,

    // The entropy less a typical value of it. Squares of the entropy itself would lose the digits of its variance.
    Deviation,
    SquaredDeviation,
    DeviationOfErrors,

    Lesions,
    FoundLesions,
    UnscoredLesions,
    InTop10,
    InTop50,
    InTop100,
    // Of found lesions.
    LesionPairs,
    LesionAlertChanges,

    Patients,
    PositivePatients,
    FoundPatients,
    NegativePatients,
    // Those with no event.
    QuietPatients,
    QuietNegativePatients,

    Events,
    FalseEvents,
    CleanVideos,
    FalseEventsInCleanVideos,
    /// Of groups in which events are matched.
    TrueRuns,

    // Of a detector. An alerting box reaches the threshold, and a found one is a true box that such a box takes.
    TrueBoxes,
    FoundBoxes,
    AlertingBoxes,
    /// Labelled frames, but for lesion frames with no true box.
    BoxFrames,
    MisplacedFrames,
    UnboxedLesions,
    // Of a classifier's alerting lesion frames that have a true box.
    PointingFrames,
    PointingHits,
    PointingAreas,
    // In whole videos with one class a frame.
    SequenceVideos,
    ClassChanges,
    TrueClassChanges,
    EditScores,

    // In segments of any length.
    LesionStretches,
    NormalStretches,
    FalseAlarms,
    FalseAlarmsMin2,
    FalseAlarmsMin4,
    FalseAlarmsMin8,

    // In summarised segments.
    LesionSegments,
    FoundSegments,
    NormalSegments,
}

const NAMED_SUMS: usize = Sum::NormalSegments as usize + 1;
const FALSE_ALARMS: [Sum; BURST_LENGTHS.len()] =
    [Sum::FalseAlarms, Sum::FalseAlarmsMin2, Sum::FalseAlarmsMin4, Sum::FalseAlarmsMin8];
const IN_TOP: [Sum; TOP_COUNTS.len()] = [Sum::InTop10, Sum::InTop50, Sum::InTop100];

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub sum: f64,
    pub count: f64,
}

impl Total {
    pub fn mean(self) -> Option<f64> {
        ratio(self.sum, self.count)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Packed", from = "Packed")]
pub struct Sums {
    named: [f64; NAMED_SUMS],
    /// For each of [`OVERLAPS`], the events and the true runs that have a match.
    pub matched: [f64; OVERLAPS.len()],
    /// For each of [`SEGMENT_METRICS`], over the summarised segments that have a value.
    pub segment_metrics: [Total; SEGMENT_METRICS.len()],
    /// For each bin, the probabilities of a lesion less the count of lesions.
    pub calibration_gaps: Vec<f64>,
    /// For each bin, the probabilities of the top class less the count of frames that have that class.
    pub top_class_gaps: Vec<f64>,
    pub class_counts: Vec<ClassCounts>,
    /// For each of the user's own metrics.
    pub own: Vec<Total>,
}

/// Frames that have a class in the truth, as their top class, and both.
#[derive(Clone, Copy, Default)]
pub struct ClassCounts {
    pub truly: f64,
    pub predicted: f64,
    pub right: f64,
}

/// The counts of bins, of classes and of own metrics, and every sum.
type Packed = (usize, usize, usize, Vec<f64>);

impl From<Sums> for Packed {
    fn from(sums: Sums) -> Self {
        (sums.calibration_gaps.len(), sums.class_counts.len(), sums.own.len(), sums.to_row())
    }
}

impl From<Packed> for Sums {
    fn from((bins, classes, own, row): Packed) -> Self {
        Self::new(bins, classes, own).with_row(&row)
    }
}

impl Index<Sum> for Sums {
    type Output = f64;

    fn index(&self, sum: Sum) -> &f64 {
        &self.named[sum as usize]
    }
}

impl IndexMut<Sum> for Sums {
    fn index_mut(&mut self, sum: Sum) -> &mut f64 {
        &mut self.named[sum as usize]
    }
}

impl Sums {
    pub fn new(bins: usize, classes: usize, own: usize) -> Self {
        Self {
            named: [0.0; _],
            matched: [0.0; _],
            segment_metrics: [Total::default(); _],
            calibration_gaps: vec![0.0; bins],
            top_class_gaps: vec![0.0; bins],
            class_counts: vec![ClassCounts::default(); classes],
            own: vec![Total::default(); own],
        }
    }

    fn values_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        let totals = self
            .segment_metrics
            .iter_mut()
            .chain(&mut self.own)
            .flat_map(|total| [&mut total.sum, &mut total.count]);
        let classes = self.class_counts.iter_mut();
        let classes = classes.flat_map(|class| [&mut class.truly, &mut class.predicted, &mut class.right]);
        let gaps = self.calibration_gaps.iter_mut().chain(&mut self.top_class_gaps);
        self.named.iter_mut().chain(&mut self.matched).chain(gaps).chain(totals).chain(classes)
    }

    /// Every sum, as a row of a matrix.
    pub fn to_row(&self) -> Vec<f64> {
        self.clone().values_mut().map(|value| *value).collect()
    }

    /// Sums with as many bins and classes as these, and the values of `row`.
    pub fn with_row(&self, row: &[f64]) -> Self {
        let mut sums = self.clone();
        sums.values_mut().zip(row).for_each(|(value, new)| *value = *new);
        sums
    }

    pub fn add(&mut self, other: &Self) {
        self.values_mut().zip(other.to_row()).for_each(|(value, other)| *value += other);
    }

    pub fn add_counts(&mut self, is_lesion: bool, frames: f64, alerts: f64) {
        let (kind, outcome) =
            if is_lesion { (Sum::LesionFrames, Sum::Tp) } else { (Sum::NormalFrames, Sum::Fp) };
        self[Sum::Frames] += frames;
        self[kind] += frames;
        self[Sum::Alerts] += alerts;
        self[outcome] += alerts;
        self[Sum::LesionsPlusAlerts] += alerts + if is_lesion { frames } else { 0.0 };
    }

    pub fn add_shown(&mut self, shown: Shown, reading_rate: f64) {
        self[Sum::ScoredFrames] += shown.frames;
        self[Sum::ScoredAlerts] += shown.alerts;
        self[Sum::ReadingMinutes] += shown.minutes(reading_rate);
    }

    /// `centre` is any entropy typical of the frames, the same for all sums that are added together.
    pub fn add_frames(&mut self, row: &FrameSums, is_lesion: bool, centre: f64) {
        self.add_counts(is_lesion, row.frames, row.alerts);
        self[Sum::SquaredError] += row.squared_error;
        self[Sum::LogLoss] += row.log_loss;
        self[Sum::RawErrors] += row.raw_errors;
        self[Sum::Certainty] += row.frames * (1.0 - row.mean_entropy);
        self[Sum::CertaintyOfErrors] += row.raw_errors - row.entropy_of_errors;
        let deviation = row.mean_entropy - centre;
        self[Sum::Entropy] += row.frames * row.mean_entropy;
        self[Sum::Deviation] += row.frames * deviation;
        self[Sum::SquaredDeviation] += row.frames * (row.entropy_variance + deviation * deviation);
        self[Sum::DeviationOfErrors] += row.entropy_of_errors - row.raw_errors * centre;
        self.calibration_gaps[row.bin] += row.probability - if is_lesion { row.frames } else { 0.0 };
    }

    /// Makes these the sums that a `centre` higher by `shift` would have given.
    pub fn move_centre(&mut self, shift: f64) {
        self[Sum::SquaredDeviation] += shift * (shift * self[Sum::Frames] - 2.0 * self[Sum::Deviation]);
        self[Sum::Deviation] -= shift * self[Sum::Frames];
        self[Sum::DeviationOfErrors] -= shift * self[Sum::RawErrors];
    }

    pub fn add_top_class(&mut self, row: &TopClassSums, true_class: usize) {
        let right = if row.top_class == true_class { row.frames } else { 0.0 };
        self[Sum::TopClassFrames] += row.frames;
        self.top_class_gaps[row.bin] += row.confidence - right;
        if let Some(counts) = self.class_counts.get_mut(true_class) {
            counts.right += right;
            counts.truly += row.frames;
            self.class_counts[row.top_class].predicted += row.frames;
            self[Sum::MulticlassFrames] += row.frames;
        }
    }

    pub fn add_segment(&mut self, is_lesion: bool, summarised: bool, hours: f64, alerts: &SegmentAlerts) {
        self[Sum::Hours] += hours;
        let is_found = alerts.frames > 0;
        if is_lesion {
            self[Sum::LesionStretches] += 1.0;
            self[Sum::LesionSegments] += f64::from(summarised);
            self[Sum::FoundSegments] += f64::from(summarised && is_found);
        } else {
            self[Sum::NormalStretches] += 1.0;
            self[Sum::NormalSegments] += f64::from(summarised);
        }
        for (total, value) in self.segment_metrics.iter_mut().zip(alerts.metrics) {
            if let Some(value) = value.filter(|_| summarised) {
                total.sum += value;
                total.count += 1.0;
            }
        }
    }

    /// For each of [`BURST_LENGTHS`], those at least so long.
    pub fn add_false_alarms(&mut self, bursts: [usize; BURST_LENGTHS.len()]) {
        for (sum, bursts) in FALSE_ALARMS.into_iter().zip(bursts) {
            self[sum] += bursts as f64;
        }
    }

    pub fn add_lesion(&mut self, is_found: bool) {
        self[Sum::Lesions] += 1.0;
        self[Sum::FoundLesions] += f64::from(is_found);
    }

    /// What [`Self::add_lesion`] leaves out: only the evaluation's own rule has it.
    pub fn add_lesion_details(&mut self, lesion: &Lesion) {
        for (sum, count) in IN_TOP.into_iter().zip(TOP_COUNTS) {
            self[sum] += f64::from(lesion.top_rank.is_some_and(|rank| rank <= count));
        }
        if lesion.is_found {
            self[Sum::LesionPairs] += lesion.pairs as f64;
            self[Sum::LesionAlertChanges] += lesion.alert_changes as f64;
        }
    }

    pub fn add_event(&mut self, event: &Event, is_in_clean_video: bool) {
        self[Sum::Events] += 1.0;
        self[Sum::FalseEvents] += f64::from(event.is_false);
        self[Sum::FalseEventsInCleanVideos] += f64::from(is_in_clean_video);
        self.add_matches(event.matches);
    }

    pub fn add_true_run(&mut self, matches: Matches) {
        self[Sum::TrueRuns] += 1.0;
        self.add_matches(matches);
    }

    fn add_matches(&mut self, matches: Matches) {
        self.matched
            .iter_mut()
            .zip(matches)
            .for_each(|(matched, has_match)| *matched += f64::from(has_match));
    }

    pub fn add_class_sequence(&mut self, sequence: &ClassSequence) {
        self[Sum::SequenceVideos] += 1.0;
        self[Sum::ClassChanges] += sequence.changes as f64;
        self[Sum::TrueClassChanges] += sequence.true_changes as f64;
        self[Sum::EditScores] += sequence.edit_score;
    }

    pub fn remove_those_of_whole_videos(&mut self) {
        self.own.fill(Total::default());
        for sum in [Sum::SequenceVideos, Sum::ClassChanges, Sum::TrueClassChanges, Sum::EditScores] {
            self[sum] = 0.0;
        }
    }

    /// `sum`, unless there is none of `needed`.
    pub fn given(&self, sum: Sum, needed: Sum) -> Option<f64> {
        (self[needed] > 0.0).then(|| self[sum])
    }

    pub fn ratio(&self, above: Sum, below: Sum) -> Option<f64> {
        ratio(self[above], self[below])
    }
}

pub fn ratio(above: f64, below: f64) -> Option<f64> {
    (below > 0.0).then(|| above / below)
}

/// The mean of the values that are defined.
pub fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let (total, count) =
        values.flatten().fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
    ratio(total, count)
}
