//! Checks batches against their table, and writes them as Parquet.

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use rayon::prelude::*;
use serde::Serialize;

use crate::Draft;
use crate::schema::{ColumnType, Table};
use crate::upload::Upload;

/// Bounds the memory of writers and readers, however wide the rows are.
const ROW_GROUP_BYTES: usize = 16 << 20;
const ROWS_PER_BATCH: usize = 16_384;

#[must_use = "a table is stored by `finish`"]
pub struct TableWriter<'a> {
    draft: &'a mut Draft,
    table: &'static Table,
    /// Opened by the first batch, which settles the size of vectors.
    writer: Option<ArrowWriter<Upload>>,
}

impl<'a> TableWriter<'a> {
    pub(crate) fn new(table: &'static Table, draft: &'a mut Draft) -> Self {
        Self { draft, table, writer: None }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = checked(self.table, batch)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => {
                let upload = self.draft.upload(&format!("{}.parquet", self.table.name));
                unopened.insert(ArrowWriter::try_new(upload, batch.schema(), Some(properties(self.table)))?)
            }
        };
        Ok(writer.write(&batch)?)
    }

    /// Writes values whose fields are the table's columns, a batch at a time.
    pub fn write_rows(&mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let (table, mut rows) = (self.table, rows.into_iter());
        loop {
            let builder = arrow::json::ReaderBuilder::new(table.arrow_schema()).with_strict_mode(true);
            let mut decoder = builder.build_decoder()?;
            decoder.serialize(&rows.by_ref().take(ROWS_PER_BATCH).collect::<Vec<_>>())?;
            match decoder.flush().with_context(|| format!("rows do not fit the table `{}`", table.name))? {
                Some(batch) => self.write(&batch)?,
                None => return Ok(()),
            }
        }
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

impl Draft {
    /// Writes a large table on all cores. Each of `parts` is a row group, whose batches `batches_of` makes.
    pub fn write_in_parallel<P: Sync, B: Iterator<Item = Result<RecordBatch>>>(
        &mut self,
        name: &str,
        parts: &[P],
        batches_of: impl Fn(&P) -> B + Sync,
    ) -> Result<()> {
        let table = self.table(name)?.table;
        let upload = self.upload(&format!("{name}.parquet"));
        let writer = ArrowWriter::try_new(upload, table.arrow_schema(), Some(properties(table)))?;
        let (mut file, encoders) = writer.into_serialized_writer()?;
        let numbered: Vec<_> = parts.iter().enumerate().collect();
        // A few at a time, so that the table is never in memory whole.
        for parts in numbered.chunks(4 * rayon::current_num_threads()) {
            let encode =
                |&(index, part): &(usize, &P)| encode_row_group(table, &encoders, index, batches_of(part));
            for columns in parts.par_iter().map(encode).collect::<Result<Vec<_>>>()? {
                let mut row_group = file.next_row_group()?;
                columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut row_group))?;
                row_group.close()?;
            }
        }
        let rows = file.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum();
        self.files.push(file.into_inner()?.finish(name, Some(rows))?);
        Ok(())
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
}

fn encode_row_group(
    table: &Table,
    encoders: &ArrowRowGroupWriterFactory,
    index: usize,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Vec<ArrowColumnChunk>> {
    let mut encoders = encoders.create_column_writers(index)?;
    for batch in batches {
        let batch = checked(table, &batch?)?;
        let mut leaves = Vec::new();
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            leaves.extend(compute_leaves(field, column)?);
        }
        encoders.iter_mut().zip(&leaves).try_for_each(|(encoder, leaf)| encoder.write(leaf))?;
    }
    Ok(encoders.into_iter().map(|encoder| encoder.close()).collect::<Result<_, _>>()?)
}

fn checked(table: &Table, batch: &RecordBatch) -> Result<RecordBatch> {
    table.conform(batch).with_context(|| format!("rows do not fit the table `{}`", table.name))
}

/// Keys, numbers and features hardly repeat, so a dictionary of them would only cost time.
fn properties(table: &Table) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    for column in &table.columns {
        let name = column.name.as_str();
        let (path, encoding): (&[&str], _) = match column.kind {
            ColumnType::Text if table.key == [name] => (&[name], Encoding::DELTA_BYTE_ARRAY),
            ColumnType::I64 => (&[name], Encoding::DELTA_BINARY_PACKED),
            ColumnType::F32 | ColumnType::F64 => (&[name], Encoding::PLAIN),
            ColumnType::F32List | ColumnType::F64List | ColumnType::Vector => {
                (&[name, "list", "item"], Encoding::PLAIN)
            }
            _ => continue,
        };
        let path = ColumnPath::new(path.iter().map(|part| part.to_string()).collect());
        properties =
            properties.set_column_dictionary_enabled(path.clone(), false).set_column_encoding(path, encoding);
    }
    properties.build()
}
