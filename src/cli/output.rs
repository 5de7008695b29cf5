//! Results on standard output, as a table, JSON or CSV.

use std::io::{self, BufWriter, ErrorKind, Write, stdout};

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::{JsonArray, WriterBuilder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    /// For spreadsheets: text that one would run as a formula starts with an apostrophe
    Csv,
    /// For a pull request
    Markdown,
}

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

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(serde_json::to_string_pretty(value)?)
}

/// Prints values whose fields are the columns.
pub fn print_rows(format: Format, rows: &[impl Serialize]) -> Result<()> {
    if format == Format::Json {
        return print_json(&rows);
    }
    let rows: Vec<serde_json::Map<String, Value>> = serde_json::from_value(serde_json::to_value(rows)?)?;
    let Some(first) = rows.first() else {
        return Ok(());
    };
    let cell = |value: Option<&Value>| match value {
        None | Some(Value::Null) => Cell::Number(String::new()),
        Some(Value::String(text)) => Cell::Text(text.clone()),
        Some(Value::Number(number)) => Cell::Number(number.to_string()),
        Some(other) => Cell::Text(other.to_string()),
    };
    let cells = rows.iter().map(|row| first.keys().map(|column| cell(row.get(column))).collect());
    unless_closed(write_cells(
        BufWriter::new(stdout().lock()),
        format,
        first.keys().cloned().collect(),
        cells.map(Ok),
    ))
}

/// Prints a query's result. JSON and CSV stream, so their size is not bounded by memory.
pub fn print_batches(
    format: Format,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    unless_closed(write_batches(BufWriter::new(stdout().lock()), format, schema, batches))
}

pub fn write_batches(
    out: impl Write,
    format: Format,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    if format == Format::Json {
        return write_json_batches(out, batches);
    }
    let rows = batches.flat_map(|batch| match batch.and_then(|batch| cells_of(&batch)) {
        Ok(rows) => rows.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    write_cells(out, format, schema.fields().iter().map(|field| field.name().clone()).collect(), rows)
}

fn write_json_batches(out: impl Write, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(out);
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.finish()?;
    let mut out = writer.into_inner();
    writeln!(out)?;
    Ok(out.flush()?)
}

enum Cell {
    Text(String),
    Number(String),
}

fn cells_of(batch: &RecordBatch) -> Result<Vec<Vec<Cell>>> {
    let mut rows: Vec<Vec<Cell>> = (0..batch.num_rows()).map(|_| Vec::new()).collect();
    for column in batch.columns() {
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
        let cell = if column.data_type().is_numeric() { Cell::Number } else { Cell::Text };
        for (index, row) in rows.iter_mut().enumerate() {
            row.push(cell(formatter.value(index).try_to_string()?));
        }
    }
    Ok(rows)
}

fn write_cells(
    mut out: impl Write,
    format: Format,
    header: Vec<String>,
    rows: impl Iterator<Item = Result<Vec<Cell>>>,
) -> Result<()> {
    let rows = std::iter::once(Ok(header.into_iter().map(Cell::Text).collect())).chain(rows);
    if format == Format::Csv {
        for row in rows {
            writeln!(out, "{}", row?.iter().map(csv_field).collect::<Vec<_>>().join(","))?;
        }
    } else {
        write_aligned(&mut out, &rows.collect::<Result<Vec<_>>>()?, format == Format::Markdown)?;
    }
    Ok(out.flush()?)
}

fn csv_field(cell: &Cell) -> String {
    let text = match cell {
        Cell::Number(number) => return number.clone(),
        Cell::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{text}")
        }
        Cell::Text(text) => text.clone(),
    };
    // Semicolons and tabs are quoted too, since some spreadsheets split on them.
    if text.contains([',', ';', '\t', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

/// Text as it may stand on a terminal: control characters are spelled out.
pub fn printable(text: &str) -> String {
    let spell = |letter: char| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.to_string() }
    };
    text.chars().map(spell).collect()
}

/// Text that stays text in Markdown.
pub fn markdown_text(text: &str) -> String {
    let escape = |letter: char| {
        if "\\`*[]<>|&~$".contains(letter) { format!("\\{letter}") } else { letter.to_string() }
    };
    printable(text).chars().map(escape).collect()
}

/// The first row is the header. Columns of numbers align right.
fn write_aligned(out: &mut impl Write, rows: &[Vec<Cell>], is_markdown: bool) -> Result<()> {
    let shown = |cell: &Cell| match cell {
        Cell::Number(number) => number.clone(),
        Cell::Text(text) if is_markdown => markdown_text(text),
        Cell::Text(text) => printable(text),
    };
    let texts: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(shown).collect()).collect();
    let columns = 0..rows[0].len();
    let widths: Vec<usize> = columns
        .clone()
        .map(|at| texts.iter().map(|row| row[at].chars().count()).fold(3, usize::max))
        .collect();
    let is_numeric: Vec<bool> =
        columns.map(|at| rows[1..].iter().all(|row| matches!(row[at], Cell::Number(_)))).collect();
    let rule: Vec<String> =
        widths.iter().map(|&width| if is_markdown { "-" } else { "─" }.repeat(width)).collect();
    for row in [&texts[0], &rule].into_iter().chain(&texts[1..]) {
        let padded = row.iter().zip(&widths).zip(&is_numeric).map(|((text, &width), &is_numeric)| {
            let padding = " ".repeat(width - text.chars().count());
            if is_numeric { padding + text } else { text.clone() + &padding }
        });
        let padded: Vec<String> = padded.collect();
        if is_markdown {
            writeln!(out, "| {} |", padded.join(" | "))?;
        } else {
            writeln!(out, "{}", padded.join("  ").trim_end())?;
        }
    }
    Ok(())
}
