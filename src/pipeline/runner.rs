//! Runs a pipeline's stages in order: datasets, then models, then what judges them.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use endolake_cluster::Cluster;
use endolake_ingest::{DatasetSettings, ingest};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::Engine;

use super::file::{ModelEntry, Pipeline};
use super::history::History;
use super::steps::{Made, Step, Steps, ready};
use super::verdict::Judged;
use crate::dataset::Dataset;
use crate::infer::{self, Scorer};
use crate::leakage::{self, Audited};
use crate::model::{Fit, Model};
use crate::ood::Benchmark;
use crate::{fit, train};

pub struct Finished {
    pub steps: Vec<Step>,
    pub benchmarks: Vec<(String, Benchmark)>,
    pub evaluations: Vec<Judged>,
}

impl Finished {
    pub fn passed(&self) -> bool {
        self.evaluations.iter().all(Judged::passed)
    }
}

pub(super) struct Fitted {
    pub model: Model,
    pub fit: Option<Fit>,
}

/// Results by name. A result is `None` when a dry run found it out of date.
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
}

/// Makes whatever the lake lacks. On a dry lake, it only finds out what that is.
pub fn run(lake: &Lake, pipeline: &Pipeline) -> Result<Finished> {
    pipeline.compute.check()?;
    let engine = match &pipeline.compute.cluster {
        Some(address) if !lake.is_dry_run() => {
            Engine::Cluster(Arc::new(Cluster::connect(address)?), lake.clone())
        }
        _ => Engine::Local,
    };
    let mut runner = Runner {
        lake,
        pipeline,
        engine,
        steps: Steps::new(&pipeline.file_name),
        datasets: HashMap::new(),
        models: HashMap::new(),
        predictions: HashMap::new(),
        evaluations: HashMap::new(),
        histories: HashMap::new(),
    };
    let finished = runner.run_all();
    // The steps of a run that failed are worth keeping too, but its own error comes first.
    let stored = runner.steps.store(lake);
    finished.and_then(|finished| stored.map(|()| finished))
}

impl<'a> Runner<'a> {
    fn run_all(&mut self) -> Result<Finished> {
        let pipeline = self.pipeline;
        for (name, settings) in &pipeline.datasets {
            let dataset = self.dataset(name, settings)?;
            self.datasets.insert(name, dataset);
        }
        for (name, entry) in &pipeline.evaluations {
            self.check_references(entry).with_context(|| format!("`evaluations.{name}`"))?;
        }
        for (name, entry) in &pipeline.models {
            let model = self.model(name, entry)?;
            self.models.insert(name, model);
        }
        // Before the evaluations, whose reports show them.
        let mut benchmarks = Vec::new();
        for (name, entry) in &pipeline.ood {
            benchmarks.extend(self.benchmark(name, entry)?.map(|benchmark| (name.clone(), benchmark)));
        }
        let mut evaluations = Vec::new();
        for (name, entry) in &pipeline.evaluations {
            evaluations.extend(self.evaluation(name, entry)?);
        }
        self.histories.drain().try_for_each(|(_, history)| history.store(self.lake))?;
        Ok(Finished { steps: self.steps.done.clone(), benchmarks, evaluations })
    }

    fn dataset(&mut self, name: &str, settings: &DatasetSettings) -> Result<Option<Audited>> {
        let lake = self.lake;
        let dataset = self.steps.run("ingest", name, || {
            let built = ingest(lake, name, settings)?;
            let dataset = Dataset::open(name, built.artifact.clone())?;
            dataset.summary.warnings.iter().for_each(|warning| tracing::warn!("{name}: {warning}"));
            Ok(Made { built, detail: dataset.summary.describe(), value: dataset })
        })?;
        self.steps.run("audit", name, || {
            let audited = leakage::check(lake, ready(&dataset)?.clone())?;
            let detail = match audited.caveats.len() {
                0 => "nothing found".to_owned(),
                caveats => text::count(caveats, "caveat"),
            };
            Ok(Made { built: audited.audit.clone(), detail, value: audited })
        })
    }

    fn model(&mut self, name: &str, entry: &ModelEntry) -> Result<Option<Fitted>> {
        let (lake, compute) = (self.lake, &self.pipeline.compute);
        let own_data = entry.dataset.as_deref().map_or(&None, |dataset| &self.datasets[dataset]);
        let start = entry.source.weights.as_deref().and_then(|start| self.models.get(start));
        let model = self.steps.run(if entry.train.is_some() { "train" } else { "import" }, name, || {
            let mut source = entry.source.clone();
            if let (Some(start), Some(reference)) = (start, &mut source.weights) {
                *reference += &format!("@{}", ready(start)?.model.artifact.id);
            }
            let built = match &entry.train {
                Some(settings) => {
                    let Audited { dataset, leaks, .. } = ready(own_data)?;
                    train::train(lake, dataset, &source, settings, leaks, compute)?
                }
                None => source.import(lake, 0)?,
            };
            lake.set_name(name, &built.artifact)?;
            let model = Model::open(built.artifact.clone())?;
            Ok(Made { built, detail: model.describe(), value: model })
        })?;
        let Some(settings) = &entry.fit else {
            return Ok(model.map(|model| Fitted { model, fit: None }));
        };
        self.steps.run("fit", name, || {
            let model = ready(&model)?.clone();
            let built = fit::fit(lake, ready(own_data)?, &model, settings, compute)?;
            lake.set_name(name, &built.artifact)?;
            let fit = Fit::open(built.artifact.clone())?;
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
}
