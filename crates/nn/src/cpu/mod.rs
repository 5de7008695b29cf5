//! The tuned route on a CPU: ResNet in NHWC and transformers, with this crate's own kernels.
//!
//! Every output is one chain of multiply-adds in a fixed order, and sums over a batch are split by its shape and never
//! by the number of threads. So results are the same to the bit however the work is shared out.

mod bridge;
mod conv;
mod engine;
mod gradient_slots;
pub mod inference;
mod instructions;
#[allow(unsafe_code)]
mod kernels;
mod norm;
mod pool;
mod rowwise;
pub mod stages;
pub mod transformer;
pub mod transformer_training;
mod updates;

pub use bridge::{outputs_last, with_elements, with_values};
pub use engine::{Engine, in_pool};
pub use gradient_slots::GradientSlot;
pub use instructions::InstructionSet;
pub use kernels::dense::{Gram, Projection};
pub use kernels::vectorised;
pub use updates::{adamw, descend, move_towards};
