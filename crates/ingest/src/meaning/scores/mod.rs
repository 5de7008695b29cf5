//! A model's scores: one for "lesion", one for each class, or only the class that it chose.

mod cells;
pub mod class_columns;
pub mod float32;
pub mod hard_labels;
pub mod lesion_score;
mod read;
pub mod top_class;
mod vectors;

pub use self::cells::{Hints, ScoreKind, of_one_sign, read_scores};
pub use self::read::{Scores, has_scores};
