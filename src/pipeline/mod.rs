//! A pipeline file as a graph of stages. The file names things and refers to them by name; the order
//! of work follows from that, and the lake's fingerprints decide what is out of date.

mod check;
mod document;
mod entries;
mod evaluation;
mod file;
mod folds;
mod grid;
mod history;
mod judging;
mod keys;
mod named;
mod ood;
mod order;
mod predictions;
mod releases;
mod repeats;
mod reports;
mod runner;
mod schedule;
mod series;
mod steps;

pub use self::entries::{Pipeline, Section};
pub use self::judging::Judged;
pub use self::order::{Finished, run};
pub use self::reports::mark_named_reports;
pub use self::steps::Step;

/// What `endolake init` writes.
pub const TEMPLATE: &str = include_str!("../../pipelines/template.toml");
