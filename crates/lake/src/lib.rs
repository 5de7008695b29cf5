//! Immutable artifacts in a folder or a bucket, found by fingerprint or by name. Knows no endoscopy.
//!
//! ```text
//! lake.json                           the format version
//! data/<kind>/<id>/...                Parquet files and blobs
//! manifests/<id>.json                 written last and create-only: this is the commit
//! names/<kind>/<name>-<hash>/<n>.json the highest version is the name's current artifact
//! jobs/                               the leases and passing files of running jobs
//! damaged/                            what `verify --repair` has set aside
//! ```

mod artifact;
mod checked;
mod checksum;
mod draft;
mod duckdb;
mod gc;
mod job;
mod layout;
mod listing;
mod marker;
mod names;
mod read;
pub mod schema;
mod scratch;
mod store;
mod table_writer;
#[cfg(test)]
mod tests;
mod upload;
mod verify;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use endolake_io::runtime::{block_on, with_many_requests};
use endolake_io::text::now;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Serialize;

pub use self::artifact::{Artifact, Built, Kind, Recipe, StoredFile};
pub use self::checked::CheckedFiles;
pub use self::draft::{Draft, SharedDraft};
use self::job::Job;
pub use self::job::TempObject;
use self::layout::{FORMAT_VERSION, MANIFESTS, id_in, manifest_path};
pub use self::listing::NamedFiles;
use self::marker::MarkerState;
pub use self::names::{Pointer, check_name, split_reference};
pub use self::read::{select_rows, to_rows};
use self::schema::Tables;
pub use self::scratch::{Kept, Key, Reservation, Scratch, ScratchAddress, decode_batch, encode_batch};
use self::store::Store;

/// Stands for the artifact in a version of a name whose own file was damaged.
const UNKNOWN_ID: &str = "000000000000000000000000";

#[derive(Clone, Debug)]
pub struct Lake {
    store: Store,
    tables: &'static Tables,
    is_dry_run: bool,
    job: Arc<Mutex<Option<Arc<Job>>>>,
}

/// The error of a dry lake that was asked for something new.
#[derive(Debug, thiserror::Error)]
#[error("the lake does not have this result yet")]
pub struct OutOfDate;

impl Lake {
    /// Opens the lake at a folder or `s3://` prefix, and starts one there if need be.
    pub fn create(location: &str, tables: &'static Tables) -> Result<Self> {
        Ok(Self::of(Store::open_or_start(location)?, tables))
    }

    fn of(store: Store, tables: &'static Tables) -> Self {
        Self { store, tables, is_dry_run: false, job: Arc::default() }
    }

    /// Opens a lake that exists, and writes nothing.
    pub fn open_if_exists(location: &str, tables: &'static Tables) -> Result<Option<Self>> {
        Ok(match Store::open(location)? {
            Some(store) if store.has_marker()? => Some(Self::of(store, tables)),
            _ => None,
        })
    }

    pub fn open(location: &str, tables: &'static Tables) -> Result<Self> {
        if let Some(lake) = Self::open_if_exists(location, tables)? {
            return Ok(lake);
        }
        Self::open_to_verify(location, tables)?;
        bail!("the lake at `{location}` has lost its lake.json; `endolake verify --repair` mends that")
    }

    /// As [`Self::open`], but also a lake whose `lake.json` is damaged or lost.
    pub fn open_to_verify(location: &str, tables: &'static Tables) -> Result<Self> {
        if let Some(store) = Store::open(location)? {
            let lake = Self::of(store, tables);
            if lake.store.marker_state()? != MarkerState::Missing || !lake.artifact_ids()?.is_empty() {
                return Ok(lake);
            }
        }
        bail!(
            "there is no lake at `{location}`; choose one with --lake, or make one with `endolake demo`, `endolake run` or `endolake eval --name`"
        )
    }

    /// The same lake for a dry run: it reuses artifacts, moves no name, and fails with [`OutOfDate`] otherwise.
    pub fn dry(self) -> Self {
        Self { is_dry_run: true, ..self }
    }

    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// For stages that do costly work before they call [`Self::build`].
    pub fn ensure_writable(&self) -> Result<()> {
        if self.is_dry_run { Err(OutOfDate.into()) } else { Ok(()) }
    }

    pub fn root(&self) -> &str {
        &self.store.root
    }

    /// The file's absolute path or URL.
    pub fn address(&self, file: &StoredFile) -> String {
        self.store.address(&file.path)
    }

