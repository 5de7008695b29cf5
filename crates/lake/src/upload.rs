//! A file on its way into the store, with its checksum.

use std::io::{self, Write};
use std::mem;

use anyhow::{Context, Result};
use endolake_io::runtime::block_on;
use endolake_io::{describe_error, s3};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use sha2::{Digest, Sha256};

use crate::artifact::StoredFile;
use crate::store::Store;

pub const PART_BYTES: usize = 16 << 20;

/// One request for a small file, parts for a large one.
pub struct Upload {
    store: Store,
    path: Path,
    hasher: Sha256,
    bytes: u64,
    pending: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub fn new(store: Store, path: Path) -> Self {
        Self { store, path, hasher: Sha256::new(), bytes: 0, pending: Vec::new(), multipart: None }
    }

    async fn send_part(&mut self, part: Vec<u8>) -> object_store::Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            unstarted => unstarted.insert(self.store.objects.put_multipart(&self.path).await?),
        };
        multipart.put_part(part.into()).await
    }

    fn send_rest(&mut self, sha256: &str) -> Result<()> {
        let rest = mem::take(&mut self.pending);
        match &mut self.multipart {
            None => _ = block_on(self.store.objects.put(&self.path, rest.into()))?,
            Some(multipart) => {
                block_on(async { multipart.put_part(rest.into()).await })?;
                s3::settle_upload(block_on(multipart.complete()), &*self.store.objects, &self.path, sha256)?;
            }
        }
        self.multipart = None;
        Ok(())
    }

    pub fn finish(mut self, name: &str, rows: Option<u64>) -> Result<StoredFile> {
        let sha256 = format!("{:x}", self.hasher.finalize_reset());
        self.send_rest(&sha256)
            .with_context(|| format!("cannot write {}", self.store.address(&self.path)))?;
        self.store.sync(&self.path)?;
        Ok(StoredFile { name: name.to_owned(), path: self.path.to_string(), bytes: self.bytes, sha256, rows })
    }
}

impl Drop for Upload {
    /// A bucket charges for the parts of an upload that is neither completed nor aborted.
    fn drop(&mut self) {
        if let Some(multipart) = &mut self.multipart {
            block_on(multipart.abort()).ok();
        }
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Some stores want every part but the last to be of one size.
        if self.pending.len() == PART_BYTES && !bytes.is_empty() {
            let part = mem::take(&mut self.pending);
            block_on(self.send_part(part))
                .with_context(|| format!("cannot write {}", self.store.address(&self.path)))
                .map_err(|error| io::Error::other(describe_error(&error)))?;
        }
        let taken = &bytes[..bytes.len().min(PART_BYTES - self.pending.len())];
        self.hasher.update(taken);
        self.bytes += taken.len() as u64;
        self.pending.extend_from_slice(taken);
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
