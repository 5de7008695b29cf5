//! The files of an artifact that is being made. Nothing sees them until its manifest is written.

use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::artifact::{Artifact, StoredFile};
use super::job::Job;
use super::schema::{self, ColumnType, Table};
use super::store::Store;
use crate::progress;
use crate::runtime::block_on;

const PART_BYTES: usize = 16 << 20;
/// Bounds the memory of writers and readers, however wide the rows are.
const ROW_GROUP_BYTES: usize = 16 << 20;
const ROWS_PER_BATCH: usize = 16_384;

pub struct Draft {
    store: Store,
    folder: String,
    /// Keeps two jobs that make the same artifact out of each other's files.
    job: Arc<Job>,
    pub(super) files: Vec<StoredFile>,
}

impl Draft {
    pub(super) fn new(store: &Store, job: Arc<Job>, folder: String) -> Self {
        Self { store: store.clone(), folder, job, files: Vec::new() }
    }

    /// Starts a table, to be written a batch at a time and then finished.
    pub fn table(&mut self, name: &str) -> Result<TableWriter<'_>> {
        Ok(TableWriter { table: schema::table(name)?, draft: self, writer: None })
    }

    pub fn write_batches(&mut self, table: &str, batches: &[RecordBatch]) -> Result<()> {
        let mut writer = self.table(table)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()
    }

    /// Writes a table from values whose fields are its columns.
    pub fn write_rows(&mut self, table: &str, rows: &[impl Serialize]) -> Result<()> {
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

    fn upload(&self, file_name: &str) -> Upload {
        Upload {
            store: self.store.clone(),
            path: Path::from(format!("{}/{}", self.folder, self.job.file_name(file_name))),
            hasher: Sha256::new(),
            bytes: 0,
            pending: Vec::new(),
            multipart: None,
        }
    }
}

#[must_use = "a table is stored by `finish`"]
pub struct TableWriter<'a> {
    draft: &'a mut Draft,
    table: &'static Table,
    /// Opened by the first batch, which settles the size of vectors.
    writer: Option<ArrowWriter<Upload>>,
}

impl TableWriter<'_> {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let name = self.table.name;
        let batch =
            self.table.conform(batch).with_context(|| format!("rows do not fit the table `{name}`"))?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => {
                let upload = self.draft.upload(&format!("{name}.parquet"));
                unopened.insert(ArrowWriter::try_new(upload, batch.schema(), Some(properties(self.table)))?)
            }
        };
        Ok(writer.write(&batch)?)
    }

    pub fn write_rows(&mut self, rows: &[impl Serialize]) -> Result<()> {
        let table = self.table;
        for rows in rows.chunks(ROWS_PER_BATCH) {
            let builder = arrow::json::ReaderBuilder::new(table.arrow_schema()).with_strict_mode(true);
            let mut decoder = builder.build_decoder()?;
            decoder.serialize(rows)?;
            if let Some(batch) =
                decoder.flush().with_context(|| format!("rows do not fit the table `{}`", table.name))?
            {
                self.write(&batch)?;
            }
        }
        Ok(())
    }

    /// A table without rows leaves no file.
    pub fn finish(self) -> Result<()> {
        if let Some(mut writer) = self.writer {
            writer.flush()?;
            let rows = writer.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum();
            self.draft.files.push(writer.into_inner()?.finish(self.table.name, Some(rows))?);
        }
        Ok(())
    }
}

fn properties(table: &Table) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    // Scores and features hardly repeat, so a dictionary of them only costs time.
    for column in &table.columns {
        let path: &[&str] = match column.kind {
            ColumnType::F32 | ColumnType::F64 => &[&column.name],
            ColumnType::F32List | ColumnType::F64List | ColumnType::Vector => &[&column.name, "list", "item"],
            _ => continue,
        };
        let path = ColumnPath::new(path.iter().map(|part| part.to_string()).collect());
        properties = properties.set_column_dictionary_enabled(path, false);
    }
    properties.build()
}

/// One request for a small file, parts for a large one.
struct Upload {
    store: Store,
    path: Path,
    hasher: Sha256,
    bytes: u64,
    pending: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    async fn send_part(&mut self, part: Vec<u8>) -> object_store::Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            unstarted => unstarted.insert(self.store.objects.put_multipart(&self.path).await?),
        };
        multipart.put_part(part.into()).await
    }

    async fn send_rest(&mut self) -> object_store::Result<()> {
        let rest = mem::take(&mut self.pending);
        match &mut self.multipart {
            None => self.store.objects.put(&self.path, rest.into()).await?,
            Some(multipart) => {
                multipart.put_part(rest.into()).await?;
                multipart.complete().await?
            }
        };
        self.multipart = None;
        Ok(())
    }

    fn finish(mut self, name: &str, rows: Option<u64>) -> Result<StoredFile> {
        block_on(self.send_rest())
            .with_context(|| format!("cannot write {}", self.store.address(&self.path)))?;
        self.store.sync(&self.path)?;
        Ok(StoredFile {
            name: name.to_owned(),
            path: self.path.to_string(),
            bytes: self.bytes,
            sha256: format!("{:x}", self.hasher.finalize_reset()),
            rows,
        })
    }
}

impl Drop for Upload {
    /// A bucket charges for the parts of an upload that is neither completed nor aborted.
    fn drop(&mut self) {
        if let Some(multipart) = &mut self.multipart {
            block_on(multipart.abort()).ok();
        }
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.bytes += bytes.len() as u64;
        self.pending.extend_from_slice(bytes);
        // Some stores want every part but the last to be of one size.
        while self.pending.len() > PART_BYTES {
            let rest = self.pending.split_off(PART_BYTES);
            let part = mem::replace(&mut self.pending, rest);
            block_on(self.send_part(part))
                .with_context(|| format!("cannot write {}", self.store.address(&self.path)))
                .map_err(|error| io::Error::other(progress::describe(&error)))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
