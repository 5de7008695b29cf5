//! The files of an artifact that is being made. Nothing sees them until its manifest is written.

use std::io::Write;

use anyhow::{Context, Result};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::schema::Tables;
use crate::store::Store;
use crate::upload::Upload;
use crate::{Artifact, StoredFile};

pub struct Draft {
    store: Store,
    pub(crate) tables: &'static Tables,
    folder: String,
    /// Starts each file's name, so that `gc` spares the files while the job lives.
    job_id: String,
    pub(crate) files: Vec<StoredFile>,
}

/// Lets other threads and machines write files of an artifact. Its own draft then adopts those that count.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedDraft {
    lake: String,
    folder: String,
    job_id: String,
}

impl SharedDraft {
    /// Returns what `write` does, and the files that it wrote.
    pub fn write<T>(
        &self,
        tables: &'static Tables,
        write: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<(T, Vec<StoredFile>)> {
        let store =
            Store::open(&self.lake)?.with_context(|| format!("there is no lake at `{}`", self.lake))?;
        let mut draft = Draft::new(store, tables, self.job_id.clone(), self.folder.clone());
        Ok((write(&mut draft)?, draft.files))
    }
}

impl Draft {
    pub(crate) fn new(store: Store, tables: &'static Tables, job_id: String, folder: String) -> Self {
        Self { store, tables, folder, job_id, files: Vec::new() }
    }

    /// Stores a file that is not a table, such as `model.safetensors`.
    pub fn write_blob(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.stream_blob(name, |out| Ok(out.write_all(bytes)?)).map(drop)
    }

    /// As [`Draft::write_blob`], without holding the file in memory. Returns its checksum.
    pub fn stream_blob(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<String> {
        let mut upload = self.upload(name);
        write(&mut upload)?;
        let file = upload.finish(name, None)?;
        self.files.push(file.clone());
        Ok(file.sha256)
    }

    /// Makes the files of another artifact part of this one, without copying them.
    pub fn include(&mut self, part: &Artifact) {
        self.files.extend_from_slice(&part.files);
    }

    pub fn share(&self) -> SharedDraft {
        SharedDraft {
            lake: self.store.root.clone(),
            folder: self.folder.clone(),
            job_id: self.job_id.clone(),
        }
    }

    pub fn adopt(&mut self, files: Vec<StoredFile>) {
        self.files.extend(files);
    }

    /// The number is random, since several machines may write for one job, and one may repeat another's work.
    pub(crate) fn upload(&self, file_name: &str) -> Upload {
        let path = format!("{}/{}-{}-{file_name}", self.folder, self.job_id, rand::random::<u64>());
        Upload::new(self.store.clone(), Path::from(path))
    }
}
