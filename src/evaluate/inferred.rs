//! Evaluates what `infer` stored, by the names of its dataset and model.

use anyhow::{Result, bail};
use endolake_frames::{TEST, kind};
use endolake_io::text;
use endolake_lake::{Lake, split_reference};
use endolake_metrics::{Engine, Settings};

use super::ModelPredictions;
use super::file::Evaluated;
use crate::dataset::Dataset;
use crate::model::{Fit, Model};
use crate::{infer, leakage};

/// In place of a split's name.
const EVERY_SPLIT: &str = "all";

/// Without a `split`, it judges `test`, or every frame of a dataset that has none.
pub fn evaluate_inferred(
    lake: Lake,
    dataset: &str,
    model: &str,
    split: Option<&str>,
    settings: &Settings,
    engine: &Engine,
) -> Result<Evaluated> {
    let dataset = Dataset::resolve(&lake, dataset)?;
    let (name, model) = (split_reference(model).0, Model::open(lake.resolve(kind::MODEL, model)?)?);
    let splits = &dataset.summary.splits;
    let split = match split {
        None => splits.contains_key(TEST).then_some(TEST),
        Some(split) if splits.contains_key(split) => Some(split),
        Some(EVERY_SPLIT) => None,
        Some(split) => bail!(
            "the dataset `{}` has no split `{split}`. {}",
            dataset.name,
            text::suggest(split, splits.keys())
        ),
    };
    let fit = Fit::of_model(&lake, name, &model)?;
    let predictions = infer::stored_predictions(&lake, &dataset, name, &model, fit.as_ref())?;
    let part = split.map_or("all".to_owned(), |split| format!("the split `{split}`"));
    tracing::info!("judging `{name}` on {part} of `{}`", dataset.name);
    tracing::info!("preprocessing: {}", model.card.usage.preprocessing);
    let data = leakage::check(&lake, dataset)?;
    let predictions =
        ModelPredictions { data: &data, model: &model, fit: fit.as_ref(), predictions: &predictions, split };
    let evaluation = predictions.evaluate(&lake, settings, engine)?.artifact;
    Evaluated::from_lake(lake, evaluation)
}
