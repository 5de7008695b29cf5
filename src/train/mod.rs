//! Trains a model on the `train` split of a dataset: a [`head`], or the [`network`] under it too.

mod augment;
mod checkpoint;
mod clips;
mod epochs;
mod head;
mod job;
mod layers;
mod network;
mod selection;
mod settings;
mod spool;

use anyhow::{Result, ensure};
use endolake_frames::ClassRoles;
use endolake_io::log;
use endolake_lake::{Built, Lake, check_name};

use self::job::Job;
pub use self::layers::Layers;
pub use self::settings::TrainSettings;
use crate::dataset::Dataset;
use crate::examples::Examples;
use crate::infer::Compute;
use crate::leakage::{self, Audited};
use crate::model::{Model, ModelSource};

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
    ensure!(
        !matches!(settings.layers, Layers::Last(_)) || source.weights.is_some(),
        "a number of `layers` needs pretrained `weights`, or the other layers would stay random"
    );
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
        Layers::All | Layers::Last(_) => network::train(&job, settings),
    }
}
