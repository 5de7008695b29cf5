//! Columns as a file has them, and what else the file says.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, ensure};
use arrow::array::{ArrayRef, NullArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use endolake_frames::{Checks, Dictionary};
use endolake_io::limits;
use indicatif::HumanBytes;
use rayon::prelude::*;

use super::cells::Cells;

pub const ODD_INDEX: &str = "its index does not count 0, 1, 2";

#[derive(Clone, Default)]
pub struct Table {
    pub origin: Origin,
    pub headers: Vec<String>,
    pub columns: Vec<ArrayRef>,
    /// The count of the file's own columns. Those after them were made from its name or from others.
    pub own_columns: usize,
    pub checks: Checks,
    /// Its path or address, with forward slashes. Empty where its name says nothing of its rows.
    pub file: String,
    pub is_of_arrays: bool,
    /// What the items of its lists stand for, where the file says.
    pub class_names: Vec<String>,
    pub declared: Declared,
    /// That of a text which is not UTF-8.
    pub encoding: Option<&'static str>,
    pub(super) skipped_rows: usize,
    /// Why a row's place cannot say which frame it is.
    pub disorder: Option<&'static str>,
}

/// What a tool's export says besides its rows.
#[derive(Clone, Default)]
pub struct Declared {
    /// In these, a frame that no row marks is normal.
    pub reviewed_videos: Vec<String>,
    pub lengths: Vec<VideoLength>,
    /// The classes that the annotators could choose from.
    pub classes: BTreeSet<String>,
    /// Those of them that may have been given in a way that the export leaves out.
    pub droppable_classes: BTreeSet<String>,
    /// `None` where only the numbers can tell.
    pub box_unit: Option<BoxUnit>,
    /// Whether its classes are numbers that count from 0, as YOLO's are.
    pub numbers_classes: bool,
    /// The names of YOLO's classes or of COCO's categories, by their numbers.
    pub class_of_number: HashMap<String, String>,
    /// The id and the path of each of COCO's images.
    pub images: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BoxUnit {
    Pixels,
    /// Of the picture's width and height.
    Shares,
}

/// How a tool counted the frames of a video.
#[derive(Clone)]
pub struct VideoLength {
    /// `None` where only the file's name tells it.
    pub video: Option<String>,
    pub frames: i64,
    /// The tool showed only every so many frames, and so may have stopped short of the end.
    pub step: i64,
    /// Frames in a second, for a tool that counts them by the clock.
    pub rate: Option<f64>,
}

/// Where a table's rows are, for messages.
#[derive(Clone, Default)]
pub struct Origin {
    pub name: String,
    pub rows: usize,
    /// The row numbers that an editor or spreadsheet shows. Empty when they simply count from 1.
    pub(super) numbers: Vec<u32>,
}

impl Origin {
    pub(super) fn number(&self, row: usize) -> u32 {
        self.numbers.get(row).copied().unwrap_or(row as u32 + 1)
    }

    pub fn describe(&self, row: usize) -> String {
        format!("{}, row {}", self.name, self.number(row))
    }
}

impl Table {
    pub(super) fn new(headers: Vec<String>, columns: Vec<ArrayRef>, numbers: Vec<u32>) -> Self {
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

    /// `rows` are in order.
    pub fn remove_rows(&mut self, rows: &[usize]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let kept: UInt32Array =
            (0..self.len()).filter(|row| rows.binary_search(row).is_err()).map(|row| row as u32).collect();
        self.keep_rows(&kept)
    }

    pub fn keep_rows(&mut self, kept: &UInt32Array) -> Result<()> {
        for column in self.columns.iter_mut().filter(|column| !column.is_empty()) {
            *column = take(column, kept, None)?;
        }
        self.origin.numbers = kept.values().iter().map(|row| self.origin.number(*row as usize)).collect();
        self.origin.rows = kept.len();
        Ok(())
    }

    /// Leaves out empty rows, the headers that joined files repeat, and a last row of totals.
    pub(super) fn keep_data_rows(&mut self, header_number: u32) -> Result<()> {
        self.drop_rows_without_data()?;
        self.drop_totals(header_number)
    }

    pub(super) fn drop_rows_without_data(&mut self) -> Result<()> {
        let cells = |row: usize| self.columns.iter().map(move |column| column.text(row));
        let is_no_data = |row: &usize| {
            let first_filled = cells(*row).zip(&self.headers).find(|(cell, _)| !cell.is_empty());
            first_filled.is_none_or(|(cell, header)| {
                cell == *header && cells(*row).eq(self.headers.iter().map(String::as_str))
            })
        };
        let rows = (0..self.len()).into_par_iter().with_min_len(1 << 14);
        self.remove_rows(&rows.filter(is_no_data).collect::<Vec<_>>())
    }

    /// Also notes whether rows are missing between the header and the end.
    pub(super) fn drop_totals(&mut self, header_number: u32) -> Result<()> {
        let Some(last) = self.len().checked_sub(1) else { return Ok(()) };
        let number = self.origin.number(last);
        self.disorder = ((number - header_number) as usize > self.len()).then_some("it has empty rows");
        let first_cell = self.columns.iter().map(|column| column.text(last)).find(|cell| !cell.is_empty());
        let Some(word) = first_cell.filter(|cell| names_totals(cell)) else { return Ok(()) };
        self.checks.note(format!("row {number} begins with `{word}` and is left out as a row of totals"));
        self.remove_rows(&[last])
    }
}

pub fn check_line(bytes: usize) -> Result<()> {
    let limit = HumanBytes(limits::LINE_BYTES as u64);
    ensure!(bytes <= limits::LINE_BYTES, "a line is longer than {limit}, which is the limit");
    Ok(())
}

pub fn names_totals(cell: &str) -> bool {
    let word = cell.trim().trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "sum", "mean", "average"].contains(&word.as_str())
}
