//! The scores of one problem, which stay in their parts and are read a column at a time.

use anyhow::Result;
use endolake_frames::ScoreColumn;
use endolake_lake::{Kept, Scratch};

use crate::parts::Part;
use crate::ranking::{Feed, Ranking, Tagged};
use crate::state::{ProblemState, Trace};

pub struct Sources<'a> {
    pub parts: &'a [(Part, Kept<Trace>)],
    pub state: &'a ProblemState,
    pub scratch: &'a Scratch,
}

impl Sources<'_> {
    pub fn labelled_frames(&self) -> usize {
        self.state.cells.iter().map(|cell| cell.frames).sum()
    }

    pub fn read<T>(
        &self,
        part: usize,
        column: &ScoreColumn,
        read: impl FnOnce(&Trace, &[f64]) -> T,
    ) -> Result<T> {
        let (part, trace) = &self.parts[part];
        let trace = trace.get(self.scratch)?;
        part.with_scores(column, self.scratch, |scores| read(&trace, scores))
    }

    /// Walks down the labelled frames by one column. Each is tagged with its cell.
    pub fn rank(&self, column: &ScoreColumn, visit: impl FnMut(&[Vec<Tagged>]) + Send) -> Result<()> {
        let read = |part: usize, feed: Feed| {
            let first_cell = self.state.first_cells[part] as u32;
            self.read(part, column, |trace, scores| {
                trace.runs().for_each(|run| feed(&scores[run.rows()], first_cell + run.cell))
            })
        };
        Ranking { pieces: self.parts.len(), count: self.labelled_frames(), read: &read }
            .walk(|score| score, visit)
    }
}
