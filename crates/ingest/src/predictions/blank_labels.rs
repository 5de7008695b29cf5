//! Beside scores, many empty labels are frames that nobody was to label, and a few are slips.

use endolake_frames::Check;
use serde::{Deserialize, Serialize};

/// Those of one file, or of a shard's rows of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct BlankLabels {
    pub blanks: usize,
    pub rows: usize,
    /// What is to be said if they are slips. It ends with their count, in brackets.
    pub check: Option<Check>,
}

impl BlankLabels {
    pub fn merge(self, other: Self) -> Self {
        let blanks = self.blanks + other.blanks;
        let recounted = |check: Check| {
            let first = check.seen.rsplit_once(" (").map_or(&*check.seen, |(first, _)| first);
            Check { seen: format!("{first} ({blanks} in all)"), ..check }
        };
        Self { blanks, rows: self.rows + other.rows, check: self.check.or(other.check).map(recounted) }
    }

    pub fn unless_meant(self) -> Option<Check> {
        self.check.filter(|_| 10 * self.blanks <= self.rows)
    }
}
