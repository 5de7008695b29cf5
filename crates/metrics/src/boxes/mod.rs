//! Where on a frame a model points: a detector's boxes, or the peak of a classifier's heat map.

mod locating;
mod matching;
mod peaks;
mod sizes;

pub use self::locating::{Locate, placed_by_class};
pub use self::matching::{AP_OVERLAPS, Match, Matcher};
pub use self::peaks::{AddPeaks, Peaks};
pub use self::sizes::PictureSizes;
