//! Writes an evaluation's tables, and reads them back.

mod boxes;
mod evaluated_frames;
mod load;
mod metrics;
mod of_parts;
mod own_queries;
mod totals;
mod upgrade;
mod video_counts;

pub use self::boxes::{StoredBox, boxes_on};
pub use self::load::{StoredFrames, group_videos, load};
pub use self::metrics::repeats_of;
pub use self::of_parts::{PartTables, segments};
pub use self::own_queries::own_totals;
pub use self::totals::write_totals;
pub use self::video_counts::VideoCounts;
