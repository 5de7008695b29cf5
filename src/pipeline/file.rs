//! The keys of a pipeline file. They are frozen once released.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail};
use endolake_frames::Code;
use endolake_ingest::DatasetSettings;
use endolake_io::Location;
use endolake_metrics::compare::{Gate, LabelsOf};
use endolake_metrics::{Selection, Settings};
use itertools::Itertools;
use serde::Deserialize;
use toml::Table;

use super::grid::{Arrival, Grids};
use super::keys::Keys;
use super::ood::OodEntry;
use super::predictions::PredictionsEntry;
use super::reports::give_own_reports;
use super::{document, releases};
use crate::fit::FitSettings;
use crate::infer::Compute;
use crate::model::ModelSource;
use crate::train::TrainSettings;

const VERSION: u32 = 1;
/// The baseline that stands for the latest passing evaluation of a series.
const LAST_PASSED: &str = "last-passed";

/// Entries by name, in the order of the file.
pub type Named<T> = Vec<(String, T)>;

pub struct Pipeline {
    pub(super) file_name: String,
    pub compute: Compute,
    pub(super) datasets: Named<DatasetSettings>,
    pub(super) models: Named<ModelEntry>,
    pub(super) ood: Named<OodEntry>,
    pub(super) evaluations: Named<EvaluationEntry>,
    releases: HashMap<(String, String), Vec<Arrival>>,
}

pub struct ModelEntry {
    pub source: ModelSource,
    /// What `train` and `fit` learn from.
    pub dataset: Option<String>,
    pub train: Option<TrainSettings>,
    pub fit: Option<FitSettings>,
    /// What its owner's code predicts for a few frames.
    pub reference: Option<Location>,
}

/// What an evaluation judges.
pub enum Subject {
    Model(ModelOnData),
    Files(Box<PredictionsEntry>),
}

pub struct ModelOnData {
    pub model: String,
    /// The model's own when left out.
    pub dataset: Option<String>,
}

/// What `delta.` and `drift.` gates compare with.
#[derive(PartialEq)]
pub enum Baseline {
    /// In a series, both the last release that passed and the first that did.
    NotNamed,
    LastPassed,
    /// An evaluation of the file, or else of the lake.
    Named(String),
    /// This is the release that the series names, so it is judged on its own gates alone.
    Itself,
}

