//! A model in the lake: safetensors with the usual tensor names, and a card of what they mean.

mod card;
mod checks;
mod classes;
mod files;
mod fit;
mod hub;
mod import;
mod naming;
mod preprocessing;
mod seen;
mod size;
mod source;
mod stored;
mod upgrade;

pub use self::card::{LesionOdds, Usage, classes_with_role};
pub use self::checks::Proof;
pub use self::fit::{Fit, FitDetails, SMOOTHER_FILE, detector_file_names};
pub use self::hub::is_weights_file;
pub use self::naming::ModelReference;
pub use self::preprocessing::as_flags;
pub use self::seen::{Seen, Use, with_ancestors};
pub use self::size::Size;
pub use self::source::ModelSource;
pub use self::stored::{Model, store};
