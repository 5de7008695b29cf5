//! Reads an artifact's files back, a row group at a time.

use std::ops::Range;
use std::sync::Arc;
use std::{iter, mem};

use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use bytes::Bytes;
use endolake_io::hash::sha256;
use endolake_io::runtime::{CONCURRENT_REQUESTS, block_on};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use object_store::ObjectStore;
use object_store::path::Path;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::de::DeserializeOwned;

use super::Lake;
use super::artifact::{Artifact, StoredFile};
use super::checked::REPAIR_ADVICE;

const ROWS_PER_BATCH: usize = 4096;
/// One request for a small file costs less than several for its parts.
const READ_WHOLE_BYTES: u64 = 2 << 20;
const FOOTER_GUESS_BYTES: usize = 64 << 10;

impl Lake {
    /// Streams a table in its stored order. `columns` picks some of its columns; empty means all.
    pub fn read_batches<'a>(
        &'a self,
        artifact: &'a Artifact,
        table: &'a str,
        columns: &'a [&'a str],
    ) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
        self.read_batches_in(artifact, table, columns, 0..u64::MAX)
    }

    /// The same for some of the rows, which count from 0 through all of the table's files.
    pub fn read_batches_in<'a>(
        &'a self,
        artifact: &'a Artifact,
        table: &'a str,
        columns: &'a [&'a str],
        rows: Range<u64>,
    ) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
        let wanted = artifact.files_of(table).scan(0, move |start, file| {
            let first = mem::replace(start, *start + file.rows.unwrap_or(0));
            Some((file, overlap(&rows, first..*start)))
        });
        let wanted = wanted.filter(|(_, rows)| !rows.is_empty());
        let open = move |(file, rows)| async move { (file, self.open_parquet(file, columns, rows).await) };
        let mut files = stream::iter(wanted).map(open).buffered(CONCURRENT_REQUESTS);
        iter::from_fn(move || block_on(files.next())).flat_map(move |(file, opened)| {
            let mut opened = Some(opened);
            let batches = iter::from_fn(move || match opened.take()? {
                Ok(mut stream) => {
                    let batch = block_on(stream.next())?;
                    opened = batch.is_ok().then_some(Ok(stream));
                    Some(batch.map_err(Into::into))
                }
                Err(error) => Some(Err(error)),
            });
            batches.map(|batch| batch.with_context(|| format!("cannot read {}", self.address(file))))
        })
    }

    /// Streams a table as values whose fields are its columns.
    pub fn rows<'a, T: DeserializeOwned + 'a>(
        &'a self,
        artifact: &'a Artifact,
        table: &'a str,
    ) -> impl Iterator<Item = Result<T>> + 'a {
        self.rows_in(artifact, table, 0..u64::MAX)
    }

    /// The same for some of the rows.
    pub fn rows_in<'a, T: DeserializeOwned + 'a>(
        &'a self,
        artifact: &'a Artifact,
        table: &'a str,
        rows: Range<u64>,
    ) -> impl Iterator<Item = Result<T>> + 'a {
        self.read_batches_in(artifact, table, &[], rows).flat_map(|batch| {
            match batch.and_then(|batch| to_rows(&batch)) {
                Ok(rows) => rows.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    pub fn read_rows<T: DeserializeOwned>(&self, artifact: &Artifact, table: &str) -> Result<Vec<T>> {
        self.rows(artifact, table).collect()
    }

    pub fn read_blob(&self, artifact: &Artifact, name: &str) -> Result<Bytes> {
        let file = artifact.files_of(name).next();
        let file =
            file.with_context(|| format!("{} {} has no file `{name}`", artifact.recipe.kind, artifact.id))?;
        block_on(self.read_whole(file))
    }

    async fn read_whole(&self, file: &StoredFile) -> Result<Bytes> {
        let bytes = self.store.get(&Path::parse(&file.path)?).await?;
        let bytes = bytes.with_context(|| format!("{} is missing; {REPAIR_ADVICE}", self.address(file)))?;
        ensure!(sha256(&bytes) == file.sha256, "{} is damaged; {REPAIR_ADVICE}", self.address(file));
        Ok(bytes)
    }

    async fn open_parquet(
        &self,
        file: &StoredFile,
        columns: &[&str],
        rows: Range<u64>,
    ) -> Result<ParquetRecordBatchStream<Reader>> {
        let whole = match file.bytes <= READ_WHOLE_BYTES {
            true => Some(self.read_whole(file).await?),
            false => self.store.ensure_whole(&file.path, &file.sha256).await.map(|()| None)?,
        };
        let path = Path::parse(&file.path)?;
        let reader = Reader { objects: self.store.objects.clone(), path, size: file.bytes, whole };
        let builder = ParquetRecordBatchStreamBuilder::new(reader).await?;
        let fields = builder.schema().fields().iter().enumerate();
        let wanted =
            fields.filter(|(_, field)| columns.is_empty() || columns.contains(&field.name().as_str()));
        let mask = ProjectionMask::roots(builder.parquet_schema(), wanted.map(|(index, _)| index));
        let (row_groups, selection) = select_rows(builder.metadata(), &[rows]);
        let builder = builder.with_row_groups(row_groups).with_row_selection(selection);
        Ok(builder.with_projection(mask).with_batch_size(ROWS_PER_BATCH).build()?)
    }
}

/// Those of `wanted` that lie in `part`, counted from the start of `part`.
fn overlap(wanted: &Range<u64>, part: Range<u64>) -> Range<u64> {
    let inside = |row: u64| row.clamp(part.start, part.end) - part.start;
    inside(wanted.start)..inside(wanted.end)
}

/// The row groups of a Parquet file that hold some rows, and where the rows lie in those. `rows` are in order.
pub fn select_rows(metadata: &ParquetMetaData, rows: &[Range<u64>]) -> (Vec<usize>, RowSelection) {
    let (mut row_groups, mut ranges, mut start, mut taken) = (Vec::new(), Vec::new(), 0, 0);
    for (index, group) in metadata.row_groups().iter().enumerate() {
        let (end, before) = (start + group.num_rows() as u64, ranges.len());
        let inside = rows.iter().map(|rows| overlap(rows, start..end)).filter(|rows| !rows.is_empty());
        ranges.extend(inside.map(|rows| taken + rows.start as usize..taken + rows.end as usize));
        if ranges.len() > before {
            row_groups.push(index);
            taken += group.num_rows() as usize;
        }
        start = end;
    }
    (row_groups, RowSelection::from_consecutive_ranges(ranges.into_iter(), taken))
}

/// Turns a batch into values whose fields are its columns.
pub fn to_rows<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}

struct Reader {
    objects: Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
    whole: Option<Bytes>,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut parts| parts.remove(0)).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move {
            let Some(whole) = &self.whole else {
                let parts = self.objects.get_ranges(&self.path, &ranges).await;
                return parts.map_err(|error| ParquetError::External(error.into()));
            };
            Ok(ranges.iter().map(|range| whole.slice(range.start as usize..range.end as usize)).collect())
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.size;
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS_BYTES));
        reader.load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}
