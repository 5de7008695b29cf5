//! What one part's frames give under one problem: the results of `sql/`, placed among the frames, and the little that
//! is sequential and so is worked out here.

mod boxes;
mod burden;
mod cell_sums;
mod class_sequences;
mod edit_distance;
mod events;
mod lesions;
mod measurements;
mod peaks;
mod segments;
mod sums;
mod top_frames;
mod video_outcome;

pub use self::boxes::{BOX_SUMS, BoxRanking, RankedBox};
pub use self::events::{FalseAlarm, Matches, OVERLAPS};
pub use self::lesions::Lesion;
pub use self::measurements::{Measurements, parameters, plan_ahead, with_inputs};
pub use self::peaks::Peaks;
pub use self::segments::{BURST_LENGTHS, MeasuredSegment, Segment, SegmentAlerts};
pub use self::sums::{Sum, Sums, Total, mean, ratio};
pub use self::top_frames::TOP_COUNTS;
pub use self::video_outcome::VideoOutcome;
