//! Parquet: row groups in parallel, and repeated texts never spelled out.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use endolake_frames::part_frames;
use endolake_io::{catch_panic, limits, memory};
use endolake_lake::select_rows;
use indicatif::HumanCount;
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::reader::ChunkReader;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::builder::TableBuilder;
use super::table::{ODD_INDEX, Table};
use super::wanted::Wanted;

/// Real tables take a byte for every few cells. A run of one value takes next to none.
const CELLS_A_BYTE: u64 = 20;
/// Any ratio is fine for this many.
const FEW_CELLS: u64 = 1 << 27;
/// A dictionary is spelled out a batch at a time when it is stored, which only long texts make costly.
const LONG_TEXT_BYTES: i64 = 1024;

/// What the files of a table take and hold, by their footers.
#[derive(Default)]
pub struct Unpacked {
    file_bytes: u64,
    cells: u64,
    text_bytes: u64,
}

impl Unpacked {
    /// Refuses a small file that would fill the memory. `share` is that of its rows which are read.
    fn add(
        &mut self,
        file_bytes: u64,
        metadata: &ArrowReaderMetadata,
        columns: &[usize],
        share: f64,
    ) -> Result<()> {
        let mut needed = 0_u64;
        for (leaf, chunk) in
            metadata.metadata().row_groups().iter().flat_map(|group| group.columns().iter().enumerate())
        {
            let column = metadata.parquet_schema().get_column_root_idx(leaf);
            if columns.binary_search(&column).is_err() {
                continue;
            }
            let is_spelled_out =
                !matches!(metadata.schema().field(column).data_type(), DataType::Dictionary(..));
            let is_counted = |bytes: &i64| is_spelled_out || bytes / LONG_TEXT_BYTES > chunk.num_values();
            let text = chunk.unencoded_byte_array_data_bytes().filter(is_counted).unwrap_or(0);
            let (cells, bytes) = (chunk.num_values() as u64, text.max(chunk.uncompressed_size()) as u64);
            self.cells = self.cells.saturating_add(cells);
            self.text_bytes = self.text_bytes.saturating_add(bytes);
            needed = needed.saturating_add(bytes.max(cells.saturating_mul(size_of::<f64>() as u64)));
        }
        self.file_bytes += file_bytes;
        ensure!(
            self.cells.saturating_sub(FEW_CELLS) / CELLS_A_BYTE <= self.file_bytes,
            "it unpacks to {} cells, over {CELLS_A_BYTE} for each of its bytes, which is the limit",
            HumanCount(self.cells)
        );
        let of_share = |bytes: u64| (bytes as f64 * share) as u64;
        limits::check_size(of_share(self.text_bytes), limits::TABLE_BYTES)?;
        // Once for the batches, and once for the columns that are made of them.
        memory::ensure_room(of_share(needed).saturating_mul(2))
            .with_context(|| format!("it unpacks to {} cells", HumanCount(self.cells)))
    }
}

/// Some of a file's rows, and perhaps only some of its columns.
#[derive(Clone, Copy)]
pub struct Excerpt<'a> {
    /// In order.
    pub rows: &'a [Range<u64>],
    pub headers: Option<&'a [String]>,
}

/// The counts of a file's rows and columns.
pub fn shape(file: &impl ChunkReader) -> Result<[u64; 2]> {
    let metadata = catch_panic(|| {
        Ok(ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?)
    })?;
    Ok([row_count(&metadata) as u64, metadata.schema().fields().len() as u64])
}

fn row_count(metadata: &ArrowReaderMetadata) -> usize {
    metadata
        .metadata()
        .row_groups()
        .iter()
        .fold(0, |rows, group| rows.saturating_add(group.num_rows() as usize))
}

