//! Excel workbooks, streamed a cell at a time.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{ArrayBuilder, ArrayRef, LargeStringBuilder, NullArray, UInt32Array};
use arrow::compute::take;
use calamine::{DataRef, Dimensions, Reader, SheetType, SheetVisible, Style, Xlsx};
use endolake_frames::{Check, Code};
use endolake_io::{limits, text};
use itertools::Itertools;

use super::cells::{Cells, trim};
use super::table::{Table, names_totals};
use super::wanted::{Purpose, Suitability, TITLE_ROWS, Wanted};

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// Stands in a cell whose formula no spreadsheet has worked out.
const NO_VALUE: &str = "\0formula";

struct Header {
    sheet: String,
    first_data_row: u32,
    cells: Vec<String>,
    /// Every row below it is one of totals.
    is_of_totals: bool,
}

pub fn read(bytes: &[u8], wanted: Wanted) -> Result<Table> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).context("it is not an xlsx workbook")?;
    let (header, check) = choose_sheet(&mut workbook, wanted)?;
    let mut table = read_below(&mut workbook, &header)?;
    table.checks.extend(check);
    check_formulas(&mut table, wanted)?;
    if table.columns.iter().any(|column| column.null_count() > 0) {
        fill_merged_cells(&mut table, &workbook.merge_cells_by_sheet_name(&header.sheet)?)?;
    }
    if workbook.sheet_names().len() > 1 {
        table.origin.name = format!(", sheet `{}`", header.sheet);
    }
    Ok(table)
}

/// A library writes formulas without their values. A column that only groups frames is then left empty.
fn check_formulas(table: &mut Table, wanted: Wanted) -> Result<()> {
    for column in 0..table.headers.len() {
        let Some(row) = (0..table.len()).find(|row| table.columns[column].text(*row) == NO_VALUE) else {
            continue;
        };
        let (cell, header) =
            (format!("{}{}", column_letters(column), table.origin.number(row)), &table.headers[column]);
        let problem = format!("cell {cell}, in the column `{header}`, has a formula with no stored value");
        let is_unused = header.is_empty() || wanted.names.can_spare(&table.headers, column);
        ensure!(is_unused, "{problem}; open the workbook in a spreadsheet and save it, or write the values");
        table.checks.note(format!("{problem}, so the column is not used"));
        table.columns[column] = Arc::new(NullArray::new(table.len()));
    }
    Ok(())
}

fn column_letters(column: usize) -> String {
    let earlier = if column >= 26 { column_letters(column / 26 - 1) } else { String::new() };
    format!("{earlier}{}", char::from(b'A' + (column % 26) as u8))
}

/// pandas merges the cells of an index that repeats, and only the top one holds the value.
fn fill_merged_cells(table: &mut Table, merged: &[Dimensions]) -> Result<()> {
    let numbers = &table.origin.numbers;
    for (column, mut regions) in merged.iter().into_group_map_by(|region| region.start.1 as usize) {
        let Some(cells) = table.columns.get_mut(column) else { continue };
        let (mut sources, mut filled) = (Vec::from_iter(0..numbers.len() as u32), 0);
        regions.sort_by_key(|region| region.start.0);
        for Dimensions { start, end } in regions {
            let Ok(top) = numbers.binary_search(&start.0.saturating_add(1)) else { continue };
            let below = numbers.partition_point(|number| *number <= end.0.saturating_add(1));
            if (filled..below).contains(&top) {
                sources[top..below].fill(top as u32);
                filled = below;
            }
        }
        *cells = take(cells, &UInt32Array::from(sources), None)?;
    }
    Ok(())
}

fn choose_sheet(workbook: &mut Workbook, wanted: Wanted) -> Result<(Header, Option<Check>)> {
    let worksheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    // A hidden sheet is read only when it is named.
    let worksheets =
        worksheets.filter(|sheet| sheet.visible == SheetVisible::Visible || wanted.sheet.is_some());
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
    let fit = |header: &Header| wanted.names.suitability(&header.cells);
    let best = headers.iter().map(fit).max().context("it is empty")?;
    headers.retain(|header| fit(header) == best);
    headers.sort_by_key(|header| header.is_of_totals);
    let chosen = headers.remove(0);
    headers.retain(|header| !header.is_of_totals);
    let check = (best > Suitability::None && !headers.is_empty()).then(|| {
        let others = text::list(headers.iter().map(|header| &header.sheet));
        let flag = if wanted.purpose == Purpose::Labels { "--labels-sheet" } else { "--sheet" };
        let seen = format!("the columns are also on {others}, which is not read");
        Check::block(Code::Columns, seen, format!("{flag} chooses"))
    });
    Ok((chosen, check))
}

