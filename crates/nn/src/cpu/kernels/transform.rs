//! The transforms of Winograd's F(4×4, 3×3) at the points 0, ±1, ±2 and ∞ (Lavin and Gray, arXiv:1509.09308).
//!
//! A tile's output is `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`: 36 multiplications where the direct sum takes 144.

// Indexed loops of constant length unroll fully, which is what keeps a tile in registers.
#![allow(clippy::needless_range_loop)]

use super::simd::{Vector, dispatch};
use crate::cpu::Engine;

/// A linear map from `I` values to `O`, along one axis of a tile.
pub trait Transform<const I: usize, const O: usize> {
    unsafe fn apply<V: Vector>(values: [V; I]) -> [V; O];
}

/// `Bᵀ`.
pub struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    unsafe fn apply<V: Vector>([d0, d1, d2, d3, d4, d5]: [V; 6]) -> [V; 6] {
        unsafe {
            let (minus_four, two) = (V::splat(-4.0), V::splat(2.0));
            let (even, odd) = (d2.mul_add(minus_four, d4), d1.mul_add(minus_four, d3));
            let (near_even, near_odd) = (d4.sub(d2), d3.sub(d1));
            [
                d2.sub(d0).mul_add(minus_four, near_even),
                even.add(odd),
                even.sub(odd),
                near_odd.mul_add(two, near_even),
                near_odd.mul_add(V::splat(-2.0), near_even),
                near_odd.mul_add(minus_four, d5.sub(d3)),
            ]
        }
    }
}

/// `G`.
pub struct Kernel;

impl Transform<3, 6> for Kernel {
    #[inline(always)]
    unsafe fn apply<V: Vector>([g0, g1, g2]: [V; 3]) -> [V; 6] {
        unsafe {
            let (ends, weighted) = (g0.add(g2), g2.mul_add(V::splat(4.0), g0));
            [
                g0.mul(V::splat(0.25)),
                ends.add(g1).mul(V::splat(-1.0 / 6.0)),
                ends.sub(g1).mul(V::splat(-1.0 / 6.0)),
                g1.mul_add(V::splat(2.0), weighted).mul(V::splat(1.0 / 24.0)),
                g1.mul_add(V::splat(-2.0), weighted).mul(V::splat(1.0 / 24.0)),
                g2,
            ]
        }
    }
}

/// `Aᵀ`. Only the last output depends on the last value.
pub struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    unsafe fn apply<V: Vector>([m0, m1, m2, m3, m4, m5]: [V; 6]) -> [V; 4] {
        unsafe {
            let (near_sum, near_difference, far_sum, far_difference) =
                (m1.add(m2), m1.sub(m2), m3.add(m4), m3.sub(m4));
            [
                m0.add(near_sum).add(far_sum),
                far_difference.mul_add(V::splat(2.0), near_difference),
                far_sum.mul_add(V::splat(4.0), near_sum),
                far_difference.mul_add(V::splat(8.0), near_difference).add(m5),
            ]
        }
    }
}

/// `A`, which takes a gradient back through [`Output`].
pub struct OutputGradient;

impl Transform<4, 6> for OutputGradient {
    #[inline(always)]
    unsafe fn apply<V: Vector>([y0, y1, y2, y3]: [V; 4]) -> [V; 6] {
        unsafe {
            let (even, odd) = (y0.add(y2), y1.add(y3));
            let (far_even, far_odd) = (y2.mul_add(V::splat(4.0), y0), y3.mul_add(V::splat(4.0), y1));
            [
                y0,
                even.add(odd),
                even.sub(odd),
                far_odd.mul_add(V::splat(2.0), far_even),
                far_odd.mul_add(V::splat(-2.0), far_even),
                y3,
            ]
        }
    }
}

/// `Gᵀ`, which takes a gradient back through [`Kernel`].
pub struct KernelGradient;

impl Transform<6, 3> for KernelGradient {
    #[inline(always)]
    unsafe fn apply<V: Vector>([u0, u1, u2, u3, u4, u5]: [V; 6]) -> [V; 3] {
        unsafe {
            let (near, far) = (u1.add(u2).mul(V::splat(-1.0 / 6.0)), u3.add(u4));
            [
                u0.mul_add(V::splat(0.25), far.mul_add(V::splat(1.0 / 24.0), near)),
                u3.sub(u4).mul_add(V::splat(1.0 / 12.0), u2.sub(u1).mul(V::splat(1.0 / 6.0))),
                far.mul_add(V::splat(1.0 / 6.0), near).add(u5),
            ]
        }
    }
}

/// An `N` by `N` tile whose cells are runs of channels, to read.
pub trait Source<const N: usize> {
    fn cell(&self, row: usize, column: usize) -> *const f32;
}

/// The same, to write.
pub trait Sink<const N: usize> {
    unsafe fn put<V: Vector>(&self, cell: (usize, usize), channel: usize, value: V);
}

/// Cells a fixed distance apart, in reading order.
#[derive(Clone, Copy)]
pub struct Spaced {
    pub start: *mut f32,
    pub distance: usize,
}

impl<const N: usize> Source<N> for Spaced {
    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> *const f32 {
        self.start.wrapping_add((row * N + column) * self.distance)
    }
}

impl<const N: usize> Sink<N> for Spaced {
    #[inline(always)]
    unsafe fn put<V: Vector>(&self, (row, column): (usize, usize), channel: usize, value: V) {
        unsafe { value.store(self.start.add((row * N + column) * self.distance + channel)) }
    }
}

impl<const N: usize> Source<N> for [[*const f32; N]; N] {
    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> *const f32 {
        self[row][column]
    }
}

/// Output pixels, finished on their way out.
pub struct Pixels {
    pub targets: [[*mut f32; 4]; 4],
    pub residuals: [[*const f32; 4]; 4],
    pub bias: *const f32,
    pub relu: bool,
}

impl Sink<4> for Pixels {
    #[inline(always)]
    unsafe fn put<V: Vector>(&self, (row, column): (usize, usize), channel: usize, value: V) {
        unsafe {
            let value = value
                .add(V::load(self.bias.add(channel)))
                .add(V::load(self.residuals[row][column].add(channel)));
            (if self.relu { value.relu() } else { value }).store(self.targets[row][column].add(channel));
        }
    }
}

/// Applies `T` down the columns and along the rows of a tile, for each of `channels`.
///
/// # Safety
/// Every cell must hold `channels` floats, which must be a multiple of 16.
#[inline(never)]
pub unsafe fn transform<T: Transform<I, O>, const I: usize, const O: usize>(
    engine: &Engine,
    source: &impl Source<I>,
    sink: &impl Sink<O>,
    channels: usize,
) {
    unsafe { dispatch!(engine, V => both_axes::<V, T, I, O>(source, sink, channels)) }
}

#[inline(always)]
unsafe fn both_axes<V: Vector, T: Transform<I, O>, const I: usize, const O: usize>(
    source: &impl Source<I>,
    sink: &impl Sink<O>,
    channels: usize,
) {
    for vector in 0..channels / V::LANES {
        let channel = vector * V::LANES;
        unsafe {
            let mut halfway = [[V::splat(0.0); I]; O];
            for column in 0..I {
                let mut values = [V::splat(0.0); I];
                for row in 0..I {
                    values[row] = V::load(source.cell(row, column).add(channel));
                }
                let values = T::apply(values);
                for row in 0..O {
                    halfway[row][column] = values[row];
                }
            }
            for row in 0..O {
                let values = T::apply(halfway[row]);
                for column in 0..O {
                    sink.put((row, column), channel, values[column]);
                }
            }
        }
    }
}
