//! Excel workbooks, streamed a cell at a time.

use std::cmp::Reverse;
use std::io::{self, Cursor};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::{ArrayBuilder, ArrayRef, LargeStringBuilder, NullArray};
use calamine::{DataRef, Reader, SheetType, Xlsx};
use endolake_io::limits::{self, Inflation};
use endolake_io::{shielded, text};

use super::cells::trim;
use super::{HeaderRank, TITLE_ROWS, Table, Wanted, totals_warning};
use crate::roles::{Purpose, Suitability};

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

struct Header {
    sheet: String,
    row: u32,
    cells: Vec<String>,
}

pub fn read(bytes: &[u8], wanted: Wanted) -> Result<Table> {
    shielded(|| {
        check_unpacked_size(bytes)?;
        let mut workbook = Xlsx::new(Cursor::new(bytes)).context("it is not an xlsx workbook")?;
        let (header, warning) = choose_sheet(&mut workbook, wanted)?;
        let mut table = read_below(&mut workbook, &header)?;
        table.warnings.extend(warning);
        if workbook.sheet_names().len() > 1 {
            table.origin.name = format!(", sheet `{}`", header.sheet);
        }
        Ok(table)
    })
}

/// calamine loads the shared texts whole, and the sizes that a zip declares may be false.
fn check_unpacked_size(bytes: &[u8]) -> Result<()> {
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).context("it is damaged or cut short")?;
    let declared = zip.decompressed_size().unwrap_or(0);
    limits::check_size(declared.try_into().unwrap_or(u64::MAX), limits::WORKBOOK_BYTES)?;
    let inflation = Inflation::new(limits::WORKBOOK_BYTES);
    inflation.add_packed(bytes.len() as u64);
    inflation.expect(declared as u64)?;
    for index in 0..zip.len() {
        io::copy(&mut inflation.unpacked(zip.by_index(index)?), &mut io::sink())?;
    }
    Ok(())
}

fn choose_sheet(workbook: &mut Workbook, wanted: Wanted) -> Result<(Header, Option<String>)> {
    let worksheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut sheets: Vec<String> = worksheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(name) = wanted.sheet {
        let Some(sheet) =
            sheets.iter().find(|sheet| sheet.trim().to_lowercase() == name.trim().to_lowercase())
        else {
            bail!("it has no sheet `{name}`. {}", text::suggest(name, &sheets));
        };
        sheets = vec![sheet.clone()];
    }
    let mut headers = Vec::new();
    for sheet in sheets {
        headers.extend(find_header(workbook, sheet, wanted)?);
    }
    let fit = |header: &Header| wanted.names.suitability(&header.cells, wanted.purpose);
    let best = headers.iter().map(fit).max().context("it is empty")?;
    headers.retain(|header| fit(header) == best);
    let chosen = headers.remove(0);
    let warning = (best > Suitability::None && !headers.is_empty()).then(|| {
        let others = text::list(headers.iter().map(|header| &header.sheet));
        let flag = if wanted.purpose == Purpose::Labels { "--labels-sheet" } else { "--sheet" };
        format!("the columns are also on {others}, which is not read; {flag} chooses")
    });
    Ok((chosen, warning))
}

fn find_header(workbook: &mut Workbook, sheet: String, wanted: Wanted) -> Result<Option<Header>> {
    let mut rows = Vec::new();
    for_each_row(workbook, &sheet, |row, cells| {
        rows.push((row, cells.to_vec()));
        Ok(rows.len() < TITLE_ROWS)
    })?;
    let first = rows.first().map(|(row, _)| *row);
    let best = rows
        .into_iter()
        .max_by_key(|(row, cells)| (HeaderRank::of(cells, Some(*row) == first, wanted), Reverse(*row)));
    Ok(best.map(|(row, cells)| Header { sheet, row, cells }))
}

fn read_below(workbook: &mut Workbook, header: &Header) -> Result<Table> {
    let (mut columns, mut numbers) = (Vec::<LargeStringBuilder>::new(), Vec::new());
    let mut add = |number, cells: &[String]| {
        columns.resize_with(columns.len().max(cells.len()), || LargeStringBuilder::with_capacity(0, 0));
        limits::check_shape(numbers.len() + 1, columns.len().max(header.cells.len()))?;
        for (column, cell) in columns.iter_mut().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            column.append_nulls(numbers.len() - column.len());
            column.append_value(cell);
        }
        numbers.push(number);
        anyhow::Ok(())
    };
    // One row is held back, since the last may hold totals.
    let mut last: Option<(u32, Vec<String>)> = None;
    for_each_row(workbook, &header.sheet, |row, cells| {
        if row > header.row
            && let Some((number, cells)) = last.replace((row.saturating_add(1), std::mem::take(cells)))
        {
            add(number, &cells)?;
        }
        Ok(true)
    })?;
    let mut totals = None;
    if let Some((number, cells)) = last {
        totals = cells.iter().find(|cell| !cell.is_empty()).and_then(|first| totals_warning(first, number));
        if totals.is_none() {
            add(number, &cells)?;
        }
    }

    let mut headers = header.cells.clone();
    headers.resize(headers.len().max(columns.len()), String::new());
    columns.resize_with(headers.len(), || LargeStringBuilder::with_capacity(0, 0));
    let finish = |mut column: LargeStringBuilder| -> ArrayRef {
        if column.is_empty() {
            return Arc::new(NullArray::new(numbers.len()));
        }
        column.append_nulls(numbers.len() - column.len());
        Arc::new(column.finish())
    };
    let columns = columns.into_iter().map(finish).collect();
    let mut table = Table::new(headers, columns, numbers);
    table.warnings.extend(totals);
    Ok(table)
}

/// Visits the rows that are not empty, for as long as `visit` returns true.
fn for_each_row(
    workbook: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(u32, &mut Vec<String>) -> Result<bool>,
) -> Result<()> {
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let (mut current, mut cells) = (0, Vec::new());
    while let Some(cell) = reader.next_cell()? {
        let (row, column) = cell.get_position();
        let text = cell_text(cell.get_value());
        if text.is_empty() {
            continue;
        }
        if row != current && !cells.is_empty() {
            if !visit(current, &mut cells)? {
                return Ok(());
            }
            cells.clear();
        }
        current = row;
        limits::check_shape(1, column as usize + 1)?;
        cells.resize(cells.len().max(column as usize + 1), String::new());
        cells[column as usize] = text;
    }
    if !cells.is_empty() {
        visit(current, &mut cells)?;
    }
    Ok(())
}

fn cell_text(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => trim(text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            trim(text).to_owned()
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
    }
}
