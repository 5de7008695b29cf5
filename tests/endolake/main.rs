//! Tests that drive the real program. One binary, since each links the whole engine.

mod architecture;
mod boxes;
mod demo;
mod evaluate;
mod field;
#[path = "../fuzz.rs"]
mod fuzz;
mod input;
mod library;
mod manual;
mod models;
mod monitoring;
mod ood;
mod pipeline;
mod production;
mod report;
mod safety;
mod smoothing;
mod sql;
mod study;
mod support;
mod verdict;
mod why;
