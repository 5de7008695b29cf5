//! Any table of a user's as one typed batch, for SQL to join.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use endolake_io::{Location, log, text};

use crate::roles::{ColumnNames, Purpose, Role};
use crate::table::{self, Cells, Wanted, parse_integer, parse_number};

/// These name things, and are text in the lake's tables too.
const NAMING_ROLES: [Role; 4] = [Role::Video, Role::Patient, Role::Path, Role::Split];

/// Every format gives the same types: a column holds numbers or booleans if all of its filled cells do.
pub fn read_table(location: &Location) -> Result<RecordBatch> {
    let names = ColumnNames::default();
    let parts = table::read(location, Wanted { purpose: Purpose::Metadata, names: &names, sheet: None })?;
    let headers = &parts[0].headers;
    for part in &parts {
        log::warn_all(&part.warnings);
        ensure!(
            part.headers == *headers,
            "{} has other columns than {}",
            part.origin.name,
            parts[0].origin.name
        );
    }
    let mut seen = HashSet::new();
    let repeated: Vec<_> = headers.iter().filter(|header| !seen.insert(*header)).collect();
    ensure!(repeated.is_empty(), "{location} has more than one column {}", text::list(repeated));
    ensure!(!headers.is_empty(), "{location} has no named column");

    let columns = headers.iter().zip(names.roles(headers)).enumerate().map(|(index, (header, role))| {
        let cells =
            parts.iter().flat_map(|part| (0..part.len()).map(move |row| part.columns[index].text(row)));
        let cells: StringArray = cells.map(|cell| Some(cell).filter(|cell| !cell.is_empty())).collect();
        let is_name = header == "frame_key" || role.is_some_and(|role| NAMING_ROLES.contains(&role));
        let typed = if is_name { None } else { as_numbers_or_booleans(&cells) };
        (header, typed.unwrap_or_else(|| Arc::new(cells)), true)
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn as_numbers_or_booleans(cells: &StringArray) -> Option<ArrayRef> {
    fn parse_all<T>(cells: &StringArray, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
        cells.iter().map(|cell| cell.map_or(Some(None), |cell| parse(cell).map(Some))).collect()
    }
    if cells.iter().flatten().any(is_spelled_as_an_id) {
        return None;
    }
    if let Some(integers) = parse_all(cells, parse_integer) {
        return Some(Arc::new(Int64Array::from(integers)));
    }
    if let Some(floats) = parse_all(cells, parse_number) {
        return Some(Arc::new(Float64Array::from_iter(
            floats.into_iter().map(|cell| cell.filter(|float| !float.is_nan())),
        )));
    }
    Some(Arc::new(BooleanArray::from(parse_all(cells, |cell| cell.to_lowercase().parse::<bool>().ok())?)))
}

/// As a number it would lose its leading zeros, or its last digits.
fn is_spelled_as_an_id(cell: &str) -> bool {
    let is_all_digits = cell.len() > 1 && cell.bytes().all(|byte| byte.is_ascii_digit());
    is_all_digits && (cell.starts_with('0') || cell.parse::<i64>().is_err())
}
