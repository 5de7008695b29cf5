//! Writes a file or an object, whole or not at all.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail};
use object_store::buffered::BufWriter;
use object_store::path::Path as ObjectPath;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::Location;
use crate::runtime::block_on;
use crate::{TempFolder, private, s3};

const UPLOAD_PART_BYTES: u64 = 8 << 20;

impl Location {
    /// Replaces the file with what `fill` writes, whole or not at all. A new file is private, and one that is
    /// replaced keeps its mode.
    pub fn write(&self, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let write = || match self {
            // Such as /dev/stdout, which must not be replaced even where it leads to a file.
            Self::Local(path)
                if (path.starts_with("/dev") && path.is_symlink()) || (path.exists() && !path.is_file()) =>
            {
                fill(&mut File::create(path)?)
            }
            Self::Local(path) => {
                let path = &fs::canonicalize(path).unwrap_or_else(|_| path.clone());
                let folder = Path::new(".").join(path.parent().unwrap_or(path));
                fs::create_dir_all(&folder)?;
                let temporary = TempFolder::new_in(&folder)?;
                let partial = temporary.path().join("partial");
                let mut file = if private::is_sharing() {
                    File::create_new(&partial)
                } else {
                    private::create_file(&partial)
                }?;
                fill(&mut file)?;
                if path.exists() {
                    private::copy_access(path, &file)?;
                }
                Ok(fs::rename(partial, path)?)
            }
            Self::S3 { bucket, key } => {
                let mut file = tempfile::tempfile()?;
                fill(&mut file)?;
                upload(file, bucket, key)
            }
            Self::Web(_) | Self::Stdin => bail!("only a file or an s3:// object can be written"),
        };
        write().with_context(|| format!("cannot write {self}"))
    }
}

fn upload(mut file: File, bucket: &str, key: &str) -> Result<()> {
    let (store, key) = (s3::bucket(bucket)?, ObjectPath::parse(key)?);
    let (mut upload, mut hasher) = (BufWriter::new(store.clone(), key.clone()), Sha256::new());
    file.rewind()?;
    loop {
        let mut part = Vec::new();
        if Read::by_ref(&mut file).take(UPLOAD_PART_BYTES).read_to_end(&mut part)? == 0 {
            let sha256 = format!("{:x}", hasher.finalize());
            return s3::settle_upload(block_on(upload.shutdown()), &*store, &key, &sha256);
        }
        hasher.update(&part);
        block_on(upload.put(part.into()))?;
    }
}
