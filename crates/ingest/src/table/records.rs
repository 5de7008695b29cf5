//! What polars cannot do with delimited text: number its lines for messages, and mend quotes that people typed.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use super::cells::trim;
use super::{check_line, lists};

const UNCLOSED: &str = "a quote is not closed; write a quote inside a value twice";

pub struct Record<'a> {
    pub line: u32,
    /// As standard CSV, without empty cells at its end.
    pub text: Cow<'a, str>,
    pub width: usize,
    pub separator: char,
}

impl Record<'_> {
    /// A header that the file lacks.
    pub fn of_names(names: &[String], separator: char) -> Self {
        let quoted: Vec<String> =
            names.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect();
        Self { line: 0, text: quoted.join(&separator.to_string()).into(), width: names.len(), separator }
    }

    /// The lines after its first, if they all have the shape of rows: two stray quotes have then made one cell of them.
    pub fn swallowed_rows(&self, width: usize) -> usize {
        let Cow::Owned(with_quotes) = &self.text else { return 0 };
        let Some((_, later)) = with_quotes.split_once('\n') else { return 0 };
        let are_rows = width > 1
            && later.lines().all(|line| line.is_empty() || line.matches(self.separator).count() + 1 >= width);
        let is_printed_list = self.cells().any(|cell| cell.contains('\n') && lists::items(cell).is_some());
        if are_rows && !is_printed_list { later.lines().count() } else { 0 }
    }

    /// Good enough to recognise a header or a row of totals: doubled quotes stay doubled.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let mut is_quoted = false;
        let cells = self.text.split(move |letter| {
            is_quoted ^= letter == '"';
            letter == self.separator && !is_quoted
        });
        cells.map(|cell| trim(cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)))
    }
}

#[derive(Clone)]
pub struct Records<'a> {
    rest: &'a str,
    separator: char,
    lines_read: u32,
    /// Whether an empty row lay before a record.
    pub has_skipped: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: char) -> Self {
        Self { rest: text, separator, lines_read: 0, has_skipped: false }
    }

    pub fn lines_left(&self) -> usize {
        self.rest.bytes().filter(|byte| *byte == b'\n').count()
    }

    /// The next record that is neither empty nor a Markdown fence.
    pub fn next(&mut self) -> Result<Option<Record<'a>>> {
        let (separator, next_line) = (self.separator, self.lines_read.saturating_add(1));
        while !self.rest.is_empty() {
            self.lines_read = self.lines_read.saturating_add(1);
            let line = self.lines_read;
            let (mut text, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            check_line(text.len()).with_context(|| format!("row {line}"))?;
            let (text, width) = if text.contains('"') {
                let (mended, width) = self.mend_quotes(text.len()).with_context(|| format!("row {line}"))?;
                (Cow::Owned(mended), width)
            } else {
                self.rest = rest;
                while let Some((start, _)) =
                    text.rsplit_once(separator).filter(|(_, last)| trim(last).is_empty())
                {
                    text = start;
                }
                (Cow::Borrowed(text), 1 + text.bytes().filter(|byte| *byte == separator as u8).count())
            };
            let is_fence = text.starts_with("```") && !text.contains('"');
            if (width > 1 || !trim(&text).is_empty()) && !is_fence {
                self.has_skipped |= line != next_line;
                return Ok(Some(Record { line, text, width, separator }));
            }
        }
        Ok(None)
    }

    /// Drops spaces around quoted cells, and quotes a cell with a stray quote, such as `5" disk`.
    /// Returns the record and its width.
    fn mend_quotes(&mut self, likely_bytes: usize) -> Result<(String, usize)> {
        let (start, mut record) = (self.rest.len(), String::with_capacity(likely_bytes));
        let (mut filled_bytes, mut filled_cells) = (0, 0);
        for cell_count in 1.. {
            let cell = self.rest.trim_start_matches(' ');
            let (quoted, after) = cell.split_at(quoted_length(cell)?);
            let (bare, rest) = after.split_at(after.find([self.separator, '\n']).unwrap_or(after.len()));
            match trim(bare) {
                "" => record.push_str(quoted),
                _ if quoted.contains('\n') => bail!(UNCLOSED),
                _ if quoted.is_empty() && !bare.contains('"') => record.push_str(bare),
                _ => {
                    record += &format!(
                        "\"{}\"",
                        format!("{}{bare}", quoted.replace("\"\"", "\"")).replace('"', "\"\"")
                    )
                }
            }
            let inside = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
            if !trim(inside).is_empty() || !trim(bare).is_empty() {
                (filled_bytes, filled_cells) = (record.len(), cell_count);
            }
            self.lines_read =
                self.lines_read.saturating_add(quoted.bytes().filter(|byte| *byte == b'\n').count() as u32);
            self.rest = rest.get(1..).unwrap_or_default();
            check_line(start - self.rest.len())?;
            if !rest.starts_with(self.separator) {
                break;
            }
            record.push(self.separator);
        }
        record.truncate(filled_bytes);
        Ok((record, filled_cells))
    }
}

/// The bytes from an opening quote to its closing one, or 0 when `cell` does not start with a quote.
fn quoted_length(cell: &str) -> Result<usize> {
    let mut length = 0;
    while cell[length..].starts_with('"') {
        length += 2 + cell[length + 1..].find('"').context(UNCLOSED)?;
    }
    Ok(length)
}
