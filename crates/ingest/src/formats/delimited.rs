//! CSV and TSV. polars parses the cells. Around it, this file finds the header and keeps the numbers of the lines.

use std::cmp::Reverse;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{Check, Code};
use endolake_io::{limits, memory, text};
use itertools::Itertools;
use polars_core::prelude::{DataFrame, DataType, Field};
use polars_io::prelude::{CsvReadOptions, SerReader};

use super::bad_rows::OnBadRow;
use super::builder::TableBuilder;
use super::cells::trim;
use super::quotes::{Mended, take_mended};
use super::table::{Table, check_line};
use super::wanted::{HeaderRank, TITLE_ROWS, Wanted};

/// How much text polars is given at once.
const CHUNK_BYTES: usize = 8 << 20;
/// A space parts the cells of R's `write.table` and of `numpy.savetxt`, but is tried only when no other does.
const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];

/// The part of a text that has not been read.
#[derive(Clone, Copy)]
struct Rest<'a> {
    text: &'a str,
    separator: char,
    lines_read: usize,
}

/// Whole records, as standard CSV.
#[derive(Default)]
struct Chunk {
    text: String,
    /// For each record, its line and the count of its cells up to the last that is filled.
    records: Vec<(u32, usize)>,
    swallowed: Option<(usize, usize)>,
}

/// How the rows of a text are laid out, and how many of its lines have been read.
pub struct Layout {
    headers: Vec<String>,
    separator: char,
    lines_read: usize,
}

pub fn read(text: String, wanted: Wanted) -> Result<Table> {
    read_block(text, &mut None, true, wanted)
}

/// Reads a text in blocks of whole records. The first block has the header, and sets `layout` for the others.
pub fn read_block(
    mut text: String,
    layout: &mut Option<Layout>,
    is_last: bool,
    wanted: Wanted,
) -> Result<Table> {
    for line_end in ["\r\n", "\r"] {
        if text.contains(line_end) {
            text = text.replace(line_end, "\n");
        }
    }
    let (headers, mut rest) = match layout.take() {
        Some(Layout { headers, separator, lines_read }) => {
            (headers, Rest { text: &text, separator, lines_read })
        }
        None => {
            let (mut headers, rest) = if wanted.header.is_empty() {
                find_header(&text, wanted)?
            } else {
                given_header(&text, wanted)?
            };
            if has_row_names(rest, headers.len()) {
                headers.insert(0, String::new());
            }
            (headers, rest)
        }
    };
    let (width, separator, header_line) = (headers.len(), rest.separator, rest.lines_read as u32);
    let rows = rest.text.bytes().filter(|byte| *byte == b'\n').count();
    limits::check_shape(rows, width)?;
    memory::ensure_room_for_cells(rows, width)?;

    let mut table = TableBuilder::of_texts(headers.clone());
    let (mut numbers, mut too_wide, mut swallowed) = (Vec::new(), Vec::new(), None);
    let mut chunk = rest.take(CHUNK_BYTES, width)?;
    while !chunk.records.is_empty() {
        for &(line, cells) in chunk.records.iter().filter(|(_, cells)| *cells > width) {
            ensure!(
                wanted.on_bad_row == OnBadRow::Skip,
                "row {line} has {cells} values, but the header names {width} columns; put quotes around values that hold `{}`",
                separator.escape_debug()
            );
            too_wide.push(line);
        }
        numbers.extend(chunk.records.iter().map(|(line, _)| *line));
        swallowed = swallowed.or(chunk.swallowed);
        let (appended, next) = rayon::join(
            || table.append_frame(&chunk.parse(separator, width)?),
            || rest.take(CHUNK_BYTES, width),
        );
        chunk = appended.and(next)?;
    }
    let wide_rows = too_wide.iter().filter_map(|line| numbers.binary_search(line).ok()).collect_vec();
    let mut table = table.finish(numbers);
    table.remove_rows(&wide_rows)?;
    table.drop_rows_without_data()?;
    if is_last {
        table.drop_totals(header_line)?;
    }
    *layout = Some(Layout { headers, separator, lines_read: rest.lines_read });
    table.checks.extend(swallowed.map(|(before, rows)| {
        let seen = format!(
            "a quote in row {} takes the next {} into one cell",
            before + 1,
            text::count(rows, "row")
        );
        Check::block(Code::UnmatchedLabels, seen, "if it is an inch mark or a slip, remove it")
    }));
    if let Some(first) = too_wide.first() {
        table.note_skipped(&too_wide, &format!("row {first} has more values than the header has names"))?;
    }
    Ok(table)
}

/// R writes a name before each row, and none above those. Unlike a decimal comma, it widens a row at its start.
fn has_row_names(mut rest: Rest, width: usize) -> bool {
    let mut lines = rest.text.lines().take(TITLE_ROWS).zip(1..);
    let is_named = |(line, row): (&str, usize)| {
        line.starts_with('"')
            || (rest.separator != ',' && line.starts_with(&format!("{row}{}", rest.separator)))
    };
    lines.all(is_named)
        && rest.take(1 << 16, width).is_ok_and(|Chunk { records, .. }| {
            records.iter().map(|(_, cells)| *cells).all_equal_value() == Ok(width + 1)
        })
}

/// The user's names stand in for a header that the file has after all.
fn given_header<'a>(text: &'a str, wanted: Wanted) -> Result<(Vec<String>, Rest<'a>)> {
    let mut widest = 0;
    for separator in SEPARATORS {
        let all = Rest { text, separator, lines_read: 0 };
        let (first, below) = all.first_rows(1)?.pop().context("it is empty")?;
        widest = widest.max(first.len());
        if first.len() == wanted.header.len() {
            return Ok((
                wanted.header.to_vec(),
                if wanted.rank(&first, true).known_names > 0 { below } else { all },
            ));
        }
    }
    Err(wanted.header_mismatch(widest))
}

