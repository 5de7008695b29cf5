//! Where a lake's bytes are: a folder or an S3 prefix behind `object_store`.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use crate::runtime::block_on;

/// Opens a bucket with the standard `AWS_*` variables.
pub fn open_bucket(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    let retry =
        RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    let store = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        // Only an endpoint that the user spelled with http:// is affected.
        .with_allow_http(true)
        .build()
        .with_context(|| format!("cannot open the bucket `{bucket}`"))?;
    Ok(Arc::new(store))
}

#[derive(Clone, Debug)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// The absolute path or URL, without a closing slash.
    pub root: String,
    folder: Option<PathBuf>,
}

impl Store {
    /// `None` when `location` is a folder that does not exist and is not to be created.
    pub fn open(location: &str, create: bool) -> Result<Option<Self>> {
        if let Some(rest) = location.strip_prefix("s3://") {
            let rest = rest.trim_end_matches('/');
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            ensure!(
                !bucket.contains(['@', ':']),
                "give S3 keys in the AWS_* variables, not in the lake's URL"
            );
            let objects = Arc::new(PrefixStore::new(open_bucket(bucket)?, Path::parse(prefix)?));
            return Ok(Some(Self { objects, root: format!("s3://{rest}"), folder: None }));
        }
        if let Some((scheme, _)) = location.split_once("://") {
            bail!("a lake is a folder or an s3:// prefix, not a {scheme}:// address");
        }
        if create {
            std::fs::create_dir_all(location)
                .with_context(|| format!("cannot create the lake `{location}`"))?;
        }
        let folder = match std::fs::canonicalize(location) {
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

    pub fn address(&self, path: &Path) -> String {
        format!("{}/{path}", self.root)
    }

    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        match async { self.objects.get(path).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            bytes => Ok(Some(bytes.with_context(|| format!("cannot read {}", self.address(path)))?)),
        }
    }

    pub async fn get_json<T: serde::de::DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        let parsed = self.get(path).await?.map(|bytes| serde_json::from_slice(&bytes));
        parsed.transpose().with_context(|| format!("{} is damaged", self.address(path)))
    }

    /// Writes the file whole, unless it exists. Returns whether it was written.
    pub fn create_json(&self, path: &Path, value: &impl serde::Serialize) -> Result<bool> {
        let bytes = serde_json::to_vec_pretty(value)?;
        match block_on(self.objects.put_opts(path, bytes.into(), PutMode::Create.into())) {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            written => {
                written.with_context(|| format!("cannot write {}", self.address(path)))?;
                self.sync(path)?;
                Ok(true)
            }
        }
    }

    /// The local store leaves its writes in the page cache, where a power cut would lose them.
    pub fn sync(&self, path: &Path) -> Result<()> {
        // Windows cannot sync through a read-only handle, nor open a folder.
        let Some(folder) = self.folder.as_ref().filter(|_| cfg!(unix)) else {
            return Ok(());
        };
        let file = folder.join(path.as_ref());
        for entry in file.ancestors().take_while(|entry| entry.starts_with(folder)) {
            File::open(entry)
                .and_then(|entry| entry.sync_all())
                .with_context(|| format!("cannot write {} to disk", entry.display()))?;
        }
        Ok(())
    }
}
