//! A model's scores under corruptions of the pictures, beside its clean ones.

mod judging;
mod lots;
mod results;
mod sample;

pub use self::judging::CleanSide;
pub use self::results::{StressMetric, StressTest};
pub use self::sample::{Sample, SampleSize};
