//! endolake.
#![allow(dead_code, unused_imports)]

mod audit;
mod classes;
mod cli;
mod compare;
mod evaluate;
mod frames;
mod ingest;
mod lake;
mod progress;
mod runtime;
mod scored;
mod text;

pub use cli::main;
