//! A vector of scores in each cell, spread into a column for each class.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::Float64Array;
use endolake_io::{limits, memory, text};
use rayon::prelude::*;

use crate::formats::{Cells, Table};
use crate::meaning::roles::{Role, Roles};

const ROWS_AT_ONCE: usize = 1 << 14;

/// A vector of one is the score itself. Without `class_names`, the classes are numbered.
pub fn spread(table: &mut Table, roles: &mut Roles, column: usize, class_names: &[String]) -> Result<()> {
    let cells = table.columns[column].clone();
    let mut first_widths: Vec<usize> =
        (0..table.len()).filter_map(|row| Some(cells.vector(row)?.len())).take(9).collect();
    first_widths.sort_unstable();
    let width = first_widths.get(first_widths.len() / 2).map_or(1, |width| 1.max(*width));
    limits::check_shape(table.len(), width)?;
    memory::ensure_room_for_cells(table.len(), width)?;
    let (mut columns, mut is_sound) = (vec![Vec::new(); width], Vec::new());
    for start in (0..table.len()).step_by(ROWS_AT_ONCE) {
        let rows = (start..table.len().min(start + ROWS_AT_ONCE)).into_par_iter();
        for vector in rows.map(|row| cells.vector(row).unwrap_or_default()).collect::<Vec<_>>() {
            is_sound.push(vector.len() == width && vector.iter().all(|score| score.is_finite()));
            columns.iter_mut().zip(vector).for_each(|(column, score)| column.push(score));
        }
    }
    let problem = format!(
        "is not a list of {}; a vector that was printed with `...` has lost some",
        text::count(width, "finite number")
    );
    table.check_cells(column, |row| !is_sound[row], &problem)?;

    let mut columns = columns.into_iter().map(|scores| Arc::new(Float64Array::from(scores)));
    if width == 1 {
        table.columns[column] = columns.next().expect("there is one column");
        return Ok(());
    }
    ensure!(
        class_names.is_empty() || class_names.len() == width,
        "{}: `{}` has {width} scores a row, and the classes are {}: {}",
        table.origin.name,
        table.headers[column],
        class_names.len(),
        text::list(class_names)
    );
    roles.claim(&[column], "score");
    table.release(column);
    for (index, scores) in columns.enumerate() {
        table.push_column(class_names.get(index).unwrap_or(&index.to_string()), scores);
        roles.set(table.headers.len() - 1, Role::Class);
    }
    Ok(())
}
