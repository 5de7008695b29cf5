//! The check `columns`: a column with no role whose values show that it should have one.
//!
//! Values decide. A name only settles what values cannot, such as whether `C1` and `C2` are centres or patients.

mod evidence;
mod groups;
mod keys;
mod model;

pub use self::evidence::holds_images;
pub use self::groups::{check_groups, note_on_folds};
pub use self::keys::read_rows;
pub use self::model::{check_confidence, check_presence, check_truth};
