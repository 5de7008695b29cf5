//! SQL through DataFusion: the `results` of the files of `sql/` on each part of an evaluation, and the [`Catalog`] in
//! which users run the same files, and their own queries, on a lake.

mod catalog;
pub(crate) mod columns;
mod depth;
mod functions;
mod group_numbers;
pub(crate) mod inputs;
mod kernels;
mod parameters;
mod plans;
mod recut;
mod results;
mod scan;
mod statement;
mod sums;
mod windows;

pub(crate) use self::plans::plan;
use anyhow::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};

pub use self::catalog::{Catalog, HISTORY, QueryResult};
pub(crate) use self::plans::{File, Plan, ROWS_PER_BATCH};
pub(crate) use self::results::Results;
pub use self::scan::{Scan, Stores};
pub(crate) use self::statement::{Parameters, of_settings};

/// The name and text of each file of `sql/`.
pub(crate) const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sql.rs"));

fn file(name: &str) -> Option<&'static str> {
    FILES.iter().find(|(stem, _)| *stem == name).map(|(_, text)| *text)
}

/// Other machines that run queries.
pub trait Remote: Send + Sync {
    /// A session whose queries run there, each stage in this many tasks.
    fn session(&self, partitions: usize) -> Result<SessionState>;
    /// How many tasks keep every machine busy.
    fn capacity(&self) -> Result<usize>;
    /// Waits for the first rows of a query from [`Self::session`], by when its job has ended.
    fn started(&self, rows: SendableRecordBatchStream) -> Result<SendableRecordBatchStream>;
    /// Has the executors do each task, which is JSON. `done` is called as each ends.
    fn run_all(&self, tasks: Vec<serde_json::Value>, done: &dyn Fn()) -> Result<()>;
}
