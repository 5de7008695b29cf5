//! Rows times a packed matrix, on one thread.

use super::packed::Packed;
use super::product::{Product, ROWS, Term, upcoming};
use super::{PANEL, ZEROS};
use crate::cpu::engine::{Engine, pieces};

/// The most depth summed in one go, so that those columns of an image's rows stay in the second-level cache.
const PASS_DEPTH: usize = 512;

/// What the sums start from.
#[derive(Clone, Copy, Default)]
pub struct Start<'a> {
    pub bias: Option<&'a [f32]>,
    /// Add to what the output holds, as a residual branch does.
    pub keeps_output: bool,
}

/// Fills every row of `output`, which has the packed matrix's whole panels. Rows of `input` start `stride` apart.
pub fn multiply(
    engine: &Engine,
    (input, stride): (&[f32], usize),
    weights: &Packed,
    start: Start,
    output: &mut [f32],
) {
    let (depth, outputs) = (weights.depth, weights.outputs());
    let rows = output.len() / outputs;
    assert!(weights.slabs == 1 && rows > 0 && output.len() == rows * outputs);
    assert!(
        input.len() >= (rows - 1) * stride + depth && start.bias.is_none_or(|bias| bias.len() == outputs)
    );
    let target = output.as_mut_ptr();
    for pass in pieces(0..depth, depth.div_ceil(depth.div_ceil(PASS_DEPTH))) {
        let slab = |panel: usize, first: usize| weights.slab(panel, 0).wrapping_add(first * PANEL);
        for panel in 0..weights.panels {
            let next =
                if panel + 1 < weights.panels { slab(panel + 1, pass.start) } else { slab(0, pass.end) };
            let bias =
                start.bias.filter(|_| pass.start == 0).map_or(&ZEROS.0[..], |bias| &bias[panel * PANEL..]);
            for (index, group) in pieces(0..rows, ROWS).enumerate() {
                let mut product =
                    Product { seeded: true, bias: bias.as_ptr(), ..Product::new(group.len(), pass.len()) };
                let mut term = Term {
                    slab: slab(panel, pass.start),
                    upcoming: upcoming(next, pass.len(), index),
                    ..Term::EMPTY
                };
                for (place, row) in group.enumerate() {
                    term.rows[place] = input.as_ptr().wrapping_add(row * stride + pass.start);
                    product.targets[place] = target.wrapping_add(row * outputs + panel * PANEL);
                    if start.keeps_output || pass.start > 0 {
                        product.addends[place] = product.targets[place];
                    }
                }
                // SAFETY: the asserts above keep every row inside its slice.
                unsafe { product.run(engine, &[term]) };
            }
        }
    }
}
