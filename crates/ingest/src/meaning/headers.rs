//! Columns with no name, and tables with no header.

use std::mem;

use anyhow::{Result, ensure};
use endolake_io::file_types::{IMAGES, has_extension};

use super::roles::{ColumnNames, Role, Roles};
use crate::formats::{Cells, ODD_INDEX, Purpose, Table, Wanted, parse_number};

/// Drops the columns without a name, which pandas and R write for their index.
pub fn drop_unnamed(table: &mut Table, names: &ColumnNames, purpose: Purpose) {
    let has_key =
        names.roles(&table.headers).iter().any(|role| matches!(role, Some(Role::Path | Role::Video)));
    let mut lacks_paths = !has_key && purpose != Purpose::OwnTable;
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
