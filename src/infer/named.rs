//! Inference for a dataset and a model that are given by name.

use anyhow::{Context, Result};
use endolake_frames::{Checks, kind};
use endolake_ingest::pixels;
use endolake_io::{Location, log};
use endolake_lake::{Artifact, Lake, split_reference};
use itertools::Itertools;
use serde::Serialize;

use super::predictions::predict_shard;
use super::{Compute, Scorer, Shard, precision_of, predict, verify};
use crate::dataset::Dataset;
use crate::model::{Fit, Model, ModelReference, Proof, Seen, Use};

#[derive(Serialize)]
pub struct Inferred {
    dataset: String,
    model: String,
    frames: usize,
    inferred_frames: usize,
    /// A shard leaves none.
    artifact: Option<String>,
}

/// Scores with the model's latest fit, and stores the predictions under the two names. `own_scores` is a reference.
pub fn infer_named(
    lake: &Lake,
    dataset: &str,
    reference: &ModelReference,
    own_scores: Option<&Location>,
    shard: Option<Shard>,
    compute: &Compute,
) -> Result<Inferred> {
    let dataset = Dataset::resolve(lake, dataset)?;
    let (name, model) = reference.resolve(lake)?;
    let fit = match Fit::of_model(lake, &name, &model)? {
        None => Fit::of_model(lake, split_reference(&reference.model).0, &model)?,
        fit => fit,
    };
    if let Some(fit) = &fit
        && has_outdated_pixels(fit, lake, &dataset)?
    {
        tracing::warn!(
            "the model was fitted on video frames that an earlier release converted another way; run `fit` again"
        );
    }
    if let Some(file) = own_scores {
        tracing::info!(
            "`{name}` {}",
            verify(lake, &[&dataset], &model, file, compute)?.artifact.details::<Proof>()?.describe()
        );
    }
    log::warn_all(model.inherited_checks(lake, &Checks::default())?);
    if model.card.usage.classes.is_empty() {
        tracing::info!("only `features` are stored; `train --layers head` gives the model a head");
    } else if model.card.usage.lesion_odds().is_none() {
        tracing::info!(
            "p_lesion is NULL, since the model has no normal class; name its outputs with --classes and --normal"
        );
    }
    let scorer = Scorer::new(&model, fit.as_ref());
    let (frames, inferred_frames, artifact) = if let Some(shard) = shard {
        let features = predict_shard(lake, &dataset, &scorer, compute, shard)?;
        (features.frames, features.inferred_frames, None)
    } else {
        let predictions = predict(lake, &dataset, &scorer, compute)?;
        lake.set_names(&[("dataset", &dataset.name), ("model", &name)], &predictions.built.artifact)?;
        (predictions.frames, predictions.inferred_frames, Some(predictions.built.artifact.id))
    };
    Ok(Inferred { dataset: dataset.name, model: name, frames, inferred_frames, artifact })
}

/// What `infer` stored under the two names, scored anew from its features if the model has been fitted since.
pub fn stored_predictions(
    lake: &Lake,
    dataset: &Dataset,
    name: &str,
    model: &Model,
    fit: Option<&Fit>,
) -> Result<Artifact> {
    let is_of_both = |artifact: &Artifact| {
        let input = |role: &str| artifact.recipe.inputs.get(role);
        input("dataset") == Some(&dataset.artifact.id) && input("model") == Some(&model.artifact.id)
    };
    let versions = lake.history(kind::PREDICTIONS, &format!("{}/{name}", dataset.name))?;
    let stored = versions.iter().rev().map(|version| lake.artifact(&version.artifact));
    let stored = stored.filter_ok(is_of_both).next().transpose()?.with_context(|| {
        format!(
            "`{name}` has not scored this version of `{}`: run `endolake infer` on them first",
            dataset.name
        )
    })?;
    if fit.is_none() {
        return Ok(stored);
    }
    let precision = precision_of(&stored)?;
    Ok(predict(lake, dataset, &Scorer::new(model, fit), &Compute { precision, ..Compute::default() })?
        .built
        .artifact)
}

/// Whether it was fitted on this dataset's video files when their frames were converted another way.
fn has_outdated_pixels(fit: &Fit, lake: &Lake, dataset: &Dataset) -> Result<bool> {
    let logic = fit.artifact.recipe.inputs.get(pixels::VIDEO_ROLE);
    if logic.is_some_and(|logic| logic == pixels::VIDEO_LOGIC) || !dataset.has_video_files(lake)? {
        return Ok(false);
    }
    let seen = Seen::read(lake, std::slice::from_ref(&fit.artifact), Use::Learning)?;
    Ok(!dataset
        .frames_where(lake, |frame| pixels::is_in_video_file(frame) && seen.contains(frame))?
        .is_empty())
}
