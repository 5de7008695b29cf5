//! CSV and TSV. polars reads the cells of the records that lie below the header.

use std::cmp::Reverse;
use std::io::Cursor;
use std::iter;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{Check, Code};
use endolake_io::{limits, memory, text};
use polars_core::prelude::{DataFrame, DataType, Field};
use polars_io::prelude::{CsvReadOptions, SerReader};

use super::builder::TableBuilder;
use super::records::{Record, Records};
use super::{EMPTY_ROWS, HeaderRank, TITLE_ROWS, Table, Wanted, totals_note};
use crate::settings::OnBadRow;

/// How much text polars is given at once.
const CHUNK_BYTES: usize = 8 << 20;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub fn read(mut text: String, wanted: Wanted) -> Result<Table> {
    for line_end in ["\r\n", "\r"] {
        if text.contains(line_end) {
            text = text.replace(line_end, "\n");
        }
    }
    let Header { record: header, mut below, .. } =
        if wanted.header.is_empty() { find_header(&text, wanted)? } else { given_header(&text, wanted)? };
    let rows = below.lines_left();
    limits::check_shape(rows, header.width)?;
    memory::ensure_room_for_cells(rows, header.width)?;

    below.has_skipped = false;

    let mut names = Chunk::new(&header);
    names.push(&header);
    let names = names.parse()?;
    let names = names.columns().iter().map(|column| Ok(column.str()?.get(0).unwrap_or_default().to_owned()));
    let mut table = TableBuilder::of_texts(names.collect::<Result<_>>()?);

    let mut body = Body {
        next: below.next()?,
        header,
        below,
        row_numbers: Vec::new(),
        totals: None,
        skips: wanted.on_bad_row == OnBadRow::Skip,
        too_wide: Vec::new(),
        swallowed: None,
    };
    let mut chunk = body.next_chunk()?;
    while chunk.rows > 0 {
        let (appended, next) = rayon::join(|| table.append_frame(&chunk.parse()?), || body.next_chunk());
        chunk = appended.and(next)?;
    }
    let mut table = table.finish(body.row_numbers);
    table.disorder = body.below.has_skipped.then_some(EMPTY_ROWS);
    table.checks.extend(body.totals.into_iter().chain(body.swallowed));
    if let Some(first) = body.too_wide.first() {
        table.note_skipped(
            &body.too_wide,
            &format!("row {first} has more values than the header has names"),
        )?;
    }
    Ok(table)
}

/// The records below the header.
struct Body<'a> {
    header: Record<'a>,
    /// One record is held back, since the last may hold totals.
    next: Option<Record<'a>>,
    below: Records<'a>,
    row_numbers: Vec<u32>,
    totals: Option<Check>,
    skips: bool,
    too_wide: Vec<u32>,
    /// The check on the first cell that seems to hold rows.
    swallowed: Option<Check>,
}

impl Body<'_> {
    /// One with no rows comes last.
    fn next_chunk(&mut self) -> Result<Chunk> {
        let (header, mut chunk) = (&self.header, Chunk::new(&self.header));
        let header_cells: Vec<&str> = header.cells().collect();
        while (chunk.rows == 0 || chunk.text.len() < CHUNK_BYTES)
            && let Some(record) = self.next.take()
        {
            ensure!(
                record.width <= header.width || self.skips,
                "row {} has {} values, but the header names {} columns; put quotes around values that hold `{}`",
                record.line,
                record.width,
                header.width,
                header.separator.escape_debug()
            );
            self.next = self.below.next()?;
            if record.width > header.width {
                self.too_wide.push(record.line);
                continue;
            }
            if let (None, rows @ 1..) = (&self.swallowed, record.swallowed_rows(header.width)) {
                let seen = format!(
                    "a quote in row {} takes the next {} into one cell",
                    record.line,
                    text::count(rows, "row")
                );
                self.swallowed = Some(Check::block(
                    Code::UnmatchedLabels,
                    seen,
                    "if it is an inch mark or a slip, remove it",
                ));
            }
            // Files that were joined end to end repeat the header.
            if record.cells().eq(header_cells.iter().copied()) {
                continue;
            }
            if self.next.is_none() {
                self.totals = record.cells().next().and_then(|first| totals_note(first, record.line));
            }
            if self.totals.is_none() {
                self.row_numbers.push(record.line);
                chunk.push(&record);
            }
        }
        Ok(chunk)
    }
}

