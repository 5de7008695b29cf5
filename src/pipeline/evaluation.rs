//! An `[evaluations.NAME]` entry: inference and metrics.

use anyhow::{Context, Result, bail};
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Artifact, Built};
use endolake_metrics::compare::with_columns_of;
use endolake_metrics::{Settings, Summary};

use super::file::{EvaluationEntry, Subject, find};
use super::runner::{Fitted, Runner};
use super::steps::{Made, ready};
use super::verdict::Judged;
use crate::evaluate::{FilePredictions, ModelPredictions};

impl<'a> Runner<'a> {
    /// Finds a split or a stored baseline that is not there, before hours go into training.
    pub fn check_references(&self, entry: &EvaluationEntry) -> Result<()> {
        if let Subject::Model(subject) = &entry.subject
            && let (dataset, Some(split)) = self.pipeline.judged_frames(subject)?
            && let Some(data) = &self.datasets[dataset]
        {
            let splits = &data.dataset.summary.splits;
            if !splits.contains_key(split) {
                bail!(
                    "the dataset `{dataset}` has no split `{split}`. {}",
                    text::suggest(split, splits.keys())
                );
            }
        }
        self.stored_baseline(entry).map(drop)
    }

    pub fn stored_baseline(&self, entry: &EvaluationEntry) -> Result<Option<Artifact>> {
        let name = entry.baseline.as_ref().filter(|name| find(&self.pipeline.evaluations, name).is_none());
        name.map(|name| self.lake.resolve(kind::EVALUATION, name)).transpose().context("`baseline`")
    }

    pub fn evaluation(&mut self, name: &'a str, entry: &'a EvaluationEntry) -> Result<Option<Judged>> {
        let lake = self.lake;
        let settings =
            Settings { by: with_columns_of(&entry.gates, &entry.settings.by), ..entry.settings.clone() };
        let named = |built: Built| {
            lake.set_name(name, &built.artifact)?;
            let detail = text::count(built.artifact.details::<Summary>()?.counts.frames, "frame");
            Ok(Made { value: built.artifact.clone(), built, detail })
        };
        let artifact = match &entry.subject {
            Subject::Model(subject) => {
                let ((dataset, split), model) =
                    (self.pipeline.judged_frames(subject)?, subject.model.as_str());
                self.infer(dataset, model)?;
                self.steps.run("evaluate", name, || {
                    let Fitted { model: network, fit } = ready(&self.models[model])?;
                    let predictions = ModelPredictions {
                        data: ready(&self.datasets[dataset])?,
                        model: network,
                        fit: fit.as_ref(),
                        predictions: ready(&self.predictions[&(dataset, model)])?,
                        split,
                    };
                    named(predictions.evaluate(lake, &settings, &self.engine)?)
                })?
            }
            Subject::Files(files) => {
                let fit = self.file_fit(name, files, &settings)?;
                self.steps.run("evaluate", name, || {
                    let predictions = FilePredictions::read(&files.input, &settings, ready(&fit)?.as_ref())?
                        .with_pictures(&files.pictures, name);
                    predictions.check_labels(true)?;
                    named(predictions.store(lake, &self.engine)?)
                })?
            }
        };
        self.evaluations.insert(name, artifact.clone());
        let evaluation = artifact.filter(|_| !lake.is_dry_run());
        evaluation.map_or(Ok(None), |evaluation| self.judge(name, entry, &evaluation))
    }
}
