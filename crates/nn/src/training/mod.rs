//! Training objectives and the step that applies them.
//!
//! A [`Trainer`] follows a [`Recipe`], one batch a step. EndoOOD (Tan et al., arXiv:2402.11476) is
//! two runs with [`Mixup::UncertaintyAware`]: a teacher, then a student with [`Trainer::with_teacher`].

mod augment;
mod average;
mod feature_head;
mod frozen_outputs;
mod heads;
mod linear_head;
mod loader;
mod long_tail;
mod losses;
mod mixup;
mod readout;
mod recipe;
mod sampling;
mod setup;
mod sigmoids;
mod steadiness;
mod trainer;

pub use augment::Augment;
pub use feature_head::{HeadExamples, fit_feature_head};
pub use heads::without_extra_layers;
pub use linear_head::{fit_linear_head, fit_weighted_linear_head};
pub use loader::{Batch, Loader};
pub use long_tail::{LongTail, best_temperature, fit_temperature, mean_cross_entropy};
pub use readout::{CONFIDENCE_HEAD, COSINE_EPSILON, Readout};
pub use recipe::{HeadKind, Mixup, OptimiserKind, Recipe};
pub use sampling::draw_by_weight;
pub use sigmoids::{as_two_classes, fit_sigmoid_head};
pub use steadiness::{Clips, Steadiness};
pub use trainer::{Step, Trainer};
