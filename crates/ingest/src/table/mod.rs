//! The one reader of tables. A file's format is told from its content, never from its name.

mod builder;
mod cells;
mod delimited;
mod events;
mod json;
mod parquet;
mod records;
mod workbook;

use std::fs::File;
use std::io::{Cursor, Read};
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::DataType;
use bytes::Bytes;
use endolake_frames::Dictionary;
use endolake_io::Location;
use endolake_io::encoding::into_text;
use endolake_io::file_types::has_extension;
use endolake_io::limits::{self, Inflation};
use flate2::read::MultiGzDecoder;
use indicatif::HumanBytes;

pub use self::cells::{Cells, NO_INTEGER, parse_integer, parse_number};
use super::roles::{ColumnNames, Purpose};

/// A header is looked for among this many rows that are not empty.
const TITLE_ROWS: usize = 100;

pub struct Table {
    pub origin: Origin,
    pub headers: Vec<String>,
    pub columns: Vec<ArrayRef>,
    pub warnings: Vec<String>,
}

/// Where a table's rows are, for messages.
#[derive(Clone, Default)]
pub struct Origin {
    pub name: String,
    pub rows: usize,
    /// The row numbers that an editor or spreadsheet shows. Empty when they simply count from 1.
    numbers: Vec<u32>,
}

/// What the reader needs to find a header among titles, and the sheet with the data.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub purpose: Purpose,
    pub names: &'a ColumnNames,
    pub sheet: Option<&'a str>,
}

impl Origin {
    pub fn describe(&self, row: usize) -> String {
        format!("{}, row {}", self.name, self.numbers.get(row).map_or(row + 1, |number| *number as usize))
    }
}

impl Table {
    fn new(headers: Vec<String>, columns: Vec<ArrayRef>, numbers: Vec<u32>) -> Self {
        let rows = columns.iter().map(|column| column.len()).max().unwrap_or(0);
        Self { origin: Origin { name: String::new(), rows, numbers }, headers, columns, warnings: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.origin.rows
    }

    /// Frees a column that has been read.
    pub fn release(&mut self, column: usize) {
        self.columns[column] = Arc::new(NullArray::new(0));
    }

    /// An error about one cell. `problem` continues a sentence that begins with the cell's value.
    pub fn error(&self, row: usize, column: usize, problem: impl AsRef<str>) -> Error {
        let text = self.columns[column].text(row);
        let value = match self.columns[column].data_type() {
            DataType::Float64 if text.is_empty() => "a null or NaN".to_owned(),
            _ if text.is_empty() => "an empty cell".to_owned(),
            _ => format!("`{}`", text.chars().take(80).collect::<String>().escape_debug()),
        };
        anyhow!(
            "{}, column `{}`: {value} {}",
            self.origin.describe(row),
            self.headers[column],
            problem.as_ref()
        )
    }

    /// Names the table, and drops the columns without a name, which pandas writes for its index.
    fn tidy(mut self, location: &Location) -> Self {
        self.origin.name = format!("{location}{}", self.origin.name);
        let columns = std::mem::take(&mut self.headers).into_iter().zip(std::mem::take(&mut self.columns));
        for (position, (header, column)) in columns.enumerate() {
            let header = cells::trim(&header);
            if !header.is_empty() && !header.starts_with("Unnamed: ") && !header.starts_with("__index_level_")
            {
                self.headers.push(header.to_owned());
                self.columns.push(column);
            } else if header.is_empty()
                && !self.headers.is_empty()
                && (0..column.len()).any(|row| !column.text(row).is_empty())
            {
                self.warnings.push(format!("column {} has no name and is not used", position + 1));
            }
        }
        for warning in &mut self.warnings {
            *warning = format!("{}: {warning}", self.origin.name);
        }
        self
    }
}

/// Reads a file, or every Parquet file of a folder. There is at least one row.
pub fn read(location: &Location, wanted: Wanted) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    match location.list()? {
        None => tables.push(read_file(location, wanted)?),
        Some(entries) => {
            for entry in entries.iter().filter(|entry| has_extension(&entry.path, &["parquet", "pq"])) {
                let mut table = read_file(&entry.location, wanted)?;
                add_partitions(&mut table, &entry.path);
                tables.push(table);
            }
            ensure!(
                !tables.is_empty(),
                "{location} is a folder with no Parquet file; name the tables in it instead"
            );
        }
    }
    tables.retain(|table| table.len() > 0);
    ensure!(!tables.is_empty(), "{location} has no rows of data");
    Ok(tables)
}

