//! Where a user's file is: on disk, in S3, on the web or on standard input.

mod blocks;
mod listing;
mod reading;
mod writing;

use std::convert::Infallible;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use object_store::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::blocks::ObjectReader;
pub use self::listing::Entry;
pub use self::reading::Opened;
use crate::s3;

/// Printing or serialising a location leaves out a URL's password and query, which may be credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Location {
    Local(PathBuf),
    S3 { bucket: String, key: String },
    Web(String),
    Stdin,
}

/// Changes when a file does, and is known without reading it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    /// The ETag or the time of modification.
    pub version: String,
    pub modified: Option<SystemTime>,
}

impl Location {
    pub fn parse(text: &str) -> Self {
        if let Some((bucket, key)) = s3::parse(text) {
            return Self::S3 { bucket: bucket.to_owned(), key: key.to_owned() };
        }
        match text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            Some("https" | "http") => Self::Web(text.to_owned()),
            _ if text == "-" => Self::Stdin,
            _ => Self::Local(text.into()),
        }
    }

    /// Makes a relative local path start at `base`, and `~/` at the home folder.
    pub fn resolve(&mut self, base: &Self) {
        let Self::Local(path) = self else { return };
        let from_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
        if matches!(base, Self::S3 { .. }) && from_home.is_none() && path.is_relative() {
            *self = base.join(&path.to_string_lossy());
            return;
        }
        let base = if let Self::Local(base) = base { base } else { Path::new("") };
        let resolved = from_home.map_or_else(|| base.join(&*path), |(rest, home)| home.join(rest));
        let with_slashes = base.join(path.to_string_lossy().replace('\\', "/"));
        *path = if !resolved.exists() && with_slashes.exists() { with_slashes } else { resolved };
    }

    /// What a relative path leads to from this folder or prefix.
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Local(folder) => Self::Local(folder.join(path)),
            Self::S3 { bucket, key } => {
                let mut parts = Vec::new();
                for part in key.split('/').chain(path.split(['/', '\\'])) {
                    match part {
                        "" | "." => {}
                        ".." => _ = parts.pop(),
                        _ => parts.push(part),
                    }
                }
                Self::S3 { bucket: bucket.clone(), key: parts.join("/") }
            }
            Self::Web(_) | Self::Stdin => Self::Local(path.into()),
        }
    }

    /// The folder or prefix that holds this file.
    pub fn parent(&self) -> Result<Self> {
        Ok(match self {
            Self::Local(path) => Self::Local(std::path::absolute(path)?.parent().unwrap_or(path).to_owned()),
            Self::S3 { .. } => self.join(".."),
            Self::Web(_) | Self::Stdin => Self::Local(std::env::current_dir()?),
        })
    }

    pub fn is_in_bucket(&self) -> bool {
        matches!(self, Self::S3 { .. })
    }

    /// The same file, whatever the working folder. A link to a file keeps its own name.
    pub fn absolute(&self) -> Result<Self> {
        let Self::Local(path) = self else { return Ok(self.clone()) };
        let absolute = || match (fs::metadata(path)?.is_dir(), path.parent().zip(path.file_name())) {
            (false, Some((folder, name))) => Ok(Path::new(".").join(folder).canonicalize()?.join(name)),
            _ => path.canonicalize(),
        };
        Ok(Self::Local(absolute().with_context(|| self.cannot_read())?))
    }

    pub fn file_name(&self) -> String {
        let text = self.to_string();
        text.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
    }

    fn cannot_read(&self) -> String {
        format!("cannot read {self}")
    }
}

fn file_stamp(metadata: &fs::Metadata) -> Result<Stamp> {
    let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(Stamp {
        size: metadata.len(),
        version: modified.as_nanos().to_string(),
        modified: Some(UNIX_EPOCH + modified),
    })
}

pub fn object_stamp(object: &ObjectMeta) -> Stamp {
    Stamp {
        size: object.size,
        modified: Some(object.last_modified.into()),
        version: object.e_tag.clone().unwrap_or_else(|| object.last_modified.to_string()),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => write!(out, "{}", path.display()),
            Self::S3 { bucket, key } => write!(out, "s3://{}/{key}", without_user(bucket)),
            Self::Web(url) => {
                let (scheme, rest) = url.split_once("://").unwrap_or_default();
                let rest = rest.split(['?', '#']).next().unwrap_or_default();
                let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                write!(out, "{scheme}://{}{path}", without_user(host))
            }
            Self::Stdin => out.write_str("standard input"),
        }
    }
}

fn without_user(host: &str) -> &str {
    host.rsplit('@').next().unwrap_or(host)
}

impl fmt::Debug for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl FromStr for Location {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::parse(text))
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?))
    }
}
