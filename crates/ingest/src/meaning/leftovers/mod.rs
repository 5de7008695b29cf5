//! The check `columns`: a column with no role whose values show that it should have one.
//!
//! Values decide. A name only settles what values cannot, such as whether `C1` and `C2` are centres or patients.

mod boxes;
mod confidence;
mod evidence;
mod extent;
mod groups;
mod keys;
mod truth;

pub use self::boxes::check_unread_boxes;
pub use self::confidence::check_confidence;
pub use self::evidence::holds_images;
pub use self::extent::{check_open_ends, check_presence};
pub use self::groups::{GroupSample, check_groups, note_on_folds};
pub use self::keys::read_rows;
pub use self::truth::{check_truth, is_named_as_truth};
