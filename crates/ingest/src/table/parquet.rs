//! Parquet: row groups in parallel, and repeated texts never spelled out.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use endolake_io::{limits, shielded};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::ChunkReader;
use rayon::prelude::*;

use super::Table;
use super::builder::TableBuilder;

/// Each row group gets a reader of its own from `open`, since readers of one file share a position.
pub fn read<R: ChunkReader + 'static>(open: impl Fn() -> Result<R> + Sync) -> Result<Table> {
    let metadata = shielded(|| load_metadata(&open()?))?;
    let fields = metadata.schema().fields();
    // Lists, such as features, and embedded images are not read.
    let is_plain = |kind: &DataType| !kind.is_nested() && !kind.is_binary() && !kind.is_null();
    let plain: Vec<usize> = (0..fields.len()).filter(|index| is_plain(fields[*index].data_type())).collect();
    let row_groups = metadata.metadata().row_groups();
    let rows = row_groups.iter().fold(0usize, |rows, group| rows.saturating_add(group.num_rows() as usize));
    limits::check_shape(rows, plain.len())?;

    let read_row_group = |index| {
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(open()?, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), plain.iter().copied()))
            .with_row_groups(vec![index])
            .with_batch_size(1 << 16)
            .build()?;
        Ok(batches.collect::<Result<Vec<RecordBatch>, _>>()?)
    };
    let mut table = TableBuilder::new(
        plain.iter().map(|&index| (fields[index].name().clone(), fields[index].data_type().clone())),
    );
    for indices in Vec::from_iter(0..row_groups.len()).chunks(rayon::current_num_threads()) {
        let batches = indices.par_iter().map(|&index| shielded(|| read_row_group(index)));
        table.append(&batches.collect::<Result<Vec<_>>>()?.concat())?;
    }
    let table = table.finish(Vec::new());
    ensure!(table.columns.iter().all(|column| column.len() == rows), "it is damaged: rows are missing");
    Ok(table)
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
    let fields = stored.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 if is_repetitive(field.name()) => Field::clone(field)
            .with_data_type(DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into())),
        _ => Field::clone(field),
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    Ok(ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?)
}
