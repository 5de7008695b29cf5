//! The evaluation stage: a predictions [`file`], or a [`model`]'s stored predictions, to metrics.

mod file;
mod folds;
mod inferred;
mod model;
mod repeats;
mod seen;
mod stress;

pub use self::file::{Destination, FilePredictions};
pub use self::folds::evaluate_folds;
pub use self::inferred::{InferredPair, evaluate_inferred};
pub use self::model::{LookForSigns, ModelPredictions};
pub use self::repeats::evaluate_repeats;
pub use self::stress::with_stress_tests;
