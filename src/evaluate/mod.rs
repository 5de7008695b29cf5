//! The evaluation stage: a predictions [`file`], or a [`model`]'s stored predictions, to metrics.

mod file;
mod inferred;
mod model;
mod seen;

pub use self::file::{Destination, FilePredictions};
pub use self::inferred::evaluate_inferred;
pub use self::model::{LookForSigns, ModelPredictions};
