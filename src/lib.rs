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
//! [`ood()`] benchmarks detectors on any model's features, and [`Lake::frames`] gives a model of your own the pixels to score.
//!
//! Every stage is a method of [`Lake`]. One dataset's way from files to a verdict, by the module or crate that does it:
//!
//! 1. `endolake-ingest` reads tables, images and videos into frames, and `audit` looks for leaks between splits.
//! 2. `train` makes a `model`, and `fit` chooses its threshold and detectors on validation frames.
//! 3. `infer` stores features and predictions, a video at a time; `ood` benchmarks detectors on them.
//! 4. `evaluate` joins predictions with labels, or takes them from a file, and `endolake-metrics` measures them
//!    with the queries in `sql/`.
//! 5. `compare` and `report` turn evaluations into a decision, which `verdicts` keeps.
//!
//! Each step stores one artifact in the lake, where later steps find it. `pipeline` calls the steps that a file
//! asks for, and `cli` parses arguments and prints.

mod api;
mod audit;
mod cli;
mod clips;
mod compare;
mod dataset;
mod dataset_labels;
mod demo;
mod detections;
mod doctor;
mod evaluate;
mod examples;
mod executor;
mod export;
mod fit;
mod formats;
mod frames;
mod headline;
mod heat_maps;
mod infer;
mod inspect;
mod leakage;
mod model;
mod neighbours;
mod ood;
mod pictures;
mod pipeline;
mod prediction_files;
mod query;
mod report;
mod shown;
mod stress;
mod tags;
mod train;
mod verdicts;
mod view;

pub use api::{Evaluation, Frame, Lake, Metrics, ood};
pub use cli::main;
