//! `endolake tables`

use anyhow::Result;
use endolake_lake::schema::Table;
use endolake_metrics::TABLES;
use serde_json::{Value, json};

use super::output::{Format, print_line, print_rows};
use super::{Context, Outcome};

/// List the tables, or the columns of one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake tables
  endolake tables segments
  endolake tables --duckdb > views.sql
  endolake tables --files --format json")]
pub struct Args {
    /// The table whose columns to show
    table: Option<String>,
    /// List the Parquet files that hold the lake's current rows
    #[arg(long)]
    files: bool,
    /// Print a script that gives DuckDB the lake's tables as views
    #[arg(long, conflicts_with_all = ["table", "files"])]
    duckdb: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let table = args.table.as_deref().map(|name| TABLES.get(name)).transpose()?;
    if args.duckdb {
        print_line(context.open_lake()?.duckdb_views()?.trim_end())?;
    } else if args.files {
        print_rows(context.format, &files(context, table)?)?;
    } else if let Some(table) = table {
        if matches!(context.format, Format::Table | Format::Markdown) {
            print_line(format!("One row for each {}.\n", table.grain))?;
        }
        print_rows(context.format, columns(table))?;
    } else {
        let rows: Vec<_> = TABLES
            .iter()
            .map(|table| json!({"table": table.name, "one_row_for_each": table.grain}))
            .collect();
        print_rows(context.format, &rows)?;
    }
    Ok(Outcome::Passed)
}

fn columns(table: &Table) -> Vec<Value> {
    let names = table.named_by.iter().map(|name| {
        json!({"column": name, "type": "text", "optional": false, "meaning": format!("The name that the {name} was given")})
    });
    let stored = table.columns.iter().map(|column| {
        json!({"column": column.name, "type": column.kind, "optional": column.optional, "meaning": column.meaning})
    });
    names.chain(stored).collect()
}

fn files(context: &Context, only: Option<&Table>) -> Result<Vec<Value>> {
    let lake = context.open_lake()?;
    let mut rows = Vec::new();
    for (table, files) in lake.current_files()? {
        if only.is_none_or(|only| only.name == table.name) {
            rows.extend(files.iter().map(|(pointer, file)| {
                json!({"table": table.name, "name": pointer.name, "rows": file.rows, "path": lake.address(file)})
            }));
        }
    }
    Ok(rows)
}
