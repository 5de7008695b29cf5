//! Evaluates what `infer` stored, by the names of its dataset and model.

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_lake::{Lake, split_reference};
use endolake_metrics::{Engine, Selection, Settings};

use super::ModelPredictions;
use super::file::Evaluated;
use crate::dataset::Dataset;
use crate::model::{Fit, Model, Proof};
use crate::{infer, leakage};

/// A `reference` is checked first.
pub fn evaluate_inferred(
    lake: Lake,
    [dataset, model]: [&str; 2],
    reference: Option<&Location>,
    selection: &Selection,
    settings: &Settings,
    engine: &Engine,
) -> Result<Evaluated> {
    let dataset = Dataset::resolve(&lake, dataset)?;
    let (name, model) = (split_reference(model).0, Model::open(lake.resolve(kind::MODEL, model)?)?);
    let split = dataset.judged_split(selection)?;
    if let Some(file) = reference {
        let proof: Proof =
            infer::verify(&lake, &[&dataset], &model, file, &Default::default())?.artifact.details()?;
        tracing::info!("`{name}` {}", proof.describe());
    }
    let fit = Fit::of_model(&lake, name, &model)?;
    let predictions = infer::stored_predictions(&lake, &dataset, name, &model, fit.as_ref())?;
    let part = split.map_or("all".to_owned(), |split| format!("the split `{split}`"));
    tracing::info!("judging `{name}` on {part} of `{}`", dataset.name);
    tracing::info!("preprocessing: {}", model.card.usage.preprocessing);
    let data = leakage::check(&lake, dataset)?;
    let predictions = ModelPredictions {
        data: &data,
        model: &model,
        fit: fit.as_ref(),
        predictions: &predictions,
        selection,
        compute: &Default::default(),
    };
    let evaluation = predictions.evaluate(&lake, settings, engine)?.artifact;
    Evaluated::from_lake(lake, evaluation)
}
