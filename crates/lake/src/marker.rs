//! `lake.json`, which makes a folder or a prefix a lake and gives its format version.

use anyhow::{Context, Result, ensure};
use endolake_io::private;
use endolake_io::runtime::block_on;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::job;
use crate::layout::{FORMAT_VERSION, MANIFESTS, NAMES};
use crate::store::Store;

pub const MARKER: &str = "lake.json";

#[derive(Serialize, Deserialize)]
struct Marker {
    format_version: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MarkerState {
    Whole,
    Missing,
    Damaged,
}

pub fn marker_bytes() -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Marker { format_version: FORMAT_VERSION })?)
}

impl Store {
    /// It is an error if the lake is of a newer format.
    pub fn marker_state(&self) -> Result<MarkerState> {
        let Some(bytes) = block_on(self.get(&Path::from(MARKER)))? else { return Ok(MarkerState::Missing) };
        let Ok(Marker { format_version }) = serde_json::from_slice(&bytes) else {
            return Ok(MarkerState::Damaged);
        };
        self.check_format(format_version).map(|()| MarkerState::Whole)
    }

    pub fn check_format(&self, format_version: u32) -> Result<()> {
        ensure!(
            format_version <= FORMAT_VERSION,
            "the lake {} has format version {format_version}, and this endolake reads up to {FORMAT_VERSION}; upgrade endolake",
            self.root
        );
        Ok(())
    }

    pub fn has_marker(&self) -> Result<bool> {
        let state = self.marker_state()?;
        ensure!(
            state != MarkerState::Damaged,
            "{} is damaged; `endolake verify --repair` mends it",
            self.address(MARKER)
        );
        Ok(state == MarkerState::Whole)
    }

    /// Opens the lake at `location`, and starts a private one if there is none.
    pub fn open_or_start(location: &str) -> Result<Self> {
        let cannot_create = || format!("cannot create the lake `{location}`");
        if !location.contains("://") {
            private::create_output_folder(location.as_ref()).with_context(cannot_create)?;
        }
        let store = Self::open(location)?.with_context(cannot_create)?;
        if !store.has_marker()? {
            store.prepare().with_context(cannot_create)?;
            store.create(&Path::from(MARKER), marker_bytes()?)?;
        }
        Ok(store)
    }

    fn prepare(&self) -> Result<()> {
        let Some(folder) = &self.folder else { return self.check_create_only_writes() };
        // A folder that was there before may have other uses, so the lake's own folders are closed instead.
        if !private::is_sharing() && !private::is_private(folder)? {
            for own in [MANIFESTS, NAMES, job::FOLDER] {
                private::create_folder(&folder.join(own))?;
            }
        }
        Ok(())
    }

    /// On a server that ignores `If-None-Match`, two jobs would overwrite each other's manifests and names.
    fn check_create_only_writes(&self) -> Result<()> {
        // Named as a job's file, so that `gc` finds it after a kill.
        let probe = Path::from(format!("{}/{}-0-probe", job::FOLDER, job::new_id()));
        self.create(&probe, b"first".to_vec())?;
        let is_overwritten = self.create(&probe, b"second".to_vec())?;
        self.delete(probe.as_ref()).ok();
        ensure!(
            !is_overwritten,
            "the server ignores `If-None-Match`, so two jobs could overwrite each other's results; upgrade it, or keep the lake on a disk"
        );
        Ok(())
    }

    /// Creates a folder of the lake as private if `manifests` is, as in a lake that shares its root with other things.
    pub fn create_folder_like_manifests(&self, folder: &str) -> Result<()> {
        let Some(root) = &self.folder else { return Ok(()) };
        if private::is_private(&root.join(MANIFESTS)).unwrap_or(false) {
            private::create_folder(&root.join(folder))
                .with_context(|| format!("cannot write {}", self.address(folder)))?;
        }
        Ok(())
    }
}
