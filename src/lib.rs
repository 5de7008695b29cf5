//! endolake.
#![allow(dead_code, unused_imports)]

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