/// Tries each separator on the first records. Of equally good ones, the highest in the file wins.
fn find_header<'a>(text: &'a str, wanted: Wanted) -> Result<(Vec<String>, Rest<'a>)> {
    let (mut candidates, mut problem) = (Vec::new(), None);
    let top = || text.lines().filter(|line| !trim(line).is_empty()).take(TITLE_ROWS);
    for separator in SEPARATORS {
        let has_other = |(rank, _): &(HeaderRank, _)| rank.known_names > 0 || rank.width > 1;
        let occurs = separator == ',' || top().any(|line| line.contains(separator));
        if !occurs || (separator == ' ' && candidates.iter().any(has_other)) {
            continue;
        }
        let rows = Rest { text, separator, lines_read: 0 }.first_rows(TITLE_ROWS);
        let rows = rows.map_err(|error| _ = problem.get_or_insert(error)).unwrap_or_default();
        let ranked = rows.into_iter().enumerate().map(|(index, row)| (wanted.rank(&row.0, index == 0), row));
        candidates.extend(
            ranked.filter(|(rank, _)| separator != ' ' || (1..usize::MAX).contains(&rank.known_names)),
        );
    }
    match (
        candidates.into_iter().min_by_key(|(rank, (_, below))| (Reverse(*rank), below.lines_read)),
        problem,
    ) {
        (Some((rank, header)), _) if rank.known_names > 0 && !header.0.concat().contains('\0') => Ok(header),
        _ if text.contains('\0') => {
            bail!(
                "it is not a table: use CSV, xlsx, Parquet or JSON. For UTF-16 with no mark, give --encoding utf-16le"
            )
        }
        (_, Some(problem)) => Err(problem),
        (best, None) => best.map(|(_, header)| header).context("it is empty"),
    }
}

impl<'a> Rest<'a> {
    /// Records of `bytes` or a little more, without the empty ones and Markdown's fences. There are none only at the end.
    fn take(&mut self, bytes: usize, width: usize) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        while chunk.records.is_empty() && !self.text.is_empty() {
            let Mended { text, swallowed } =
                take_mended(&mut self.text, bytes, self.separator, width, self.lines_read)?;
            chunk.swallowed = swallowed;
            let mut records = &*text;
            chunk.text.reserve(records.len() + 1);
            while !records.is_empty() {
                let (record, lines, filled) = first_record(records, self.separator);
                let line = self.lines_read + 1;
                check_line(record.len()).with_context(|| format!("row {line}"))?;
                if filled > 1 || (filled == 1 && !record.starts_with("```")) {
                    chunk.records.push((line as u32, filled));
                    chunk.text.extend(["\n", record]);
                }
                self.lines_read += lines;
                records = records.get(record.len() + 1..).unwrap_or_default();
            }
        }
        Ok(chunk)
    }

    /// The cells of the first records, each with what follows it. A fault below the first is left for later.
    fn first_rows(mut self, count: usize) -> Result<Vec<(Vec<String>, Self)>> {
        let (mut all, mut rests) = (Chunk::default(), Vec::new());
        while rests.len() < count && !self.text.is_empty() {
            let chunk = match self.take(0, 0) {
                Err(_) if !rests.is_empty() => break,
                chunk => chunk?,
            };
            rests.extend(chunk.records.first().map(|_| self));
            all.text += &chunk.text;
            all.records.extend(chunk.records);
        }
        let Some(width) = all.records.iter().map(|(_, cells)| *cells).max() else { return Ok(Vec::new()) };
        limits::check_shape(1, width)?;
        let frame = all.parse(self.separator, width)?;
        let cells = |(row, (_, cells)): (usize, &(u32, usize))| {
            let cell = |column: usize| {
                Ok(trim(frame.columns()[column].str()?.get(row).unwrap_or_default()).to_owned())
            };
            (0..*cells).map(cell).collect::<Result<Vec<String>>>()
        };
        all.records.iter().enumerate().map(cells).zip(rests).map(|(cells, rest)| Ok((cells?, rest))).collect()
    }
}

/// The first record of standard CSV, with the counts of its lines and of its cells up to the last that is filled.
fn first_record(text: &str, separator: char) -> (&str, usize, usize) {
    let (mut lines, mut is_quoted, mut cells, mut filled) = (1, false, 1, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'"' => is_quoted ^= true,
            b'\n' if is_quoted => lines += 1,
            b'\n' => return (&text[..at], lines, filled),
            _ if byte == separator as u8 && !is_quoted => cells += 1,
            b'!'.. => filled = cells,
            _ => {}
        }
    }
    (text, lines, filled)
}

impl Chunk {
    /// Every column is read as text, so that an id such as `007` keeps its spelling.
    fn parse(&self, separator: char, width: usize) -> Result<DataFrame> {
        // Under names of our own, so that no first cell is taken for the mark of a compressed file.
        let names = (0..width).map(|column| format!("c{column}")).collect_vec();
        let schema = names.iter().map(|name| Field::new(name.into(), DataType::String)).collect();
        let frame = CsvReadOptions::default()
            .with_schema(Some(Arc::new(schema)))
            .map_parse_options(|options| {
                options.with_separator(separator as u8).with_truncate_ragged_lines(true)
            })
            .into_reader_with_file_handle(Cursor::new(
                [&names.join(&separator.to_string()), &*self.text, "\n"].concat(),
            ))
            .finish()?;
        ensure!(frame.height() == self.records.len(), "its rows cannot be told apart; save it again as CSV");
        Ok(frame)
    }
}
