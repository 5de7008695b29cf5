//! Writes a table, a query's result or a model's weights to one file.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, bail, ensure};
use endolake_cluster::Address;
use endolake_frames::kind;
use endolake_io::file_types::has_extension;
use endolake_io::{Location, text};
use endolake_lake::{Lake, Pointer, split_reference};
use endolake_metrics::TABLES;
use endolake_metrics::sql::{HISTORY, QueryResult};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::formats::{Format, write_batches};
use crate::model::Model;
use crate::query::{self, QueryOptions};

pub enum Exported {
    Rows(usize),
    Weights(Box<Model>),
}

/// `source` is a table or a query. `name` keeps the rows of one evaluation, dataset or model.
pub fn export(
    lake: &Lake,
    source: &str,
    name: Option<&str>,
    output: &Location,
    cluster: Option<Address>,
) -> Result<Exported> {
    let is = |ending| has_extension(&output.file_name(), &[ending]);
    let format = match (source, name) {
        ("models", Some(name)) if is("safetensors") => return export_weights(lake, name, output),
        _ if is("parquet") => None,
        _ if is("csv") => Some(Format::Csv),
        _ if is("json") => Some(Format::Json),
        _ => {
            bail!("{output} must end in .parquet, .csv or .json; or .safetensors, for `models` with a --name")
        }
    };
    let catalog = query::catalog(lake, &QueryOptions { cluster, ..QueryOptions::default() })?;
    let QueryResult { schema, batches } = catalog.query(&select(lake, source, name)?)?;
    let mut rows = 0;
    let mut batches = batches.inspect(|batch| rows += batch.as_ref().map_or(0, |batch| batch.num_rows()));
    output.write(|file| match format {
        Some(format) => write_batches(BufWriter::new(file), format, &schema, batches),
        None => {
            let properties =
                WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
            let properties = properties.set_max_row_group_bytes(Some(64 << 20)).build();
            let mut writer = ArrowWriter::try_new(file, schema, Some(properties))?;
            batches.try_for_each(|batch| anyhow::Ok(writer.write(&batch?)?))?;
            Ok(writer.close().map(drop)?)
        }
    })?;
    Ok(Exported::Rows(rows))
}

/// A table's name has no spaces.
pub fn is_query(source: &str) -> bool {
    source.contains(char::is_whitespace)
}

pub fn select(lake: &Lake, source: &str, name: Option<&str>) -> Result<String> {
    if is_query(source) {
        ensure!(name.is_none(), "--name goes with a table; a query has its own WHERE");
        return Ok(source.to_owned());
    }
    let table = TABLES.get(source.strip_suffix(HISTORY).unwrap_or(source))?;
    let mut query = format!("SELECT * FROM {source}");
    if let Some((name, id)) = name.map(split_reference) {
        let mut pointers = lake.all_pointers()?;
        pointers.retain(|pointer| pointer.tables.contains(table.name));
        let names: BTreeSet<_> = pointers.iter().flat_map(|pointer| pointer.name.split('/')).collect();
        ensure!(
            names.contains(name),
            "nothing in `{}` is named `{name}`. {}",
            table.name,
            text::suggest(name, names)
        );
        let is_named = format!("{} IN ({})", text::sql_string(name), table.named_by.join(", "));
        query = match id {
            None => format!("{query} WHERE {is_named}"),
            Some(id) => {
                let is_meant = |pointer: &&Pointer| pointer.name == name && pointer.artifact.starts_with(id);
                let version = pointers.iter().rfind(is_meant).with_context(|| {
                    format!("`{name}` has no version `{id}` in `{}`; `endolake log` lists them", table.name)
                })?;
                format!(
                    "SELECT * FROM {}{HISTORY} WHERE {is_named} AND name_version = {}",
                    table.name, version.version
                )
            }
        };
    }
    // A scan keeps no order, and people read these files from the top.
    if table.name == "review_queue" || table.name == "history" {
        query += &format!(" ORDER BY {}", [&table.named_by[..], &table.key].concat().join(", "));
    }
    Ok(query)
}

fn export_weights(lake: &Lake, name: &str, output: &Location) -> Result<Exported> {
    let model = Model::open(lake.resolve(kind::MODEL, name)?)?;
    output.write(|file| Ok(file.write_all(&model.weights(lake)?.to_safetensors()?)?))?;
    Ok(Exported::Weights(model.into()))
}
