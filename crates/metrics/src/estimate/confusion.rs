//! Which class each frame was taken for, and the metrics of each class.

use std::collections::BTreeMap;

use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, LABEL_SEPARATOR};
use serde::{Deserialize, Serialize};

use crate::judged::JudgedFrames;
use crate::measure::{Measurements, ratio};

/// A row of the `class_metrics` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassMetrics {
    pub class: String,
    pub class_index: usize,
    pub frames: usize,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub specificity: Option<f64>,
    pub f1: Option<f64>,
    pub auroc: Option<f64>,
}

/// A row of the `confusion` table.
#[derive(Serialize)]
pub struct Confusion {
    true_class: String,
    predicted_class: String,
    frames: usize,
}

pub fn confusion(frames: &JudgedFrames, measurements: &Measurements) -> Vec<Confusion> {
    let mut counts = BTreeMap::new();
    let mut count = |true_class: &str, predicted: &str, frames: f64| {
        *counts.entry((true_class.to_owned(), predicted.to_owned())).or_insert(0) += frames as usize;
    };
    for (index, cell) in frames.cells.cells.iter().enumerate() {
        if let Some(multiclass) = &frames.multiclass {
            let Some(true_class) = multiclass.true_class(cell) else { continue };
            for row in &measurements.top_class_sums[index] {
                count(multiclass.classes[true_class], multiclass.classes[row.top_class], row.frames);
            }
        } else {
            let true_class = frames.scored.labels.value(cell.label).unwrap_or_default().join(LABEL_SEPARATOR);
            for row in &measurements.frame_sums[index] {
                count(&true_class, BINARY_LESION, row.alerts);
                count(&true_class, BINARY_NORMAL, row.frames - row.alerts);
            }
        }
    }
    let pairs = counts.into_iter().filter(|(_, frames)| *frames > 0);
    let row = |((true_class, predicted_class), frames)| Confusion { true_class, predicted_class, frames };
    pairs.map(row).collect()
}

/// `aurocs` has one value for each of the model's classes.
pub fn class_metrics(
    frames: &JudgedFrames,
    measurements: &Measurements,
    aurocs: &[Option<f64>],
) -> Vec<ClassMetrics> {
    let Some(multiclass) = &frames.multiclass else { return Vec::new() };
    let confusion = confusion(frames, measurements);
    let frames_where = |wanted: &dyn Fn(&Confusion) -> bool| {
        confusion.iter().filter(|pair| wanted(pair)).map(|pair| pair.frames).sum::<usize>() as f64
    };
    let all = frames_where(&|_| true);
    let row = |(class_index, (&class, &auroc)): (usize, (&&str, &Option<f64>))| {
        let have = frames_where(&|pair| pair.true_class == class);
        let given = frames_where(&|pair| pair.predicted_class == class);
        let right = frames_where(&|pair| pair.true_class == class && pair.predicted_class == class);
        ClassMetrics {
            class: class.to_owned(),
            class_index,
            frames: have as usize,
            precision: ratio(right, given),
            recall: ratio(right, have),
            specificity: ratio(all - have - (given - right), all - have),
            f1: ratio(2.0 * right, have + given),
            auroc,
        }
    };
    multiclass.classes.iter().zip(aurocs).enumerate().map(row).collect()
}
