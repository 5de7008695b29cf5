//! Tells whether a capsule-endoscopy model is fit to ship. The product is the `endolake` command,
//! and [`main`] is all that this library exports.
//!
//! One dataset's way from files to a verdict:
//!
//! 1. `ingest` reads tables, images and videos into frames, and `audit` looks for leaks between splits.
//! 2. `train` makes a `model`, and `fit` chooses its threshold and detectors on validation frames.
//! 3. `infer` stores features and predictions, a video at a time; `ood` benchmarks detectors on them.
//! 4. `evaluate` joins predictions with labels, or takes them from a file, and measures them with the
//!    queries in `sql/`.
//! 5. `compare` and `report` turn evaluations into a decision.
//!
//! Each step stores one artifact in the `lake`, and reads only from there. `pipeline` calls the steps
//! that a file asks for, and `cli` parses arguments and prints.

mod audit;
mod classes;
mod cli;
mod compare;
mod dataset;
mod demo;
mod evaluate;
mod fit;
mod frames;
mod infer;
mod ingest;
mod lake;
mod leakage;
mod model;
mod ood;
mod pipeline;
mod progress;
mod report;
mod runtime;
mod scored;
mod text;
mod train;

pub use cli::main;
