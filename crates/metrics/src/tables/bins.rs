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

pub fn calibration_bins(frames: &JudgedFrames, measurements: &Measurements) -> Vec<CalibrationBin> {
    let mut totals = BTreeMap::new();
    for (cell, rows) in frames.cells.cells.iter().zip(&measurements.frame_sums) {
        for row in rows {
            let (frames, lesions, probability) = totals.entry(row.bin).or_insert((0.0, 0.0, 0.0));
            *frames += row.frames;
            *lesions += if cell.is_lesion { row.frames } else { 0.0 };
            *probability += row.probability;
        }
    }
    let edge = |bin: usize| bin as f64 / frames.settings.bins as f64;
    let row = |(bin, (frames, lesions, probability)): (usize, (f64, f64, f64))| CalibrationBin {
        bin,
        p_from: edge(bin),
        p_to: edge(bin + 1),
        frames: frames as usize,
        mean_p_lesion: probability / frames,
        lesion_share: lesions / frames,
    };
    totals.into_iter().map(row).collect()
}

/// Merges the results of `sql/uncertainty_bins.sql` on each part.
pub fn uncertainty_bins(parts: &[RecordBatch]) -> Result<Vec<UncertaintyBin>> {
    let mut bins = BTreeMap::<usize, UncertaintyBin>::new();
    for part in parts.iter().filter(|part| part.num_rows() > 0) {
        for more in to_rows::<UncertaintyBin>(part)? {
            let bin = bins.entry(more.bin).or_insert(UncertaintyBin { frames: 0, errors: 0, ..more });
            bin.frames += more.frames;
            bin.errors += more.errors;
            bin.mean_entropy +=
                (more.mean_entropy - bin.mean_entropy) * more.frames as f64 / bin.frames as f64;
            bin.error_rate = bin.errors as f64 / bin.frames as f64;
        }
    }
    Ok(bins.into_values().collect())
}
