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
mod catalog;
mod draft;
mod duckdb;
mod gc;
mod job;
mod names;
mod read;
mod scan;
pub mod schema;
mod seal;
mod store;
mod verify;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

pub use self::artifact::{Artifact, Built, Kind, Recipe, StoredFile, sha256};
pub use self::catalog::{Catalog, HISTORY};
pub use self::draft::Draft;
use self::job::Job;
pub use self::job::Parcel;
pub use self::names::{Pointer, check_name, split_reference};
pub use self::scan::{Scan, Stores};
use self::store::Store;
use crate::runtime::{block_on, with_many_requests};
use crate::text::now;

const FORMAT_VERSION: u32 = 1;
const MARKER: &str = "lake.json";
const MANIFESTS: &str = "manifests";
const NAMES: &str = "names";

#[derive(Serialize, Deserialize)]
struct Marker {
    format_version: u32,
}

#[derive(Clone, Debug)]
pub struct Lake {
    store: Store,
    is_dry: bool,
    job: Arc<Mutex<Option<Arc<Job>>>>,
}

/// The error of a dry lake that was asked for something new.
#[derive(Debug)]
pub struct OutOfDate;

impl std::fmt::Display for OutOfDate {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the lake does not have this result yet")
    }
}

impl std::error::Error for OutOfDate {}

impl Lake {
    /// Opens the lake at a folder or `s3://` prefix, and starts one there if need be.
    pub fn create(location: &str) -> Result<Self> {
        let store =
            Store::open(location, true)?.with_context(|| format!("cannot create the lake `{location}`"))?;
        if !has_marker(&store)? {
            store.create(
                &Path::from(MARKER),
                serde_json::to_vec(&Marker { format_version: FORMAT_VERSION })?,
            )?;
        }
        Ok(Self::of(store))
    }

    fn of(store: Store) -> Self {
        Self { store, is_dry: false, job: Arc::default() }
    }

    /// Opens a lake that exists, and writes nothing.
    pub fn open_if_exists(location: &str) -> Result<Option<Self>> {
        Ok(match Store::open(location, false)? {
            Some(store) if has_marker(&store)? => Some(Self::of(store)),
            _ => None,
        })
    }

    pub fn open(location: &str) -> Result<Self> {
        Self::open_if_exists(location)?.with_context(|| {
            format!("there is no lake at `{location}`; choose one with --lake, or make one with `endolake demo`, `endolake run` or `endolake eval --name`")
        })
    }

    /// The same lake for a dry run: it reuses artifacts, moves no name, and fails with [`OutOfDate`] otherwise.
    pub fn dry(self) -> Self {
        Self { is_dry: true, ..self }
    }

    /// For stages that do costly work before they call [`Self::build`].
    pub fn ensure_writable(&self) -> Result<()> {
        if self.is_dry { Err(OutOfDate.into()) } else { Ok(()) }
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
        let mut draft = Draft::new(&self.store, job.clone(), format!("data/{}/{id}", recipe.kind));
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
}

fn has_marker(store: &Store) -> Result<bool> {
    let Some(bytes) = block_on(store.get(&Path::from(MARKER)))? else { return Ok(false) };
    let Marker { format_version } =
        serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", store.address(MARKER)))?;
    ensure!(
        format_version <= FORMAT_VERSION,
        "the lake {} has format version {format_version}, and this endolake reads up to {FORMAT_VERSION}; upgrade endolake",
        store.root
    );
    Ok(true)
}

fn manifest_path(id: &str) -> Path {
    Path::from(format!("{MANIFESTS}/{id}.json"))
}
