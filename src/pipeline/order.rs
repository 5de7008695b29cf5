//! Runs a pipeline's stages in order: datasets, then models, then what judges them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use endolake_cluster::Cluster;
use endolake_io::describe_error;
use endolake_lake::Lake;
use endolake_metrics::Engine;
use endolake_metrics::compare::Outcome;
use itertools::Itertools;
use serde::Serialize;

use super::entries::Pipeline;
use super::history::History;
use super::judging::Judged;
use super::runner::Runner;
use super::schedule;
use super::steps::{Step, Steps};
use crate::ood::Benchmark;
use crate::report::mark_outdated;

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

/// Makes whatever the lake lacks. On a dry lake, it only finds out what that is.
pub fn run(lake: &Lake, pipeline: Pipeline) -> Result<Finished> {
    if !lake.is_dry_run() {
        pipeline.mark_reports_outdated();
    }
    pipeline.compute.check()?;
    let pipeline = &pipeline.unfolded(lake)?;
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
}
