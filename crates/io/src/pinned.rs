//! Notices that a file was replaced or written to while it was read, so that no result mixes two versions.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

pub const CHANGED: &str = "it changed while it was read; run again once it is whole";

/// A path, and the version of the file that was there when it was pinned.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PinnedFile {
    path: PathBuf,
    version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Version {
    size: u64,
    modified: Option<SystemTime>,
    /// The inode and the time of its last change, which tell apart even a copy that keeps size and time.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Version {
    /// `None` for a pipe or a device.
    fn of(metadata: &Metadata) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        metadata.is_file().then(|| Self {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

impl PinnedFile {
    /// A missing file is left for its reader to report.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { version: fs::metadata(&path).ok().as_ref().and_then(Version::of), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the pinned version, or fails.
    pub fn open(&self) -> Result<File> {
        let file = File::open(&self.path)?;
        ensure!(Version::of(&file.metadata()?) == self.version, CHANGED);
        Ok(file)
    }

    /// Call this after reading. A file that was only removed is still whole for a reader that has it open.
    pub fn check(&self) -> Result<()> {
        match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            metadata => ensure!(Version::of(&metadata?) == self.version, CHANGED),
        }
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_copy_with_the_same_size_and_time_is_another_version() {
        let folder = tempfile::tempdir().unwrap();
        let (path, copy) = (folder.path().join("a"), folder.path().join("b"));
        fs::write(&path, "old").unwrap();
        let pinned = PinnedFile::new(&path);
        assert!(pinned.open().is_ok() && pinned.check().is_ok());

        fs::write(&copy, "new").unwrap();
        File::open(&copy).unwrap().set_modified(fs::metadata(&path).unwrap().modified().unwrap()).unwrap();
        fs::rename(&copy, &path).unwrap();
        assert!(pinned.open().is_err() && pinned.check().is_err());
    }
}
