//! Gathers a reader's Arrow batches into whole columns, so that a table is never in memory twice.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::array::{
    Array, ArrayRef, AsArray, Float64Builder, Int64Builder, LargeListArray, LargeStringBuilder, RecordBatch,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use endolake_frames::DictionaryBuilder;
use polars_core::prelude::DataFrame;
use rayon::prelude::*;

use super::cells::{append_dictionary, trim, unguarded};
use super::table::Table;

pub struct TableBuilder {
    headers: Vec<String>,
    columns: Vec<ColumnBuilder>,
}

enum ColumnBuilder {
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts(LargeStringBuilder),
    Dictionary(DictionaryBuilder<String>),
    Lists { items: Box<ColumnBuilder>, lengths: Vec<usize>, is_filled: Vec<bool> },
}

impl TableBuilder {
    /// From each column's header and the type that its batches will have.
    pub fn new(columns: impl IntoIterator<Item = (String, DataType)>) -> Self {
        let (headers, columns) =
            columns.into_iter().map(|(header, kind)| (header, ColumnBuilder::new(&kind))).unzip();
        Self { headers, columns }
    }

    /// Spares the columns of numbers the copies that growing takes. They must still be empty.
    pub fn reserve(&mut self, rows: usize) {
        for column in &mut self.columns {
            match column {
                ColumnBuilder::Integers(integers) => *integers = Int64Builder::with_capacity(rows),
                ColumnBuilder::Floats(floats) => *floats = Float64Builder::with_capacity(rows),
                ColumnBuilder::Dictionary(builder) => builder.codes.reserve(rows),
                ColumnBuilder::Texts(_) | ColumnBuilder::Lists { .. } => {}
            }
        }
    }

    pub fn of_texts(headers: Vec<String>) -> Self {
        Self::new(headers.into_iter().map(|header| (header, DataType::LargeUtf8)))
    }

    pub fn append(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let append = |(index, column): (usize, &mut ColumnBuilder)| {
            batches.iter().try_for_each(|batch| column.append(batch.column(index)))
        };
        self.columns.par_iter_mut().enumerate().try_for_each(append)
    }

    /// Appends a frame that polars has read as text.
    pub fn append_frame(&mut self, frame: &DataFrame) -> Result<()> {
        self.columns.par_iter_mut().zip(frame.columns()).try_for_each(|(column, cells)| {
            let ColumnBuilder::Texts(texts) = column else { bail!("a frame can only fill columns of text") };
            cells
                .str()?
                .iter()
                .for_each(|cell| texts.append_value(trim(unguarded(cell.unwrap_or_default()))));
            Ok(())
        })
    }

    /// `row_numbers` are those that an editor shows; empty when they simply count from 1.
    pub fn finish(self, row_numbers: Vec<u32>) -> Table {
        Table::new(self.headers, self.columns.into_iter().map(ColumnBuilder::finish).collect(), row_numbers)
    }
}

impl ColumnBuilder {
    fn new(kind: &DataType) -> Self {
        match kind {
            DataType::Dictionary(..) | DataType::Boolean => Self::Dictionary(DictionaryBuilder::default()),
            DataType::List(item) => {
                let items =
                    if *item.data_type() == DataType::Boolean { &DataType::Int64 } else { item.data_type() };
                Self::Lists { items: Box::new(Self::new(items)), lengths: Vec::new(), is_filled: Vec::new() }
            }
            _ if kind.is_floating() => Self::Floats(Float64Builder::with_capacity(0)),
            // The largest unsigned ids do not fit, and stay text.
            _ if kind.is_integer() && *kind != DataType::UInt64 => {
                Self::Integers(Int64Builder::with_capacity(0))
            }
            _ => Self::Texts(LargeStringBuilder::with_capacity(0, 0)),
        }
    }

    fn append(&mut self, array: &ArrayRef) -> Result<()> {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let cast = |kind| cast_with_options(array, &kind, &strictly);
        match self {
            Self::Integers(integers) => integers.append_array(cast(DataType::Int64)?.as_primitive()),
            Self::Floats(floats) => floats.append_array(cast(DataType::Float64)?.as_primitive()),
            Self::Texts(texts) => {
                let cells = cast(DataType::LargeUtf8)?;
                cells
                    .as_string::<i64>()
                    .iter()
                    .for_each(|cell| texts.append_value(trim(cell.unwrap_or_default())));
            }
            Self::Lists { items, lengths, is_filled } => {
                let lists = array.as_list::<i32>();
                let (first, end) =
                    (lists.value_offsets()[0] as usize, lists.value_offsets()[lists.len()] as usize);
                items.append(&lists.values().slice(first, end - first))?;
                lengths.extend(lists.offsets().lengths());
                is_filled.extend((0..lists.len()).map(|row| lists.is_valid(row)));
            }
            Self::Dictionary(builder) => {
                let spelled = if *array.data_type() == DataType::Boolean {
                    cast(DataType::Utf8)?
                } else {
                    array.clone()
                };
                let kind = DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into());
                append_dictionary(builder, cast_with_options(&spelled, &kind, &strictly)?.as_dictionary());
            }
        }
        Ok(())
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Integers(mut integers) => Arc::new(integers.finish()),
            Self::Floats(mut floats) => Arc::new(floats.finish()),
            Self::Texts(mut texts) => Arc::new(texts.finish()),
            Self::Dictionary(builder) => Arc::new(builder.finish().array().clone()),
            Self::Lists { items, lengths, is_filled } => {
                let items = items.finish();
                let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                Arc::new(LargeListArray::new(
                    item,
                    OffsetBuffer::from_lengths(lengths),
                    items,
                    Some(is_filled.into()),
                ))
            }
        }
    }
}
