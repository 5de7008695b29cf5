//! Trains a model on the `train` split of a dataset.

mod examples;
mod head;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use self::examples::Examples;
use crate::dataset::{Dataset, hash_examples};
use crate::infer::Compute;
use crate::lake::{Built, Kind, Lake, Recipe};
use crate::model::{self, Model, ModelSource, Usage, normal_among};

const LOGIC: &str = "1";

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    /// What to train
    #[arg(long, value_enum, default_value_t = Self::default().layers)]
    pub layers: Layers,
    /// The penalty on a linear head's weights, 1/C in scikit-learn
    #[arg(long, default_value_t = Self::default().l2)]
    pub l2: f64,
    /// Seeds random weights, the order of batches and augmentation
    #[arg(long, default_value_t = Self::default().seed)]
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Layers {
    /// A linear head on frozen features
    Head,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self { layers: Layers::Head, l2: 1.0, seed: 1 }
    }
}

impl TrainSettings {
    pub fn check(&self) -> Result<()> {
        ensure!(self.l2 > 0.0 && self.l2.is_finite(), "`l2` must be above 0, not {}", self.l2);
        Ok(())
    }
}

/// `source` gives the starting weights and preprocessing; its `classes` are those to learn (default: all).
/// `caveats` come from the dataset's audit, and stay with the model.
pub fn train(
    lake: &Lake,
    dataset: &Dataset,
    source: &ModelSource,
    settings: &TrainSettings,
    caveats: &[String],
    compute: &Compute,
) -> Result<Built> {
    settings.check()?;
    let normal = if source.normal.is_empty() { &dataset.summary.normal } else { &source.normal };
    let examples = Examples::for_training(lake, dataset, &source.classes, normal)?;
    let start = ModelSource { classes: Vec::new(), normal: Vec::new(), ..source.clone() };
    let start = Model::open(start.import(lake, settings.seed)?.artifact)?;
    let usage = Usage {
        method: "linear head".to_owned(),
        classes: examples.classes.clone(),
        normal: normal_among(&examples.classes, normal),
        preprocessing: start.card.usage.preprocessing.clone(),
        caveats: [&start.card.usage.caveats, caveats].concat(),
    };
    let recipe = Recipe::new(Kind::Model, LOGIC)
        .input("start", &start.artifact.id)
        .input("examples", hash_examples(&examples.frames)?)
        .input("precision", compute.precision.to_string())
        .settings(&serde_json::json!({"train": settings, "usage": usage}))?;
    lake.build(recipe, |draft| {
        let weights = head::train(lake, dataset, &start, &examples, settings.l2, compute)?;
        model::store(draft, &weights, usage)
    })
}
