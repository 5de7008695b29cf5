//! The results of the files of `sql/` on one part. Each file runs once, when it is first needed.

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use super::plans::{File, Tables, plan};
use super::statement::Parameters;

pub struct Results<'a> {
    files: &'a [File],
    parameters: &'a Parameters,
    tables: Tables,
}

impl<'a> Results<'a> {
    pub fn new(files: &'a [File], parameters: &'a Parameters) -> Self {
        Self { files, parameters, tables: Tables::new() }
    }

    /// The same files and parameters, with no rows yet.
    pub fn afresh(&self) -> Self {
        Self::new(self.files, self.parameters)
    }

    /// Gives an input its rows, or a file the rows that stand for its result.
    pub fn supply(&mut self, name: &str, rows: Vec<RecordBatch>) {
        self.tables.insert(name.to_owned(), rows);
    }

    pub fn of(&mut self, name: &str) -> Result<RecordBatch> {
        let plan = plan(self.files, name, self.parameters)?;
        if !self.tables.contains_key(name) {
            for read in &plan.reads {
                if !self.tables.contains_key(read) {
                    self.of(read)?;
                }
            }
            let rows =
                plan.run(plan.reads.iter().map(|read| (read.clone(), self.tables[read].clone())).collect())?;
            self.supply(name, vec![concat_batches(&plan.schema(), &rows)?]);
        }
        Ok(self.tables[name][0].clone())
    }
}
