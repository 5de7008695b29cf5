//! Reads large tables a few whole videos at a time, in any order of rows.
//!
//! A `survey` finds where each video's rows lie, and sets them aside on disk if they are scattered. A `share` fetches
//! those of one shard. Predictions and datasets both plan their shards over these.

mod merging;
mod share;
mod survey;

pub use self::merging::{TablesRead, join_tables, once_each};
pub use self::share::{Share, with_meaning};
pub use self::survey::{Survey, Surveyor};
