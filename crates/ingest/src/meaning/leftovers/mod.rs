//! The check `columns`: a column with no role whose values show that it should have one.
//!
//! Values decide. A name only settles what values cannot, such as whether `C1` and `C2` are centres or patients.

mod evidence;
mod ids;
mod model;

pub use self::evidence::holds_images;
pub use self::ids::{check_groups, read_keys};
pub use self::model::{check_confidence, check_truth};
