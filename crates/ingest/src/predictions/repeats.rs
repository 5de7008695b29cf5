//! Predictions that hold the same frames several times, with a column that tells the repeats apart.

use anyhow::{Context, Result, ensure};
use endolake_io::text;
use itertools::Itertools;

use super::input::{PredictionInput, Repeat};
use crate::formats::{Cells, Purpose, Table};
use crate::meaning::source::SourceSettings;
use crate::sources;

const MOST_REPEATS: usize = 1000;

fn place_of(table: &Table, column: &str) -> Result<usize> {
    let found = table.headers.iter().position(|header| header.eq_ignore_ascii_case(column.trim()));
    found.with_context(|| {
        format!(
            "{} has no column `{column}` to tell the repeats by. {}",
            table.origin.name,
            text::suggest(column, &table.headers)
        )
    })
}

impl PredictionInput {
    /// One input for each value of a column of the predictions, in the order in which the values come.
    pub fn repeats(&self, column: &str) -> Result<Vec<Self>> {
        ensure!(
            self.files.iter().all(|file| file.to_string() != "-"),
            "repeats are read one at a time, so they need files"
        );
        let (columns, mut values) = (self.column_names()?, Vec::new());
        let settings = self.source_settings(&columns, Purpose::Predictions)?;
        for table in sources::all_tables(&self.files, settings)?.iter().flatten() {
            let place = place_of(table, column)?;
            let cells = (0..table.len()).map(|row| table.columns[place].text(row));
            if let Some(row) = cells.clone().position(|cell| cell.is_empty()) {
                return Err(table.error(row, place, "names no repeat"));
            }
            values.extend(cells.dedup().unique().map(String::from));
        }
        let values = values.into_iter().unique().collect_vec();
        ensure!(
            (2..=MOST_REPEATS).contains(&values.len()),
            "the column `{column}` has {}; there are 2 to {MOST_REPEATS} repeats",
            text::count(values.len(), "value")
        );
        let input =
            |value| Self { repeat: Some(Repeat { column: column.to_owned(), value }), ..self.clone() };
        Ok(values.into_iter().map(input).collect())
    }

    /// By location, with only the rows of its repeat.
    pub(super) fn tables_of_predictions(&self, settings: SourceSettings) -> Result<Vec<Vec<Table>>> {
        let mut by_location = sources::all_tables(&self.files, settings)?;
        let Some(Repeat { column, value }) = &self.repeat else { return Ok(by_location) };
        for tables in &mut by_location {
            for table in tables.iter_mut() {
                let place = place_of(table, column)?;
                table.remove_rows(
                    &(0..table.len()).filter(|&row| table.columns[place].text(row) != **value).collect_vec(),
                )?;
                table.headers.remove(place);
                table.columns.remove(place);
                table.own_columns -= 1;
            }
            tables.retain(|table| table.len() > 0);
        }
        Ok(by_location)
    }
}
