//! An `[evaluations.NAME]` entry: inference and metrics.

use std::slice;

use anyhow::{Context, Result};
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Artifact, Built};
use endolake_metrics::{Settings, Summary, repeats_of};
use itertools::Itertools;

use super::entries::{Baseline, EvaluationEntry, ModelOnData, Subject};
use super::named::find;
use super::predictions::{FitEntry, PredictionsEntry};
use super::runner::{Fitted, Runner};
use super::steps::{Made, ready};
use crate::evaluate::{
    FilePredictions, ModelPredictions, evaluate_folds, evaluate_repeats, with_stress_tests,
};
use crate::fit::{FileFit, Validation};

impl<'a> Runner<'a> {
    /// Finds a split or a stored baseline that is not there, before hours go into training.
    pub fn check_references(&self, entry: &EvaluationEntry) -> Result<()> {
        if let Subject::Model(subject) = &entry.subject
            && let Some(data) = &self.datasets[self.pipeline.judged_dataset(subject)?]
        {
            data.dataset.judged_split(&entry.selection)?;
        }
        self.stored_baseline(entry).map(drop)
    }

    /// The name and the evaluation of a `baseline` that only the lake has, such as a release whose file is gone.
    pub fn stored_baseline(&self, entry: &EvaluationEntry) -> Result<Option<(String, Artifact)>> {
        let Baseline::Named(name) = &entry.baseline else { return Ok(None) };
        if find(&self.pipeline.evaluations, name).is_some() {
            return Ok(None);
        }
        let resolve = |name: String| {
            self.lake.resolve(kind::EVALUATION, &name).map(|evaluation| Some((name, evaluation)))
        };
        let of_series = entry.series.as_ref().and_then(|series| resolve(format!("{series},{name}")).ok());
        let what =
            if entry.series.is_some() { "`baseline` is no release of the series" } else { "`baseline`" };
        of_series.map_or_else(|| resolve(name.clone()), Ok).context(what)
    }

    /// `None` when a dry run finds it out of date, or what it needs could not be read.
    pub fn evaluation(&mut self, name: &'a str, entry: &'a EvaluationEntry) -> Result<Option<Artifact>> {
        let (lake, selection) = (self.lake, &entry.selection);
        let settings = entry.settings.clone().with_groups_of(&entry.gates);
        let named = |built: Built| lake.set_name(name, &built.artifact).and_then(|()| made(built));
        match &entry.subject {
            Subject::Model(subject) => self.evaluate_models(name, slice::from_ref(subject), entry, &settings),
            Subject::Folds(folds) => self.evaluate_models(name, folds, entry, &settings),
            Subject::Repeats(repeats) => self.steps.run("evaluate", name, || {
                let mut all = Vec::new();
                for repeat in repeats {
                    let evaluation = ready(&self.evaluations[repeat.as_str()])?;
                    // One seed's models for each fold are repeats themselves.
                    let inner = evaluation.details::<Summary>()?.repeats.into_iter().map(|inner| inner.name);
                    all.extend(inner.pad_using(1, |_| repeat.clone()).zip(repeats_of(lake, evaluation)?));
                }
                named(evaluate_repeats(lake, &all)?)
            }),
            Subject::Files(files) => {
                let fit = self.file_fit(name, files, &settings)?;
                self.steps.run("evaluate", name, || {
                    let predictions = FilePredictions::read(
                        &files.input,
                        &files.pictures,
                        selection,
                        &settings,
                        ready(&fit)?.as_ref(),
                        &self.engine,
                    )?
                    .named(name);
                    predictions.check_labels(true)?;
                    named(predictions.store(lake)?)
                })
            }
        }
    }

    /// Has each model score its dataset, evaluates those predictions, and runs any stress tests.
    fn evaluate_models(
        &mut self,
        name: &str,
        subjects: &'a [ModelOnData],
        entry: &EvaluationEntry,
        settings: &Settings,
    ) -> Result<Option<Artifact>> {
        let named = |subject: &'a ModelOnData| {
            anyhow::Ok((self.pipeline.judged_dataset(subject)?, subject.model.as_str()))
        };
        let pairs: Vec<_> = subjects.iter().map(named).try_collect()?;
        pairs.iter().try_for_each(|(dataset, model)| self.infer(dataset, model))?;
        let predictions = |pair @ (dataset, model): &(&'a str, &'a str)| {
            let Fitted { model, fit } = ready(&self.models[model])?;
            let (data, predictions) = (ready(&self.datasets[dataset])?, ready(&self.predictions[pair])?);
            let (selection, compute) = (&entry.selection, &self.pipeline.compute);
            Ok(ModelPredictions { data, model, fit: fit.as_ref(), predictions, selection, compute })
        };
        let (lake, all) = (self.lake, || pairs.iter().map(predictions).collect::<Result<Vec<_>>>());
        let mut evaluation = self.steps.run("evaluate", name, || {
            made(match entry.subject {
                Subject::Folds(_) => evaluate_folds(lake, &all()?, settings, &self.engine)?,
                _ => all()?[0].evaluate(lake, settings, &self.engine)?,
            })
        })?;
        if let Some(plan) = &entry.stress {
            evaluation = self.steps.run("stress", name, || {
                let built = with_stress_tests(lake, ready(&evaluation)?, &all()?, settings, plan)?;
                Ok(Made {
                    value: built.artifact.clone(),
                    built,
                    detail: text::count(plan.stresses.len(), "stress"),
                })
            })?;
        }
        evaluation.iter().try_for_each(|evaluation| lake.set_name(name, evaluation))?;
        Ok(evaluation)
    }

    /// The outer `None` is for a dry run that found the fit out of date.
    fn file_fit(
        &mut self,
        name: &str,
        entry: &PredictionsEntry,
        given: &Settings,
    ) -> Result<Option<Option<FileFit>>> {
        let lake = self.lake;
        match &entry.fit {
            None => Ok(Some(None)),
            Some(FitEntry::Stored(name)) => Ok(Some(Some(FileFit::resolve(lake, name)?))),
            Some(FitEntry::On(on)) => self.steps.run("fit", name, || {
                let built = Validation::read(&on.0, &on.1, given, &on.2)?.fit(lake)?;
                lake.set_name(name, &built.artifact)?;
                let fit = FileFit::open(lake, built.artifact.clone())?;
                Ok(Made { built, detail: fit.fit.describe(), value: Some(fit) })
            }),
        }
    }
}

fn made(built: Built) -> Result<Made<Artifact>> {
    let detail = text::count(built.artifact.details::<Summary>()?.counts.frames, "frame");
    Ok(Made { value: built.artifact.clone(), built, detail })
}
