//! What a training run starts from, and the recipe of its model.

use anyhow::Result;
use endolake_frames::{Checks, ClassRole, ClassRoles, Code, kind};
use endolake_lake::{Lake, Recipe};
use serde_json::json;

use super::settings::TrainSettings;
use crate::dataset::{Dataset, hash_examples};
use crate::examples::Examples;
use crate::infer::Compute;
use crate::model::{Model, ModelSource, Usage, classes_with_role};

const LOGIC: &str = "1";

/// What is to be learnt, and from what.
pub(super) struct Job<'a> {
    pub lake: &'a Lake,
    pub dataset: &'a Dataset,
    pub source: &'a ModelSource,
    pub roles: ClassRoles<'a>,
    /// From the dataset's audit. They stay with the model.
    pub leaks: Checks,
    pub compute: &'a Compute,
    pub examples: Examples,
}

impl Job<'_> {
    /// The model to start from. Random weights follow from `seed`.
    pub fn start(&self, seed: u64) -> Result<Model> {
        Model::open(self.source.clone().without_classes().import(self.lake, seed)?.artifact)
    }

    /// The usage and the recipe of the model to make.
    pub fn plan(&self, start: &Model, settings: &TrainSettings) -> Result<(Usage, Recipe)> {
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
        Ok((usage, recipe))
    }
}
