//! Where a lake's bytes are: a folder or an S3 prefix behind `object_store`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use endolake_io::runtime::block_on;
use endolake_io::s3;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checksum::{with_checksum, without_checksum};

pub struct Listed {
    /// From the lake's root.
    pub path: String,
    pub bytes: u64,
    pub modified: DateTime<Utc>,
}

#[derive(Clone, Debug)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// The absolute path or URL, without a closing slash.
    pub root: String,
    /// `None` in a bucket.
    pub folder: Option<PathBuf>,
}

impl Store {
    /// `None` when `location` is a folder that does not exist.
    pub fn open(location: &str) -> Result<Option<Self>> {
        if let Some((bucket, prefix)) = s3::parse(location) {
            let objects = Arc::new(PrefixStore::new(s3::bucket(bucket)?, Path::parse(prefix)?));
            let root = format!("s3://{bucket}/{prefix}").trim_end_matches('/').to_owned();
            return Ok(Some(Self { objects, root, folder: None }));
        }
        if let Some((scheme, _)) = location.split_once("://") {
            bail!("a lake is a folder or an s3:// prefix, not a {scheme}:// address");
        }
        let folder = match fs::canonicalize(location) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            folder => folder.with_context(|| format!("cannot open the lake `{location}`"))?,
        };
        ensure!(folder.is_dir(), "the lake `{location}` is a file, not a folder");
        Ok(Some(Self {
            objects: Arc::new(LocalFileSystem::new_with_prefix(&folder)?),
            root: folder.display().to_string(),
            folder: Some(folder),
        }))
    }

    pub fn is_remote(&self) -> bool {
        self.folder.is_none()
    }

    pub fn address(&self, path: impl std::fmt::Display) -> String {
        format!("{}/{path}", self.root)
    }

    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        match async { self.objects.get(path).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            bytes => Ok(Some(bytes.with_context(|| format!("cannot read {}", self.address(path)))?)),
        }
    }

    /// Reads what [`Self::create_record`] wrote.
    pub async fn get_record<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        let record = self.get(path).await?.map(|bytes| without_checksum(&bytes));
        record.transpose().with_context(|| {
            format!("{} is damaged; `endolake verify --repair` sets it aside", self.address(path))
        })
    }

    pub fn put(&self, path: &Path, bytes: impl Into<Bytes>) -> Result<()> {
        let written = block_on(self.objects.put(path, bytes.into().into()));
        written.map(drop).with_context(|| format!("cannot write {}", self.address(path)))
    }

    /// Writes JSON with a checksum, as [`Self::create`] does.
    pub fn create_record(&self, path: &Path, value: &impl Serialize) -> Result<bool> {
        self.create(path, with_checksum(value)?)
    }

    /// Writes the file whole and to disk, unless it exists. Returns whether it was written.
    pub fn create(&self, path: &Path, bytes: Vec<u8>) -> Result<bool> {
        if self.is_remote() {
            return self.create_object(path, bytes.into());
        }
        // The content reaches the disk before the name does, so that a power cut leaves no empty file.
        let partial = Path::parse(format!("{path}.{:08x}.partial", rand::random::<u32>()))?;
        self.put(&partial, bytes)?;
        self.sync_entries(&partial, 1)?;
        let written = block_on(self.objects.copy_if_not_exists(&partial, path));
        self.delete(partial.as_ref())?;
        match written {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            written => {
                written.with_context(|| format!("cannot write {}", self.address(path)))?;
                self.sync(path).map(|()| true)
            }
        }
    }

    /// "It exists" may be the answer to a repeat of our own write, so the object is read back.
    fn create_object(&self, path: &Path, bytes: Bytes) -> Result<bool> {
        let cannot_write = || format!("cannot write {}", self.address(path));
        match block_on(self.objects.put_opts(path, bytes.clone().into(), PutMode::Create.into())) {
            Err(object_store::Error::AlreadyExists { .. }) => {
                let found =
                    block_on(self.get(path))?.context("the store says that it exists, and does not have it");
                Ok(found.with_context(cannot_write)? == bytes)
            }
            written => written.map(|_| true).with_context(cannot_write),
        }
    }

    /// Every file under a folder of the lake, half-written ones included.
    pub fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let cannot_list = || format!("cannot list {}", self.address(prefix));
        let Some(folder) = &self.folder else {
            let objects = self.objects.list(Some(&Path::from(prefix))).map_ok(|object| Listed {
                path: object.location.to_string(),
                bytes: object.size,
                modified: object.last_modified,
            });
            return block_on(objects.try_collect()).with_context(cannot_list);
        };
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(folder.join(prefix)).follow_links(true) {
            let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                // A running job has removed it, or the folder is not there yet.
                Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => {
                    continue;
                }
                found => found.with_context(cannot_list)?,
            };
            if metadata.is_file() {
                let path = entry.path().strip_prefix(folder)?.to_string_lossy().replace('\\', "/");
                files.push(Listed { path, bytes: metadata.len(), modified: metadata.modified()?.into() });
            }
        }
        Ok(files)
    }

    /// A file that is gone already is no error.
    pub fn delete(&self, path: &str) -> Result<()> {
        let deleted = match &self.folder {
            // object_store refuses the names of its own half-written files.
            Some(folder) => match fs::remove_file(folder.join(path)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                deleted => deleted.map_err(anyhow::Error::from),
            },
            None => match block_on(self.objects.delete(&Path::parse(path)?)) {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                deleted => deleted.map_err(anyhow::Error::from),
            },
        };
        deleted.with_context(|| format!("cannot remove {}", self.address(path)))
    }

    /// The local store leaves its writes in the page cache, where a power cut would lose them.
    pub fn sync(&self, path: &Path) -> Result<()> {
        self.sync_entries(path, usize::MAX)
    }

    /// The file, then the folders that lead to it.
    fn sync_entries(&self, path: &Path, count: usize) -> Result<()> {
        // Windows cannot sync through a read-only handle, nor open a folder.
        let Some(folder) = self.folder.as_ref().filter(|_| cfg!(unix)) else {
            return Ok(());
        };
        let file = folder.join(path.as_ref());
        for entry in file.ancestors().take_while(|entry| entry.starts_with(folder)).take(count) {
            File::open(entry)
                .and_then(|entry| entry.sync_all())
                .with_context(|| format!("cannot write {} to disk", entry.display()))?;
        }
        Ok(())
    }
}
