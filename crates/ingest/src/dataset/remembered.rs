//! Remembers which dataset came of some files and settings, so that unchanged files are listed and not read.

use std::fs::File;

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_io::file_types::{TEXT_TABLES, has_extension};
use endolake_io::hash::content_hash;
use endolake_lake::{Artifact, Lake, Recipe};
use sha2::{Digest, Sha256};

use crate::settings::DatasetSettings;

/// Raise it when the same files and settings would give another dataset.
const LOGIC: &str = "5";

pub struct Remembered(Recipe);

impl Remembered {
    /// `None` when a source can only be known by reading it, as a pipe or a download.
    pub fn of(name: &str, settings: &DatasetSettings) -> Result<Option<Self>> {
        let (mut settings, mut hasher) = (settings.clone(), Sha256::new());
        let media = [&settings.images[..], &settings.videos].concat();
        let mut locations: Vec<Location> = Vec::new();
        for location in settings.locations_mut() {
            match location {
                Location::Local(path) if !path.is_file() && !path.is_dir() => return Ok(None),
                Location::Web(_) | Location::Stdin => return Ok(None),
                _ => {}
            }
            let (is_table, absolute) = (!media.contains(location), location.absolute()?);
            *location = absolute;
            if locations.contains(location) {
                continue;
            }
            locations.push(location.clone());
            match (location.list()?, &*location) {
                (Some(entries), _) => {
                    for entry in entries {
                        hasher.update(format!("{:?}", (&entry.path, entry.stamp.size, &entry.stamp.version)));
                        match entry.location {
                            Location::Local(path) if has_extension(&entry.path, TEXT_TABLES) => {
                                _ = std::io::copy(&mut File::open(path)?, &mut hasher)?
                            }
                            _ => {}
                        }
                    }
                }
                // A corrected table often keeps its size, and a copy of it may keep its time.
                (None, Location::Local(path)) if is_table => {
                    _ = std::io::copy(&mut File::open(path)?, &mut hasher)?
                }
                (None, _) => {
                    hasher.update(location.stamp().map(|stamp| format!("{:?}", (stamp.size, stamp.version)))?)
                }
            }
            hasher.update(format!("{location:?}"));
        }
        let recipe = Recipe::new(kind::READING, &format!("{LOGIC} {}", env!("CARGO_PKG_VERSION")))
            .input("name", name)
            .input("files", content_hash(hasher));
        Ok(Some(Self(recipe.settings(&settings)?)))
    }

    /// Points `name` at what this reading gave before, and returns the dataset.
    pub fn recall(&self, lake: &Lake, name: &str) -> Result<Option<Artifact>> {
        let ids: Vec<String> =
            lake.find(&self.0)?.map(|found| found.details()).transpose()?.unwrap_or_default();
        let artifacts = ids.iter().map(|id| lake.stored(id)).collect::<Result<Option<Vec<_>>>>()?;
        let Some((dataset, listing)) = artifacts.as_deref().and_then(<[Artifact]>::split_last) else {
            return Ok(None);
        };
        // A later listing may have found other content under the same sizes and times.
        if let Some(listing) = listing.first()
            && lake.latest(kind::LISTING, name)?.is_none_or(|latest| latest.id != listing.id)
        {
            return Ok(None);
        }
        lake.set_name(name, dataset)?;
        Ok(Some(dataset.clone()))
    }

    /// `afterwards` is the same reading taken again, since files may have changed while they were read.
    pub fn remember(
        self,
        afterwards: Option<Self>,
        lake: &Lake,
        name: &str,
        dataset: &Artifact,
    ) -> Result<()> {
        let is_steady =
            afterwards.is_some_and(|afterwards| afterwards.0.fingerprint() == self.0.fingerprint());
        if is_steady && !lake.is_dry_run() {
            let listing = lake.latest(kind::LISTING, name)?;
            let ids: Vec<_> = listing.iter().chain([dataset]).map(|artifact| &artifact.id).collect();
            if let Some(outdated) =
                lake.find(&self.0)?.filter(|found| found.details != serde_json::json!(ids))
            {
                lake.discard(&outdated)?;
            }
            lake.build(self.0, |_| Ok(ids))?;
        }
        Ok(())
    }
}
