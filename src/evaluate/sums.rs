//! Sums that add up across clusters, so that one formula serves a point value, a group and a draw.

use std::ops::{Index, IndexMut};

use anyhow::Result;
use arrow::array::RecordBatch;

use super::queries::{counts, floats};
use super::segments::{Measure, Tally};

/// A row of `sql/frame_sums.sql`.
#[derive(Clone)]
pub struct FrameSums {
    pub bin: usize,
    pub frames: f64,
    pub alerts: f64,
    pub probability: f64,
    squared_error: f64,
    log_loss: f64,
    raw_errors: f64,
    pub mean_entropy: f64,
    entropy_variance: f64,
    entropy_of_errors: f64,
}

impl FrameSums {
    pub fn by_cell(batches: &[RecordBatch], cells: usize) -> Result<Vec<Vec<Self>>> {
        let mut by_cell = vec![Vec::new(); cells];
        for batch in batches {
            let [cell, bin] = counts(batch, ["cell", "bin"])?;
            let [frames, alerts, probability] = floats(batch, ["frames", "alerts", "probability"])?;
            let [squared_error, log_loss, raw_errors] =
                floats(batch, ["squared_error", "log_loss", "raw_errors"])?;
            let [mean, variance, of_errors] =
                floats(batch, ["mean_entropy", "entropy_variance", "entropy_of_errors"])?;
            for (row, &cell) in cell.iter().enumerate() {
                by_cell[cell].push(Self {
                    bin: bin[row],
                    frames: frames.value(row),
                    alerts: alerts.value(row),
                    probability: probability.value(row),
                    squared_error: squared_error.value(row),
                    log_loss: log_loss.value(row),
                    raw_errors: raw_errors.value(row),
                    mean_entropy: mean.value(row),
                    entropy_variance: variance.value(row),
                    entropy_of_errors: of_errors.value(row),
                });
            }
        }
        Ok(by_cell)
    }
}

/// A row of `sql/top_class_sums.sql`.
#[derive(Clone)]
pub struct TopClassSums {
    pub top_class: usize,
    bin: usize,
    pub frames: f64,
    confidence: f64,
}

impl TopClassSums {
    pub fn by_cell(batches: &[RecordBatch], cells: usize) -> Result<Vec<Vec<Self>>> {
        let mut by_cell = vec![Vec::new(); cells];
        for batch in batches {
            let [cell, top_class, bin] = counts(batch, ["cell", "top_class", "bin"])?;
            let [frames, confidence] = floats(batch, ["frames", "confidence"])?;
            for (row, &cell) in cell.iter().enumerate() {
                by_cell[cell].push(Self {
                    top_class: top_class[row],
                    bin: bin[row],
                    frames: frames.value(row),
                    confidence: confidence.value(row),
                });
            }
        }
        Ok(by_cell)
    }
}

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
    /// This and the next two take the entropy from a centre near its values, which keeps their digits.
    Deviation,
    SquaredDeviation,
    DeviationOfErrors,
    TopClassFrames,
    MulticlassFrames,
    /// This and the next six count segments of any length.
    Lesions,
    FoundLesions,
    NormalStretches,
    FalseAlarms,
    FalseAlarmsMin2,
    FalseAlarmsMin4,
    FalseAlarmsMin8,
    /// This and the rest are over summarised segments.
    LesionSegments,
    JitterSegments,
    FoundSegments,
    NormalSegments,
    Tji,
    Tdp,
    Fdl,
    FpPer1000,
    Fpd,
    Vrbi,
}

const NAMED_SUMS: usize = Sum::Vrbi as usize + 1;

