//! The one matrix-product kernel, in which nearly all the time goes.
//!
//! It computes up to [`ROWS`] rows by [`PANEL`] columns in registers. Rows are given by address, so a convolution
//! reads its pixels where they lie, with no im2col copy.

// Indexed loops of constant length unroll fully, which is what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use std::ptr::{null, null_mut};

use super::simd::{Vector, dispatch, prefetch};
use super::{PANEL, ZEROS};
use crate::cpu::Engine;
use crate::cpu::engine::{LINE, pieces};

pub const ROWS: usize = 6;

/// One product to add: `depth` values of each row, times a slab of `depth` by [`PANEL`] floats.
#[derive(Clone, Copy)]
pub struct Term {
    pub rows: [*const f32; ROWS],
    pub slab: *const f32,
    /// Where to prefetch `depth` cache lines from.
    pub upcoming: *const f32,
}

impl Term {
    pub const EMPTY: Self = Self { rows: [null(); ROWS], slab: null(), upcoming: null() };
}

/// The quarter of a later slab that the `group`th pass over the present one prefetches.
///
/// Large weights come from memory; fetching the next slab during this one's passes hides that.
pub fn upcoming(later_slab: *const f32, depth: usize, group: usize) -> *const f32 {
    later_slab.wrapping_add(group.min(PANEL / LINE - 1) * depth * LINE)
}

/// `targets[row] = bias + addends[row] + the sum of the terms`, for the first `rows` rows.
pub struct Product {
    pub rows: usize,
    pub depth: usize,
    /// The distance between a row's consecutive values.
    pub step: usize,
    /// Whether to start from the bias and the addends, and not from zero.
    pub seeded: bool,
    pub bias: *const f32,
    pub addends: [*const f32; ROWS],
    pub targets: [*mut f32; ROWS],
    pub relu: bool,
}

impl Product {
    pub fn new(rows: usize, depth: usize) -> Self {
        let zeros = ZEROS.0.as_ptr();
        let (addends, targets) = ([zeros; ROWS], [null_mut(); ROWS]);
        Self { rows, depth, step: 1, seeded: false, bias: zeros, addends, targets, relu: false }
    }

    /// # Safety
    /// Every address in use must have behind it the floats that its field describes.
    #[inline(never)]
    pub unsafe fn run(&self, engine: &Engine, terms: &[Term]) {
        unsafe {
            dispatch!(engine, V => match self.rows {
                1 => self.compute::<V, 1>(terms),
                2 => self.compute::<V, 2>(terms),
                3 => self.compute::<V, 3>(terms),
                4 => self.compute::<V, 4>(terms),
                5 => self.compute::<V, 5>(terms),
                _ => self.compute::<V, ROWS>(terms),
            })
        }
    }

    #[inline(always)]
    unsafe fn compute<V: Vector, const R: usize>(&self, terms: &[Term]) {
        for strip in 0..PANEL / (V::ACROSS * V::LANES) {
            let first = strip * V::ACROSS * V::LANES;
            unsafe {
                let mut sums = [[V::splat(0.0); 4]; R];
                if self.seeded {
                    for row in 0..R {
                        for across in 0..V::ACROSS {
                            let column = first + across * V::LANES;
                            sums[row][across] =
                                V::load(self.bias.add(column)).add(V::load(self.addends[row].add(column)));
                        }
                    }
                }
                for term in terms {
                    for k in 0..self.depth {
                        prefetch(term.upcoming.wrapping_add(k * LINE));
                        let mut weights = [V::splat(0.0); 4];
                        for across in 0..V::ACROSS {
                            weights[across] = V::load(term.slab.add(k * PANEL + first + across * V::LANES));
                        }
                        for row in 0..R {
                            let value = V::splat(*term.rows[row].add(k * self.step));
                            for across in 0..V::ACROSS {
                                sums[row][across] = value.mul_add(weights[across], sums[row][across]);
                            }
                        }
                    }
                }
                let (targets, relu) = (self.targets, self.relu);
                for row in 0..R {
                    for across in 0..V::ACROSS {
                        let sum = if relu { sums[row][across].relu() } else { sums[row][across] };
                        sum.store(targets[row].add(first + across * V::LANES));
                    }
                }
            }
        }
    }
}

/// A row-major matrix by its first element and the distance between its rows.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: *mut f32,
    pub stride: usize,
}

/// Sets `target`, of `rows` by [`PANEL`], to `leftᵀ · slab`, or adds that to it. `left` is `depth` by `rows`.
///
/// # Safety
/// The three matrices must be as large as that.
pub unsafe fn transposed_product(
    engine: &Engine,
    (left, slab): (Matrix, *const f32),
    (rows, depth): (usize, usize),
    target: Matrix,
    accumulate: bool,
) {
    for (index, group) in pieces(0..rows, ROWS).enumerate() {
        let mut product =
            Product { step: left.stride, seeded: accumulate, ..Product::new(group.len(), depth) };
        let mut term =
            Term { slab, upcoming: upcoming(slab.wrapping_add(depth * PANEL), depth, index), ..Term::EMPTY };
        for row in 0..ROWS {
            term.rows[row] = left.start.wrapping_add(group.start + row);
            product.targets[row] = target.start.wrapping_add((group.start + row) * target.stride);
            product.addends[row] = product.targets[row];
        }
        unsafe { product.run(engine, &[term]) };
    }
}
