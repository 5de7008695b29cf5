//! Out-of-distribution (OOD) detection: which detectors to fit, on what, and how well they do.
//!
//! [`stored`] takes a model's outputs from the lake and [`exported`] from a user's file. Either gives a [`Study`],
//! which fits detectors and holds no test frame, and the test sets that [`benchmark`] judges them on.

mod benchmark;
pub mod choice;
pub mod exported;
mod noise;
pub mod stored;
mod study;

pub use self::benchmark::{Benchmark, MetricRow};
pub use self::choice::DetectorChoice;
pub use self::study::describe_settings;
