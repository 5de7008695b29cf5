//! A head on frozen features. A plain linear one is a logistic regression, solved exactly; any other takes SGD.

use anyhow::Result;
use endolake_lake::Built;
use endolake_nn::training::{
    HeadExamples, fit_feature_head, fit_sigmoid_head, fit_weighted_linear_head, without_extra_layers,
};
use endolake_nn::{Precision, Weights};

use super::epochs::steps_per_epoch;
use super::{Job, TrainSettings};
use crate::examples::Examples;
use crate::{infer, model};

/// The trained model keeps the backbone that it starts from, so inferring with it reuses these features.
pub fn train(job: &Job, settings: &TrainSettings) -> Result<Built> {
    let Job { lake, dataset, examples, compute, .. } = job;
    let start = job.start(settings.seed)?;
    let (usage, recipe) = job.plan(&start, settings)?;
    lake.build(recipe.input("precision", compute.precision.to_string()), |draft| {
        let features = infer::features(lake, dataset, &start, compute)?.of(lake, &examples.frames)?;
        let backbone = without_extra_layers(&start.weights(lake)?).headless();
        let fit = if settings.head_takes_sgd() { by_sgd } else { by_regression };
        model::Seen::write(draft, model::Use::Learning, &examples.frames)?;
        model::store(draft, &fit(&backbone, &features, examples, settings)?, usage)
    })
}

fn by_regression(
    backbone: &Weights,
    features: &[f32],
    examples: &Examples,
    settings: &TrainSettings,
) -> Result<Weights> {
    let width = backbone.feature_width();
    let weights =
        examples.sample_weights(settings.balance).unwrap_or_else(|| vec![1.0; examples.labels.len()]);
    let (weight, bias) = match &examples.label_sets {
        Some(sets) => {
            let truths: Vec<_> = examples.labels.iter().map(|&label| &sets[label as usize][..]).collect();
            fit_sigmoid_head(features, width, &truths, &weights, settings.l2)?
        }
        None => fit_weighted_linear_head(
            features,
            width,
            &examples.labels,
            &weights,
            examples.classes.len(),
            settings.l2,
        )?,
    };
    backbone.with_head(&weight, &bias)
}

fn by_sgd(
    backbone: &Weights,
    features: &[f32],
    examples: &Examples,
    settings: &TrainSettings,
) -> Result<Weights> {
    let sets = examples.label_sets.as_ref();
    let has = |label: usize, class: usize| sets.map_or(label == class, |sets| sets[label][class]);
    let row =
        |&label: &u32| (0..examples.classes.len()).map(move |class| f32::from(has(label as usize, class)));
    let targets: Vec<f32> = examples.labels.iter().flat_map(row).collect();
    let recipe = settings.recipe(steps_per_epoch(examples.frames.len(), settings.batch_size), Precision::F32);
    let weights = examples.sample_weights(settings.balance);
    let examples = HeadExamples {
        features,
        targets: &targets,
        multi_label: sets.is_some(),
        sample_weights: weights.as_deref(),
    };
    fit_feature_head(backbone, &examples, settings.hidden, settings.batch_size, &recipe)
}
