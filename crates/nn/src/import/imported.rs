//! What an import gives.

use crate::Weights;

pub struct Imported {
    pub weights: Weights,
    /// The choices that were made.
    pub choices: Vec<String>,
    /// Reasons why this might not be the model that was trained.
    pub doubts: Vec<String>,
    /// Whether each output had a sigmoid and not all a softmax, where the file tells.
    pub has_sigmoids: Option<bool>,
    /// Whether averaged weights were taken.
    pub is_averaged: bool,
}

impl From<Weights> for Imported {
    fn from(weights: Weights) -> Self {
        Self { weights, choices: Vec::new(), doubts: Vec::new(), has_sigmoids: None, is_averaged: false }
    }
}
