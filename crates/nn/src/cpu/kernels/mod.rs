//! The SIMD kernels, and the only `unsafe` code of the crate. What leaves this module is safe, and asserts its shapes.

pub mod dense;
pub mod direct;
pub mod kernel_gradient;
pub mod linear;
pub mod packed;
mod product;
mod simd;
pub mod stem;
mod transform;
pub mod winograd;

use std::ops::Range;

pub use simd::{InstructionSet, vectorised};

use super::engine::{Dims, Engine, Maps, share};

/// Output channels are computed this many at a time. Every width in a ResNet is a multiple of it.
pub const PANEL: usize = 64;

/// The most channels that a kernel reads from one pixel.
const MAX_DEPTH: usize = 2048;

/// What a read from the padding sees.
static ZEROS: Aligned<MAX_DEPTH> = Aligned([0.0; MAX_DEPTH]);

#[repr(align(64))]
struct Aligned<const N: usize>([f32; N]);

/// Zeros, on huge pages where Linux will grant them: each saves 511 page faults, and as many address translations.
pub fn allocate(length: usize) -> Vec<f32> {
    let values = vec![0.0; length];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = values.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let bytes = size_of_val(&values[..]).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range is inside the allocation, and the advice changes no contents. A refusal is harmless.
            unsafe {
                libc::madvise(values.as_ptr().byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
            };
        }
    }
    values
}

/// What is fused into the end of a convolution.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    pub bias: Option<&'a [f32]>,
    pub residual: Option<&'a Maps>,
    pub relu: bool,
}

impl Finish<'_> {
    fn check(&self, output: Dims) {
        assert!(self.bias.is_none_or(|bias| bias.len() == output.channels));
        assert!(self.residual.is_none_or(|residual| residual.dims() == output));
        assert!(output.channels.is_multiple_of(PANEL));
    }

    fn bias_at(&self, channel: usize) -> *const f32 {
        self.bias.map_or(ZEROS.0.as_ptr(), |bias| bias.as_ptr().wrapping_add(channel))
    }

    fn residual_at(&self, offset: usize) -> *const f32 {
        self.residual.map_or(ZEROS.0.as_ptr(), |residual| residual.as_ptr().wrapping_add(offset))
    }
}

/// An output that parallel tasks write, each to elements of its own.
#[derive(Clone, Copy)]
struct Disjoint(*mut f32);

// SAFETY: it is only an address; whoever writes through it answers for the writes being disjoint.
unsafe impl Send for Disjoint {}
// SAFETY: as for `Send`.
unsafe impl Sync for Disjoint {}

impl Disjoint {
    fn at(self, offset: usize) -> *mut f32 {
        self.0.wrapping_add(offset)
    }
}

/// Covers `rows` by `panels` with tasks of at most `block` rows, splitting the panels only to occupy every thread.
fn for_each_block(
    engine: &Engine,
    (rows, block): (usize, usize),
    panels: usize,
    task: impl Fn(Range<usize>, Range<usize>) + Send + Sync,
) {
    let threads = engine.threads();
    let mut blocks = rows.div_ceil(block);
    let splits = (threads / blocks).clamp(1, panels);
    if splits == 1 || splits == panels {
        blocks = ((blocks * splits).next_multiple_of(threads) / splits).min(rows);
    }
    engine.for_each(blocks * splits, |index| {
        task(share(rows, blocks, index / splits), share(panels, splits, index % splits));
    });
}
