//! A linear head on frozen features: multinomial logistic regression, or one logistic regression for each class.

use anyhow::Result;
use endolake_lake::Built;
use endolake_nn::training::{fit_linear_head, fit_sigmoid_head};

use super::{Job, TrainSettings};
use crate::{infer, model};

/// The trained model keeps the backbone that it starts from, so inferring with it reuses these features.
pub fn train(job: &Job, settings: &TrainSettings) -> Result<Built> {
    let Job { lake, dataset, examples, compute, .. } = job;
    let (start, usage, recipe) = job.plan(settings)?;
    lake.build(recipe.input("precision", compute.precision.to_string()), |draft| {
        let features = infer::features(lake, dataset, &start, compute)?;
        let matrix = features.of(lake, &examples.frames)?;
        let (weight, bias) = match &examples.label_sets {
            Some(sets) => {
                let truths: Vec<_> = examples.labels.iter().map(|&label| &sets[label as usize][..]).collect();
                fit_sigmoid_head(&matrix, features.width, &truths, settings.l2)?
            }
            None => fit_linear_head(
                &matrix,
                features.width,
                &examples.labels,
                examples.classes.len(),
                settings.l2,
            )?,
        };
        let weights = endolake_nn::training::without_extra_layers(&start.weights(lake)?);
        model::Seen::write(draft, &examples.frames)?;
        model::store(draft, &weights.with_head(&weight, &bias)?, usage)
    })
}
