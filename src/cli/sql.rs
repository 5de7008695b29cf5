//! `endolake sql`

use std::io::{IsTerminal, Read, stdin};
use std::iter;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::output::{Format, print_batches};
use super::{Context, Outcome};
use crate::cluster::{Address, Cluster};
use crate::encoding::decode_text;
use crate::ingest::Location;
use crate::lake::{Catalog, Lake};
use crate::progress;
use crate::runtime::block_on;

/// Query the lake with read-only SQL
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake sql \"SELECT video_id, first_frame, tji FROM segments ORDER BY tji DESC NULLS LAST LIMIT 5\"
  endolake sql -f query.sql --format csv > result.csv
  endolake sql                            (a prompt)")]
pub struct Args {
    /// The query; read from standard input or a prompt when left out
    query: Option<String>,
    /// Read the query from a file
    #[arg(short, long, conflicts_with = "query")]
    file: Option<Location>,
    /// Run on this scheduler's executors
    #[arg(long, value_name = "URL")]
    cluster: Option<Address>,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let querier = Querier::new(&context.open_lake()?, args.cluster.as_ref())?;
    let query = match (args.query, args.file) {
        (Some(query), _) => query,
        (_, Some(file)) => decode_text(&file.read()?)?,
        _ if stdin().is_terminal() => return prompt(&querier, context.format),
        _ => {
            let mut bytes = Vec::new();
            stdin().read_to_end(&mut bytes)?;
            decode_text(&bytes)?
        }
    };
    querier.print(&query, context.format)?;
    Ok(Outcome::Passed)
}

/// Runs queries here or on a cluster.
pub struct Querier {
    catalog: Catalog,
    cluster: Option<Cluster>,
}

pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
}

impl Querier {
    pub fn new(lake: &Lake, cluster: Option<&Address>) -> Result<Self> {
        let cluster = cluster.map(Cluster::connect).transpose()?;
        let session = cluster.as_ref().map(|cluster| cluster.session(cluster.capacity()?)).transpose()?;
        Ok(Self { catalog: Catalog::new(lake, session)?, cluster })
    }

    pub fn query(&self, query: &str) -> Result<Rows> {
        let mut stream = self.catalog.query(query)?;
        if let Some(cluster) = &self.cluster {
            stream = cluster.started(stream)?;
        }
        let schema = stream.schema();
        Ok(Rows {
            schema,
            batches: Box::new(iter::from_fn(move || Some(block_on(stream.next())?.map_err(Into::into)))),
        })
    }

    fn print(&self, query: &str, format: Format) -> Result<()> {
        let Rows { schema, batches } = self.query(query)?;
        print_batches(format, &schema, batches)
    }
}

fn prompt(querier: &Querier, format: Format) -> Result<Outcome> {
    progress::note("End a query with a semicolon. Try SHOW TABLES; or DESCRIBE segments; Ctrl-D leaves.");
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
            if let Err(error) = querier.print(&query, format) {
                progress::error(&error);
            }
            query.clear();
        }
    }
    Ok(Outcome::Passed)
}