impl Measure {
    /// The sum of this measure, and the count of segments that have it.
    pub const fn total_and_count(self) -> (Sum, Sum) {
        match self {
            Self::Tji => (Sum::Tji, Sum::JitterSegments),
            Self::Tdp => (Sum::Tdp, Sum::LesionSegments),
            Self::Fdl => (Sum::Fdl, Sum::FoundSegments),
            Self::FpPer1000 => (Sum::FpPer1000, Sum::NormalSegments),
            Self::Fpd => (Sum::Fpd, Sum::NormalSegments),
            Self::Vrbi => (Sum::Vrbi, Sum::NormalSegments),
        }
    }
}

/// The named sums; then by bin, probability less truth, for lesions and for the top class;
/// then by class, its frames and those given it.
#[derive(Clone)]
pub struct Sums {
    pub values: Vec<f64>,
    bins: usize,
}

impl Index<Sum> for Sums {
    type Output = f64;

    fn index(&self, sum: Sum) -> &f64 {
        &self.values[sum as usize]
    }
}

impl IndexMut<Sum> for Sums {
    fn index_mut(&mut self, sum: Sum) -> &mut f64 {
        &mut self.values[sum as usize]
    }
}

impl Sums {
    pub fn new(bins: usize, classes: usize) -> Self {
        Self { values: vec![0.0; NAMED_SUMS + 2 * bins + 2 * classes], bins }
    }

    /// Other sums that are laid out as these are.
    pub fn with_values(&self, values: Vec<f64>) -> Self {
        Self { values, bins: self.bins }
    }

    pub fn add(&mut self, other: &Self) {
        for (value, other) in self.values.iter_mut().zip(&other.values) {
            *value += other;
        }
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
        self.values[NAMED_SUMS + row.bin] += row.probability - if is_lesion { row.frames } else { 0.0 };
    }

    pub fn add_top_class(&mut self, row: &TopClassSums, true_class: usize) {
        let right = if row.top_class == true_class { row.frames } else { 0.0 };
        self[Sum::TopClassFrames] += row.frames;
        self.values[NAMED_SUMS + self.bins + row.bin] += row.confidence - right;
        let at = NAMED_SUMS + 2 * self.bins + 2 * true_class;
        if at < self.values.len() {
            self[Sum::MulticlassFrames] += row.frames;
            self.values[at] += row.frames;
            self.values[at + 1] += right;
        }
    }

    pub fn add_segment(&mut self, tally: &Tally, hours: f64) {
        self[Sum::Hours] += hours;
        if tally.is_lesion {
            self[Sum::Lesions] += 1.0;
            self[Sum::FoundLesions] += f64::from(tally.alerts > 0);
        } else {
            self[Sum::NormalStretches] += 1.0;
            let sums = [Sum::FalseAlarms, Sum::FalseAlarmsMin2, Sum::FalseAlarmsMin4, Sum::FalseAlarmsMin8];
            for (sum, bursts) in sums.into_iter().zip(tally.bursts) {
                self[sum] += bursts as f64;
            }
        }
        if !tally.summarised {
            return;
        }
        for measure in Measure::ALL {
            let Some(value) = tally.get(measure) else { continue };
            let (total, count) = measure.total_and_count();
            self[total] += value;
            // The three measures of a normal segment share one count.
            if !matches!(measure, Measure::Fpd | Measure::Vrbi) {
                self[count] += 1.0;
            }
        }
    }

    pub fn ratio(&self, above: Sum, below: Sum) -> Option<f64> {
        ratio(self[above], self[below])
    }

    pub fn lesion_calibration_gap(&self) -> f64 {
        self.values[NAMED_SUMS..][..self.bins].iter().map(|gap| gap.abs()).sum()
    }

    pub fn top_class_calibration_gap(&self) -> f64 {
        self.values[NAMED_SUMS + self.bins..][..self.bins].iter().map(|gap| gap.abs()).sum()
    }

    pub fn class_recalls(&self) -> impl Iterator<Item = Option<f64>> {
        let classes = self.values[NAMED_SUMS + 2 * self.bins..].chunks(2);
        classes.map(|class| ratio(class[1], class[0]))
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