fn find_header(workbook: &mut Workbook, sheet: String, wanted: Wanted) -> Result<Option<Header>> {
    let mut rows = Vec::new();
    for_each_row(workbook, &sheet, |row, cells| {
        rows.push((row, cells.to_vec()));
        Ok(rows.len() < TITLE_ROWS)
    })?;
    let header = |first_data_row: u32, cells: &[String]| {
        let below = rows.iter().filter(|(row, _)| *row >= first_data_row);
        let mut first_words =
            below.map(|(_, cells)| cells.iter().flat_map(|cell| cell.split_whitespace()).next());
        let is_of_totals = first_words.all(|word| word.is_some_and(names_totals));
        Header { sheet, first_data_row, cells: cells.to_vec(), is_of_totals }
    };
    let first = rows.first().map(|(row, _)| *row);
    if let Some((row, cells)) = rows.first().filter(|_| !wanted.header.is_empty()) {
        let first_data_row = row.saturating_add(u32::from(wanted.rank(cells, true).known_names > 0));
        return Ok(Some(header(first_data_row, wanted.header)));
    }
    let best =
        rows.iter().max_by_key(|(row, cells)| (wanted.rank(cells, Some(*row) == first), Reverse(*row)));
    Ok(best.map(|(row, cells)| header(row.saturating_add(1), cells)))
}

fn read_below(workbook: &mut Workbook, header: &Header) -> Result<Table> {
    let (mut columns, mut numbers) = (Vec::<LargeStringBuilder>::new(), Vec::new());
    for_each_row(workbook, &header.sheet, |row, cells| {
        if row < header.first_data_row {
            return Ok(true);
        }
        columns.resize_with(columns.len().max(cells.len()), || LargeStringBuilder::with_capacity(0, 0));
        limits::check_shape(numbers.len() + 1, columns.len().max(header.cells.len()))?;
        for (column, cell) in columns.iter_mut().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            column.append_nulls(numbers.len() - column.len());
            column.append_value(cell);
        }
        numbers.push(row.saturating_add(1));
        Ok(true)
    })?;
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
    table.keep_data_rows(header.first_data_row)?;
    Ok(table)
}

/// Visits the rows that are not empty, for as long as `visit` returns true.
fn for_each_row(
    workbook: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(u32, &[String]) -> Result<bool>,
) -> Result<()> {
    let short_times = short_times(workbook, sheet)?;
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let (mut current, mut cells) = (0, Vec::new());
    while let Some(cell) = reader.next_cell_with_formula_metadata()? {
        let (row, column) = cell.pos;
        let lacks_value = cell.formula.is_some() && cell.value == DataRef::Empty;
        let mut text = if lacks_value { NO_VALUE.to_owned() } else { cell_text(&cell.value) };
        if short_times.contains(&cell.pos) && text.ends_with(":00") {
            text.truncate(text.len() - ":00".len());
        }
        if text.is_empty() {
            continue;
        }
        if row != current && !cells.is_empty() {
            if !visit(current, &cells)? {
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
        visit(current, &cells)?;
    }
    Ok(())
}

/// A spreadsheet stores a typed `1:30` as 90 minutes, and shows it with no seconds. Those cells are read as they are shown.
fn short_times(workbook: &mut Workbook, sheet: &str) -> Result<HashSet<(u32, u32)>> {
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let is_short = |style: &Style| {
        let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
        ["h:mm", "hh:mm"].contains(&code.trim_end_matches(";@").to_lowercase().as_str())
    };
    let (styles, mut cells) = (reader.styles().iter().positions(is_short).collect_vec(), HashSet::new());
    while !styles.is_empty()
        && let Some((row, column, style)) = reader.next_style_id()?
    {
        cells.extend(styles.contains(&style).then_some((row, column)));
    }
    Ok(cells)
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
        DataRef::DateTime(time) if time.is_duration() || (0.0..1.0).contains(&time.as_f64()) => {
            let milliseconds = (time.as_f64() * 86_400_000.0).round() as i64;
            let (minutes, seconds) = (milliseconds / 60_000, milliseconds % 60_000);
            let stamp = format!(
                "{:02}:{:02}:{:02}.{:03}",
                minutes / 60,
                minutes % 60,
                seconds / 1000,
                seconds % 1000
            );
            stamp.trim_end_matches(".000").to_owned()
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
    }
}
