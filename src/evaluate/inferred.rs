//! Evaluates what `infer` stored, by the names of its dataset and model.

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_lake::{Lake, split_reference};
use endolake_metrics::{Engine, Selection, Settings};

use super::ModelPredictions;
use super::file::Evaluated;
use super::stress::with_stress_tests;
use crate::dataset::Dataset;
use crate::infer::{self, Compute};
use crate::leakage;
use crate::model::{Fit, Model, Proof};
use crate::stress::StressPlan;

pub struct InferredPair<'a> {
    pub dataset: &'a str,
    pub model: &'a str,
    /// It is checked first.
    pub reference: Option<&'a Location>,
    pub selection: &'a Selection,
    /// For a stress test, its precision must be that of the stored predictions.
    pub compute: &'a Compute,
    pub stress: Option<&'a StressPlan>,
}

pub fn evaluate_inferred(
    lake: Lake,
    pair: InferredPair,
    settings: &Settings,
    engine: &Engine,
) -> Result<Evaluated> {
    let InferredPair { dataset, model, reference, selection, compute, stress } = pair;
    let dataset = Dataset::resolve(&lake, dataset)?;
    let (name, model) = (split_reference(model).0, Model::open(lake.resolve(kind::MODEL, model)?)?);
    let split = dataset.judged_split(selection)?;
    if let Some(file) = reference {
        let proof: Proof = infer::verify(&lake, &[&dataset], &model, file, compute)?.artifact.details()?;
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
        compute,
    };
    let mut evaluation = predictions.evaluate(&lake, settings, engine)?.artifact;
    if let Some(plan) = stress {
        evaluation = with_stress_tests(&lake, &evaluation, &[predictions], settings, plan)?.artifact;
    }
    Evaluated::from_lake(lake, evaluation)
}
