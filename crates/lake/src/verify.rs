//! Checks every stored byte, and sets damaged artifacts aside so that a run makes them again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use endolake_io::progress::Progress;
use endolake_io::runtime::block_on;
use endolake_io::text::now;
use object_store::path::Path;
use rayon::prelude::*;
use serde::Serialize;

use super::artifact::{Artifact, StoredFile};
use super::checksum::{with_checksum, without_checksum};
use super::layout::{MANIFESTS, NAMES, id_in, manifest_path};
use super::marker::{MARKER, MarkerState, marker_bytes};
use super::names::Pointer;
use super::{Lake, UNKNOWN_ID};

const SET_ASIDE: &str = "damaged";

#[derive(Serialize)]
pub struct Fault {
    pub path: String,
    pub problem: &'static str,
    /// The ids of the artifacts that it spoils.
    pub artifacts: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Verified {
    pub artifacts: usize,
    pub files: usize,
    pub bytes: u64,
    pub faults: Vec<Fault>,
    /// Names whose artifact has been set aside and not yet made again.
    pub awaiting_a_run: BTreeSet<String>,
}

impl Lake {
    pub fn verify(&self) -> Result<Verified> {
        let mut faults = Vec::new();
        // Names first: a running job writes them after their manifests.
        let mut names = self.store.list(NAMES)?.into_iter().map(|file| file.path).collect::<Vec<_>>();
        names.retain(|path| path.ends_with(".json"));
        // The versions of a name lie in one folder, and sort by their numbers.
        names.sort();
        let by_name = names.chunk_by(|a, b| a.rsplit('/').skip(1).eq(b.rsplit('/').skip(1)));
        let (mut older, mut latest) = (Vec::new(), Vec::new());
        for (last, earlier) in by_name.filter_map(<[String]>::split_last) {
            latest.push(last.clone());
            older.extend_from_slice(earlier);
        }
        let mut pointers: Vec<Pointer> = self.whole_records(older, &mut faults)?;
        // No run can make an unknown version again, so it awaits one only until its name has a later version.
        pointers.retain(|pointer| pointer.artifact != UNKNOWN_ID);
        pointers.extend(self.whole_records(latest, &mut faults)?);
        let (ids, set_aside) = (self.artifact_ids()?, self.set_aside_ids()?);
        let manifests = ids.iter().map(|id| manifest_path(id).to_string()).collect();
        let artifacts: Vec<Artifact> = self.whole_records(manifests, &mut faults)?;

        let problem_of_marker = match self.store.marker_state()? {
            MarkerState::Whole => None,
            MarkerState::Missing => Some("is missing"),
            MarkerState::Damaged => Some("is damaged"),
        };
        if let Some(problem) = problem_of_marker {
            // The manifests then say which format the lake has.
            artifacts.iter().try_for_each(|artifact| self.store.check_format(artifact.format_version))?;
            faults.push(Fault { path: MARKER.to_owned(), problem, artifacts: BTreeSet::new() });
        }

        let (awaited, lost): (Vec<_>, Vec<_>) = pointers
            .iter()
            .filter(|pointer| !ids.contains(&pointer.artifact))
            .partition(|pointer| pointer.artifact == UNKNOWN_ID || set_aside.contains(&pointer.artifact));
        faults.extend(BTreeSet::from_iter(lost.iter().map(|pointer| &pointer.artifact)).into_iter().map(
            |id| Fault {
                path: manifest_path(id).to_string(),
                problem: "is missing",
                artifacts: BTreeSet::from([id.clone()]),
            },
        ));

        let mut files: BTreeMap<&str, (&StoredFile, BTreeSet<String>)> = BTreeMap::new();
        for artifact in &artifacts {
            for file in &artifact.files {
                files.entry(&file.path).or_insert((file, BTreeSet::new())).1.insert(artifact.id.clone());
            }
        }
        let bytes = files.values().map(|(file, _)| file.bytes).sum();
        let progress = Progress::new("verifying", bytes, "bytes");
        let check = |(_, (file, holders)): (_, &(&StoredFile, BTreeSet<String>))| {
            let problem =
                block_on(self.store.problem_of(&file.path, &file.sha256, |bytes| progress.advance(bytes)))
                    .with_context(|| format!("cannot read {}", self.address(file)))?;
            let Some(problem) = problem else { return Ok(None) };
            // A running job may have discarded a checkpoint meanwhile.
            let mut artifacts = BTreeSet::new();
            for id in holders {
                artifacts.extend(self.stored(id)?.map(|artifact| artifact.id));
            }
            Ok((!artifacts.is_empty()).then(|| Fault { path: file.path.clone(), problem, artifacts }))
        };
        let checked: Vec<_> = self.in_parallel(|| files.par_iter().map(check).collect::<Result<_>>())?;
        faults.extend(checked.into_iter().flatten());
        let awaiting_a_run = awaited.into_iter().map(|pointer| pointer.name.clone()).collect();
        Ok(Verified { artifacts: ids.len(), files: files.len(), bytes, faults, awaiting_a_run })
    }

