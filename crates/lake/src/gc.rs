//! Finds the files that no artifact holds and no running job may yet commit.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use chrono::Utc;
use rayon::prelude::*;
use regex::Regex;
use serde::Serialize;

use super::Lake;
use super::job::{self, LEASE};
use super::layout::{MANIFESTS, NAMES};
use super::store::Listed;

/// The lake may share its folder with other things, so only files that are named like ours count.
static OF_A_JOB: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:data/[a-z]+/(?<artifact>[0-9a-f]{24})|jobs)/(?<job>[0-9a-f]{12})(?:-\d+-[^/]+|\.lease(?:#\d+)?)$")
        .expect("the pattern is valid")
});
static HALF_WRITTEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\.json\.[0-9a-f]{8}\.partial(?:#\d+)?$").expect("the pattern is valid"));

#[derive(Serialize)]
pub struct Leftover {
    pub path: String,
    pub bytes: u64,
}

pub struct Garbage {
    pub files: Vec<Leftover>,
    /// Jobs that hold a lease, whose files are left alone.
    pub running_jobs: usize,
}

impl Lake {
    pub fn garbage(&self) -> Result<Garbage> {
        let is_old = |file: &Listed| (Utc::now() - file.modified).to_std().is_ok_and(|age| age > LEASE);
        // In this order: a job that wrote a listed file either still has its lease, or has written its manifests.
        let mut files = self.store.list("data")?;
        files.extend(self.store.list(job::FOLDER)?);
        let leases = self.store.list(job::FOLDER)?;
        let running: HashSet<&str> = (leases.iter().filter(|lease| !is_old(lease)))
            .filter_map(|lease| lease.path.strip_suffix(".lease")?.rsplit('/').next())
            .collect();
        let ids = self.artifact_ids()?;
        let paths_of = |id: &String| {
            Ok(self.stored(id)?.into_iter().flat_map(|artifact| artifact.files).map(|file| file.path))
        };
        let held: Vec<_> = self.in_parallel(|| ids.par_iter().map(paths_of).collect::<Result<_>>())?;
        let held: HashSet<String> = held.into_iter().flatten().collect();
        // What is left of a damaged artifact stays until it has been made again.
        let mut awaited = self.set_aside_ids()?;
        awaited.retain(|id| !ids.contains(id));

        files.retain(|file| {
            OF_A_JOB.captures(&file.path).is_some_and(|parts| {
                let is_awaited = parts.name("artifact").is_some_and(|id| awaited.contains(id.as_str()));
                !held.contains(&file.path) && !running.contains(&parts["job"]) && !is_awaited
            })
        });
        for folder in [MANIFESTS, NAMES] {
            let records = self.store.list(folder)?.into_iter();
            files.extend(records.filter(|file| HALF_WRITTEN.is_match(&file.path) && is_old(file)));
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let files = files.into_iter().map(|Listed { path, bytes, .. }| Leftover { path, bytes });
        Ok(Garbage { files: files.collect(), running_jobs: running.len() })
    }

    pub fn remove(&self, garbage: &Garbage) -> Result<()> {
        self.in_parallel(|| garbage.files.par_iter().try_for_each(|file| self.store.delete(&file.path)))
    }
}
