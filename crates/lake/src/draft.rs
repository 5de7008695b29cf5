//! The files of an artifact that is being made. Nothing sees them until its manifest is written.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use object_store::path::Path;
use serde::Serialize;

use crate::job::Job;
use crate::schema::Tables;
use crate::store::Store;
use crate::table_writer::TableWriter;
use crate::upload::{PART_BYTES, Upload};
use crate::{Artifact, Lake, StoredFile};

pub struct Draft {
    store: Store,
    tables: &'static Tables,
    folder: String,
    /// Keeps two jobs that make the same artifact out of each other's files.
    job: Arc<Job>,
    pub(crate) files: Vec<StoredFile>,
}

impl Draft {
    pub(crate) fn new(lake: &Lake, job: Arc<Job>, folder: String) -> Self {
        Self { store: lake.store.clone(), tables: lake.tables, folder, job, files: Vec::new() }
    }

    /// Starts a table, to be written a batch at a time and then finished.
    pub fn table(&mut self, name: &str) -> Result<TableWriter<'_>> {
        Ok(TableWriter::new(self.tables.get(name)?, self))
    }

    pub fn write_batches(&mut self, table: &str, batches: &[RecordBatch]) -> Result<()> {
        let mut writer = self.table(table)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()
    }

    /// Writes a table from values whose fields are its columns.
    pub fn write_rows(&mut self, table: &str, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let mut writer = self.table(table)?;
        writer.write_rows(rows)?;
        writer.finish()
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
