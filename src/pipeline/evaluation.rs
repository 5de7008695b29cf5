//! An `[evaluations.NAME]` entry: inference, metrics, gates and the report.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::file::{EvaluationEntry, find};
use super::runner::{Fitted, Runner};
use super::steps::{Made, ready};
use crate::classes::{is_normal, same_class};
use crate::compare::{Comparison, GateResult, compare};
use crate::evaluate::{self, Settings, Summary};
use crate::frames::TRAIN;
use crate::lake::{Artifact, Built, Kind, Lake, Recipe};
use crate::leakage::Audited;
use crate::report::Report;
use crate::{infer, text};

pub struct Judged {
    pub name: String,
    pub summary: Summary,
    pub comparison: Option<Comparison>,
    pub gates: Vec<GateResult>,
    pub report: Option<PathBuf>,
}

impl Judged {
    pub fn passed(&self) -> bool {
        self.gates.iter().all(|gate| gate.passed)
    }
}

impl<'a> Runner<'a> {
    pub fn evaluation(&mut self, name: &'a str, entry: &'a EvaluationEntry) -> Result<Option<Judged>> {
        let lake = self.lake;
        let (dataset, split) = self.pipeline.judged_frames(entry)?;
        let model = entry.model.as_str();
        let stored_baseline =
            entry.baseline.as_ref().filter(|baseline| !self.evaluations.contains_key(baseline.as_str()));
        let stored_baseline =
            stored_baseline.map(|baseline| lake.resolve(Kind::Evaluation, baseline)).transpose()?;
        self.infer(dataset, model)?;

        let learnt_here = find(&self.pipeline.models, model)
            .is_some_and(|entry| entry.train.is_some() && entry.dataset.as_deref() == Some(dataset));
        let artifact = self.steps.run("evaluate", name, || {
            let subject = Subject {
                data: ready(&self.datasets[dataset])?,
                fitted: ready(&self.models[model])?,
                predictions: ready(&self.predictions[&(dataset, model)])?,
                split,
                is_training_data: learnt_here && split == Some(TRAIN),
            };
            let built = subject.evaluate(lake, &entry.settings)?;
            lake.set_name(name, &built.artifact)?;
            let detail = text::count(built.artifact.details::<Summary>()?.counts.frames, "frame");
            Ok(Made { value: built.artifact.clone(), built, detail })
        })?;
        self.evaluations.insert(name, artifact.clone());
        let Some(evaluation) = artifact.filter(|_| lake.ensure_writable().is_ok()) else {
            return Ok(None);
        };

        let comparison = match &entry.baseline {
            None => None,
            Some(baseline_name) => self.steps.run("compare", name, || {
                let baseline = stored_baseline
                    .as_ref()
                    .map_or_else(|| ready(&self.evaluations[baseline_name.as_str()]), Ok)?;
                let Settings { bootstrap, seed, .. } = entry.settings;
                let recipe = Recipe::new(Kind::Comparison, &evaluate::logic_version())
                    .input("baseline", &baseline.id)
                    .input("candidate", &evaluation.id)
                    .settings(
                        &json!({"names": [baseline_name, name], "bootstrap": bootstrap, "seed": seed}),
                    )?;
                let built = lake.build(recipe, |_| {
                    compare(lake, (baseline_name, baseline), (name, &evaluation), bootstrap, seed)
                })?;
                Ok(Made {
                    value: built.artifact.details::<Comparison>()?,
                    built,
                    detail: format!("against {baseline_name}"),
                })
            })?,
        };
        let summary: Summary = evaluation.details()?;
        let gates: Vec<_> =
            entry.gates.iter().map(|gate| gate.judge(&summary, comparison.as_ref())).collect();
        if let Some(path) = &entry.report {
            Report { name, evaluation: &evaluation, gates: &gates, comparison: comparison.as_ref() }
                .write(lake, path)?;
        }
        Ok(Some(Judged { name: name.to_owned(), summary, comparison, gates, report: entry.report.clone() }))
    }
}

/// A model's predictions on part of a dataset.
struct Subject<'a> {
    data: &'a Audited,
    fitted: &'a Fitted,
    predictions: &'a Artifact,
    split: Option<&'a str>,
    is_training_data: bool,
}

impl Subject<'_> {
    fn evaluate(&self, lake: &Lake, given: &Settings) -> Result<Built> {
        let (dataset, Fitted { model, fit }) = (&self.data.dataset, self.fitted);
        let settings = self.completed(given.clone()).as_used()?;
        let caveats = self.caveats(&settings);
        let mut recipe = Recipe::new(Kind::Evaluation, &evaluate::logic_version())
            .input("dataset", &dataset.artifact.id)
            .input("model", &model.artifact.id)
            .input("predictions", &self.predictions.id)
            .settings(&json!({"evaluate": settings, "split": self.split, "caveats": caveats}))?;
        if let Some(fit) = fit {
            recipe = recipe.input("fit", &fit.artifact.id);
        }
        lake.build(recipe, |draft| {
            let mut scored = infer::labelled_scores(lake, dataset, model, self.predictions, self.split)?;
            scored.warnings = caveats;
            evaluate::evaluate(&scored, &settings)?.store(draft)
        })
    }

    /// What the entry leaves open comes from the dataset and from the model's fit.
    fn completed(&self, mut settings: Settings) -> Settings {
        let dataset = &self.data.dataset;
        if settings.normal.is_empty() {
            settings.normal = dataset.normal_for(&self.fitted.model);
        }
        settings.capture_rate = settings.capture_rate.or(dataset.summary.capture_rate);
        match self.fitted.fit.as_ref().and_then(|fit| fit.found.alert_rule()) {
            Some(rule) => settings.or_rule(&rule),
            None => settings,
        }
    }

    fn caveats(&self, settings: &Settings) -> Vec<String> {
        let usage = &self.fitted.model.card.usage;
        let mut caveats = self.data.caveats.clone();
        let inherited = usage.caveats.iter().filter(|caveat| !self.data.caveats.contains(caveat));
        caveats.extend(inherited.map(|caveat| format!("in the model's training data, {caveat}")));
        if self.is_training_data {
            caveats.push("the model was trained on these very frames".to_owned());
        }
        let labels = &self.data.dataset.summary.classes;
        let disputed = usage.classes.iter().filter(|class| {
            labels.keys().any(|label| same_class(label, class))
                && usage.normal.contains(class) != is_normal(class, &settings.normal)
        });
        caveats.extend(
            disputed.map(|class| format!("the model and the labels disagree on whether `{class}` is normal")),
        );
        caveats
    }
}
