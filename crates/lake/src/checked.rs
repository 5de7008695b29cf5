//! Checks a table's file against its checksum before any part of it is read.
//!
//! Parquet is read by column, and the checksum is of the whole file. So the file is hashed first, once in a process.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use endolake_io::describe_error;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use sha2::{Digest, Sha256};

use crate::store::Store;

pub const REPAIR_ADVICE: &str = "`endolake verify --repair` lets the next run make it again";

/// A file's address, its expected checksum, and on a disk its time of modification.
type Version = (String, String, Option<SystemTime>);

impl Store {
    /// What is wrong with a file, as in "is missing". `progress` is told the size of each part that is read.
    pub async fn problem_of(
        &self,
        path: &str,
        sha256: &str,
        progress: impl Fn(u64),
    ) -> Result<Option<&'static str>> {
        let mut chunks = match self.objects.get(&Path::parse(path)?).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(Some("is missing")),
            found => found?,
        };
        let mut hasher = Sha256::new();
        match &mut chunks.payload {
            // object_store would hand a local file over in 8 KiB parts, each through another thread.
            object_store::GetResultPayload::File(file, _) => {
                progress(std::io::copy(&mut std::io::BufReader::with_capacity(1 << 18, file), &mut hasher)?)
            }
            object_store::GetResultPayload::Stream(chunks) => {
                while let Some(chunk) = chunks.try_next().await? {
                    hasher.update(&chunk);
                    progress(chunk.len() as u64);
                }
            }
        }
        Ok((format!("{:x}", hasher.finalize()) != sha256).then_some("has another checksum"))
    }

    pub async fn ensure_whole(&self, path: &str, sha256: &str) -> Result<()> {
        /// Each file has its own lock, so that the tasks that share one wait for a single check.
        static IS_WHOLE: LazyLock<Mutex<HashMap<Version, Arc<futures::lock::Mutex<bool>>>>> =
            LazyLock::new(Mutex::default);
        let address = self.address(path);
        let on_disk = (!self.is_remote()).then(|| std::fs::metadata(&address).ok()?.modified().ok());
        let version = (address.clone(), sha256.to_owned(), on_disk.flatten());
        let entry = IS_WHOLE.lock().expect("the map does not panic").entry(version).or_default().clone();
        let mut is_whole = entry.lock().await;
        if !*is_whole {
            let problem = self.problem_of(path, sha256, drop).await;
            if let Some(problem) = problem.with_context(|| format!("cannot read {address}"))? {
                bail!("a table is damaged: {address} {problem}; {REPAIR_ADVICE}");
            }
            *is_whole = true;
        }
        Ok(())
    }
}

/// A lake's files for a query engine, which asks for each by [`CheckedFiles::path_of`]. They can only be read.
///
/// The checksum travels in the path, so the process that reads a file is the one that checks it, on a cluster too.
#[derive(Debug)]
pub struct CheckedFiles(Store);

impl CheckedFiles {
    /// `None` when there is no such folder.
    pub fn open(root: &str) -> Result<Option<Self>> {
        Ok(Store::open(root)?.map(Self))
    }

    pub fn path_of(path: &str, sha256: &str) -> String {
        format!("{sha256}/{path}")
    }

    /// The file's path in the lake, once it is known to be whole.
    async fn checked(&self, location: &Path) -> object_store::Result<Path> {
        let (sha256, path) = location.as_ref().split_once('/').ok_or_else(unsupported)?;
        self.0.ensure_whole(path, sha256).await.map_err(|error| object_store::Error::Generic {
            store: "lake",
            source: describe_error(&error).into(),
        })?;
        Ok(Path::parse(path)?)
    }
}

impl fmt::Display for CheckedFiles {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.root)
    }
}

fn unsupported() -> object_store::Error {
    object_store::Error::NotSupported { source: "a query only reads the files that a manifest lists".into() }
}

#[async_trait]
impl ObjectStore for CheckedFiles {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.0.objects.get_opts(&self.checked(location).await?, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> object_store::Result<Vec<Bytes>> {
        self.0.objects.get_ranges(&self.checked(location).await?, ranges).await
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> object_store::Result<PutResult> {
        Err(unsupported())
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        Err(unsupported())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> object_store::Result<()> {
        Err(unsupported())
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        stream::iter([Err(unsupported())]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        stream::iter([Err(unsupported())]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> object_store::Result<ListResult> {
        Err(unsupported())
    }
}
