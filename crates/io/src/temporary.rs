//! Private temporary folders that do not outlive their process for long, however it ends.
//!
//! ```text
//! .endolake-tmp-XXXXXX/lock     locked while its process lives; the Python package keeps the same layout
//! .endolake-tmp-XXXXXX/files/   the data
//! ```

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, io, mem};

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};

use crate::private;

const PREFIX: &str = ".endolake-tmp-";
const LOCK: &str = "lock";
const FILES: &str = "files";

/// The roots of this process's folders.
fn in_use() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static IN_USE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removed when it is dropped, on a signal, or after a kill by the next process that uses the same parent folder.
#[derive(Debug)]
pub struct TempFolder {
    root: PathBuf,
    files: PathBuf,
    lock: Option<File>,
}

impl TempFolder {
    /// In the system's folder for temporary files.
    pub fn new() -> Result<Self> {
        Self::new_in(&env::temp_dir())
    }

    pub fn new_in(parent: &Path) -> Result<Self> {
        Self::sweep(parent);
        let create = || {
            let name = format!("{PREFIX}{}", Alphanumeric.sample_string(&mut rand::rng(), 16));
            let root = std::path::absolute(parent)?.join(name);
            let mut folder = Self { files: root.join(FILES), root, lock: None };
            // Held throughout, so that a signal's clean-up never meets a folder that is half made.
            let mut in_use = in_use();
            in_use.insert(folder.root.clone());
            private::create_folder(&folder.root)?;
            folder.lock = take_lock(&folder.root)?;
            fs::create_dir(&folder.files)?;
            io::Result::Ok(folder)
        };
        create().with_context(|| format!("cannot create a temporary folder in {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        &self.files
    }

    /// Removes the folders that this user's killed processes left in `parent`. A process looks only once.
    pub fn sweep(parent: &Path) {
        static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        if !SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(parent.to_owned()) {
            return;
        }
        for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_own_temp_folder) {
            let lock = File::options().write(true).open(entry.path().join(LOCK));
            if lock.is_ok_and(|lock| lock.try_lock().is_ok()) {
                remove(&entry.path());
            }
        }
    }

    /// Removes every folder of a process that is about to end. No thread can make another one afterwards.
    pub(crate) fn remove_all() {
        let in_use = in_use();
        for root in in_use.iter() {
            // Other threads still write. A plain file in the folder's place keeps them from making it again.
            if fs::rename(root.join(FILES), root.join("removed")).is_ok() {
                File::create(root.join(FILES)).ok();
                fs::remove_dir_all(root.join("removed")).ok();
            }
        }
        in_use.iter().for_each(|root| remove(root));
        mem::forget(in_use);
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.files).ok();
        // On NFS, an open file would keep its folder from being removed.
        self.lock = None;
        remove(&self.root);
        in_use().remove(&self.root);
    }
}

/// The file gets its name only once it is locked, so a sweep never takes a new folder for an abandoned one.
/// On a file system without locks it never does, and the folder is never swept.
fn take_lock(root: &Path) -> io::Result<Option<File>> {
    let unnamed = root.join("new-lock");
    let lock = File::create(&unnamed)?;
    if lock.try_lock().is_err() {
        return Ok(None);
    }
    fs::rename(unnamed, root.join(LOCK)).map(|()| Some(lock))
}

/// The data goes first. If the removal is cut off, the lock is then still there for the next sweep.
fn remove(root: &Path) {
    fs::remove_dir_all(root.join(FILES)).ok();
    fs::remove_dir_all(root).ok();
}

fn is_own_temp_folder(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
        && entry.metadata().is_ok_and(|metadata| {
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::uid(&metadata) != rustix::process::geteuid().as_raw() {
                return false;
            }
            metadata.is_dir()
        })
}
