//! What a table holds, and the checks that every written batch passes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef, TimeUnit};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::array_value_to_string;
use endolake_io::text;
use serde::{Deserialize, Deserializer, Serialize};

/// The tables that a lake may hold, by name.
#[derive(Debug)]
pub struct Tables(BTreeMap<&'static str, Table>);

impl FromIterator<Table> for Tables {
    fn from_iter<I: IntoIterator<Item = Table>>(tables: I) -> Self {
        Self(tables.into_iter().map(|table| (table.name, table)).collect())
    }
}

impl Tables {
    pub fn iter(&self) -> impl Iterator<Item = &Table> {
        self.0.values()
    }

    pub fn get(&self, name: &str) -> Result<&Table> {
        self.0
            .get(name)
            .ok_or_else(|| anyhow!("there is no table `{name}`. {}", text::suggest(name, self.0.keys())))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    #[serde(skip)]
    pub name: &'static str,
    /// Completes "One row for each ...".
    pub grain: String,
    /// Columns that hold the artifact's names. Files lack them, so that one file can serve many names.
    #[serde(default)]
    pub named_by: Vec<String>,
    #[serde(default)]
    pub key: Vec<String>,
    /// Its rows are those of every version of a name, and not only of the latest.
    #[serde(default)]
    pub is_log: bool,
    #[serde(deserialize_with = "columns_in_order")]
    pub columns: Vec<Column>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    #[serde(skip)]
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    #[serde(default)]
    pub optional: bool,
    pub range: Option<[f64; 2]>,
    pub meaning: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    Text,
    Bool,
    I64,
    F32,
    F64,
    Timestamp,
    #[serde(rename = "list<text>")]
    TextList,
    #[serde(rename = "list<f32>")]
    F32List,
    #[serde(rename = "list<f64>")]
    F64List,
    /// A list of f32 whose size is fixed in each file, and may differ between files.
    Vector,
    Map,
}

fn columns_in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Column>, D::Error> {
    let named = |(name, value): (String, toml::Value)| {
        let column = value.try_into().map_err(serde::de::Error::custom)?;
        Ok(Column { name, ..column })
    };
    toml::Table::deserialize(deserializer)?.into_iter().map(named).collect()
}

impl ColumnType {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Bool => DataType::Boolean,
            Self::I64 => DataType::Int64,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::TextList => DataType::new_list(DataType::Utf8, true),
            Self::F32List | Self::Vector => DataType::new_list(DataType::Float32, true),
            Self::F64List => DataType::new_list(DataType::Float64, true),
            Self::Map => {
                let entry =
                    [Field::new("keys", DataType::Utf8, false), Field::new("values", DataType::Utf8, true)];
                DataType::Map(Arc::new(Field::new_struct("entries", Vec::from(entry), false)), false)
            }
        }
    }
}

impl Table {
    /// `source` is a file of `schemas/`.
    pub fn parse(name: &'static str, source: &str) -> Result<Self> {
        Ok(Self { name, ..toml::from_str(source)? })
    }

    pub fn arrow_schema(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(&column.name, column.kind.data_type(), column.optional);
        Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }

    /// Gives `batch` this table's column order and types, with NULL for optional columns that it lacks.
    pub fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        for field in batch.schema_ref().fields() {
            let name = field.name();
            ensure!(self.columns.iter().any(|column| column.name == *name), "it has no column `{name}`");
        }
        let columns = self.columns.iter().map(|column| {
            let array = column.conform(batch).with_context(|| format!("column `{}`", column.name))?;
            Ok((&column.name, array, column.optional))
        });
        let batch = RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?;
        self.check_key(&batch)?;
        Ok(batch)
    }

    fn check_key(&self, batch: &RecordBatch) -> Result<()> {
        let key: Vec<ArrayRef> =
            self.key.iter().filter_map(|name| batch.column_by_name(name).cloned()).collect();
        if key.is_empty() {
            return Ok(());
        }
        let fields = key.iter().map(|array| SortField::new(array.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&key)?;
        let mut seen =
            HashSet::with_capacity_and_hasher(batch.num_rows(), foldhash::fast::RandomState::default());
        if let Some(row) = rows.iter().position(|row| !seen.insert(row)) {
            let values = key.iter().map(|array| array_value_to_string(array, row));
            bail!(
                "the key {} repeats: {}",
                text::list(&self.key),
                text::list(values.collect::<Result<Vec<_>, _>>()?)
            );
        }
        Ok(())
    }
}

impl Column {
    fn conform(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let array = match batch.column_by_name(&self.name) {
            None => new_null_array(&self.kind.data_type(), batch.num_rows()),
            Some(array) => {
                let wanted = match (self.kind, array.data_type()) {
                    (ColumnType::Vector, DataType::FixedSizeList(_, size)) => {
                        DataType::new_fixed_size_list(DataType::Float32, *size, true)
                    }
                    _ => self.kind.data_type(),
                };
                cast_with_options(array, &wanted, &CastOptions { safe: false, ..CastOptions::default() })?
            }
        };
        ensure!(self.optional || array.null_count() == 0, "a value is missing");
        if self.range.is_some() || array.data_type().is_floating() {
            let [low, high] = self.range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
            let numbers = cast(&array, &DataType::Float64)?;
            let mut numbers = numbers.as_primitive::<Float64Type>().iter().flatten();
            if let Some(value) = numbers.find(|value| !(low..=high).contains(value)) {
                bail!("{value} is not a number from {low} to {high}");
            }
        }
        Ok(array)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::record_batch;
    // The macro names this crate, which `arrow` re-exports in parts.
    use arrow::datatypes as arrow_schema;

    use super::*;

    fn example() -> Table {
        let source = r#"
            grain = "frame"
            key = ["id"]
            [columns]
            id = { type = "i64", meaning = "" }
            p = { type = "f64", optional = true, range = [0, 1], meaning = "" }
        "#;
        toml::from_str(source).unwrap()
    }

    #[test]
    fn a_batch_takes_the_order_and_types_of_its_table() {
        let batch = example().conform(&record_batch!(("id", Int32, [1, 2])).unwrap()).unwrap();
        assert_eq!(batch.schema(), example().arrow_schema());
        assert_eq!(batch.column(1).null_count(), 2);
    }

    #[test]
    fn each_broken_promise_is_refused() {
        let cases = [
            (record_batch!(("id", Int64, [1, 1])), "repeats"),
            (record_batch!(("id", Int64, [Some(1), None])), "missing"),
            (record_batch!(("id", Utf8, ["one"])), "column `id`"),
            (record_batch!(("id", Int64, [1]), ("p", Float64, [1.5])), "1.5 is not"),
            (record_batch!(("id", Int64, [1]), ("p", Float64, [f64::NAN])), "NaN is not"),
            (record_batch!(("id", Int64, [1]), ("q", Float64, [0.5])), "no column `q`"),
        ];
        for (batch, expected) in cases {
            let error = format!("{:#}", example().conform(&batch.unwrap()).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
