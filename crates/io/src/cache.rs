//! The user's cache. It holds unpacked archives and copies of videos, so its folders are private.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{path_variable, private};

const SECTIONS: [&str; 3] = ["archives", "downloads", "hub"];

/// One of the cache's sections, which is created if need be.
///
/// The sections are private rather than the root, since `ENDOLAKE_CACHE` may name a folder that has other uses.
pub fn folder(section: &str) -> Result<PathBuf> {
    let root = root()?;
    let folder = root.join(section);
    let prepare = || {
        private::create_folder(&root)?;
        private::create_folder(&folder)?;
        private::close_to_others(&folder)
    };
    prepare().with_context(|| {
        format!(
            "cannot keep a private cache in {}; set ENDOLAKE_CACHE to a folder of your own",
            root.display()
        )
    })?;
    Ok(folder)
}

/// Closes the sections that earlier releases left open, as far as they are this user's.
pub fn close_to_others() {
    for root in root().iter() {
        SECTIONS.iter().for_each(|section| _ = private::close_to_others(&root.join(section)));
    }
}

/// `ENDOLAKE_CACHE`, or else the platform's folder for a user's caches.
fn root() -> Result<PathBuf> {
    if let Some(folder) = path_variable("ENDOLAKE_CACHE") {
        return Ok(std::path::absolute(folder)?);
    }
    let caches = if cfg!(windows) {
        path_variable("LOCALAPPDATA")
    } else if cfg!(target_os = "macos") {
        env::home_dir().map(|home| home.join("Library/Caches"))
    } else {
        path_variable("XDG_CACHE_HOME").or_else(|| env::home_dir().map(|home| home.join(".cache")))
    };
    Ok(caches.context("there is no home folder for the cache; set ENDOLAKE_CACHE")?.join("endolake"))
}