    fn whole_records<T: serde::de::DeserializeOwned + Send>(
        &self,
        paths: Vec<String>,
        faults: &mut Vec<Fault>,
    ) -> Result<Vec<T>> {
        let read = |path: &String| {
            Ok(block_on(self.store.get(&Path::parse(path)?))?.map(|bytes| without_checksum(&bytes)))
        };
        let records: Vec<_> = self.in_parallel(|| paths.par_iter().map(read).collect::<Result<_>>())?;
        let mut whole = Vec::new();
        for (path, record) in paths.into_iter().zip(records) {
            match record {
                Some(Err(_)) => {
                    let artifacts = id_in(MANIFESTS, &path).into_iter().collect();
                    faults.push(Fault { path, problem: "has another checksum", artifacts });
                }
                record => whole.extend(record.transpose()?),
            }
        }
        Ok(whole)
    }

    /// Moves what the faults spoil to `damaged/`, and writes `lake.json` anew if need be. No data file is touched.
    pub fn repair(&self, faults: &[Fault]) -> Result<()> {
        let manifests =
            faults.iter().flat_map(|fault| &fault.artifacts).map(|id| manifest_path(id).to_string());
        let others = faults.iter().filter(|fault| fault.artifacts.is_empty()).map(|fault| fault.path.clone());
        for path in BTreeSet::from_iter(manifests.chain(others)) {
            let (damaged, kept) = (Path::parse(&path)?, Path::parse(format!("{SET_ASIDE}/{path}"))?);
            self.store.create_folder_like_manifests(SET_ASIDE)?;
            self.store.put(&kept, block_on(self.store.get(&damaged))?.unwrap_or_default())?;
            self.store.sync(&kept)?;
            let replacement = if path == MARKER { Some(marker_bytes()?) } else { self.placeholder(&path)? };
            match replacement {
                Some(bytes) => self.store.put(&damaged, bytes).and_then(|()| self.store.sync(&damaged))?,
                None => self.store.delete(&path)?,
            }
        }
        Ok(())
    }

    /// What takes the place of a damaged version of a name. Without it, the name would lead to the version before, or
    /// seem never to have been used.
    fn placeholder(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let [NAMES, kind, folder, file] = path.split('/').collect::<Vec<_>>()[..] else { return Ok(None) };
        let Ok(version) = file.trim_end_matches(".json").parse() else { return Ok(None) };
        let versions = self.store.list(&format!("{NAMES}/{kind}/{folder}"))?;
        let whole: Vec<Pointer> =
            self.whole_records(versions.into_iter().map(|file| file.path).collect(), &mut Vec::new())?;
        // With no other version, the folder is all that is known of the name. It is still found by that folder.
        let like = whole.into_iter().max_by_key(|other| other.version).unwrap_or_else(|| Pointer {
            kind: kind.to_owned(),
            name: folder.rsplit_once('-').map_or(folder, |(name, _)| name).to_owned(),
            ..Pointer::default()
        });
        with_checksum(&Pointer { version, artifact: UNKNOWN_ID.to_owned(), named_at: now(), ..like })
            .map(Some)
    }

    pub(crate) async fn is_set_aside(&self, id: &str) -> Result<bool> {
        Ok(id == UNKNOWN_ID
            || self.store.get(&Path::parse(format!("{SET_ASIDE}/{}", manifest_path(id)))?).await?.is_some())
    }

    pub(crate) fn set_aside_ids(&self) -> Result<BTreeSet<String>> {
        self.ids_in(&format!("{SET_ASIDE}/{MANIFESTS}"))
    }
}
