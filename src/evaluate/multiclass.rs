//! Probabilities by class, set against the classes in the labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cells::{Cell, Cells};
use super::measured::Measured;
use super::sums::ratio;
use crate::classes::{BINARY_LESION, BINARY_NORMAL, LABEL_SEPARATOR, same_class};
use crate::scored::{ClassScores, Scored};

pub struct Multiclass<'a> {
    scores: &'a ClassScores,
    /// The model's classes, then those that only the labels have.
    pub classes: Vec<&'a str>,
    /// By label; `None` for a frame with several classes.
    class_of_label: BTreeMap<usize, Option<usize>>,
}

impl<'a> Multiclass<'a> {
    /// `None` without class probabilities, or when the labels are of another kind, such as 0 and 1.
    pub fn new(scored: &'a Scored, cells: &Cells) -> Option<Self> {
        let scores = scored.class_scores.as_ref()?;
        let mut classes: Vec<&str> = scores.classes.iter().map(String::as_str).collect();
        let mut class_of_label = BTreeMap::new();
        for cell in &cells.cells {
            class_of_label.entry(cell.label).or_insert_with(|| {
                let [class] = &scored.labels.values[cell.label][..] else { return None };
                classes.iter().position(|known| same_class(known, class)).or_else(|| {
                    classes.push(class);
                    Some(classes.len() - 1)
                })
            });
        }
        let shared = class_of_label.values().flatten().filter(|&&class| class < scores.classes.len()).count();
        let are_alike = shared >= 2 || (shared == 1 && classes.len() == scores.classes.len());
        are_alike.then_some(Self { scores, classes, class_of_label })
    }

    pub fn scored_classes(&self) -> usize {
        self.scores.classes.len()
    }

    pub fn true_class(&self, cell: &Cell) -> Option<usize> {
        self.class_of_label[&cell.label]
    }

    pub fn probability(&self, row: usize, class: usize) -> f64 {
        self.scores.probabilities[row * self.scored_classes() + class]
    }

    /// The most probable class, the first on a tie, and its probability.
    pub fn top_class(&self, row: usize) -> (u32, f64) {
        let classes = (0..self.scored_classes()).map(|class| (class as u32, self.probability(row, class)));
        classes.fold((0, 0.0), |top, class| if class.1 > top.1 { class } else { top })
    }
}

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

impl Measured<'_> {
    pub fn confusion(&self) -> Vec<Confusion> {
        let mut counts = BTreeMap::new();
        let mut count = |true_class: &str, predicted: &str, frames: f64| {
            *counts.entry((true_class.to_owned(), predicted.to_owned())).or_insert(0) += frames as usize;
        };
        for (index, cell) in self.cells.cells.iter().enumerate() {
            if let Some(multiclass) = &self.multiclass {
                let Some(true_class) = multiclass.true_class(cell) else { continue };
                for row in &self.top_class_sums[index] {
                    count(multiclass.classes[true_class], multiclass.classes[row.top_class], row.frames);
                }
            } else {
                let true_class = self.scored.labels.values[cell.label].join(LABEL_SEPARATOR);
                for row in &self.frame_sums[index] {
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
    pub fn class_metrics(&self, aurocs: &[Option<f64>]) -> Vec<ClassMetrics> {
        let Some(multiclass) = &self.multiclass else { return Vec::new() };
        let confusion = self.confusion();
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
}
