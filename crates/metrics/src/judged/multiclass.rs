//! Probabilities by class, set against the classes in the labels.

use endolake_frames::classes::position;
use endolake_frames::{ClassScores, Scored};

use super::cells::Cell;

pub struct Multiclass<'a> {
    scores: &'a ClassScores,
    /// By label; `None` for a frame with several classes.
    class_of_label: Vec<Option<usize>>,
}

impl<'a> Multiclass<'a> {
    /// `classes` are the model's, then those that only the labels have.
    pub fn new(scored: &'a Scored, classes: &[String]) -> Option<Self> {
        let class_of = |set: &Vec<String>| position(set.first().filter(|_| set.len() == 1)?, classes);
        Some(Self {
            scores: scored.class_scores.as_ref()?,
            class_of_label: scored.labels.values().iter().map(class_of).collect(),
        })
    }

    pub fn true_class(&self, cell: &Cell) -> Option<usize> {
        self.class_of_label[cell.label as usize]
    }

    /// The most probable class, the first on a tie, and its probability.
    pub fn top_class(&self, row: usize) -> (u32, f64) {
        let classes = (0..).zip(self.scores.columns.iter().map(|column| column[row]));
        classes.fold((0, 0.0), |top, class| if class.1 > top.1 { class } else { top })
    }
}
