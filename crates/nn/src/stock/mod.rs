//! The route for GPUs: only candle's own operations, so it also runs, and is tested, on the CPU device.
//!
//! Activations are NCHW here, as candle's and cuDNN's convolutions want them.

pub mod inference;
pub mod ops;
pub mod stages;