/// Each row group gets a reader of its own from `open`, since readers of one file share a position.
pub fn read<R: ChunkReader + 'static>(
    open: impl Fn() -> Result<R> + Sync,
    wanted: Wanted,
    excerpt: Option<Excerpt>,
    unpacked: &mut Unpacked,
) -> Result<Table> {
    let metadata = catch_panic(|| load_metadata(&open()?))?;
    let (fields, mut read_columns) = (metadata.schema().fields(), columns_to_read(metadata.schema(), wanted));
    if let Some(headers) = excerpt.and_then(|excerpt| excerpt.headers) {
        // The first one stays in any case, for the count of rows.
        let first = read_columns.first().copied();
        read_columns.retain(|&index| Some(index) == first || headers.contains(fields[index].name()));
    }
    let all_rows = row_count(&metadata);
    let ranges =
        excerpt.map_or_else(|| iter::once(0..all_rows as u64).collect(), |excerpt| excerpt.rows.to_vec());
    let rows: usize = ranges.iter().map(|rows| (rows.end - rows.start) as usize).sum();
    limits::check_shape(rows, read_columns.len())?;
    catch_panic(|| {
        unpacked.add(open()?.len(), &metadata, &read_columns, rows as f64 / all_rows.max(1) as f64)
    })?;
    let (row_groups, mut selection) = catch_panic(|| Ok(select_rows(metadata.metadata(), &ranges)))?;
    let row_groups = row_groups
        .into_iter()
        .map(|index| (index, selection.split_off(metadata.metadata().row_group(index).num_rows() as usize)))
        .collect_vec();
    let read_row_group = |(index, selection): &(usize, RowSelection)| {
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(open()?, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), read_columns.iter().copied()))
            .with_row_groups(vec![*index])
            .with_row_selection(selection.clone())
            .with_batch_size(1 << 16)
            .build()?;
        Ok(batches.collect::<Result<Vec<RecordBatch>, _>>()?)
    };
    let mut table = TableBuilder::new(
        read_columns.iter().map(|&index| (fields[index].name().clone(), fields[index].data_type().clone())),
    );
    // A damaged file may claim far more rows than it has.
    table.reserve(if excerpt.is_some() { rows.min(2 * part_frames()) } else { 0 });
    for row_groups in row_groups.chunks(rayon::current_num_threads()) {
        let batches = row_groups.par_iter().map(|group| catch_panic(|| read_row_group(group)));
        table.append(&batches.collect::<Result<Vec<_>>>()?.concat())?;
    }
    let places = || ranges.iter().cloned().flatten();
    let is_numbered = excerpt.is_some_and(|excerpt| excerpt.headers.is_none());
    let mut table =
        table.finish(if is_numbered { places().map(|row| row as u32 + 1).collect() } else { Vec::new() });
    ensure!(table.columns.iter().all(|column| column.len() == rows), "it is damaged: rows are missing");
    for RangeIndex { name, start, stop, step } in range_indexes(&metadata) {
        let Some(name) = name else {
            table.disorder = table.disorder.or(((start, step) != (0, 1)).then_some(ODD_INDEX));
            continue;
        };
        let numbers = places().map(|row| start.saturating_add((row as i64).saturating_mul(step)));
        // A tool that has filtered the rows since may have kept the note, which then tells nothing.
        let is_current = start
            .checked_add(step.saturating_mul(all_rows as i64))
            .is_some_and(|end| end.abs_diff(stop) < step.unsigned_abs());
        let with_it: Vec<&str> = [&name].into_iter().chain(&table.headers).map(String::as_str).collect();
        let known = |names| wanted.names.count_known(names);
        let is_new = known(&with_it) == known(&with_it[..1]) + known(&with_it[1..]);
        if is_current && is_new && !table.headers.contains(&name) {
            table.push_column(&name, Arc::new(Int64Array::from_iter_values(numbers)));
        }
    }
    Ok(table)
}

/// Embedded images are not read, nor are lists, unless they hold the only scores or labels.
fn columns_to_read(schema: &Schema, wanted: Wanted) -> Vec<usize> {
    let is_plain = |kind: &DataType| !kind.is_nested() && !kind.is_binary() && !kind.is_null();
    let plain = schema.fields().iter().filter(|field| is_plain(field.data_type()));
    let plain: Vec<&str> = plain.map(|field| field.name().as_str()).collect();
    let is_read = |field: &Field| match field.data_type() {
        DataType::List(item) => is_plain(item.data_type()) && wanted.names.wants_lists(field.name(), &plain),
        kind => is_plain(kind),
    };
    (0..schema.fields().len()).filter(|index| is_read(schema.field(*index))).collect()
}

/// pandas stores an index that counts evenly as a note, and not as a column.
#[derive(Deserialize)]
struct RangeIndex {
    name: Option<String>,
    start: i64,
    stop: i64,
    step: i64,
}

fn range_indexes(metadata: &ArrowReaderMetadata) -> Vec<RangeIndex> {
    let notes = metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let notes = notes
        .filter(|note| note.key == "pandas")
        .filter_map(|note| note.value.as_deref()?.parse::<Value>().ok());
    let indexes = notes.filter_map(|note| note.get("index_columns")?.as_array().cloned()).flatten();
    indexes.filter_map(|index| serde_json::from_value(index).ok()).collect()
}

/// Asks for a dictionary where a text column takes so little room that it must be stored as one.
fn load_metadata(file: &impl ChunkReader) -> Result<ArrowReaderMetadata> {
    let stored = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let is_repetitive = |name: &str| {
        let chunks = stored.metadata().row_groups().iter().flat_map(|group| group.columns());
        let mut chunks = chunks.filter(|chunk| chunk.column_descr().name() == name);
        chunks.all(|chunk| chunk.uncompressed_size() / 3 < chunk.num_values())
    };
    limits::check_shape(0, stored.schema().fields().len())?;
    // Parquet has no type for a duration, so only Arrow's note tells it from a number.
    let noted = ArrowReaderMetadata::try_new(stored.metadata().clone(), ArrowReaderOptions::new()).ok();
    let duration = |name: &str| {
        let field = noted.as_ref()?.schema().field_with_name(name).ok()?;
        matches!(field.data_type(), DataType::Duration(_)).then(|| field.clone())
    };
    let fields = stored.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Int64 => duration(field.name()).unwrap_or_else(|| Field::clone(field)),
        DataType::Utf8 if is_repetitive(field.name()) => Field::clone(field)
            .with_data_type(DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into())),
        _ => Field::clone(field),
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    Ok(ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?)
}
