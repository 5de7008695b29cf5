//! A linear head on frozen features: multinomial logistic regression.

use anyhow::Result;
use endolake_nn::Weights;
use endolake_nn::training::fit_linear_head;

use super::examples::Examples;
use crate::dataset::Dataset;
use crate::infer::{self, Compute};
use crate::lake::Lake;
use crate::model::Model;

/// The trained model keeps the backbone of `start`, so inferring with it reuses these features.
pub fn train(
    lake: &Lake,
    dataset: &Dataset,
    start: &Model,
    examples: &Examples,
    l2: f64,
    compute: &Compute,
) -> Result<Weights> {
    let features = infer::features(lake, dataset, start, compute)?;
    let matrix = features.of(lake, &examples.frames)?;
    let (weight, bias) =
        fit_linear_head(&matrix, features.width, &examples.labels, examples.classes.len(), l2)?;
    start.weights(lake)?.with_head(&weight, &bias)
}
