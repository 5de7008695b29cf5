//! An `[ood.NAME]` entry: a benchmark of detectors on one model.

use anyhow::Result;
use endolake_frames::split_name;
use endolake_io::Location;
use serde::Deserialize;

use super::keys::Keys;
use super::named::Named;
use crate::ood::DetectorChoice;

#[derive(Clone)]
pub struct OodEntry {
    pub model: String,
    /// Gives the in-distribution frames. The model's own when left out.
    pub dataset: Option<String>,
    pub choice: DetectorChoice,
    pub sets: Named<SetEntry>,
    /// Whether validation frames of unknown classes choose the detectors' settings.
    pub tune: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { dataset = \"cifar10\" }")]
pub(super) struct SetEntry {
    pub dataset: Option<String>,
    pub classes: Vec<String>,
    pub splits: Vec<String>,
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
        let tune = keys.take("tune")?.unwrap_or(true);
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
            tune,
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
