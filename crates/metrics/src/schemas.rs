//! The tables of a lake, from the files of `schemas/`.

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field, FieldRef};
use endolake_lake::schema::{Column, ColumnType, Table, Tables};

use crate::definitions::{SEGMENT_METRICS, SegmentMetric};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/schemas.rs"));

pub static TABLES: LazyLock<Tables> =
    LazyLock::new(|| FILES.iter().map(|(name, text)| table(name, text)).collect());

fn table(name: &'static str, text: &str) -> Table {
    let mut table = Table::parse(name, text).unwrap_or_else(|error| panic!("schemas/{name}.toml: {error:#}"));
    if name == "segments" {
        let before_last = table.columns.len() - 1;
        table.columns.splice(before_last..before_last, SEGMENT_METRICS.iter().map(metric_column));
    }
    table
}

fn metric_column(metric: &SegmentMetric) -> Column {
    Column {
        name: metric.name.to_owned(),
        kind: ColumnType::F64,
        optional: true,
        range: metric.range,
        meaning: metric.meaning.to_owned(),
    }
}

/// The columns that hold the names of a table's artifacts, which come first.
pub(crate) fn name_fields(table: &Table) -> Vec<FieldRef> {
    table.named_by.iter().map(|name| Field::new(name, DataType::Utf8, false).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_name_columns_and_every_column_is_explained() {
        for table in TABLES.iter() {
            for name in &table.key {
                assert!(table.columns.iter().any(|column| column.name == *name), "{}.{name}", table.name);
            }
            assert!(table.columns.iter().all(|column| !column.meaning.is_empty()), "{}", table.name);
        }
    }
}
