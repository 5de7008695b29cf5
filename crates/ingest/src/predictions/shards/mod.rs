//! Reads a large input in bounded memory, as shards of a few whole videos.
//!
//! A `survey` finds where each video's rows lie, in any order. Each `shard` then goes through the reader that a small
//! input takes. What the shards found is `joined`, and if they have read the files in different ways, or a label could
//! belong to another shard, the input is read whole after all.

mod joined;
mod plan;
mod shard;
mod survey;

pub use self::joined::Findings;
pub use self::plan::Listing;
pub use self::shard::Shard;
