//! What a reader needs to find the header among titles, and the sheet with the data.

use anyhow::{Error, anyhow};
use endolake_io::encoding::Encoding;
use endolake_io::text;

use super::bad_rows::OnBadRow;
use super::cells::trim;

/// A header is looked for among this many rows that are not empty.
pub const TITLE_ROWS: usize = 100;

/// What a file was given as.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Predictions,
    Labels,
    Metadata,
    /// A table for SQL, whose columns may have any names.
    OwnTable,
}

impl Purpose {
    pub fn header_flag(self) -> &'static str {
        if self == Self::Labels { "--labels-header" } else { "--header" }
    }
}

/// How well a sheet's header suits a purpose.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suitability {
    None,
    Possible,
    Good,
}

/// What a reader may ask about the names of columns, without learning what they mean.
pub trait Vocabulary {
    /// Of names that mean the same, only one counts.
    fn count_known(&self, names: &[&str]) -> usize;
    /// Also for the names that only arrays have, such as `probs`.
    fn is_known(&self, name: &str) -> bool;
    fn suitability(&self, headers: &[String]) -> Suitability;
    /// Whether a column of lists is worth reading beside these plain ones. Features, for example, are not.
    fn wants_lists(&self, name: &str, beside: &[&str]) -> bool;
    /// Whether the table gives the same figures without this column.
    fn can_spare(&self, headers: &[String], column: usize) -> bool;
}

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub purpose: Purpose,
    pub names: &'a dyn Vocabulary,
    pub sheet: Option<&'a str>,
    /// The names of the columns of a table that has no header.
    pub header: &'a [String],
    pub encoding: Option<&'static Encoding>,
    pub on_bad_row: OnBadRow,
}

/// How much a row looks like the header. The first field counts most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeaderRank {
    pub known_names: usize,
    pub width: usize,
}

impl Wanted<'_> {
    pub(super) fn header_mismatch(self, width: usize) -> Error {
        let names = text::count(self.header.len(), "column");
        anyhow!("{} names {names}, and its first row has {width}", self.purpose.header_flag())
    }

    pub(super) fn rank(self, row: &[String], is_first: bool) -> HeaderRank {
        let row: Vec<&str> = row.iter().map(|cell| trim(cell)).collect();
        let width = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let known_names = self.names.count_known(&row);
        match self.purpose {
            // Its names may be any, so only a first row of one cell is ever taken for a title.
            Purpose::OwnTable if is_first && width > 1 => HeaderRank { known_names: usize::MAX, width },
            Purpose::OwnTable if known_names == 0 || width == 1 => {
                HeaderRank { known_names: 0, width: usize::from(is_first) }
            }
            _ => HeaderRank { known_names, width },
        }
    }
}
