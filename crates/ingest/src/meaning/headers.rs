//! Columns with no name, and tables with no header.

use std::mem;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::LargeStringArray;
use endolake_io::file_types::{IMAGES, has_extension};

use super::roles::{ColumnNames, Role, Roles};
use crate::formats::{Cells, ODD_INDEX, Purpose, Table, Wanted, lists, parse_number};

/// Drops the columns without a name, which pandas and R write for their index.
pub fn drop_unnamed(table: &mut Table, names: &ColumnNames, purpose: Purpose) {
    let has_key =
        names.roles(&table.headers).iter().any(|role| matches!(role, Some(Role::Path | Role::Video)));
    let mut lacks_paths = !has_key && purpose != Purpose::OwnTable;
    if lacks_paths {
        name_index_levels(table);
    }
    let columns = mem::take(&mut table.headers).into_iter().zip(mem::take(&mut table.columns));
    for (position, (header, column)) in columns.enumerate() {
        let (header, cells) = (header.trim(), (0..column.len()).map(|row| column.text(row)));
        let counts_from = |first: usize| {
            cells.clone().zip(first..).all(|(cell, row)| cell.is_empty() || cell == row.to_string())
        };
        if !header.is_empty() && !header.starts_with("Unnamed: ") && !header.starts_with("__index_level_") {
            table.push_column(header, column);
        } else if lacks_paths && cells.clone().all(|cell| has_extension(&cell, IMAGES)) {
            lacks_paths = false;
            table.push_column("path", column);
        } else if header.is_empty() && !table.headers.is_empty() && cells.clone().any(|cell| !cell.is_empty())
        {
            table.checks.note(format!(
                "{}: column {} has no name and is not used",
                table.origin.name,
                position + 1
            ));
        } else if !has_key && !counts_from(0) && !counts_from(1) {
            table.disorder = Some(ODD_INDEX);
        }
    }
    table.own_columns = table.headers.len();
}

/// An index of several levels may be the only keys. Its levels get the names that pandas' `reset_index` would give them.
fn name_index_levels(table: &mut Table) {
    let unnamed = table.headers.iter().take_while(|header| header.trim().is_empty()).count();
    let is_level = |first: &str| !first.is_empty() && !has_extension(first, IMAGES);
    // JSON has them all in one cell.
    if unnamed == 1 && table.columns[0].holds_lists() {
        let (index, _) = (table.columns.remove(0), table.headers.remove(0));
        let items = |row: usize| {
            Vec::from_iter(lists::items(&index.text(row)).into_iter().flatten().map(String::from))
        };
        let rows: Vec<Vec<String>> = (0..index.len()).map(items).collect();
        for level in 0..rows[0].len() {
            let cells: LargeStringArray = rows.iter().map(|items| items.get(level)).collect();
            table.push_column(&format!("level_{level}"), Arc::new(cells));
        }
    } else if unnamed > 1 && table.columns[..unnamed].iter().all(|cells| is_level(&cells.text(0))) {
        (0..unnamed).for_each(|level| table.headers[level] = format!("level_{level}"));
    }
}

/// pandas names the columns of a bare matrix 0, 1, 2. Any other numbers are a row of data.
pub fn check_has_header(table: &Table, roles: &Roles, wanted: Wanted) -> Result<()> {
    let count_up = table.headers.iter().zip(0..).all(|(header, index)| *header == index.to_string());
    let has_numbers =
        table.headers.iter().flat_map(|header| header.split(' ')).any(|word| parse_number(word).is_some());
    let has_roles = roles.others().count() < table.headers.len();
    let role = if wanted.purpose == Purpose::Predictions { "score" } else { "label" };
    let key = if table.headers.iter().any(|cell| has_extension(cell, IMAGES)) { "path" } else { "frame" };
    let of_pandas = if count_up {
        format!("; or if `0` is the name that pandas gave it, give --column {role}=0")
    } else {
        String::new()
    };
    ensure!(
        has_roles
            || !has_numbers
            || (count_up && table.headers.len() > 1)
            || table.is_of_arrays
            || !wanted.header.is_empty(),
        "{} seems to have no header; name its columns in order, as in {} {key},{role}{of_pandas}",
        table.origin.name,
        wanted.purpose.header_flag()
    );
    Ok(())
}
