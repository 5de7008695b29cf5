//! One part's frames with all that the settings decide about each: its truth, its alert and its cell.

mod alerts;
mod cells;
mod frames;
mod input_tables;
mod multiclass;
mod problem_alerts;
mod timeline;

pub use self::alerts::filtered;
pub use self::cells::{CellRun, changes_among, truth_of_labels};
pub use self::frames::{JudgedFrames, check_probabilities, for_each_part};
pub use self::input_tables::{attribute_maps, batch_ranges, bits, label_lists};
pub use self::multiclass::Multiclass;
pub use self::timeline::Timeline;
