//! The tables behind the charts of calibration and of uncertainty.

use std::collections::BTreeMap;

use anyhow::Result;
use arrow::array::RecordBatch;
use endolake_lake::to_rows;
use serde::{Deserialize, Serialize};

use crate::judged::JudgedFrames;
use crate::measure::Measurements;

/// A row of the `calibration_bins` table.
#[derive(Serialize)]
pub struct CalibrationBin {
    bin: usize,
    p_from: f64,
    p_to: f64,
    frames: usize,
    mean_p_lesion: f64,
    lesion_share: f64,
}

/// A row of the `uncertainty_bins` table.
#[derive(Serialize, Deserialize)]
pub struct UncertaintyBin {
    bin: usize,
    entropy_from: f64,
    entropy_to: f64,
    frames: usize,
    errors: usize,
    mean_entropy: f64,
    error_rate: f64,
}

/// By bin, the sums behind both tables.
#[derive(Default, Serialize, Deserialize)]
pub struct Bins {
    /// The frames, the lesion frames and the probabilities.
    calibration: BTreeMap<usize, [f64; 3]>,
    uncertainty: BTreeMap<usize, UncertaintyBin>,
}

impl Bins {
    /// `uncertainty` is the result of `sql/uncertainty_bins.sql`.
    pub fn new(
        frames: &JudgedFrames,
        measurements: &Measurements,
        uncertainty: &RecordBatch,
    ) -> Result<Self> {
        let mut bins = Self::default();
        for (cell, rows) in frames.cells.cells.iter().zip(&measurements.frame_sums) {
            for row in rows {
                bins.add_calibration(
                    row.bin,
                    [row.frames, if cell.is_lesion { row.frames } else { 0.0 }, row.probability],
                );
            }
        }
        if uncertainty.num_rows() > 0 {
            bins.uncertainty =
                to_rows::<UncertaintyBin>(uncertainty)?.into_iter().map(|row| (row.bin, row)).collect();
        }
        Ok(bins)
    }

    fn add_calibration(&mut self, bin: usize, more: [f64; 3]) {
        self.calibration.entry(bin).or_default().iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }

    pub fn add(&mut self, other: Self) {
        other.calibration.into_iter().for_each(|(bin, more)| self.add_calibration(bin, more));
        for more in other.uncertainty.into_values() {
            let bin =
                self.uncertainty.entry(more.bin).or_insert(UncertaintyBin { frames: 0, errors: 0, ..more });
            bin.frames += more.frames;
            bin.errors += more.errors;
            bin.mean_entropy +=
                (more.mean_entropy - bin.mean_entropy) * more.frames as f64 / bin.frames as f64;
            bin.error_rate = bin.errors as f64 / bin.frames as f64;
        }
    }

    pub fn uncertainty(&self) -> impl Iterator<Item = &UncertaintyBin> {
        self.uncertainty.values()
    }

    pub fn calibration(&self, bins: usize) -> Vec<CalibrationBin> {
        let edge = |bin: usize| bin as f64 / bins as f64;
        let row = |(&bin, &[frames, lesions, probability]): (&usize, &[f64; 3])| CalibrationBin {
            bin,
            p_from: edge(bin),
            p_to: edge(bin + 1),
            frames: frames as usize,
            mean_p_lesion: probability / frames,
            lesion_share: lesions / frames,
        };
        self.calibration.iter().map(row).collect()
    }
}
