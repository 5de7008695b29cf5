//! `endolake sql`

use std::io::{IsTerminal, Read, stdin};
use std::iter;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use futures::StreamExt;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::output::{Format, print_batches};
use super::{Context, Outcome};
use crate::ingest::decode_text;
use crate::lake::Catalog;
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
    file: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let catalog = Catalog::new(&context.open_lake()?)?;
    let query = match (args.query, args.file) {
        (Some(query), _) => query,
        (_, Some(file)) => {
            decode_text(&std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?)?
        }
        _ if stdin().is_terminal() => return prompt(&catalog, context.format),
        _ => {
            let mut bytes = Vec::new();
            stdin().read_to_end(&mut bytes)?;
            decode_text(&bytes)?
        }
    };
    print_result(&catalog, &query, context.format)?;
    Ok(Outcome::Passed)
}

fn print_result(catalog: &Catalog, query: &str, format: Format) -> Result<()> {
    let mut stream = catalog.query(query)?;
    let schema = stream.schema();
    print_batches(format, &schema, iter::from_fn(|| Some(block_on(stream.next())?.map_err(Into::into))))
}

fn prompt(catalog: &Catalog, format: Format) -> Result<Outcome> {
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
            if let Err(error) = print_result(catalog, &query, format) {
                progress::error(&error);
            }
            query.clear();
        }
    }
    Ok(Outcome::Passed)
}
