//! Reads a file from its start, or fetches a copy. Its size is known first, so that a limit holds before anything is loaded.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path as ObjectPath;

use super::{Location, Stamp, file_stamp, object_stamp};
use crate::runtime::block_on;
use crate::{PinnedFile, describe_error, download, limits, memory, pinned, s3};

pub struct Opened {
    /// `None` for a pipe, and where a web server does not say.
    pub size: Option<u64>,
    pub reader: Box<dyn Read>,
}

impl Location {
    pub fn open(&self) -> Result<Opened> {
        let open = || -> Result<Opened> {
            Ok(match self {
                Self::Local(path) => {
                    let file = File::open(path)?;
                    let size = Some(file.metadata()?).filter(|file| file.is_file()).map(|file| file.len());
                    Opened { size, reader: Box::new(file) }
                }
                Self::S3 { bucket, key } => open_object(bucket, key)?,
                Self::Web(url) => {
                    let reply = download::get(url)?;
                    Opened { size: reply.content_length(), reader: Box::new(reply) }
                }
                Self::Stdin => Opened { size: None, reader: Box::new(io::stdin()) },
            })
        };
        open().with_context(|| self.cannot_read())
    }

    /// The whole file, of at most `limit` bytes.
    pub fn read(&self, limit: u64) -> Result<Vec<u8>> {
        self.read_unchanged(|| {
            let Opened { size, reader } = self.open()?;
            let read = || {
                limits::check_size(size.unwrap_or(0), limit)?;
                memory::ensure_room(size.unwrap_or(0))?;
                let mut bytes = Vec::with_capacity(size.unwrap_or(0) as usize);
                reader.take(limit + 1).read_to_end(&mut bytes)?;
                limits::check_size(bytes.len() as u64, limit)?;
                anyhow::Ok(bytes)
            };
            read().with_context(|| self.cannot_read())
        })
    }

    /// Runs `read`, and fails if this file changed meanwhile. A bucket or a web server gives one version by itself.
    pub fn read_unchanged<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let Self::Local(path) = self else { return read() };
        let (pinned, result) = (PinnedFile::new(path), read());
        // A change also explains an error, so it is reported first.
        pinned.check().with_context(|| self.cannot_read())?;
        result
    }

    /// Runs `read` on files that belong together, and fails if any of them changed meanwhile.
    pub fn read_together<T>(files: &[Self], read: impl FnOnce() -> Result<T>) -> Result<T> {
        let version = |file: &Self| match file {
            Self::Local(path) => (Some(PinnedFile::new(path)), None),
            Self::S3 { .. } if files.len() > 1 => (None, file.stamp().ok()),
            _ => (None, None),
        };
        let (before, result): (Vec<_>, _) = (files.iter().map(version).collect(), read());
        for (file, before) in files.iter().zip(before) {
            ensure!(version(file) == before, "{}: {}", file.cannot_read(), pinned::CHANGED);
        }
        result
    }

    /// A location that may be stored: a URL with credentials gives way to its copy in the cache.
    pub fn without_secrets(&self) -> Result<Self> {
        Ok(match self {
            Self::Web(url) if *url != self.to_string() => Self::Local(self.local_copy()?),
            _ => self.clone(),
        })
    }

    /// A file on disk with the present content. A remote one is kept in the cache.
    pub fn local_copy(&self) -> Result<PathBuf> {
        match self {
            Self::Local(path) => Ok(path.clone()),
            Self::S3 { bucket, key } => {
                download::object(self, &*s3::bucket(bucket)?, &ObjectPath::parse(key)?)
            }
            Self::Web(url) => download::refresh(url),
            Self::Stdin => bail!("only a table can be read from standard input"),
        }
        .with_context(|| self.cannot_read())
    }

    pub fn stamp(&self) -> Result<Stamp> {
        let stamp = || match self {
            Self::S3 { bucket, key } => {
                Ok(object_stamp(&s3::head(&*s3::bucket(bucket)?, &ObjectPath::parse(key)?)?))
            }
            _ => file_stamp(&fs::metadata(self.local_copy()?)?),
        };
        stamp().with_context(|| self.cannot_read())
    }
}

fn open_object(bucket: &str, key: &str) -> Result<Opened> {
    let store = s3::bucket(bucket)?;
    let object = block_on(store.get(&ObjectPath::parse(key)?))?;
    let size = Some(object.meta.size);
    if object.meta.size <= s3::RANGE_BYTES {
        return Ok(Opened { size, reader: Box::new(Cursor::new(block_on(object.bytes())?)) });
    }
    let parts = s3::parts(store, object.meta, 0);
    Ok(Opened { size, reader: Box::new(PartReader { parts, part: Cursor::default() }) })
}

struct PartReader<I> {
    parts: I,
    part: Cursor<Bytes>,
}

impl<I: Iterator<Item = Result<Bytes>>> Read for PartReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64
            && let Some(part) = self.parts.next()
        {
            self.part = Cursor::new(part.map_err(|error| io::Error::other(describe_error(&error)))?);
        }
        self.part.read(buffer)
    }
}