pub struct EvaluationEntry {
    pub subject: Subject,
    pub selection: Selection,
    pub baseline: Baseline,
    pub labels_of: Option<LabelsOf>,
    /// The name under which the verdicts on successive releases are kept.
    pub series: Option<String>,
    pub gates: Vec<Gate>,
    pub report: Option<Location>,
    pub settings: Settings,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Section {
    Datasets,
    Models,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sections {
    version: Option<u32>,
    compute: Compute,
    datasets: Table,
    models: Table,
    ood: Table,
    evaluations: Table,
}

impl Pipeline {
    /// Reads and checks the file, with `KEY=VALUE` changes. It lists releases, and reads no data.
    pub fn load(path: &Location, changes: &[String]) -> Result<Self> {
        let in_file = || format!("in the pipeline {path}");
        let mut table = document::read(path).with_context(in_file)?;
        for change in changes {
            document::set(&mut table, change).with_context(|| format!("--set {change}"))?;
        }
        Self::from_table(table, path).with_context(in_file)
    }

    fn from_table(table: Table, path: &Location) -> Result<Self> {
        if let Some(version) =
            table.get("version").and_then(toml::Value::as_integer).filter(|v| *v != i64::from(VERSION))
        {
            bail!("`version` is {version}, and this endolake reads version {VERSION}");
        }
        let sections: Sections = Keys::new(String::new(), table).rest()?;
        sections.version.with_context(|| format!("start the file with `version = {VERSION}`"))?;
        let mut grids = Grids::new(path.parent()?, &sections.evaluations);
        let mut pipeline = Self {
            file_name: path.file_name(),
            compute: sections.compute,
            datasets: section(&mut grids, "datasets", sections.datasets, dataset)?,
            models: section(&mut grids, "models", sections.models, model)?,
            ood: section(&mut grids, "ood", sections.ood, OodEntry::read)?,
            evaluations: section(&mut grids, "evaluations", sections.evaluations, evaluation)?,
            releases: std::mem::take(&mut grids.releases),
        };
        for (name, entry) in &mut pipeline.evaluations {
            let is_own_series = entry.baseline == Baseline::LastPassed;
            entry.series = grids.series.remove(name).or_else(|| is_own_series.then(|| name.clone()));
        }
        pipeline.resolve_baseline_releases();
        give_own_reports(&mut pipeline.evaluations)?;
        pipeline.check()?;
        Ok(pipeline)
    }

    /// The releases that an entry stands for or depends on.
    pub(super) fn releases_of(&self, section: &str, name: &str) -> &[Arrival] {
        self.releases.get(&(section.to_owned(), name.to_owned())).map_or(&[], Vec::as_slice)
    }

    pub(super) fn members_of(&self, series: &str) -> impl Iterator<Item = &(String, EvaluationEntry)> {
        self.evaluations.iter().filter(move |(_, entry)| entry.series.as_deref() == Some(series))
    }

    /// Turns a `baseline` that names a release into the evaluation of that release on the same data, or with the same model.
    fn resolve_baseline_releases(&mut self) {
        let resolve = |(name, entry): &(String, EvaluationEntry)| {
            let Baseline::Named(release) = &entry.baseline else { return None };
            let with_release = |arrival: &Arrival| {
                let parts = name.split(',').enumerate();
                parts
                    .map(|(position, part)| if position == arrival.position { release } else { part })
                    .collect::<Vec<_>>()
                    .join(",")
            };
            // Where models have releases, one of those is meant: held to other data, a model would be compared with itself.
            let arrivals =
                self.releases_of("evaluations", name).iter().min_set_by_key(|arrival| arrival.is_dataset);
            let mut names = [release.clone()].into_iter().chain(arrivals.into_iter().map(with_release));
            names.find(|other| {
                find(&self.evaluations, other)
                    .is_some_and(|other| entry.series.is_some() && other.series == entry.series)
            })
        };
        let resolved: Vec<_> = self.evaluations.iter().map(resolve).collect();
        for ((name, entry), baseline) in self.evaluations.iter_mut().zip(resolved) {
            if let Some(baseline) = baseline {
                entry.baseline = if baseline == *name { Baseline::Itself } else { Baseline::Named(baseline) };
            }
        }
    }

    /// Adds to every evaluation's `accept`.
    pub fn accept(&mut self, codes: &[Code]) {
        self.evaluations.iter_mut().for_each(|(_, entry)| entry.settings.accept.extend(codes));
    }

    /// Leaves out what comes after a section.
    pub fn stop_after(&mut self, section: Section) {
        self.evaluations.clear();
        self.ood.clear();
        if section == Section::Datasets {
            self.models.clear();
        }
    }
}

fn section<T>(
    grids: &mut Grids,
    section: &str,
    entries: Table,
    read: fn(Keys, &Location) -> Result<T>,
) -> Result<Named<T>> {
    let entries = grids.expand(section, entries)?;
    let read_entry = |(name, table)| {
        let mut keys = Keys::new(format!("{section}.{name}"), table);
        // These are gone by now, but a misspelling of one should be recognised.
        keys.take::<Table>("grid")?;
        if releases::SECTIONS.contains(&section) {
            keys.take::<String>("releases")?;
            keys.take::<usize>("keep_latest")?;
        }
        Ok((name, read(keys, &grids.folder)?))
    };
    entries.into_iter().map(read_entry).collect()
}

fn dataset(keys: Keys, folder: &Location) -> Result<DatasetSettings> {
    let mut settings: DatasetSettings = keys.rest()?;
    settings.resolve_paths(folder);
    Ok(settings)
}

fn model(mut keys: Keys, folder: &Location) -> Result<ModelEntry> {
    let (dataset, train, fit) = (keys.take("dataset")?, keys.take("train")?, keys.take("fit")?);
    let reference = keys.take_path("reference", folder)?;
    let mut source: ModelSource = keys.rest()?;
    source.resolve_paths(folder);
    Ok(ModelEntry { source, dataset, train, fit, reference })
}

fn evaluation(mut keys: Keys, folder: &Location) -> Result<EvaluationEntry> {
    let missing_model = anyhow!("{}, or `predictions`", keys.missing("model"));
    let subject = if keys.has("predictions") {
        let of_model = ["model", "dataset"].into_iter().find(|key| keys.has(key));
        of_model.map_or(Ok(()), |key| Err(anyhow!("an evaluation of `predictions` takes no `{key}`")))?;
        Some(Subject::Files(Box::new(PredictionsEntry::read(&mut keys, folder)?)))
    } else {
        // It is not there, but a misspelling of it should be recognised.
        keys.take::<String>("predictions")?;
        let (model, dataset) = (keys.take("model")?, keys.take("dataset")?);
        model.map(|model| Subject::Model(ModelOnData { model, dataset }))
    };
    Ok(EvaluationEntry {
        selection: keys.take_selection(folder)?,
        baseline: match keys.take::<String>("baseline")? {
            None => Baseline::NotNamed,
            Some(name) if name == LAST_PASSED => Baseline::LastPassed,
            Some(name) => Baseline::Named(name),
        },
        labels_of: keys.take("labels_of")?,
        gates: keys.take("gates")?.unwrap_or_default(),
        series: None,
        report: keys.take_path("report", folder)?,
        settings: keys.rest()?,
        // Last, so that a misspelling of the key is what gets reported.
        subject: subject.ok_or(missing_model)?,
    })
}

pub fn find<'a, T>(entries: &'a Named<T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(other, _)| other == name).map(|(_, entry)| entry)
}
