//! Direct convolution: for each tap of the kernel, a product of pixels with a slab of weights.

use super::packed::Packed;
use super::product::{Product, ROWS, Term, upcoming};
use super::{Disjoint, Finish, MAX_DEPTH, PANEL, ZEROS, for_each_block};
use crate::cpu::engine::{Dims, Engine, Maps};

/// Pixels that share one pass over the weights.
const BLOCK: usize = 24 * ROWS;

/// The depth summed in one go: its weights, 128 KiB, stay in the second-level cache of any CPU.
const PASS_DEPTH: usize = 512;

const MAX_TAPS: usize = 9;

/// Maps up to this area are mostly border.
const SMALL_AREA: usize = 64;

/// One position of a kernel: where it reads, relative to the pixel, and its slab of weights.
#[derive(Clone, Copy)]
pub struct Tap {
    pub down: isize,
    pub right: isize,
    pub slab: usize,
}

impl Tap {
    /// Where this tap reads a run of `span` pixels for the pixel at (y, x), unless that is padding.
    #[inline(always)]
    pub(super) fn offset(
        self,
        dims: Dims,
        (image, y, x): (usize, usize, usize),
        span: usize,
    ) -> Option<usize> {
        let (y, x) = (y.wrapping_add_signed(self.down), x.wrapping_add_signed(self.right));
        (y < dims.height && x < dims.width && span <= dims.width - x).then(|| dims.offset(image, y, x))
    }
}

/// Which outputs to compute and from what: output `origin + p * output_step` reads its taps around input `p * input_step`.
pub struct Sweep {
    pub taps: Vec<Tap>,
    pub input_step: usize,
    pub output_step: usize,
    pub origin: (usize, usize),
}

/// Writes the swept pixels of `output`. A slab deeper than the input's channels reads on into the next pixels of the row.
pub fn convolve(
    engine: &Engine,
    input: &Maps,
    weights: &Packed,
    sweep: &Sweep,
    finish: Finish,
    output: &mut Maps,
) {
    let (from, to, depth) = (input.dims(), output.dims(), weights.depth);
    finish.check(to);
    assert!(from.images == to.images && to.channels == weights.outputs() && depth <= MAX_DEPTH);
    assert!(sweep.taps.len() <= MAX_TAPS && sweep.taps.iter().all(|tap| tap.slab < weights.slabs));
    let span = depth.div_ceil(from.channels);
    let height = to.height.saturating_sub(sweep.origin.0).div_ceil(sweep.output_step);
    let width = to.width.saturating_sub(sweep.origin.1).div_ceil(sweep.output_step);
    let area = height * width;
    if area * to.images == 0 {
        return;
    }
    let taps_a_pass = (PASS_DEPTH / depth).max(1);
    let passes = sweep.taps.len().div_ceil(taps_a_pass).max(1);
    let (source, target) = (&input[..], Disjoint(output.as_mut_ptr()));

    for_each_block(engine, (area * to.images, BLOCK), weights.panels, |block, panels| {
        let pixels = block.map(|index| {
            // On a small map the same position of several images goes together, so that they skip the same padding.
            let (image, position) = if area <= SMALL_AREA {
                (index % to.images, index / to.images)
            } else {
                (index / area, index % area)
            };
            let (y, x) = (position / width, position % width);
            let written = to.offset(
                image,
                sweep.origin.0 + y * sweep.output_step,
                sweep.origin.1 + x * sweep.output_step,
            );
            ((image, y * sweep.input_step, x * sweep.input_step), written)
        });
        let pixels: Vec<_> = pixels.collect();
        let mut terms = [Term::EMPTY; MAX_TAPS];
        for panel in panels {
            for pass in 0..passes {
                let taps = &sweep.taps[pass * taps_a_pass..sweep.taps.len().min((pass + 1) * taps_a_pass)];
                for (index, group) in pixels.chunks(ROWS).enumerate() {
                    let mut used = 0;
                    for tap in taps {
                        let term = &mut terms[used];
                        let mut all_padding = true;
                        for (row, (pixel, _)) in term.rows.iter_mut().zip(group) {
                            let offset = tap.offset(from, *pixel, span);
                            all_padding &= offset.is_none();
                            *row = offset
                                .map_or(ZEROS.0.as_ptr(), |offset| source.as_ptr().wrapping_add(offset));
                        }
                        term.slab = weights.slab(panel, tap.slab);
                        term.upcoming = upcoming(weights.slab(panel, tap.slab + taps.len()), depth, index);
                        used += usize::from(!all_padding);
                    }
                    let relu = finish.relu && pass + 1 == passes;
                    let mut product = Product { seeded: true, relu, ..Product::new(group.len(), depth) };
                    if pass == 0 {
                        product.bias = finish.bias_at(panel * PANEL);
                    }
                    for (row, (_, written)) in group.iter().enumerate() {
                        let offset = written + panel * PANEL;
                        product.targets[row] = target.at(offset);
                        product.addends[row] =
                            if pass == 0 { finish.residual_at(offset) } else { target.at(offset) };
                    }
                    // SAFETY: `Tap::offset` keeps reads inside the input, the asserts cover the other shapes, and no
                    // other task has these pixels and this panel.
                    unsafe { product.run(engine, &terms[..used]) };
                }
            }
        }
    });
}
