//! `endolake export`

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use anyhow::{Context as _, Result, bail, ensure};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::output::{Format, write_batches};
use super::sql::{Querier, Rows};
use super::{Context, Outcome};
use crate::cluster::Address;
use crate::ingest::{Location, has_extension};
use crate::lake::{HISTORY, Kind, Lake, Pointer, schema, split_reference};
use crate::model::Model;
use crate::{progress, text};

/// Write a table, a query's result or a model's weights to one file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake export segments -o segments.parquet
  endolake export review_queue --name test -o queue.csv
  endolake export \"SELECT * FROM metrics WHERE group_by IS NULL\" -o s3://capsule/metrics.csv
  endolake export models --name probe -o probe.safetensors")]
pub struct Args {
    /// A table, or a query
    table: String,
    /// A path or s3:// address that ends in .parquet, .csv, .json or .safetensors
    #[arg(short, long, value_name = "FILE")]
    output: Location,
    /// Only the rows of this evaluation, dataset or model
    #[arg(long)]
    name: Option<String>,
    /// Run the query on this scheduler's executors
    #[arg(long, value_name = "URL")]
    cluster: Option<Address>,
}

pub fn run(Args { table, output, name, cluster }: Args, context: &Context) -> Result<Outcome> {
    let (lake, is) = (context.open_lake()?, |ending| has_extension(&output.file_name(), &[ending]));
    let format = match (table.as_str(), &name) {
        ("models", Some(name)) if is("safetensors") => return export_weights(&lake, name, &output),
        _ if is("parquet") => None,
        _ if is("csv") => Some(Format::Csv),
        _ if is("json") => Some(Format::Json),
        _ => {
            bail!("{output} must end in .parquet, .csv or .json; or .safetensors, for `models` with a --name")
        }
    };
    let Rows { schema, batches } =
        Querier::new(&lake, cluster.as_ref())?.query(&query(&lake, &table, name.as_deref())?)?;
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
    progress::note(format!("Wrote {} to {output}", text::count(rows, "row")));
    Ok(Outcome::Passed)
}

fn query(lake: &Lake, source: &str, name: Option<&str>) -> Result<String> {
    if source.contains(char::is_whitespace) {
        ensure!(name.is_none(), "--name goes with a table; a query has its own WHERE");
        return Ok(source.to_owned());
    }
    let table = schema::table(source.strip_suffix(HISTORY).unwrap_or(source))?;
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

fn export_weights(lake: &Lake, name: &str, output: &Location) -> Result<Outcome> {
    let model = Model::open(lake.resolve(Kind::Model, name)?)?;
    output.write(|file| Ok(file.write_all(&model.weights(lake)?.to_safetensors()?)?))?;
    progress::note(format!(
        "Wrote {output}: {}; its classes are {}",
        model.describe(),
        text::list(&model.card.usage.classes)
    ));
    Ok(Outcome::Passed)
}
