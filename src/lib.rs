//! endolake.
#![allow(dead_code)]

mod classes;
mod evaluate;
mod frames;
mod ingest;
mod progress;
mod runtime;
mod scored;
mod text;