struct Header<'a> {
    rank: HeaderRank,
    record: Record<'a>,
    below: Records<'a>,
}

/// The user's names stand in for a header that the file has after all.
fn given_header<'a>(text: &'a str, wanted: Wanted) -> Result<Header<'a>> {
    let mut widest = 0;
    // Lists of files, and what `numpy.savetxt` writes, are parted by spaces.
    for separator in SEPARATORS.into_iter().chain([' ']) {
        let (all, mut below_first) = (Records::new(text, separator), Records::new(text, separator));
        let first = below_first.next()?.context("it is empty")?;
        widest = widest.max(first.width);
        if first.width == wanted.header.len() {
            let rank = HeaderRank::of(&first.cells().collect::<Vec<_>>(), true, wanted);
            let below = if rank.known_names > 0 { below_first } else { all };
            return Ok(Header { rank, record: Record::of_names(wanted.header, separator), below });
        }
    }
    Err(wanted.header_mismatch(widest))
}

/// Tries each separator on the first records. Of equally good ones, the highest in the file wins.
fn find_header<'a>(text: &'a str, wanted: Wanted) -> Result<Header<'a>> {
    let (mut best, mut problem) = (None::<Header>, None);
    let order = |header: &Header| (header.rank, Reverse(header.record.line));
    for separator in SEPARATORS {
        let mut records = Records::new(text, separator);
        let mut try_first_records = || {
            for index in 0..TITLE_ROWS {
                let Some(record) = records.next()? else { break };
                limits::check_shape(1, record.width)?;
                let rank = HeaderRank::of(&record.cells().collect::<Vec<_>>(), index == 0, wanted);
                let candidate = Header { rank, record, below: records.clone() };
                if best.as_ref().is_none_or(|best| order(&candidate) > order(best)) {
                    best = Some(candidate);
                }
            }
            anyhow::Ok(())
        };
        problem = problem.or(try_first_records().err());
    }
    match (best, problem) {
        (Some(header), _) if header.rank.known_names > 0 => Ok(header),
        (Some(_), _) if text.contains('\0') => bail!("it is not a table: use CSV, xlsx, Parquet or JSON"),
        (_, Some(problem)) => Err(problem),
        (Some(header), None) => Ok(header),
        (None, None) => bail!("it is empty"),
    }
}

/// Records that wait for polars.
struct Chunk {
    separator: char,
    names: Vec<String>,
    text: String,
    rows: usize,
}

impl Chunk {
    fn new(header: &Record) -> Self {
        // Under names of our own, so that no first cell is taken for the mark of a compressed file.
        let names: Vec<String> = (0..header.width).map(|column| format!("c{column}")).collect();
        let text = names.join(&header.separator.to_string()) + "\n";
        Self { separator: header.separator, names, text, rows: 0 }
    }

    fn push(&mut self, record: &Record) {
        self.text.push_str(&record.text);
        self.text.extend(iter::repeat_n(self.separator, self.names.len() - record.width));
        self.text.push('\n');
        self.rows += 1;
    }

    fn parse(self) -> Result<DataFrame> {
        // Every column is read as text, so that an id such as `007` keeps its spelling.
        let schema = self.names.iter().map(|name| Field::new(name.into(), DataType::String)).collect();
        Ok(CsvReadOptions::default()
            .with_schema(Some(Arc::new(schema)))
            .map_parse_options(|options| options.with_separator(self.separator as u8))
            .into_reader_with_file_handle(Cursor::new(self.text.into_bytes()))
            .finish()?)
    }
}
