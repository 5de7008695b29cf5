//! The SIMD kernels, and the only `unsafe` code of the crate. What leaves this module is safe, and asserts its shapes.

mod blocks;
pub mod dense;
pub mod direct;
pub mod kernel_gradient;
pub mod linear;
mod memory;
pub mod packed;
mod product;
mod simd;
pub mod stem;
mod transform;
pub mod winograd;

use self::blocks::{Aligned, Disjoint, MAX_DEPTH, ZEROS, for_each_block};
pub use self::blocks::{Finish, PANEL};
pub use self::memory::allocate;
pub use self::simd::vectorised;
