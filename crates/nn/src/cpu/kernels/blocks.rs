//! The blocks in which every kernel computes its output: their width, padding and last step, and their share of the threads.

use std::ops::Range;

use crate::cpu::engine::{Dims, Engine, Maps, share};

/// Output channels are computed this many at a time. Every width in a ResNet is a multiple of it.
pub const PANEL: usize = 64;

/// The most channels that a kernel reads from one pixel.
pub(super) const MAX_DEPTH: usize = 2048;

/// What a read from the padding sees.
pub(super) static ZEROS: Aligned<MAX_DEPTH> = Aligned([0.0; MAX_DEPTH]);

#[repr(align(64))]
pub(super) struct Aligned<const N: usize>(pub(super) [f32; N]);

/// What is fused into the end of a convolution.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    pub bias: Option<&'a [f32]>,
    pub residual: Option<&'a Maps>,
    pub relu: bool,
}

impl Finish<'_> {
    pub(super) fn check(&self, output: Dims) {
        assert!(self.bias.is_none_or(|bias| bias.len() == output.channels));
        assert!(self.residual.is_none_or(|residual| residual.dims() == output));
        assert!(output.channels.is_multiple_of(PANEL));
    }

    pub(super) fn bias_at(&self, channel: usize) -> *const f32 {
        self.bias.map_or(ZEROS.0.as_ptr(), |bias| bias.as_ptr().wrapping_add(channel))
    }

    pub(super) fn residual_at(&self, offset: usize) -> *const f32 {
        self.residual.map_or(ZEROS.0.as_ptr(), |residual| residual.as_ptr().wrapping_add(offset))
    }
}

/// An output that parallel tasks write, each to elements of its own.
#[derive(Clone, Copy)]
pub(super) struct Disjoint(pub(super) *mut f32);

// SAFETY: it is only an address; whoever writes through it answers for the writes being disjoint.
unsafe impl Send for Disjoint {}
// SAFETY: as for `Send`.
unsafe impl Sync for Disjoint {}

impl Disjoint {
    pub(super) fn at(self, offset: usize) -> *mut f32 {
        self.0.wrapping_add(offset)
    }
}

/// Covers `rows` by `panels` with tasks of at most `block` rows, splitting the panels only to occupy every thread.
pub(super) fn for_each_block(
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
