//! The one reader of tables.

mod bad_rows;
mod builder;
mod cells;
mod coco;
mod cvat;
mod delimited;
mod events;
mod file;
mod folder;
mod json;
mod label_studio;
pub mod lists;
mod numpy;
mod parquet;
mod records;
mod rows;
mod workbook;

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::DataType;
use endolake_frames::{Check, Checks, Code, Dictionary};
use endolake_io::file_types::{IMAGES, has_extension};
use endolake_io::{Location, limits, text};
use indicatif::HumanBytes;

pub use self::bad_rows::BadRows;
pub use self::cells::{Cells, NO_INTEGER, parse_integer, parse_number};
use self::folder::Part;
use super::roles::{ColumnNames, Purpose, Role};
use crate::settings::OnBadRow;

/// A header is looked for among this many rows that are not empty.
const TITLE_ROWS: usize = 100;
const EMPTY_ROWS: &str = "it has empty rows";
const ODD_INDEX: &str = "its index does not count 0, 1, 2";

#[derive(Clone, Default)]
pub struct Table {
    pub origin: Origin,
    pub headers: Vec<String>,
    pub columns: Vec<ArrayRef>,
    pub checks: Checks,
    /// Its path or address, with forward slashes. Empty where its name says nothing of its rows.
    pub file: String,
    pub is_of_arrays: bool,
    /// What the items of its lists stand for, where the file says.
    pub class_names: Vec<String>,
    /// In these, a frame that no row marks is normal.
    pub reviewed_videos: Vec<String>,
    skipped_rows: usize,
    /// Why a row's place cannot say which frame it is.
    pub disorder: Option<&'static str>,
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
    /// The names of the columns of a table that has no header.
    pub header: &'a [String],
    pub on_bad_row: OnBadRow,
}

impl<'a> Wanted<'a> {
    pub fn new(purpose: Purpose, names: &'a ColumnNames) -> Self {
        Self { purpose, names, sheet: None, header: &[], on_bad_row: OnBadRow::Fail }
    }

    /// Lists of other things, such as features, are not read.
    fn may_hold_lists(self, header: &str) -> bool {
        match self.names.role_of_lists(header) {
            Some(Role::Label) => self.purpose != Purpose::OwnTable,
            role => role.is_some() && self.purpose == Purpose::Predictions,
        }
    }

    fn header_mismatch(self, width: usize) -> Error {
        let names = text::count(self.header.len(), "column");
        anyhow!("{} names {names}, and its first row has {width}", self.purpose.header_flag())
    }
}

impl Origin {
    fn number(&self, row: usize) -> u32 {
        self.numbers.get(row).copied().unwrap_or(row as u32 + 1)
    }

    pub fn describe(&self, row: usize) -> String {
        format!("{}, row {}", self.name, self.number(row))
    }
}

impl Table {
    fn new(headers: Vec<String>, columns: Vec<ArrayRef>, numbers: Vec<u32>) -> Self {
        let rows = columns.iter().map(|column| column.len()).max().unwrap_or(0);
        Self { origin: Origin { name: String::new(), rows, numbers }, headers, columns, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.origin.rows
    }

    pub fn push_column(&mut self, header: &str, column: ArrayRef) {
        self.headers.push(header.to_owned());
        self.columns.push(column);
    }

    pub fn push_constant(&mut self, header: &str, value: &str) {
        self.push_column(
            header,
            Arc::new(Dictionary::repeated(value.to_owned(), self.len()).array().clone()),
        );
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
    fn tidy(mut self, location: &Location, wanted: Wanted) -> Self {
        self.origin.name = format!("{location}{}", self.origin.name);
        // Spark numbers its files.
        if *location != Location::Stdin && !location.file_name().starts_with("part-") {
            self.file = location.to_string().replace('\\', "/");
        }
        let has_key = wanted
            .names
            .roles(&self.headers)
            .iter()
            .any(|role| matches!(role, Some(Role::Path | Role::Video)));
        let mut lacks_paths = !has_key && wanted.purpose != Purpose::OwnTable;
        let columns = std::mem::take(&mut self.headers).into_iter().zip(std::mem::take(&mut self.columns));
        for (position, (header, column)) in columns.enumerate() {
            let header = cells::trim(&header);
            let cells = (0..column.len()).map(|row| column.text(row));
            if !header.is_empty() && !header.starts_with("Unnamed: ") && !header.starts_with("__index_level_")
            {
                self.push_column(header, column);
            } else if lacks_paths && cells.clone().all(|cell| has_extension(&cell, IMAGES)) {
                lacks_paths = false;
                self.push_column("path", column);
            } else if header.is_empty()
                && !self.headers.is_empty()
                && cells.clone().any(|cell| !cell.is_empty())
            {
                self.checks.note(format!("column {} has no name and is not used", position + 1));
            } else if !has_key
                && cells.enumerate().any(|(row, cell)| !cell.is_empty() && cell != row.to_string())
            {
                self.disorder = Some(ODD_INDEX);
            }
        }
        self.checks = self.checks.prefixed(&format!("{}: ", self.origin.name));
        self
    }
}

/// Reads a file, or the tables in a folder. There is at least one row.
pub fn read(location: &Location, wanted: Wanted) -> Result<Vec<Table>> {
    let mut checks = Checks::default();
    let entries = location.list()?;
    let parts = match &entries {
        None => vec![Part { location: location.clone(), partitions: Vec::new() }],
        Some(entries) => {
            folder::parts(entries, &mut checks).with_context(|| format!("cannot read {location}"))?
        }
    };
    let (mut tables, mut unpacked) = (Vec::new(), parquet::Unpacked::default());
    for Part { location, partitions } in parts {
        let mut table = file::read(&location, wanted, &mut unpacked)?.tidy(&location, wanted);
        for (name, value) in partitions {
            if !table.headers.contains(&name) {
                table.push_constant(&name, &value);
            }
        }
        tables.push(table);
    }
    if let Some(entries) = entries {
        folder::check_unchanged(location, &entries).with_context(|| format!("cannot read {location}"))?;
    }
    tables.retain(|table| table.len() > 0);
    let first = tables.first_mut().with_context(|| format!("{location} has no rows of data"))?;
    first.checks.extend(checks.prefixed(&format!("{location}: ")));
    Ok(tables)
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

/// The note on a last row that sums up the others.
fn totals_note(first_cell: &str, row_number: u32) -> Option<Check> {
    names_totals(first_cell).then(|| {
        Check::note(
            Code::Input,
            format!(
                "row {row_number} begins with `{}` and is left out as a row of totals",
                first_cell.trim()
            ),
        )
    })
}

fn names_totals(cell: &str) -> bool {
    let word = cell.trim().trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "sum", "mean", "average"].contains(&word.as_str())
}
