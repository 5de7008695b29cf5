//! Rows that cannot be read: an error, or under `--on-bad-row skip` a check that lists them.

use anyhow::{Result, ensure};
use endolake_frames::{Check, Code};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::table::Table;

const RUNS_LISTED: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnBadRow {
    #[default]
    Fail,
    /// Leave it out. A label that is lost so keeps the gates from passing
    Skip,
}

/// An error that is gone once these rows are.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BadRows {
    pub rows: Vec<usize>,
    pub message: String,
}

impl BadRows {
    /// Where many rows are out of range, the others are misread too, so none may be skipped.
    pub fn if_few_of(self, table: &Table) -> anyhow::Error {
        if self.rows.len() * 10 <= table.len() { self.into() } else { anyhow::anyhow!(self.message) }
    }
}

impl Table {
    /// Fails if any cell of a column is bad. `problem` is as for [`Table::error`].
    pub fn check_cells(&self, column: usize, is_bad: impl Fn(usize) -> bool, problem: &str) -> Result<()> {
        let rows: Vec<usize> = (0..self.len()).filter(|row| is_bad(*row)).collect();
        let Some(&first) = rows.first() else { return Ok(()) };
        Err(BadRows { rows, message: self.error(first, column, problem).to_string() }.into())
    }

    /// Calls `read` until it has no rows to complain of.
    pub fn read_good_rows<T>(
        &mut self,
        policy: OnBadRow,
        read: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if policy == OnBadRow::Fail {
            let rows = self.len();
            return read(self).map_err(|error| match error.downcast_ref() {
                Some(BadRows { rows: bad, message }) if 2 * bad.len() <= rows => {
                    anyhow::anyhow!("{message}. --on-bad-row skip leaves such rows out")
                }
                _ => error,
            });
        }
        loop {
            // Reading frees columns, so it gets a copy.
            let mut copy = self.clone();
            match read(&mut copy) {
                Ok(result) => {
                    *self = copy;
                    return Ok(result);
                }
                Err(error) => self.remove(error.downcast()?)?,
            }
        }
    }

    pub fn has_skipped_rows(&self) -> bool {
        self.skipped_rows > 0
    }

    fn remove(&mut self, BadRows { rows, message }: BadRows) -> Result<()> {
        let numbers: Vec<u32> = rows.iter().map(|row| self.origin.number(*row)).collect();
        self.remove_rows(&rows)?;
        self.note_skipped(&numbers, &message)
    }

    /// For rows that are gone by now. `problem` is that of the first.
    pub(super) fn note_skipped(&mut self, numbers: &[u32], problem: &str) -> Result<()> {
        self.skipped_rows += numbers.len();
        self.disorder = Some("some of its rows are skipped");
        ensure!(self.skipped_rows <= self.len(), "{problem}. Most rows are bad, which is too many to skip");
        let runs = numbers.chunk_by(|a, b| a.saturating_add(1) == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            one => one[0].to_string(),
        });
        let listed = runs
            .enumerate()
            .take(RUNS_LISTED + 1)
            .map(|(index, run)| if index < RUNS_LISTED { run } else { "…".to_owned() })
            .join(", ");
        let seen = format!("{problem}. Skipped {}: {listed}", text::count(numbers.len(), "such row"));
        self.checks.push(Check::block(Code::UnmatchedLabels, seen, "mend them"));
        Ok(())
    }
}
