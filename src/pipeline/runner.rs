//! The results of a run so far, and the stages that make datasets, models, predictions and benchmarks.

use std::collections::HashMap;
use std::time::SystemTime;

use anyhow::Result;
use endolake_ingest::{DatasetSettings, ingest};
use endolake_io::{log, text};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::Engine;
use itertools::Itertools;

use super::entries::{ModelEntry, Pipeline, Subject};
use super::history::History;
use super::ood::{OodEntry, SetEntry};
use super::steps::{Made, Steps, ready};
use crate::dataset::Dataset;
use crate::infer::{self, Scorer};
use crate::leakage::{self, Audited};
use crate::model::{Fit, Model, Proof};
use crate::ood::Benchmark;
use crate::ood::stored::{DetectorData, OodSet};
use crate::{fit, train};

pub(super) struct Fitted {
    pub model: Model,
    pub fit: Option<Fit>,
}

/// Results by name. A result is `None` when a dry run found it out of date, or a release could not be read.
pub(super) struct Runner<'a> {
    pub lake: &'a Lake,
    pub pipeline: &'a Pipeline,
    pub engine: Engine,
    pub steps: Steps,
    pub datasets: HashMap<&'a str, Option<Audited>>,
    pub models: HashMap<&'a str, Option<Fitted>>,
    pub predictions: HashMap<(&'a str, &'a str), Option<Artifact>>,
    pub evaluations: HashMap<&'a str, Option<Artifact>>,
    pub histories: HashMap<&'a str, History>,
    /// The entries of releases that failed, each with the time of its release.
    pub failures: Vec<(&'a str, SystemTime, anyhow::Error)>,
}

impl<'a> Runner<'a> {
    pub fn dataset(&mut self, name: &str, settings: &DatasetSettings) -> Result<Option<Audited>> {
        let lake = self.lake;
        let dataset = self.steps.run("ingest", name, || {
            let built = ingest(lake, name, settings)?;
            let dataset = Dataset::open(name, built.artifact.clone())?;
            log::warn_all(dataset.summary.checks.prefixed(&format!("{name}: ")));
            Ok(Made { built, detail: dataset.summary.describe(), value: dataset })
        })?;
        self.steps.run("audit", name, || {
            let audited = leakage::check(lake, ready(&dataset)?.clone())?;
            let detail = match audited.findings.notes().len() {
                0 => "nothing found".to_owned(),
                notes => text::count(notes, "note"),
            };
            Ok(Made { built: audited.audit.clone(), detail, value: audited })
        })
    }

    pub fn model(&mut self, name: &str, entry: &ModelEntry) -> Result<Option<Fitted>> {
        let (lake, compute) = (self.lake, &self.pipeline.compute);
        let own_data = entry.dataset.as_deref().map_or(&None, |dataset| &self.datasets[dataset]);
        let start = entry.source.weights.as_deref().and_then(|start| self.models.get(start));
        let model = self.steps.run(if entry.train.is_some() { "train" } else { "import" }, name, || {
            let mut source = entry.source.clone();
            if let (Some(start), Some(reference)) = (start, &mut source.weights) {
                *reference += &format!("@{}", ready(start)?.model.artifact.id);
            }
            let built = match &entry.train {
                Some(settings) => train::train(lake, ready(own_data)?, &source, settings, compute)?,
                None => source.import(lake, 0)?,
            };
            lake.set_name(name, &built.artifact)?;
            let model = Model::open(built.artifact.clone())?;
            Ok(Made { built, detail: model.describe(), value: model })
        })?;
        if let Some(file) = &entry.reference {
            let judged_on =
                self.pipeline.evaluations.iter().filter_map(|(_, evaluation)| match &evaluation.subject {
                    Subject::Model(subject) if subject.model == name => subject.dataset.as_deref(),
                    _ => None,
                });
            let datasets = entry
                .dataset
                .as_deref()
                .into_iter()
                .chain(judged_on)
                .unique()
                .filter_map(|name| self.datasets.get(name))
                .collect_vec();
            self.steps.run("reference", name, || {
                // In a dry run, or if each of them is a release that could not be read, there are none yet.
                datasets.iter().max_by_key(|data| data.is_some()).map(|data| ready(data)).transpose()?;
                let datasets = datasets.iter().copied().flatten().map(|data| &data.dataset).collect_vec();
                let built = infer::verify(lake, &datasets, ready(&model)?, file, compute)?;
                Ok(Made { detail: built.artifact.details::<Proof>()?.describe(), built, value: () })
            })?;
        }
        let Some(settings) = &entry.fit else {
            return Ok(model.map(|model| Fitted { model, fit: None }));
        };
        self.steps.run("fit", name, || {
            let model = ready(&model)?.clone();
            let built = fit::fit(lake, ready(own_data)?, &model, settings, compute)?;
            lake.set_name(name, &built.artifact)?;
            let fit = Fit::open(built.artifact.clone())?;
            log::warn_all(fit.details.checks.prefixed(&format!("{name}: ")));
            Ok(Made { built, detail: fit.describe(), value: Fitted { model, fit: Some(fit) } })
        })
    }

    /// Leaves the model's predictions for the dataset in `self.predictions`.
    pub fn infer(&mut self, dataset: &'a str, model: &'a str) -> Result<()> {
        if self.predictions.contains_key(&(dataset, model)) {
            return Ok(());
        }
        let predictions = self.steps.run("infer", &format!("{dataset}/{model}"), || {
            let (audited, fitted) = (ready(&self.datasets[dataset])?, ready(&self.models[model])?);
            let scorer = Scorer::new(&fitted.model, fitted.fit.as_ref());
            let predictions = infer::predict(self.lake, &audited.dataset, &scorer, &self.pipeline.compute)?;
            let artifact = predictions.built.artifact.clone();
            self.lake.set_names(&[("dataset", dataset), ("model", model)], &artifact)?;
            Ok(Made { detail: predictions.describe(), built: predictions.built, value: artifact })
        })?;
        self.predictions.insert((dataset, model), predictions);
        Ok(())
    }

    pub fn benchmark(&mut self, name: &str, entry: &'a OodEntry) -> Result<Option<Benchmark>> {
        let (lake, own) = (self.lake, self.pipeline.id_dataset(entry)?);
        self.steps.run("ood", name, || {
            let (audited, model) = (ready(&self.datasets[own])?, &ready(&self.models[&*entry.model])?.model);
            let mut sets = Vec::new();
            for (name, SetEntry { dataset, classes, splits }) in &entry.sets {
                let dataset = &ready(&self.datasets[dataset.as_deref().unwrap_or(own)])?.dataset;
                sets.push(OodSet { name, dataset, classes, splits });
            }
            let mut checks = audited.findings.notes();
            checks.extend(model.inherited_checks(self.lake, &checks)?);

            let data = DetectorData::new(lake, &audited.dataset, model, &self.pipeline.compute)?;
            let data = if entry.tune { data } else { data.without_tuning() };
            let built = data.benchmark(&sets, &entry.choice, &checks)?;
            lake.set_name(name, &built.artifact)?;
            let benchmark: Benchmark = built.artifact.details()?;
            let detectors = text::count(benchmark.results.len() / sets.len(), "detector");
            let detail = format!("{detectors} on {}", text::count(sets.len(), "OOD set"));
            Ok(Made { built, detail, value: benchmark })
        })
    }
}