    /// Runs parallel work on the lake with as many threads as suit its store.
    pub fn in_parallel<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        with_many_requests(self.store.is_remote(), work)
    }

    /// The artifact of a recipe, if it has been made.
    pub fn find(&self, recipe: &Recipe) -> Result<Option<Artifact>> {
        self.stored(&recipe.fingerprint())
    }

    pub fn stored(&self, id: &str) -> Result<Option<Artifact>> {
        block_on(self.store.get_record(&manifest_path(id)))
    }

    pub fn artifact(&self, id: &str) -> Result<Artifact> {
        self.stored(id)?.with_context(|| self.missing(id))
    }

    fn missing(&self, id: &str) -> String {
        if id == UNKNOWN_ID {
            return "that version was damaged; run what made it again, or choose another as NAME@ID"
                .to_owned();
        }
        format!("{} is missing; run what made it again", self.store.address(manifest_path(id)))
    }

    /// Reuses the recipe's artifact, or calls `make` to write its files and return its details.
    pub fn build<D: Serialize>(
        &self,
        recipe: Recipe,
        make: impl FnOnce(&mut Draft) -> Result<D>,
    ) -> Result<Built> {
        match self.find(&recipe)? {
            Some(artifact) => Ok(Built { artifact, is_new: false }),
            None => self.make(recipe, make),
        }
    }

    /// The second half of [`Self::build`], for a caller that has already looked for the artifact.
    pub fn make<D: Serialize>(
        &self,
        recipe: Recipe,
        make: impl FnOnce(&mut Draft) -> Result<D>,
    ) -> Result<Built> {
        self.ensure_writable()?;
        let id = recipe.fingerprint();
        let job = self.job()?;
        self.store.create_folder_like_manifests(&format!("data/{}", recipe.kind))?;
        let mut draft =
            Draft::new(self.store.clone(), self.tables, job.id.clone(), format!("data/{}/{id}", recipe.kind));
        let details = serde_json::to_value(make(&mut draft)?)?;
        for file in draft.files.iter().filter(|file| job.has_lapsed() && file.path.contains(&job.id)) {
            block_on(self.store.objects.head(&Path::parse(&file.path)?))
                .context("this job stood still for so long that `gc` removed its files; run it again")?;
        }
        let mut artifact = Artifact {
            format_version: FORMAT_VERSION,
            id,
            recipe,
            program_version: env!("CARGO_PKG_VERSION").to_owned(),
            created_at: now(),
            files: draft.files,
            details,
        };
        if !self.store.create_record(&manifest_path(&artifact.id), &artifact)? {
            // Another job got there first, and its files are as good as ours.
            artifact = self.artifact(&artifact.id)?;
        }
        Ok(Built { artifact, is_new: true })
    }

    /// Removes an artifact that nothing names or includes, such as a spent checkpoint. Its manifest goes first.
    pub fn discard(&self, artifact: &Artifact) -> Result<()> {
        self.store.delete(manifest_path(&artifact.id).as_ref())?;
        artifact.files.iter().try_for_each(|file| self.store.delete(&file.path))
    }

    /// Started by the first write.
    fn job(&self) -> Result<Arc<Job>> {
        let mut job = self.job.lock().expect("starting a job does not panic");
        let started = job.take().map_or_else(|| Job::start(&self.store).map(Arc::new), Ok)?;
        Ok(job.insert(started).clone())
    }

    /// A scratch space that other machines can reach.
    pub fn scratch(&self) -> Result<Scratch> {
        self.ensure_writable()?;
        Ok(Scratch::in_lake(self.store.clone(), self.job()?))
    }

    pub fn put_temp_object(&self, ending: &str, bytes: Vec<u8>) -> Result<TempObject> {
        TempObject::put(self.job()?, ending, bytes)
    }

    pub fn read_temp_object(&self, path: &str) -> Result<Bytes> {
        block_on(self.store.get(&Path::parse(path)?))?
            .with_context(|| format!("{} is missing", self.store.address(path)))
    }

    fn artifact_ids(&self) -> Result<BTreeSet<String>> {
        self.ids_in(MANIFESTS)
    }

    fn ids_in(&self, folder: &str) -> Result<BTreeSet<String>> {
        Ok(self.store.list(folder)?.iter().filter_map(|file| id_in(folder, &file.path)).collect())
    }
}
