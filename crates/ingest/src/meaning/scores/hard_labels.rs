//! Predictions that name classes and give no probabilities.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use endolake_frames::{ABSENT, Dictionary};
use endolake_io::memory;
use indicatif::HumanCount;
use itertools::Itertools;

use crate::formats::{Cells, Table, parse_number};
use crate::meaning::label_cells::{is_list_of_fractions, label_sets};

const MOST_CLASSES: usize = 1000;

/// The class of each row.
pub fn read(table: &Table, column: usize) -> Result<Dictionary<Vec<String>>> {
    let cells = table.columns[column].dictionary();
    let is_fraction = |cell: &String| {
        is_list_of_fractions(cell)
            || parse_number(cell).is_some_and(|number| number.is_finite() && number.fract() != 0.0)
    };
    if let Some(row) = cells.position(is_fraction) {
        let advice =
            format!("is no class; if these are scores, give --column score={}", table.headers[column]);
        return Err(table.error(row, column, advice));
    }
    let classes = label_sets(&cells, &table.class_names);
    ensure!(
        classes.values().iter().flatten().unique().count() <= MOST_CLASSES,
        "{}: the column `{}` has over {MOST_CLASSES} values, too many for classes",
        table.origin.name,
        table.headers[column]
    );
    let problem = "names no class; write the normal class, or remove the row";
    table.check_cells(column, |row| classes.codes()[row] == ABSENT, problem)?;
    Ok(classes)
}

/// A column of 1 and 0 for each class.
pub fn to_columns(predicted: &Dictionary<Vec<String>>) -> Result<(Vec<String>, Vec<Vec<f64>>)> {
    let sets = predicted.values();
    let classes = Vec::from_iter(BTreeSet::from_iter(sets.iter().flatten().cloned()));
    let rows = predicted.codes().len();
    memory::ensure_room_for_cells(rows, classes.len()).with_context(|| {
        format!("the predictions name {} classes for {} frames", classes.len(), HumanCount(rows as u64))
    })?;
    let column = |class: &String| {
        let of_set: Vec<f64> = sets.iter().map(|set| f64::from(set.contains(class))).collect();
        predicted.codes().iter().map(|&code| of_set[code as usize]).collect()
    };
    let columns = classes.iter().map(column).collect();
    Ok((classes, columns))
}
