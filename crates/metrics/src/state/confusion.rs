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
pub struct ConfusionRow<'a> {
    true_class: &'a str,
    predicted_class: &'a str,
    frames: usize,
}

/// The frames by true and predicted class.
#[derive(Default, Serialize, Deserialize)]
pub struct Confusion(BTreeMap<(String, String), usize>);

impl Confusion {
    pub fn add_part(&mut self, frames: &JudgedFrames, measurements: &Measurements) {
        let mut count = |true_class: &str, predicted: &str, frames: f64| {
            *self.0.entry((true_class.to_owned(), predicted.to_owned())).or_insert(0) += frames as usize;
        };
        for (index, cell) in frames.cells.cells.iter().enumerate() {
            if let Some((multiclass, classes)) =
                frames.multiclass.as_ref().zip(frames.study.exclusive_classes.as_ref())
            {
                let Some(true_class) = multiclass.true_class(cell) else { continue };
                for row in &measurements.top_class_sums[index] {
                    count(&classes[true_class], &classes[row.top_class], row.frames);
                }
            } else {
                let true_class =
                    frames.scored.labels.value(cell.label).unwrap_or_default().join(LABEL_SEPARATOR);
                for row in &measurements.frame_sums[index] {
                    count(&true_class, BINARY_LESION, row.alerts);
                    count(&true_class, BINARY_NORMAL, row.frames - row.alerts);
                }
            }
        }
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(pair, frames)| *self.0.entry(pair).or_default() += frames);
    }

    pub fn rows(&self) -> impl Iterator<Item = ConfusionRow<'_>> {
        let pairs = self.0.iter().filter(|(_, frames)| **frames > 0);
        pairs.map(|((true_class, predicted_class), &frames)| ConfusionRow {
            true_class,
            predicted_class,
            frames,
        })
    }

    /// `aurocs` has one value for each of the model's classes, or none unless it gives one class a frame.
    pub fn class_metrics(&self, classes: &[String], aurocs: &[Option<f64>]) -> Vec<ClassMetrics> {
        let frames_where = |wanted: &dyn Fn(&ConfusionRow) -> bool| {
            self.rows().filter(wanted).map(|pair| pair.frames).sum::<usize>() as f64
        };
        let all = frames_where(&|_| true);
        let row = |(class_index, (class, &auroc)): (usize, (&String, &Option<f64>))| {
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
        classes.iter().zip(aurocs).enumerate().map(row).collect()
    }
}
