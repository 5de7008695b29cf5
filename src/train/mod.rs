//! Trains a model on the `train` split of a dataset: a [`head`], or the whole [`network`].

mod checkpoint;
mod clips;
mod epochs;
mod head;
mod network;
mod selection;
mod settings;
mod spool;

use anyhow::{Result, ensure};
use endolake_frames::{Checks, ClassRole, ClassRoles, Code, kind};
use endolake_io::log;
use endolake_lake::{Built, Lake, Recipe, check_name};
use serde_json::json;

pub use self::settings::{Layers, TrainSettings};
use crate::dataset::{Dataset, hash_examples};
use crate::examples::Examples;
use crate::infer::Compute;
use crate::leakage::{self, Audited};
use crate::model::{Model, ModelSource, Usage, classes_with_role};

const LOGIC: &str = "1";

/// Trains on a dataset of the lake, and stores the model under `name`.
pub fn train_named(
    lake: &Lake,
    name: &str,
    dataset: &str,
    source: &ModelSource,
    settings: &TrainSettings,
    compute: &Compute,
) -> Result<Model> {
    check_name(name)?;
    let data = leakage::check(lake, Dataset::resolve(lake, dataset)?)?;
    log::warn_all(data.findings.notes());
    let built = train(lake, &data, source, settings, compute)?;
    lake.set_name(name, &built.artifact)?;
    Model::open(built.artifact)
}

/// `source` gives the starting weights and preprocessing; its `classes` are those to learn (default: all).
pub fn train(
    lake: &Lake,
    data: &Audited,
    source: &ModelSource,
    settings: &TrainSettings,
    compute: &Compute,
) -> Result<Built> {
    let dataset = &data.dataset;
    settings.check()?;
    ensure!(!settings.freeze_norm || source.weights.is_some(), "`freeze_norm` needs pretrained `weights`");
    let normal = if source.normal.is_empty() { &dataset.summary.normal } else { &source.normal };
    let lesion = if source.lesion.is_empty() { &dataset.summary.lesion } else { &source.lesion };
    let roles = ClassRoles { normal, lesion };
    if source.multi_label {
        settings.check_multi_label()?;
    }
    if !source.lesion.is_empty() {
        let classes = Vec::from_iter(dataset.summary.classes.keys().cloned());
        ClassRoles { normal: &[], lesion }.check_against(&classes)?;
    }
    let examples = Examples::for_training(lake, dataset, &source.classes, roles, source.multi_label)?;
    let job = Job { lake, dataset, source, roles, leaks: data.findings.leak_notes(), compute, examples };
    match settings.layers {
        Layers::Head => head::train(&job, settings),
        Layers::All => network::train(&job, settings),
    }
}

/// What is to be learnt, and from what.
struct Job<'a> {
    lake: &'a Lake,
    dataset: &'a Dataset,
    source: &'a ModelSource,
    roles: ClassRoles<'a>,
    /// From the dataset's audit. They stay with the model.
    leaks: Checks,
    compute: &'a Compute,
    examples: Examples,
}

impl Job<'_> {
    /// The model to start from, and the usage and recipe of the one to make.
    fn plan(&self, settings: &TrainSettings) -> Result<(Model, Usage, Recipe)> {
        let start = self.source.clone().without_classes();
        let start = Model::open(start.import(self.lake, settings.seed)?.artifact)?;
        let usage = Usage {
            method: settings.method(),
            classes: self.examples.classes.clone(),
            normal: classes_with_role(&self.examples.classes, self.roles, ClassRole::Normal),
            context: classes_with_role(&self.examples.classes, self.roles, ClassRole::Context),
            multi_label: self.source.multi_label,
            preprocessing: start.card.usage.preprocessing.clone(),
            // What is judged from here on is the model that is trained here, so doubts about the start's import end.
            checks: start
                .card
                .usage
                .checks
                .iter()
                .filter(|check| check.code == Code::Leakage)
                .chain(&*self.leaks)
                .cloned()
                .collect(),
            ..Usage::default()
        };
        let recipe = Recipe::new(kind::MODEL, LOGIC)
            .input("start", &start.artifact.id)
            .input("examples", hash_examples(&self.examples.frames)?)
            .settings(&json!({"train": settings.as_used(), "usage": usage.identity()}))?;
        Ok((start, usage, recipe))
    }
}
