//! Reads the columns of a query's result by name.

use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};

pub fn column<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    batch.column_by_name(name).with_context(|| format!("the column `{name}` is missing"))
}

pub fn float_column(batch: &RecordBatch, name: &str) -> Result<Float64Array> {
    Ok(cast(column(batch, name)?, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}

pub fn floats<const N: usize>(batch: &RecordBatch, names: [&str; N]) -> Result<[Float64Array; N]> {
    each(names, |name| float_column(batch, name))
}

/// Columns of counts, indices or flags, none of them NULL.
pub fn counts<const N: usize>(batch: &RecordBatch, names: [&str; N]) -> Result<[Vec<usize>; N]> {
    each(names, |name| {
        let integers = cast(column(batch, name)?, &DataType::Int64)?;
        let integers = integers.as_primitive::<Int64Type>().values();
        Ok(integers.iter().map(|&integer| integer as usize).collect())
    })
}

/// Columns of whole numbers, none of them NULL.
pub fn integers<const N: usize>(batch: &RecordBatch, names: [&str; N]) -> Result<[Vec<i64>; N]> {
    each(names, |name| {
        Ok(cast(column(batch, name)?, &DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec())
    })
}

pub fn texts(batch: &RecordBatch, name: &str) -> Result<StringArray> {
    Ok(cast(column(batch, name)?, &DataType::Utf8)?.as_string().clone())
}

/// The same rows with another array in one column.
pub fn with_column(batch: &RecordBatch, name: &str, array: ArrayRef) -> Result<RecordBatch> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.map(|(field, column)| {
        (field.name(), if field.name() == name { &array } else { column }.clone(), field.is_nullable())
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

pub fn optional(floats: &Float64Array, row: usize) -> Option<f64> {
    floats.is_valid(row).then(|| floats.value(row))
}

fn each<T, const N: usize>(names: [&str; N], read: impl Fn(&str) -> Result<T>) -> Result<[T; N]> {
    let columns = names.into_iter().map(read).collect::<Result<Vec<T>>>()?;
    columns.try_into().ok().context("one column is read for each name")
}
