//! CSV and TSV. One pass finds the header and tidies the records; polars then parses them in parallel.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use polars::prelude::{CsvReadOptions, DataType, Field, Schema, SerReader};
use rayon::prelude::*;

use super::column::trim;
use super::{Column, TITLE_ROWS, Table, Wanted, check_line, header_rank, totals_warning};
use crate::ingest::limits;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub fn read(text: &str, wanted: Wanted) -> Result<Table> {
    let text = if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        Cow::from(text)
    };
    let (headers, mut records) = find_header(&text, wanted)?;
    limits::check_shape(records.rest.bytes().filter(|byte| *byte == b'\n').count(), headers.len())?;
    let separator = records.separator;

    let (mut tidy, mut numbers) = (String::with_capacity(records.rest.len()), Vec::new());
    let (mut cells, mut last_start, mut last_first_cell) = (Vec::new(), 0, Cow::from(""));
    while let Some(number) = records.next(&mut cells)? {
        // Files that were joined end to end repeat the header.
        if cells == headers {
            continue;
        }
        ensure!(
            cells.len() <= headers.len(),
            "row {number} has {} values, but the header names {} columns; put quotes around values that hold `{}`",
            cells.len(),
            headers.len(),
            separator.escape_debug()
        );
        numbers.push(number);
        last_start = tidy.len();
        write_record(&mut tidy, &cells, headers.len(), separator);
        last_first_cell = cells.swap_remove(0);
    }
    let totals = numbers.last().and_then(|number| totals_warning(&last_first_cell, *number));
    if totals.is_some() {
        tidy.truncate(last_start);
        numbers.pop();
    }

    let columns = parse(tidy, headers.len(), separator)?;
    let mut table = Table::new(headers.into_iter().map(Cow::into_owned).collect(), columns, numbers);
    table.warnings.extend(totals);
    Ok(table)
}

/// Tries each separator on the first rows. Returns the header and the records after it.
fn find_header<'a>(text: &'a str, wanted: Wanted) -> Result<(Vec<Cow<'a, str>>, Records<'a>)> {
    let (mut best, mut problem) = (None, None);
    for separator in SEPARATORS {
        let mut records = Records { rest: text, separator, line: 0 };
        for _ in 0..TITLE_ROWS {
            let mut cells = Vec::new();
            let number = records.next(&mut cells);
            match limits::check_shape(1, cells.len()).and(number) {
                Ok(Some(number)) => {
                    let rank = (header_rank(&cells, wanted.names), Reverse(number));
                    if best.as_ref().is_none_or(|(best, _, _)| rank > *best) {
                        best = Some((rank, cells, records.clone()));
                    }
                }
                Ok(None) => break,
                Err(error) => {
                    problem.get_or_insert(error);
                    break;
                }
            }
        }
    }
    match (best, problem) {
        (Some((((0, _), _), ..)), _) if text.contains('\0') => {
            bail!("it is not a table: use CSV, xlsx, Parquet or JSON")
        }
        (Some((((0, _), _), ..)) | None, Some(problem)) => Err(problem),
        (Some((_, headers, records)), _) => Ok((headers, records)),
        (None, None) => bail!("it is empty"),
    }
}

#[derive(Clone)]
struct Records<'a> {
    rest: &'a str,
    separator: char,
    line: u32,
}

impl<'a> Records<'a> {
    /// Reads the next record that is not empty, up to its last value, and returns the number of its line.
    fn next(&mut self, cells: &mut Vec<Cow<'a, str>>) -> Result<Option<u32>> {
        while !self.rest.is_empty() {
            self.line = self.line.saturating_add(1);
            let number = self.line;
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            check_line(line.len()).with_context(|| format!("row {number}"))?;
            cells.clear();
            if line.contains('"') {
                self.split_quoted(cells).with_context(|| format!("row {number}"))?;
            } else {
                self.rest = rest;
                if !line.starts_with("```") {
                    cells.extend(line.split(self.separator).map(|cell| Cow::from(trim(cell))));
                }
            }
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            if !cells.is_empty() {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    fn split_quoted(&mut self, cells: &mut Vec<Cow<'a, str>>) -> Result<()> {
        let start = self.rest.len();
        loop {
            let quoted = self.rest.trim_start_matches(' ').strip_prefix('"');
            let value = quoted.map(|quoted| self.take_quoted(quoted)).transpose()?;
            let (tail, rest) =
                self.rest.split_at(self.rest.find([self.separator, '\n']).unwrap_or(self.rest.len()));
            cells.push(match value {
                None => trim(tail).into(),
                Some(value) if trim(tail).is_empty() => value,
                Some(value) if !value.contains('\n') => format!("\"{value}\"{tail}").into(),
                Some(_) => bail!("a quote is not closed; write a quote inside a value twice"),
            });
            self.rest = rest.get(1..).unwrap_or_default();
            check_line(start - self.rest.len())?;
            if !rest.starts_with(self.separator) {
                return Ok(());
            }
        }
    }

    /// `quoted` begins after an opening quote.
    fn take_quoted(&mut self, quoted: &'a str) -> Result<Cow<'a, str>> {
        let mut end = 0;
        loop {
            end += quoted[end..]
                .find('"')
                .context("a quote is not closed; write a quote inside a value twice")?;
            if !quoted[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
        }
        let value = &quoted[..end];
        self.rest = &quoted[end + 1..];
        self.line = self.line.saturating_add(value.matches('\n').count() as u32);
        Ok(if value.contains('"') { value.replace("\"\"", "\"").into() } else { trim(value).into() })
    }
}

fn write_record(out: &mut String, cells: &[Cow<str>], width: usize, separator: char) {
    for (position, cell) in cells.iter().enumerate() {
        if position > 0 {
            out.push(separator);
        }
        if cell.bytes().any(|byte| byte == b'"' || byte == b'\n' || byte == separator as u8) {
            out.push('"');
            out.push_str(&cell.replace('"', "\"\""));
            out.push('"');
        } else {
            out.push_str(cell);
        }
    }
    out.extend(std::iter::repeat_n(separator, width - cells.len()));
    out.push('\n');
}

/// Every column is text, so that an id keeps its spelling.
fn parse(records: String, width: usize, separator: char) -> Result<Vec<Column>> {
    if records.is_empty() {
        return Ok((0..width).map(|_| Column::Integers(Vec::new())).collect());
    }
    let fields =
        (1..=width).map(|position| Field::new(format!("column_{position}").into(), DataType::String));
    let frame = CsvReadOptions::default()
        .with_has_header(false)
        .with_schema(Some(Arc::new(Schema::from_iter(fields))))
        .map_parse_options(|options| options.with_separator(separator as u8))
        .into_reader_with_file_handle(Cursor::new(records.into_bytes()))
        .finish()?;
    let columns = frame.into_columns().into_par_iter();
    columns
        .map(|column| Ok(Column::Text(column.str()?.iter().map(Option::unwrap_or_default).collect())))
        .collect()
}