/// Folders named `column=value` stand for a column that their files leave out.
fn add_partitions(table: &mut Table, path: &str) {
    for folder in path.rsplit('/').skip(1).filter(|folder| folder.contains('=')) {
        let escaped = folder.replace('+', "%2B").replace('&', "%26");
        for (name, value) in url::form_urlencoded::parse(escaped.as_bytes()) {
            if !table.headers.iter().any(|header| *header == name) {
                let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { &value };
                table
                    .columns
                    .push(Arc::new(Dictionary::repeated(value.to_owned(), table.len()).array().clone()));
                table.headers.push(name.into_owned());
            }
        }
    }
}

fn read_file(location: &Location, wanted: Wanted) -> Result<Table> {
    let reader = location.open()?;
    let table = parse(reader, location, wanted).with_context(|| format!("cannot read {location}"))?;
    Ok(table.tidy(location))
}

fn parse(reader: Box<dyn Read>, location: &Location, wanted: Wanted) -> Result<Table> {
    let (mut start, mut reader) = peek(reader)?;
    let mut path =
        if let Location::Local(path) = location { Some(path).filter(|path| path.is_file()) } else { None };
    // Parquet is read by column, so the size of its file says little.
    if let Some(path) = path.filter(|_| start != b"PAR1") {
        limits::check_size(path.metadata()?.len(), limits::TABLE_BYTES)?;
    }
    if start.starts_with(b"\x1f\x8b") {
        let inflation = Inflation::new(limits::TABLE_BYTES);
        (start, reader) = peek(Box::new(inflation.unpacked(MultiGzDecoder::new(inflation.packed(reader)))))?;
        path = None;
    }
    match (&start[..], path) {
        ([], _) => bail!("it is empty"),
        (b"PAR1", Some(path)) => parquet::read(|| Ok(File::open(path)?)),
        (b"PAR1", None) => {
            let bytes = Bytes::from(read_all(reader, limits::TABLE_BYTES, false)?);
            parquet::read(|| Ok(bytes.clone()))
        }
        (b"PK\x03\x04", _) => workbook::read(&read_all(reader, limits::WORKBOOK_BYTES, false)?, wanted),
        (b"\xd0\xcf\x11\xe0", _) => {
            bail!("it is an old or password-protected workbook; save it as plain xlsx or CSV")
        }
        _ => {
            // A JSON array, or a file of events, may well be on one line.
            let has_lines = !start.contains(&b'[') && !start.contains(&b'{');
            let text = into_text(read_all(reader, limits::TABLE_BYTES, has_lines)?)?;
            if json::is_json(&text) {
                json::read(&text, wanted.purpose)
            } else {
                delimited::read(text, wanted)
            }
        }
    }
}

/// The first four bytes, and a reader that still yields them.
fn peek(mut reader: Box<dyn Read>) -> Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

/// Stops at a limit without reading the rest.
fn read_all(mut reader: impl Read, limit: u64, has_lines: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        bytes.try_reserve(2 * limits::LINE_BYTES).context("it does not fit into memory")?;
        if reader.by_ref().take(limits::LINE_BYTES as u64).read_to_end(&mut bytes)? == 0 {
            return Ok(bytes);
        }
        limits::check_size(bytes.len() as u64, limit)?;
        if has_lines {
            check_line(bytes.iter().rev().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count())?;
        }
    }
}

fn check_line(bytes: usize) -> Result<()> {
    let limit = HumanBytes(limits::LINE_BYTES as u64);
    ensure!(bytes <= limits::LINE_BYTES, "a line is longer than {limit}, which is the limit");
    Ok(())
}

/// How much a row looks like the header. The first field counts most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeaderRank {
    known_names: usize,
    width: usize,
}

impl HeaderRank {
    fn of(row: &[impl AsRef<str>], is_first: bool, wanted: Wanted) -> Self {
        let last_filled = row.iter().rposition(|cell| !cells::trim(cell.as_ref()).is_empty());
        let (known_names, width) = (wanted.names.count_known(row), last_filled.map_or(0, |last| last + 1));
        match wanted.purpose {
            // Its names may be any, so only a first row of one cell is ever taken for a title.
            Purpose::OwnTable if is_first && width > 1 => Self { known_names: usize::MAX, width },
            Purpose::OwnTable if known_names == 0 || width == 1 => {
                Self { known_names: 0, width: usize::from(is_first) }
            }
            _ => Self { known_names, width },
        }
    }
}

/// The warning for a last row that sums up the others.
fn totals_warning(first_cell: &str, row_number: u32) -> Option<String> {
    let word = first_cell.trim().trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "sum", "mean", "average"].contains(&word.as_str()).then(|| {
        format!("row {row_number} begins with `{}` and is left out as a row of totals", first_cell.trim())
    })
}
