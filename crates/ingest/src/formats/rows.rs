//! A table that is put together a row at a time, from JSON or from a tool's export.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{ArrayBuilder, ArrayRef, LargeStringBuilder};
use endolake_io::limits;
use indexmap::IndexMap;
use serde_json::Value;

use super::cells::trim;
use super::table::Table;

#[derive(Default)]
pub struct Rows {
    columns: IndexMap<String, LargeStringBuilder>,
    pub count: usize,
}

impl Rows {
    pub fn push(&mut self, row: impl IntoIterator<Item = (String, Value)>) -> Result<()> {
        for (key, value) in row {
            let column = self.columns.entry(key).or_insert_with(|| LargeStringBuilder::with_capacity(0, 0));
            column.append_nulls(self.count - column.len());
            match value {
                Value::Null => {}
                Value::String(text) => column.append_value(trim(&text)),
                other => column.append_value(other.to_string()),
            }
            limits::check_shape(self.count + 1, self.columns.len())
                .with_context(|| format!("row {}", self.count + 1))?;
        }
        self.count += 1;
        Ok(())
    }

    /// Gives the rows from `first` on one value in a column that the rows before may have too.
    pub fn fill_from(&mut self, first: usize, header: &str, value: &str) {
        let column = self.columns.entry(header.to_owned()).or_default();
        column.append_nulls(first - column.len());
        (first..self.count).for_each(|_| column.append_value(value));
    }

    /// `numbers` are as for [`Table::new`].
    pub fn finish(self, numbers: Vec<u32>) -> Table {
        let finish = |(header, mut column): (String, LargeStringBuilder)| {
            column.append_nulls(self.count - column.len());
            (header, Arc::new(column.finish()) as ArrayRef)
        };
        let (headers, columns) = self.columns.into_iter().map(finish).unzip();
        Table::new(headers, columns, numbers)
    }
}
