//! A pipeline file as a graph of stages. The file names things and refers to them by name; the order
//! of work follows from that, and the lake's fingerprints decide what is out of date.

mod check;
mod document;
mod evaluation;
mod file;
mod grid;
mod history;
mod keys;
mod ood;
mod predictions;
mod releases;
mod runner;
mod steps;
mod verdict;

pub use self::file::{Pipeline, Section};
pub use self::runner::{Finished, run};
pub use self::steps::Step;
pub use self::verdict::Judged;

/// What `endolake init` writes.
pub const TEMPLATE: &str = include_str!("../../pipelines/template.toml");
