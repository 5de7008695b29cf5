//! Where a classifier in the lake looks: its heat maps, and the points at which they peak.

mod map;
mod peaks;

pub use self::map::HeatMapper;
pub use self::peaks::{peaks, recipe};
