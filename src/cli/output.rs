//! Results on standard output, as a table, JSON or CSV.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, StdoutLock, Write, stdout};

use anyhow::{Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::Serialize;

pub use crate::formats::{Format, markdown_text, printable};
use crate::formats::{write_batches, write_rows};

/// Prints text and a line end.
pub fn print_line(text: impl AsRef<str>) -> Result<()> {
    unless_closed(writeln!(stdout(), "{}", text.as_ref()).map_err(Into::into))
}

/// A reader that stops early, such as `head`, is no error, and must not hide a failed gate either.
fn unless_closed(printed: Result<()>) -> Result<()> {
    let is_closed = |error: &anyhow::Error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
    };
    printed.or_else(|error| if is_closed(&error) { Ok(()) } else { Err(error) })
}

pub fn print_binary(write: impl FnOnce(StdoutLock) -> Result<()>) -> Result<()> {
    ensure!(!stdout().is_terminal(), "an Arrow stream is not text; send it to a file or a program");
    unless_closed(write(stdout().lock()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(serde_json::to_string_pretty(value)?)
}

/// Prints values whose fields are the columns.
pub fn print_rows(format: Format, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    if format == Format::Json {
        return print_json(&Vec::from_iter(rows));
    }
    unless_closed(write_rows(BufWriter::new(stdout().lock()), format, rows))
}

/// Prints a query's result. JSON and CSV stream, so their size is not bounded by memory.
pub fn print_batches(
    format: Format,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    unless_closed(write_batches(BufWriter::new(stdout().lock()), format, schema, batches))
}
