//! One evaluation: each part is measured, the states of each problem are merged, and the result is concluded.

mod repeats;
mod result;
mod run;
mod tasks;

pub use self::result::Evaluation;
#[cfg(test)]
pub use self::run::summarise;
pub use self::run::{evaluate, evaluate_and_store, evaluate_unchecked, fulfil, judge};
