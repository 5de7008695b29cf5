//! Runs a pipeline's stages in order: datasets, then models, then what judges them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use endolake_cluster::Cluster;
use endolake_ingest::{DatasetSettings, ingest};
use endolake_io::{describe_error, log, text};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::Engine;
use endolake_metrics::compare::Outcome;
use itertools::Itertools;
use serde::Serialize;

use super::file::{ModelEntry, Pipeline, Subject};
use super::history::History;
use super::judging::Judged;
use super::schedule;
use super::steps::{Made, Step, Steps, ready};
use crate::dataset::Dataset;
use crate::infer::{self, Scorer};
use crate::leakage::{self, Audited};
use crate::model::{Fit, Model, Proof};
use crate::ood::Benchmark;
use crate::report::mark_outdated;
use crate::{fit, train};

pub struct Finished {
    pub steps: Vec<Step>,
    pub benchmarks: Vec<(String, Benchmark)>,
    pub evaluations: Vec<Judged>,
    pub unreadable: Vec<Unreadable>,
}

/// An entry of a release that could not be made. The run went on without it.
#[derive(Serialize)]
pub struct Unreadable {
    pub name: String,
    pub error: String,
    /// False once an earlier run has judged a release that arrived after it.
    #[serde(skip)]
    counts: bool,
}

impl Finished {
    /// The worst of its verdicts.
    pub fn outcome(&self) -> Outcome {
        let judged =
            self.evaluations.iter().filter(|judged| judged.counts).map(|judged| judged.verdict.outcome());
        let unread = self.unreadable.iter().filter(|release| release.counts).map(|_| Outcome::Undecided);
        judged.chain(unread).max().unwrap_or_default()
    }
}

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
    failures: Vec<(&'a str, SystemTime, anyhow::Error)>,
}

/// Makes whatever the lake lacks. On a dry lake, it only finds out what that is.
pub fn run(lake: &Lake, pipeline: &Pipeline) -> Result<Finished> {
    if !lake.is_dry_run() {
        pipeline.mark_reports_outdated();
    }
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
        failures: Vec::new(),
    };
    let finished = runner.run_all();
    // The steps of a run that failed are worth keeping too, but its own error comes first.
    let stored = runner.steps.store(lake);
    finished.and_then(|finished| stored.map(|()| finished))
}

impl<'a> Runner<'a> {
    fn run_all(&mut self) -> Result<Finished> {
        let pipeline = self.pipeline;
        for series in pipeline.evaluations.iter().filter_map(|(_, entry)| entry.series.as_deref()).unique() {
            self.histories.insert(series, History::open(self.lake, series)?);
        }
        let resting = schedule::resting(pipeline, &self.histories);
        let is_due = |section, name: &'a String| !resting.contains(&(section, name.as_str()));
        let due_evaluations = || pipeline.evaluations.iter().filter(|(name, _)| is_due("evaluations", name));

        let woken =
            due_evaluations().filter(|(name, _)| !pipeline.is_recent(name) && !self.lake.is_dry_run());
        woken.flat_map(|(_, entry)| &entry.report).for_each(mark_outdated);

        for (name, settings) in pipeline.datasets.iter().filter(|(name, _)| is_due("datasets", name)) {
            let dataset = self.attempt("datasets", name, |runner| runner.dataset(name, settings))?;
            self.datasets.insert(name, dataset);
        }
        for (name, entry) in due_evaluations() {
            self.check_references(entry).with_context(|| format!("`evaluations.{name}`"))?;
        }
        for (name, entry) in pipeline.models.iter().filter(|(name, _)| is_due("models", name)) {
            let model = self.attempt("models", name, |runner| runner.model(name, entry))?;
            self.models.insert(name, model);
        }
        // Before the evaluations, whose reports show them.
        let mut benchmarks = Vec::new();
        for (name, entry) in pipeline.ood.iter().filter(|(name, _)| is_due("ood", name)) {
            let benchmark = self.attempt("ood", name, |runner| runner.benchmark(name, entry))?;
            benchmarks.extend(benchmark.map(|benchmark| (name.clone(), benchmark)));
        }
        let last_of_series: HashMap<_, _> =
            due_evaluations().map(|(name, entry)| (&entry.series, name)).collect();
        let mut evaluations = Vec::new();
        for (name, entry) in due_evaluations() {
            let evaluation = self.attempt("evaluations", name, |runner| runner.evaluation(name, entry))?;
            self.evaluations.insert(name, evaluation.clone());
            match (&entry.series, evaluation) {
                _ if self.lake.is_dry_run() => {}
                (Some(series), _) if last_of_series[&entry.series] == name => {
                    evaluations.extend(self.judge_series(series)?)
                }
                (None, Some(evaluation)) => evaluations.push(self.judge_alone(name, entry, &evaluation)?),
                _ => {}
            }
        }
        // With nothing to judge, the fault is more likely the pipeline's than a release's.
        let is_evaluated = |(name, _): &&(String, _)| self.failures.iter().all(|(failed, ..)| failed != name);
        let has_work = !evaluations.is_empty()
            || (self.lake.is_dry_run() && due_evaluations().any(|entry| is_evaluated(&entry)));
        if !self.failures.is_empty() && !has_work {
            return Err(self.failures.remove(0).2);
        }
        let unreadable = self.unreadable();
        self.histories.drain().try_for_each(|(_, history)| history.store(self.lake))?;
        Ok(Finished { steps: self.steps.done.clone(), benchmarks, evaluations, unreadable })
    }

    /// Makes an entry. If that fails and the entry is of a release, the others go on.
    fn attempt<T>(
        &mut self,
        section: &str,
        name: &'a str,
        make: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        make(self).or_else(|error| {
            let Some(written) = self.written_at(section, name) else { return Err(error) };
            self.failures.push((name, written, error));
            Ok(None)
        })
    }

    /// When the newest release of an entry arrived.
    fn written_at(&self, section: &str, name: &str) -> Option<SystemTime> {
        self.pipeline.releases_of(section, name).iter().map(|release| release.modified).max()
    }

    fn unreadable(&self) -> Vec<Unreadable> {
        let known = self
            .pipeline
            .evaluations
            .iter()
            .filter(|(name, _)| self.histories.values().any(|history| history.knew(name)));
        let newest_known = known.filter_map(|(name, _)| self.written_at("evaluations", name)).max();
        let unreadable = |(name, written, error): &(&str, SystemTime, anyhow::Error)| {
            let error = describe_error(error);
            tracing::warn!("{error}");
            Unreadable { name: name.to_string(), error, counts: Some(*written) >= newest_known }
        };
        self.failures.iter().map(unreadable).collect()
    }

    fn dataset(&mut self, name: &str, settings: &DatasetSettings) -> Result<Option<Audited>> {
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
}
