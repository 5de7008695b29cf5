//! SQL through DataFusion: the [`Engine`] that measures with the files of `sql/`, and the [`Catalog`] in which users
//! run the same files, and their own queries, on a lake.

mod catalog;
pub(crate) mod columns;
mod depth;
mod engine;
mod parameters;
mod recut;
mod scan;
mod statement;

use anyhow::Result;
use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::prelude::DataFrame;

pub use self::catalog::{Catalog, HISTORY, QueryResult};
pub use self::engine::Engine;
pub(crate) use self::engine::Query;
pub use self::scan::{Scan, Stores};

/// The name and text of each file of `sql/`.
pub(crate) const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sql.rs"));

fn file(name: &str) -> Option<&'static str> {
    FILES.iter().find(|(stem, _)| *stem == name).map(|(_, text)| *text)
}

/// Other machines that run queries.
#[async_trait]
pub trait Remote: Send + Sync {
    /// A session whose queries run there, each stage in this many tasks.
    fn session(&self, partitions: usize) -> Result<SessionState>;
    /// How many tasks keep every machine busy.
    fn capacity(&self) -> Result<usize>;
    /// Waits for the first rows of a query from [`Self::session`], by when its job has ended.
    fn started(&self, rows: SendableRecordBatchStream) -> Result<SendableRecordBatchStream>;
    async fn collect(&self, query: DataFrame) -> Result<Vec<RecordBatch>>;
}
