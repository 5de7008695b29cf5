//! Parquet: row groups in parallel, and repeated texts never spelled out.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Float64Type, Int32Type, Int64Type, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::ChunkReader;
use rayon::prelude::*;

use super::column::{Growing, trim};
use super::{Column, NO_INTEGER, Table};
use crate::ingest::limits;
use crate::ingest::shield::shielded;
use crate::scored::{ABSENT, Coded};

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
        batches
            .map(|batch| batch?.columns().iter().map(to_column).collect())
            .collect::<Result<Vec<Vec<Column>>>>()
    };
    let mut columns: Vec<Growing> = plain.iter().map(|_| Growing::default()).collect();
    // A few row groups at a time, so that the table is never in memory twice.
    for indices in Vec::from_iter(0..row_groups.len()).chunks(rayon::current_num_threads()) {
        let batches = indices.par_iter().map(|&index| shielded(|| read_row_group(index)));
        let mut parts: Vec<Vec<Column>> = plain.iter().map(|_| Vec::new()).collect();
        for batch in batches.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            parts.iter_mut().zip(batch).for_each(|(parts, column)| parts.push(column));
        }
        let append = |(column, parts): (&mut Growing, Vec<Column>)| {
            parts.into_iter().for_each(|part| column.append(part, rows))
        };
        columns.par_iter_mut().zip(parts).for_each(append);
    }
    let columns: Vec<Column> = columns.into_iter().map(Growing::finish).collect();
    ensure!(columns.iter().all(|column| column.len() == rows), "it is damaged: rows are missing");
    Ok(Table::new(plain.iter().map(|index| fields[*index].name().clone()).collect(), columns, Vec::new()))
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
            .with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
        _ => Field::clone(field),
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    Ok(ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?)
}

fn to_column(array: &ArrayRef) -> Result<Column> {
    let cast = |kind| cast_with_options(array, &kind, &CastOptions { safe: false, ..Default::default() });
    Ok(match array.data_type() {
        DataType::Dictionary(..) => {
            let array = array.as_dictionary::<Int32Type>();
            let values =
                array.values().as_string::<i32>().iter().map(|value| value.unwrap_or_default().to_owned());
            let codes =
                with_nulls(array, array.keys().values().iter().map(|key| *key as u32).collect(), ABSENT);
            let coded = Coded { values: values.collect(), codes };
            Column::Coded(coded.map(|value| Some(trim(value).to_owned()).filter(|value| !value.is_empty())))
        }
        DataType::Boolean => {
            let codes =
                with_nulls(array, array.as_boolean().values().iter().map(u32::from).collect(), ABSENT);
            Column::Coded(Coded { values: vec!["false".to_owned(), "true".to_owned()], codes })
        }
        kind if kind.is_floating() => {
            let values = cast(DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec();
            Column::Floats(with_nulls(array, values, f64::NAN))
        }
        // The largest unsigned ids do not fit, and stay text.
        kind if kind.is_integer() && *kind != DataType::UInt64 => {
            let values = cast(DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec();
            Column::Integers(with_nulls(array, values, NO_INTEGER))
        }
        _ => Column::Text(
            cast(DataType::Utf8)?.as_string::<i32>().iter().map(Option::unwrap_or_default).collect(),
        ),
    })
}

fn with_nulls<T: Copy>(array: &dyn Array, mut values: Vec<T>, null: T) -> Vec<T> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        values.iter_mut().zip(nulls).filter(|(_, is_valid)| !is_valid).for_each(|(value, _)| *value = null);
    }
    values
}
