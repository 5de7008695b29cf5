//! The files of an artifact that is being made. Nothing sees them until its manifest is written.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use object_store::path::Path;

use crate::job::Job;
use crate::schema::Tables;
use crate::store::Store;
use crate::upload::{PART_BYTES, Upload};
use crate::{Artifact, StoredFile};

pub struct Draft {
    store: Store,
    pub(crate) tables: &'static Tables,
    folder: String,
    /// Keeps two jobs that make the same artifact out of each other's files.
    job: Arc<Job>,
    pub(crate) files: Vec<StoredFile>,
}

impl Draft {
    pub(crate) fn new(store: Store, tables: &'static Tables, job: Arc<Job>, folder: String) -> Self {
        Self { store, tables, folder, job, files: Vec::new() }
    }

    /// Stores a file that is not a table, such as `model.safetensors`.
    pub fn write_blob(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.upload(name);
        bytes.chunks(PART_BYTES).try_for_each(|part| upload.write_all(part))?;
        self.files.push(upload.finish(name, None)?);
        Ok(())
    }

    /// Makes the files of another artifact part of this one, without copying them.
    pub fn include(&mut self, part: &Artifact) {
        self.files.extend_from_slice(&part.files);
    }

    pub(crate) fn upload(&self, file_name: &str) -> Upload {
        Upload::new(
            self.store.clone(),
            Path::from(format!("{}/{}", self.folder, self.job.file_name(file_name))),
        )
    }
}
