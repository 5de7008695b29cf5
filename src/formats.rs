//! Rows as an aligned table, Markdown, JSON or CSV.

use std::io::Write;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::{JsonArray, WriterBuilder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, Table, TableComponent};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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

/// Writes values whose fields are the columns, in any format but JSON.
pub fn write_rows(
    out: impl Write,
    format: Format,
    rows: impl IntoIterator<Item = impl Serialize>,
) -> Result<()> {
    let mut rows = rows
        .into_iter()
        .map(|row| anyhow::Ok(Map::<String, Value>::deserialize(serde_json::to_value(row)?)?));
    let Some(first) = rows.next().transpose()? else {
        return Ok(());
    };
    let header: Vec<String> = first.keys().cloned().collect();
    let cell = |value: Option<&Value>| match value {
        None | Some(Value::Null) => Cell::Number(String::new()),
        Some(Value::String(text)) => Cell::Text(text.clone()),
        Some(Value::Number(number)) => Cell::Number(number.to_string()),
        Some(other) => Cell::Text(other.to_string()),
    };
    let cells = [Ok(first)]
        .into_iter()
        .chain(rows)
        .map_ok(|row| header.iter().map(|column| cell(row.get(column))).collect());
    write_cells(out, format, header.clone(), cells)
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
    let mut texts: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(shown).collect()).collect();
    let alignment = |column: usize| {
        let is_numeric = rows[1..].iter().all(|row| matches!(row[column], Cell::Number(_)));
        if is_numeric { CellAlignment::Right } else { CellAlignment::Left }
    };
    let alignments: Vec<_> = (0..rows[0].len()).map(alignment).collect();
    let widths = Table::new().add_rows(&texts).column_max_content_widths();
    let rule =
        widths.into_iter().map(|width| if is_markdown { "-" } else { "─" }.repeat(width.max(3).into()));
    texts.insert(1, rule.collect());
    for line in aligned(&texts, &alignments, if is_markdown { Gaps::Markdown } else { Gaps::Spaces(2) }) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

/// What stands between a table's columns.
#[derive(Clone, Copy)]
pub enum Gaps {
    Spaces(u16),
    Markdown,
}

/// The lines of a table, with no spaces at their ends. Every table on the screen goes through here.
pub fn aligned(rows: &[Vec<String>], alignments: &[CellAlignment], gaps: Gaps) -> Vec<String> {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    let padding = match gaps {
        Gaps::Spaces(spaces) => (0, spaces),
        Gaps::Markdown => {
            for line in
                [TableComponent::LeftBorder, TableComponent::VerticalLines, TableComponent::RightBorder]
            {
                table.set_style(line, '|');
            }
            (1, 1)
        }
    };
    for (column, alignment) in table.column_iter_mut().zip(alignments) {
        column.set_padding(padding).set_cell_alignment(*alignment);
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}
