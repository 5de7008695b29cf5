//! Tests that drive the real program. One binary, since each links the whole engine.

mod demo;
mod evaluate;
mod input;
mod ood;
mod pipeline;
mod report;
mod support;
