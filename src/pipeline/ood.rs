//! An `[ood.NAME]` entry: a benchmark of detectors on one model.

use anyhow::{Context, Result, ensure};
use endolake_frames::split_name;
use endolake_frames::{TEST, VALIDATION};
use endolake_io::{Location, text};
use serde::Deserialize;

use super::check::refer;
use super::file::{Named, Pipeline, find};
use super::keys::Keys;
use super::runner::Runner;
use super::steps::{Made, ready};
use crate::ood::stored::{DetectorData, OodSet};
use crate::ood::{Benchmark, DetectorChoice};

pub struct OodEntry {
    model: String,
    /// Gives the in-distribution frames. The model's own when left out.
    dataset: Option<String>,
    choice: DetectorChoice,
    sets: Named<SetEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { dataset = \"cifar10\" }")]
struct SetEntry {
    dataset: Option<String>,
    classes: Vec<String>,
    splits: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoMoreKeys {}

impl OodEntry {
    pub(super) fn read(mut keys: Keys, _: &Location) -> Result<Self> {
        let (model, missing_model) = (keys.take("model")?, keys.missing("model"));
        let (dataset, detectors) = (keys.take("dataset")?, keys.take("detectors")?.unwrap_or_default());
        let set = DetectorChoice::pairs_of(&keys.take("set")?.unwrap_or_default());
        let mut sets = keys.take::<InOrder>("sets")?.map(|sets| sets.0).unwrap_or_default();
        keys.rest::<NoMoreKeys>()?;
        if sets.is_empty() {
            sets.push(("near".to_owned(), SetEntry::default()));
        }
        for split in sets.iter_mut().flat_map(|(_, set)| &mut set.splits) {
            *split = split_name(split);
        }
        Ok(Self {
            model: model.ok_or(missing_model)?,
            dataset,
            choice: DetectorChoice { detectors, set },
            sets,
        })
    }
}

/// The `sets` table, in the order of the file.
struct InOrder(Named<SetEntry>);

impl<'de> Deserialize<'de> for InOrder {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let read = |(name, value): (String, toml::Value)| match value.try_into() {
            Ok(set) => Ok((name, set)),
            Err(error) => Err(serde::de::Error::custom(format!("in `{name}`, {}", error.message()))),
        };
        toml::Table::deserialize(input)?.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl Pipeline {
    fn id_dataset<'a>(&'a self, entry: &'a OodEntry) -> Result<&'a str> {
        let own = find(&self.models, &entry.model).and_then(|model| model.dataset.as_deref());
        entry.dataset.as_deref().or(own).context("give the `dataset` of in-distribution frames")
    }

    pub(super) fn check_ood(&self, entry: &OodEntry) -> Result<()> {
        entry.choice.check()?;
        refer("model", &entry.model, &self.models)?;
        let own = self.id_dataset(entry)?;
        refer("dataset", own, &self.datasets)?;
        for (name, set) in &entry.sets {
            let dataset = set.dataset.as_deref().unwrap_or(own);
            refer("dataset", dataset, &self.datasets)?;
            ensure!(
                dataset != own || set.splits.iter().all(|split| split != VALIDATION),
                "detectors are tuned on the split `{VALIDATION}`, so the set `{name}` cannot judge them there; \
                 use splits = [\"{TEST}\"]"
            );
        }
        Ok(())
    }
}

impl<'a> Runner<'a> {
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
            let built = data.benchmark(&sets, &entry.choice, &checks)?;
            lake.set_name(name, &built.artifact)?;
            let benchmark: Benchmark = built.artifact.details()?;
            let detectors = text::count(benchmark.results.len() / sets.len(), "detector");
            let detail = format!("{detectors} on {}", text::count(sets.len(), "OOD set"));
            Ok(Made { built, detail, value: benchmark })
        })
    }
}
