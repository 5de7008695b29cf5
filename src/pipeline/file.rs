//! The keys of a pipeline file. They are frozen once released.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use toml::Table;

use super::document;
use super::grid::Grids;
use super::keys::Keys;
use super::ood::OodEntry;
use crate::compare::Gate;
use crate::evaluate;
use crate::fit::FitSettings;
use crate::infer::Compute;
use crate::ingest::DatasetSettings;
use crate::model::ModelSource;
use crate::train::TrainSettings;

const VERSION: u32 = 1;

/// Entries by name, in the order of the file.
pub type Named<T> = Vec<(String, T)>;

pub struct Pipeline {
    pub(super) file_name: String,
    pub(super) compute: Compute,
    pub(super) datasets: Named<DatasetSettings>,
    pub(super) models: Named<ModelEntry>,
    pub(super) ood: Named<OodEntry>,
    pub(super) evaluations: Named<EvaluationEntry>,
}

pub struct ModelEntry {
    pub source: ModelSource,
    /// What `train` and `fit` learn from.
    pub dataset: Option<String>,
    pub train: Option<TrainSettings>,
    pub fit: Option<FitSettings>,
}

pub struct EvaluationEntry {
    pub model: String,
    /// The model's own when left out.
    pub dataset: Option<String>,
    pub split: Option<String>,
    /// The evaluation that `delta.` gates compare with.
    pub baseline: Option<String>,
    pub gates: Vec<Gate>,
    pub report: Option<PathBuf>,
    pub settings: evaluate::Settings,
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
    /// Reads and checks the file, with `KEY=VALUE` changes. It touches no data.
    pub fn load(path: &Path, changes: &[String]) -> Result<Self> {
        let in_file = || format!("in the pipeline {}", path.display());
        let mut table = document::read(path).with_context(in_file)?;
        for change in changes {
            document::set(&mut table, change).with_context(|| format!("--set {change}"))?;
        }
        Self::from_table(table, path).with_context(in_file)
    }

    fn from_table(table: Table, path: &Path) -> Result<Self> {
        if let Some(version) =
            table.get("version").and_then(toml::Value::as_integer).filter(|v| *v != i64::from(VERSION))
        {
            bail!("`version` is {version}, and this endolake reads version {VERSION}");
        }
        let sections: Sections = Keys::new(String::new(), table).rest()?;
        sections.version.with_context(|| format!("start the file with `version = {VERSION}`"))?;
        let absolute = std::path::absolute(path)?;
        let mut reader = Reader { grids: Grids::default(), folder: absolute.parent().unwrap_or(&absolute) };
        let pipeline = Self {
            file_name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            compute: sections.compute,
            datasets: reader.section("datasets", sections.datasets, dataset)?,
            models: reader.section("models", sections.models, model)?,
            ood: reader.section("ood", sections.ood, OodEntry::read)?,
            evaluations: with_own_reports(reader.section("evaluations", sections.evaluations, evaluation)?),
        };
        pipeline.check()?;
        Ok(pipeline)
    }
}

struct Reader<'a> {
    grids: Grids,
    folder: &'a Path,
}

impl Reader<'_> {
    fn section<T>(
        &mut self,
        section: &str,
        entries: Table,
        read: fn(Keys, &Path) -> Result<T>,
    ) -> Result<Named<T>> {
        let read_entry = |(name, table)| {
            let mut keys = Keys::new(format!("{section}.{name}"), table);
            // It is gone by now, but a misspelling of it should be recognised.
            keys.take::<Table>("grid")?;
            Ok((name, read(keys, self.folder)?))
        };
        self.grids.expand(section, entries)?.into_iter().map(read_entry).collect()
    }
}

fn dataset(keys: Keys, folder: &Path) -> Result<DatasetSettings> {
    let mut settings: DatasetSettings = keys.rest()?;
    settings.resolve_paths(folder);
    Ok(settings)
}

fn model(mut keys: Keys, folder: &Path) -> Result<ModelEntry> {
    let (dataset, train, fit) = (keys.take("dataset")?, keys.take("train")?, keys.take("fit")?);
    let mut source: ModelSource = keys.rest()?;
    source.resolve_paths(folder);
    Ok(ModelEntry { source, dataset, train, fit })
}

fn evaluation(mut keys: Keys, folder: &Path) -> Result<EvaluationEntry> {
    let model = keys.take("model")?;
    let missing_model = keys.missing("model");
    Ok(EvaluationEntry {
        dataset: keys.take("dataset")?,
        split: keys.take("split")?,
        baseline: keys.take("baseline")?,
        gates: keys.take("gates")?.unwrap_or_default(),
        report: keys.take::<PathBuf>("report")?.map(|report| folder.join(report)),
        settings: keys.rest()?,
        // Last, so that a misspelling of the key is what gets reported.
        model: model.ok_or(missing_model)?,
    })
}

/// Evaluations that name one report, as the points of a grid do, each get `REPORT-NAME.html`.
fn with_own_reports(mut entries: Named<EvaluationEntry>) -> Named<EvaluationEntry> {
    let paths: Vec<PathBuf> = entries.iter().filter_map(|(_, entry)| entry.report.clone()).collect();
    for (name, entry) in &mut entries {
        let is_shared = |path: &&mut PathBuf| paths.iter().filter(|other| *other == &**path).count() > 1;
        if let Some(path) = entry.report.as_mut().filter(is_shared) {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            path.set_file_name(format!("{stem}-{name}.html"));
        }
    }
    entries
}

pub fn find<'a, T>(entries: &'a Named<T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(other, _)| other == name).map(|(_, entry)| entry)
}
