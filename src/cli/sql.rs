//! `endolake sql`

use std::io::{IsTerminal, stdin};

use anyhow::{Context as _, Result};
use arrow::ipc::writer::StreamWriter;
use endolake_cluster::Address;
use endolake_io::encoding::into_text;
use endolake_io::limits::TEXT_BYTES;
use endolake_io::{Location, log};
use endolake_metrics::sql::{Catalog, QueryResult};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::output::{Format, print_batches, print_binary};
use super::{Context, Outcome};
use crate::query::{self, QueryOptions};

/// Query the lake with read-only SQL
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake sql \"SELECT video_id, first_frame, tji FROM segments ORDER BY tji DESC NULLS LAST LIMIT 5\"
  endolake sql -f query.sql --format csv > result.csv
  endolake sql -f sql/segments.sql --param evaluation=demo
  endolake sql \"SELECT avg(tji) FROM recut('demo', 0.7, 10) WHERE summarised\"
  endolake sql --table sites=sites.csv \"SELECT site, sum(bursts) FROM segments JOIN sites USING (video_id) GROUP BY site\"
  endolake sql                            (a prompt)")]
pub struct Args {
    /// The query; read from standard input or a prompt when left out
    query: Option<String>,
    /// Read the query from a file
    #[arg(short, long, conflicts_with = "query")]
    file: Option<Location>,
    /// Give `$NAME` in the query a value; repeat for more. With `evaluation`, its settings fill the rest
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    parameters: Vec<(String, String)>,
    /// Add a CSV, xlsx, Parquet or JSON file as a table; repeat for more
    #[arg(long = "table", value_name = "NAME=FILE", value_parser = name_and_value)]
    tables: Vec<(String, String)>,
    /// Write the result as an Arrow stream, which keeps its types
    #[arg(long)]
    arrow: bool,
    /// Run on this scheduler's executors
    #[arg(long, value_name = "URL")]
    cluster: Option<Address>,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let tables = args.tables.into_iter().map(|(name, file)| (name, Location::parse(&file))).collect();
    let options = QueryOptions { tables, parameters: args.parameters, cluster: args.cluster };
    let catalog = query::catalog(&context.open_lake()?, &options)?;
    let query = match (args.query, args.file) {
        (Some(query), _) => query,
        (_, None) if stdin().is_terminal() && !args.arrow => return prompt(&catalog, context.format),
        (_, file) => into_text(file.unwrap_or(Location::Stdin).read(TEXT_BYTES)?)?,
    };
    if args.arrow {
        print_arrow(&catalog, &query)?;
    } else {
        print(&catalog, &query, context.format)?;
    }
    Ok(Outcome::Passed)
}

fn print_arrow(catalog: &Catalog, query: &str) -> Result<()> {
    let QueryResult { schema, mut batches } = catalog.query(query)?;
    print_binary(|out| {
        let mut stream = StreamWriter::try_new_buffered(out, &schema)?;
        batches.try_for_each(|batch| anyhow::Ok(stream.write(&batch?)?))?;
        Ok(stream.finish()?)
    })
}

fn print(catalog: &Catalog, query: &str, format: Format) -> Result<()> {
    let QueryResult { schema, batches } = catalog.query(query)?;
    print_batches(format, &schema, batches)
}

fn name_and_value(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.context("write a name, then `=`, then its value")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn prompt(catalog: &Catalog, format: Format) -> Result<Outcome> {
    tracing::info!("End a query with a semicolon. Try SHOW TABLES; or DESCRIBE segments; Ctrl-D leaves.");
    let mut editor = DefaultEditor::new()?;
    let mut query = String::new();
    loop {
        match editor.readline(if query.is_empty() { "endolake> " } else { "        > " }) {
            Ok(line)
                if query.is_empty()
                    && ["exit", "quit", "\\q"].contains(&line.trim().trim_end_matches(';')) =>
            {
                break;
            }
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => query += &(line + "\n"),
            Err(ReadlineError::Interrupted) => query.clear(),
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        }
        if query.trim_end().ends_with(';') {
            editor.add_history_entry(query.trim_end())?;
            if let Err(error) = print(catalog, &query, format) {
                log::error(&error);
            }
            query.clear();
        }
    }
    Ok(Outcome::Passed)
}
