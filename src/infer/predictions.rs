//! A dataset's predictions: the features and scores of all its videos, as one artifact.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use endolake_frames::{Check, kind};
use endolake_ingest::pixels;
use endolake_io::text;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_nn::Precision;
use serde::{Deserialize, Serialize};

use super::compute::Compute;
use super::features::{Features, features, of_shard};
use super::scorer::Scorer;
use super::shard::Shard;
use super::{LOGIC, decoding};
use crate::dataset::Dataset;

pub struct Predictions {
    /// Holds the tables `features` and `predictions`.
    pub built: Built,
    pub frames: usize,
    /// Those that went through the network in this call.
    pub inferred_frames: usize,
}

#[derive(Serialize, Deserialize)]
struct Details {
    frames: usize,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    ffmpeg: BTreeSet<String>,
}

/// What an evaluation of stored predictions should repeat.
pub fn note_on(predictions: &Artifact) -> Result<Option<Check>> {
    Ok(decoding::note_on_mixed(&predictions.details::<Details>()?.ffmpeg))
}

pub fn precision_of(predictions: &Artifact) -> Result<Precision> {
    predictions.recipe.inputs.get("precision").context("the predictions name no precision")?.parse()
}

impl Predictions {
    pub fn describe(&self) -> String {
        let frames = text::count(self.frames, "frame");
        match self.inferred_frames {
            _ if !self.built.is_new => frames,
            0 => format!("{frames}, all from stored features"),
            inferred if inferred == self.frames => frames,
            inferred => format!("{frames}, of which {inferred} went through the network"),
        }
    }
}

/// Scores every frame of the dataset that has pixels.
pub fn predict(lake: &Lake, dataset: &Dataset, scorer: &Scorer, compute: &Compute) -> Result<Predictions> {
    let mut recipe = Recipe::new(kind::PREDICTIONS, LOGIC)
        .input("dataset", &dataset.artifact.id)
        .input("model", &scorer.model.artifact.id)
        .input("scorer", scorer.recipe().fingerprint())
        .input("precision", compute.precision.to_string());
    if dataset.has_video_files(lake)? {
        recipe = recipe.input(pixels::VIDEO_ROLE, pixels::VIDEO_LOGIC);
    }
    let mut inferred_frames = 0;
    let built = lake.build(recipe, |draft| {
        let features = features(lake, dataset, scorer.model, compute)?;
        inferred_frames = features.inferred_frames;
        let mut scores = scorer.score_units(lake, &features.units, compute)?.into_iter();
        for unit in &features.units {
            draft.include(unit);
            if let Some(scores) = scores.next() {
                draft.include(&scores);
            }
        }
        Ok(Details { frames: features.frames, ffmpeg: decoding::ffmpeg_versions(&features.units) })
    })?;
    Ok(Predictions { frames: built.artifact.details::<Details>()?.frames, built, inferred_frames })
}

/// Does a share of the work of [`predict`], which later finds it in the lake.
pub(super) fn predict_shard(
    lake: &Lake,
    dataset: &Dataset,
    scorer: &Scorer,
    compute: &Compute,
    shard: Shard,
) -> Result<Features> {
    let features = of_shard(lake, dataset, scorer.model, compute, shard)?;
    scorer.score_units(lake, &features.units, compute)?;
    Ok(features)
}
