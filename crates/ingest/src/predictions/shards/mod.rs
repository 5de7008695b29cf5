//! Reads a large input in bounded memory, as shards of a few whole videos.
//!
//! The `plan` deals out the videos of a survey. Each `shard` then goes through the reader that a small
//! input takes. What the shards found is `joined`, and if they have read the files in different ways, or a label could
//! belong to another shard, the input is read whole after all.

mod joined;
mod plan;
mod shard;

pub use self::joined::ShardNotes;
pub use self::plan::Listing;
pub use self::shard::Shard;
