//! Any table of a user's as one typed batch, for SQL to join.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch};
use arrow::datatypes::DataType;
use endolake_io::{Location, log, text};
use regex::Regex;

use crate::formats::{Cells, Purpose, parse_integer, parse_number};
use crate::meaning::class_names::is_missing;
use crate::meaning::roles::{ColumnNames, Role};
use crate::sources;

/// These name things, and are text in the lake's tables too.
const NAMING_ROLES: [Role; 4] = [Role::Video, Role::Patient, Role::Path, Role::Split];

/// A column holds numbers or booleans if all of its filled cells do.
pub fn read_table(location: &Location) -> Result<RecordBatch> {
    let names = ColumnNames::default();
    let parts = sources::tables(location, &names, names.wanted(Purpose::OwnTable))?;
    let headers = &parts[0].headers;
    for part in &parts {
        part.checks.refuse()?;
        log::warn_all(part.checks.iter());
        part.encoding.inspect(|encoding| tracing::info!("{} is read as {encoding}", part.origin.name));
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

    let column = |(index, (header, role)): (usize, (&String, Option<Role>))| {
        let cells =
            parts.iter().flat_map(|part| (0..part.len()).map(move |row| part.columns[index].text(row)));
        let cells: LargeStringArray = cells.map(|cell| Some(cell).filter(|cell| !cell.is_empty())).collect();
        let is_name = header == "frame_key" || role.is_some_and(|role| NAMING_ROLES.contains(&role));
        let typed = match parts[0].columns[index].data_type() {
            _ if is_name => None,
            DataType::Float64 => {
                parse_all(&cells, parse_number).map(|floats| Arc::new(Float64Array::from(floats)) as ArrayRef)
            }
            _ => as_numbers_or_booleans(&cells),
        };
        if !is_name
            && typed.is_none()
            && let Some(cell) = stray_among_numbers(&cells)
        {
            let cell = cell.escape_debug();
            tracing::warn!(
                "{location}: the column `{header}` is text, and sorts as text, since `{cell}` is not plainly a number"
            );
        }
        (header.clone(), typed.unwrap_or_else(|| Arc::new(cells)), true)
    };
    Ok(RecordBatch::try_from_iter_with_nullable(
        headers.iter().zip(names.roles(headers)).enumerate().map(column),
    )?)
}

fn as_numbers_or_booleans(cells: &LargeStringArray) -> Option<ArrayRef> {
    if filled(cells).next().is_none()
        || filled(cells).any(is_spelled_as_an_id)
        || ambiguous_comma(cells).is_some()
    {
        return None;
    }
    if let Some(integers) =
        parse_all(cells, |cell| parse_integer(cell).filter(|_| !cell.contains(['.', ',', 'e', 'E'])))
    {
        return Some(Arc::new(Int64Array::from(integers)));
    }
    if let Some(floats) = parse_all(cells, parse_number) {
        return Some(Arc::new(Float64Array::from(floats)));
    }
    Some(Arc::new(BooleanArray::from(parse_all(cells, |cell| cell.to_lowercase().parse::<bool>().ok())?)))
}

fn parse_all<T>(cells: &LargeStringArray, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    let parse_cell = |cell: Option<&str>| match cell {
        Some(cell) if !is_missing(cell) => parse(cell).map(Some),
        _ => Some(None),
    };
    cells.iter().map(parse_cell).collect()
}

fn filled(cells: &LargeStringArray) -> impl Iterator<Item = &str> {
    cells.iter().flatten().filter(|cell| !is_missing(cell))
}

/// `1,250` may have a decimal comma or a thousands comma, unless another cell, such as `0,5`, settles it.
fn ambiguous_comma(cells: &LargeStringArray) -> Option<&str> {
    static GROUPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[-+]?[1-9]\d{0,2},\d{3}$").expect("the pattern is valid"));
    let with_comma = || filled(cells).filter(|cell| cell.contains(','));
    with_comma().next().filter(|_| with_comma().all(|cell| GROUPED.is_match(cell)))
}

/// The cell that keeps a column of mostly numbers from being one.
fn stray_among_numbers(cells: &LargeStringArray) -> Option<&str> {
    let (numbers, others): (Vec<_>, Vec<_>) = filled(cells).partition(|cell| parse_number(cell).is_some());
    others.first().copied().or_else(|| ambiguous_comma(cells)).filter(|_| numbers.len() >= others.len())
}

/// As a number it would lose its leading zeros, or its last digits.
fn is_spelled_as_an_id(cell: &str) -> bool {
    let is_all_digits = cell.len() > 1 && cell.bytes().all(|byte| byte.is_ascii_digit());
    is_all_digits && (cell.starts_with('0') || cell.parse::<i64>().is_err())
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;

    use super::*;

    #[test]
    fn no_row_of_data_is_taken_for_the_header() {
        let folder = tempfile::tempdir().unwrap();
        let read = |text: &str| {
            std::fs::write(folder.path().join("t"), text).unwrap();
            let table = read_table(&Location::Local(folder.path().join("t")))?;
            let names: Vec<_> =
                table.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
            anyhow::Ok((names.join(" "), table.num_rows()))
        };
        for (text, names, rows) in [
            ("name,kind\nann,doctor\nbob,patient\n", "name kind", 2),
            ("site,tags\nOslo,a|b|c\nRome,c\n", "site tags", 2),
            ("kind\ndoctor\npatient\n", "kind", 2),
            ("A title\n\nvideo;site\na;Oslo\n", "video site", 1),
        ] {
            assert_eq!(read(text).unwrap(), (names.to_owned(), rows), "{text}");
        }
        assert!(
            format!("{:#}", read("site\nOslo\nRome, Italy\n").unwrap_err()).contains("row 3 has 2 values")
        );
    }

    #[test]
    fn a_column_is_of_numbers_only_when_no_cell_leaves_a_doubt() {
        let cases = [
            ("1 NA 3", Some((DataType::Int64, 1)), None),
            ("1.0 2.0", Some((DataType::Float64, 0)), None),
            ("NA", None, None),
            ("1,250 0,5 nan", Some((DataType::Float64, 1)), None),
            ("TRUE false", Some((DataType::Boolean, 0)), None),
            ("1,250 7", None, Some("1,250")),
            ("1 2 #DIV/0!", None, Some("#DIV/0!")),
            ("007 8", None, None),
            ("north south 5", None, None),
        ];
        for (column, type_and_nulls, stray) in cases {
            let cells = LargeStringArray::from_iter(column.split(' ').map(Some));
            let typed =
                as_numbers_or_booleans(&cells).map(|array| (array.data_type().clone(), array.null_count()));
            assert_eq!((typed, stray_among_numbers(&cells)), (type_and_nulls, stray), "{column}");
        }
    }
}
