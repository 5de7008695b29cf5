//! Probabilities by class, set against the classes in the labels.

use std::collections::BTreeMap;

use endolake_frames::classes::{BINARY_LESION, same_class};
use endolake_frames::{ClassScores, Scored};

use super::cells::{Cell, Cells};

pub struct Multiclass<'a> {
    scores: &'a ClassScores,
    /// The model's classes, then those that only the labels have.
    pub classes: Vec<&'a str>,
    /// By label; `None` for a frame with several classes.
    class_of_label: BTreeMap<u32, Option<usize>>,
}

impl<'a> Multiclass<'a> {
    /// `None` without one probable class a frame, or when the labels are of another kind, such as 0 and 1.
    pub fn new(scored: &'a Scored, cells: &Cells) -> Option<Self> {
        let scores = scored.class_scores.as_ref().filter(|scores| !scores.is_multi_label)?;
        let mut classes: Vec<&str> = scores.classes.iter().map(String::as_str).collect();
        let mut class_of_label = BTreeMap::new();
        for cell in &cells.cells {
            class_of_label.entry(cell.label).or_insert_with(|| {
                let [class] = scored.labels.value(cell.label)?[..] else { return None };
                classes.iter().position(|known| same_class(known, class)).or_else(|| {
                    classes.push(class);
                    Some(classes.len() - 1)
                })
            });
        }
        let shared = class_of_label.values().flatten().filter(|&&class| class < scores.classes.len()).count();
        // Hard labels have no column for a class that is never predicted.
        let names_classes = scored.has_hard_labels && !classes.contains(&BINARY_LESION);
        let are_alike =
            shared >= 2 || (shared == 1 && (names_classes || classes.len() == scores.classes.len()));
        are_alike.then_some(Self { scores, classes, class_of_label })
    }

    pub fn scored_classes(&self) -> usize {
        self.scores.classes.len()
    }

    pub fn true_class(&self, cell: &Cell) -> Option<usize> {
        self.class_of_label[&cell.label]
    }

    pub fn probability(&self, row: usize, class: usize) -> f64 {
        self.scores.columns[class][row]
    }

    /// The most probable class, the first on a tie, and its probability.
    pub fn top_class(&self, row: usize) -> (u32, f64) {
        let classes = (0..self.scored_classes()).map(|class| (class as u32, self.probability(row, class)));
        classes.fold((0, 0.0), |top, class| if class.1 > top.1 { class } else { top })
    }
}
