//! The few operations that a network is written in. A new device implements these and nothing else.
//!
//! Activations are NHWC, in f32, f16 or bf16, and sums are always taken in f32. No operation records a gradient
//! or turns a NaN into a number.

mod interface;
mod norm;
mod plain;
mod transformer;
mod windows;

pub use self::interface::{Affine, Convolution, MAX_ELEMENTS, Ops, STEM_PADDING, folded_shape};
#[cfg(any(feature = "cudnn", all(test, target_os = "linux")))]
pub use self::interface::{Convolutions, check_elements};
pub use self::norm::{Norm, NormGradients, Normed, observe};
pub use self::plain::Plain;
#[cfg(any(feature = "cudnn", all(test, target_os = "linux")))]
pub use self::transformer::Products;
#[cfg(feature = "cudnn")]
pub use self::transformer::stock_attention;
pub use self::transformer::{Layer, TransformerOps};
