//! The keys of a pipeline file. They are frozen once released.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use endolake_ingest::DatasetSettings;
use endolake_io::Location;
use endolake_metrics::compare::Gate;
use itertools::Itertools;
use serde::Deserialize;
use toml::Table;

use super::entries::{Baseline, EvaluationEntry, ModelEntry, ModelOnData, Pipeline, Subject};
use super::grid::{Arrival, Grids};
use super::keys::Keys;
use super::named::{Named, find};
use super::ood::OodEntry;
use super::predictions::PredictionsEntry;
use super::repeats::add_means;
use super::reports::give_own_reports;
use super::{document, releases};
use crate::infer::Compute;
use crate::model::ModelSource;
use crate::stress::StressSettings;

const VERSION: u32 = 1;
/// The baseline that stands for the latest passing evaluation of a series.
const LAST_PASSED: &str = "last-passed";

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
        add_means(&mut pipeline.evaluations, &grids.means);
        give_own_reports(&mut pipeline.evaluations)?;
        pipeline.check()?;
        Ok(pipeline)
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
    let metrics: BTreeMap<String, Location> = keys.take("metrics")?.unwrap_or_default();
    let gates: Vec<Gate> = keys.take("gates")?.unwrap_or_default();
    let stress = stress_settings(&mut keys, &gates)?.map(|settings| settings.plan(&gates)).transpose()?;
    if stress.is_some() && matches!(subject, Some(Subject::Files(_))) {
        gates.iter().try_for_each(Gate::refuse_if_on_stress)?;
        bail!("`stress` needs a `model`, and an evaluation of `predictions` has none");
    }
    let mut entry = EvaluationEntry {
        selection: keys.take_selection(folder)?,
        baseline: match keys.take::<String>("baseline")? {
            None => Baseline::NotNamed,
            Some(name) if name == LAST_PASSED => Baseline::LastPassed,
            Some(name) => Baseline::Named(name),
        },
        labels_of: keys.take("labels_of")?,
        gates,
        stress,
        series: None,
        report: keys.take_path("report", folder)?,
        settings: keys.rest()?,
        // Last, so that a misspelling of the key is what gets reported.
        subject: subject.ok_or(missing_model)?,
    };
    for (name, mut file) in metrics {
        file.resolve(folder);
        entry.settings.add_metric(&name, &file)?;
    }
    Ok(entry)
}

/// The key is `true`, `false` or a table. Without it, a gate on a stress test asks for the usual ones.
fn stress_settings(keys: &mut Keys, gates: &[Gate]) -> Result<Option<StressSettings>> {
    let on_stress = gates.iter().find(|gate| gate.is_on_stress());
    Ok(match (keys.take("stress")?, on_stress) {
        (Some(toml::Value::Table(table)), _) => Some(keys.inner("stress", table).rest()?),
        (Some(toml::Value::Boolean(true)), _) | (None, Some(_)) => Some(StressSettings::default()),
        (Some(toml::Value::Boolean(false)), Some(gate)) => {
            bail!("the gate `{gate}` needs the tests that `stress = false` turns off")
        }
        (Some(toml::Value::Boolean(false)) | None, None) => None,
        (Some(other), _) => {
            bail!("`stress` is true, or a table with `corruptions` and `sample`, not {other}")
        }
    })
}
