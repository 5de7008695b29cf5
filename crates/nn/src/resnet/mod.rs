//! ResNets, for inference and for training.

pub(crate) mod backbone;
pub mod inference;
mod kernel;
mod stages;
mod stem;
mod trainable;
mod unit;

pub use self::trainable::ResNet;
pub(crate) use self::unit::{ParameterGradients, Unit, attach_stage};
