//! The files under a folder or a prefix.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use object_store::path::Path as ObjectPath;
use object_store::{ObjectMeta, ObjectStore};

use super::{Location, Stamp, file_stamp, object_stamp};
use crate::file_types::is_litter;
use crate::runtime::block_on;
use crate::s3;

/// A file under a folder or prefix.
pub struct Entry {
    /// Relative to the folder, with forward slashes.
    pub path: String,
    pub location: Location,
    pub stamp: Stamp,
}

impl Location {
    /// The files under a folder or prefix, sorted and without system litter. `None` when this is no folder.
    pub fn list(&self) -> Result<Option<Vec<Entry>>> {
        let entries = match self {
            Self::Local(path) if path.is_dir() => list_folder(path),
            Self::S3 { bucket, key } => match list_prefix(bucket, key) {
                Ok(entries) if entries.is_empty() => return Ok(None),
                // A reader may be allowed to get an object and not to list the bucket.
                Err(_) if self.stamp().is_ok() => return Ok(None),
                entries => entries,
            },
            _ => return Ok(None),
        };
        let mut entries = entries.with_context(|| self.cannot_read())?;
        entries.retain(|entry| !is_litter(&entry.path));
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Some(entries))
    }

    /// The names of what lies directly in a folder or under a prefix. A file has none.
    pub fn children(&self) -> Result<Vec<String>> {
        let names = || -> Result<Vec<String>> {
            match self {
                Self::Local(path) if path.is_file() => Ok(Vec::new()),
                Self::Local(path) => fs::read_dir(path)?
                    .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                    .collect(),
                Self::S3 { bucket, key } => {
                    let found =
                        block_on(s3::bucket(bucket)?.list_with_delimiter(Some(&ObjectPath::parse(key)?)))?;
                    let files = found.objects.into_iter().map(|object| object.location);
                    Ok(files
                        .chain(found.common_prefixes)
                        .filter_map(|path| Some(path.filename()?.to_owned()))
                        .collect())
                }
                Self::Web(_) | Self::Stdin => bail!("only a folder or an s3:// prefix can be listed"),
            }
        };
        Ok(names().with_context(|| self.cannot_read())?.into_iter().filter(|name| !is_litter(name)).collect())
    }

    /// When a file was last written, or the newest file of a folder.
    pub fn modified(&self) -> Result<SystemTime> {
        if let Some(entries) = self.list()? {
            return Ok(entries
                .iter()
                .map(|entry| entry.stamp.modified)
                .max()
                .flatten()
                .unwrap_or(UNIX_EPOCH));
        }
        Ok(self.stamp()?.modified.unwrap_or(UNIX_EPOCH))
    }
}

fn list_folder(folder: &Path) -> Result<Vec<Entry>> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).into_iter();
    let mut entries = Vec::new();
    for item in walk.filter_entry(|item| !is_litter(&item.file_name().to_string_lossy())) {
        let (path, stamp) = match item {
            Ok(item) if item.file_type().is_file() => {
                (item.path().to_owned(), file_stamp(&item.metadata()?)?)
            }
            Ok(_) => continue,
            // A broken link is listed, so that reading it reports a missing file.
            Err(error) => match (error.path(), error.io_error().map(io::Error::kind)) {
                (Some(path), Some(io::ErrorKind::NotFound)) => (path.to_owned(), Stamp::default()),
                _ => return Err(error.into()),
            },
        };
        let relative = path.strip_prefix(folder)?.to_str();
        let relative =
            relative.with_context(|| format!("the name of {} is not Unicode; rename it", path.display()))?;
        entries.push(Entry { path: relative.replace('\\', "/"), location: Location::Local(path), stamp });
    }
    Ok(entries)
}

fn list_prefix(bucket: &str, key: &str) -> Result<Vec<Entry>> {
    let (store, prefix) = (s3::bucket(bucket)?, ObjectPath::parse(key)?);
    let objects: Vec<ObjectMeta> = block_on(async { store.list(Some(&prefix)).try_collect().await })?;
    let entry = |object: &ObjectMeta| {
        let key = object.location.to_string();
        let path = key.strip_prefix(prefix.as_ref())?.trim_start_matches('/').to_owned();
        let location = Location::S3 { bucket: bucket.to_owned(), key };
        (!path.is_empty()).then(|| Entry { path, location, stamp: object_stamp(object) })
    };
    Ok(objects.iter().filter_map(entry).collect())
}
