//! What an import gives.

use anyhow::Result;

use super::labels::Labels;
use crate::{Preprocessing, Weights};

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
    /// The classes that a graph's metadata names. An error matters only if the user names none.
    pub labels: Result<Labels>,
    /// What a graph's metadata stands for.
    pub preprocessing: Option<Preprocessing>,
    /// For a graph that normalises its own input: the value of a white pixel there, 1 or 255.
    pub input_range: Option<u8>,
    /// Whether the logits are only the logarithms of a graph's probabilities.
    pub lacks_logits: bool,
}

impl From<Weights> for Imported {
    fn from(weights: Weights) -> Self {
        Self {
            weights,
            choices: Vec::new(),
            doubts: Vec::new(),
            has_sigmoids: None,
            is_averaged: false,
            labels: Ok(Labels::default()),
            preprocessing: None,
            input_range: None,
            lacks_logits: false,
        }
    }
}

/// The doubt about settings in `place` that nothing accounts for, if there are any.
pub fn unused<'a>(place: &str, keys: impl Iterator<Item = &'a str>) -> Option<String> {
    let keys: Vec<_> = keys.map(|key| format!("`{key}`")).collect();
    (!keys.is_empty())
        .then(|| format!("{} in {place} went unused, and may change the scores", keys.join(", ")))
}
