//! Networks.

pub mod training;
