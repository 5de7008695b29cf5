//! The results of the queries that sum over each cell's frames.

use anyhow::Result;
use arrow::array::RecordBatch;

use crate::sql::columns::{counts, floats};

/// A row of `sql/frame_sums.sql`.
#[derive(Clone)]
pub struct FrameSums {
    pub bin: usize,
    pub frames: f64,
    pub alerts: f64,
    pub probability: f64,
    pub squared_error: f64,
    pub log_loss: f64,
    pub raw_errors: f64,
    pub mean_entropy: f64,
    pub entropy_variance: f64,
    pub entropy_of_errors: f64,
}

impl FrameSums {
    pub fn by_cell(batch: &RecordBatch, cells: usize) -> Result<Vec<Vec<Self>>> {
        let mut by_cell = vec![Vec::new(); cells];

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
        Ok(by_cell)
    }
}

/// A row of `sql/top_class_sums.sql`.
#[derive(Clone)]
pub struct TopClassSums {
    pub top_class: usize,
    pub bin: usize,
    pub frames: f64,
    pub confidence: f64,
}

impl TopClassSums {
    pub fn by_cell(batch: &RecordBatch, cells: usize) -> Result<Vec<Vec<Self>>> {
        let mut by_cell = vec![Vec::new(); cells];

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
        Ok(by_cell)
    }
}
