//! Tells whether a capsule-endoscopy model is fit to ship. The product is the `endolake` command, which is
//! [`main`]. A Rust program can also evaluate a predictions file:
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
//! # let folder = tempfile::tempdir()?;
//! # let file = folder.path().join("predictions.csv");
//! std::fs::write(&file, "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.9\nv,3,1,0.4\nv,4,1,0.8\n")?;
//!
//! let metrics = endolake::Evaluation::new(&file).set("min_segment", 3).run()?;
//! assert_eq!(metrics.value("auroc"), Some(1.0));
//! // The alert goes off and on again within the lesion's three frames.
//! assert_eq!(metrics.value("tji_mean"), Some(1000.0));
//! assert!(!metrics.passes("tji_p95<=100")?);
//! # Ok(())
//! # }
//! ```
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
//! Each step stores one artifact in the `lake`, where later steps find it. `pipeline` calls the steps
//! that a file asks for, `cluster` shares inference and queries among machines, and `cli` parses arguments
//! and prints.

mod api;
mod audit;
mod classes;
mod cli;
mod cluster;
mod compare;
mod dataset;
mod demo;
mod doctor;
mod encoding;
mod evaluate;
mod examples;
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
mod s3;
mod scored;
mod text;
mod train;

pub use api::{Evaluation, Metrics};
pub use cli::main;
