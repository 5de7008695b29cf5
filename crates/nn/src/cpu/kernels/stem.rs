//! The stem's 7×7 stride-2 convolution of three channels, by Winograd's F(4, 4) down the image.
//!
//! Under the stride, the kernel's even rows see only even rows of the image, and its odd rows only odd ones. That makes
//! two stride-1 filters, of four taps and of three, and four output rows take 13 products with a kernel row, not 28.

use super::packed::Packed;
use super::product::{Product, ROWS, Term};
use super::{PANEL, vectorised};
use crate::cpu::engine::{Engine, LINE, Maps, pieces};

const SIZE: usize = 7;
const MARGIN: usize = SIZE / 2;
const CHANNELS: usize = 3;

/// The floats in one row of the kernel, which lie side by side in the image too.
const DEPTH: usize = SIZE * CHANNELS;

/// Output rows computed together.
const BAND: usize = 4;

/// Pixels of a band whose sums wait in cache together.
const RUN: usize = 8 * ROWS;

/// The last point is ∞.
const FINITE_POINTS: [f64; 6] = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5];
const POINTS: usize = FINITE_POINTS.len() + 1;

/// The finite points but one; all of them for ∞.
fn other_points(point: usize) -> impl Iterator<Item = f64> {
    FINITE_POINTS.into_iter().enumerate().filter(move |(index, _)| *index != point).map(|(_, other)| other)
}

/// A row of `Bᵀ`: the coefficients of the polynomial whose roots are the other points.
fn input_factors(point: usize) -> [f32; POINTS] {
    let one = std::array::from_fn(|power| if power == 0 { 1.0 } else { 0.0 });
    other_points(point).fold(one, |product: [f32; POINTS], root| {
        std::array::from_fn(|power| {
            power.checked_sub(1).map_or(0.0, |lower| product[lower]) - root as f32 * product[power]
        })
    })
}

/// An element of `G`.
fn kernel_factor(point: usize, tap: usize) -> f64 {
    match FINITE_POINTS.get(point) {
        Some(own) => own.powi(tap as i32) / other_points(point).map(|other| own - other).product::<f64>(),
        None => f64::from(tap == 3),
    }
}

/// Transforms a (7, 7, 3, 64) kernel into a slab for each point and parity of row.
pub fn prepare(engine: &Engine, kernel: &[f32]) -> Packed {
    const SLAB: usize = DEPTH * PANEL;
    assert!(kernel.len() == SIZE * SLAB);
    let mut weights = Packed::blank(engine, 2 * POINTS, DEPTH, PANEL);
    for (index, slab) in weights.values.chunks_exact_mut(SLAB).enumerate() {
        let mut sums = [0.0; SLAB];
        for (tap, row) in kernel.chunks_exact(SLAB).skip(index % 2).step_by(2).enumerate() {
            let factor = kernel_factor(index / 2, tap);
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += factor * f64::from(*weight));
        }
        slab.iter_mut().zip(sums).for_each(|(weight, sum)| *weight = sum as f32);
    }
    weights
}

/// With the bias and the ReLU.
pub fn convolve(engine: &Engine, input: &Maps, weights: &Packed, bias: &[f32; PANEL]) -> Maps {
    let (from, to) = (input.dims(), input.dims().strided(2, PANEL));
    assert!(from.channels == CHANNELS && (weights.slabs, weights.depth) == (2 * POINTS, DEPTH));
    let factors: [_; POINTS] = std::array::from_fn(input_factors);
    let (row_length, padded_length) =
        (from.width * CHANNELS, ((from.width + 2 * MARGIN) * CHANNELS).next_multiple_of(LINE));

    let mut output = engine.maps(to);
    engine.map_chunks(&mut output, to.image_length(), |range, pixels| {
        let image = range.start / pixels.len();
        engine.map_chunks(pixels, BAND * to.width * PANEL, |range, band| {
            let top = range.start / (to.width * PANEL);
            let mut scratch = engine.buffer(2 * POINTS * padded_length + POINTS * RUN * PANEL);
            let (spread, sums) = scratch.split_at_mut(2 * POINTS * padded_length);
            let (band, sums) = (band.as_chunks_mut::<PANEL>().0, sums.as_chunks_mut::<PANEL>().0);
            vectorised(
                engine,
                #[inline(always)]
                || {
                    spread.fill(0.0);
                    for (index, row) in spread.chunks_exact_mut(padded_length).enumerate() {
                        for (step, &factor) in factors[index / 2].iter().enumerate() {
                            let y = (2 * (top + step) + index % 2).wrapping_sub(MARGIN);
                            if y < from.height && factor != 0.0 {
                                let source = &input[from.offset(image, y, 0)..][..row_length];
                                for (sum, value) in row[MARGIN * CHANNELS..].iter_mut().zip(source) {
                                    *sum += factor * value;
                                }
                            }
                        }
                    }
                    for run in pieces(0..to.width, RUN) {
                        multiply(engine, (spread, padded_length), weights, run.clone(), sums);
                        for (index, x) in run.enumerate() {
                            let rows = combine(sums, index, bias);
                            for (pixel, row) in band[x..].iter_mut().step_by(to.width).zip(&rows) {
                                *pixel = *row;
                            }
                        }
                    }
                },
            );
        });
    });
    output
}

/// Fills `sums` with, for each point, a run of pixels.
fn multiply(
    engine: &Engine,
    (spread, row_length): (&[f32], usize),
    weights: &Packed,
    run: std::ops::Range<usize>,
    sums: &mut [[f32; PANEL]],
) {
    assert!(sums.len() == POINTS * RUN && run.len() <= RUN && spread.len() == 2 * POINTS * row_length);
    assert!(2 * (run.end - 1) * CHANNELS + DEPTH <= row_length);
    let (spread, sums) = (spread.as_ptr(), sums.as_mut_ptr());
    for point in 0..POINTS {
        for group in pieces(run.clone(), ROWS) {
            let mut product = Product::new(group.len(), DEPTH);
            product.targets = std::array::from_fn(|row| {
                sums.wrapping_add(point * RUN + group.start - run.start + row).cast()
            });
            let terms = [2 * point, 2 * point + 1].map(|index| Term {
                rows: std::array::from_fn(|row| {
                    spread.wrapping_add(index * row_length + 2 * (group.start + row) * CHANNELS)
                }),
                slab: weights.slab(0, index),
                upcoming: weights.slab(0, index),
            });
            // The odd rows have no fourth tap, which is all that the point ∞ takes.
            let terms = if point + 1 == POINTS { &terms[..1] } else { &terms };
            // SAFETY: the asserts above keep the group's rows and targets inside their slices, and `convolve` has
            // checked the weights.
            unsafe { product.run(engine, terms) };
        }
    }
}

/// `Aᵀ`, the bias and the ReLU: from one pixel's sums at the points to its four rows.
#[inline(always)]
fn combine(sums: &[[f32; PANEL]], pixel: usize, bias: &[f32; PANEL]) -> [[f32; PANEL]; BAND] {
    let [zero, one, minus_one, two, minus_two, half, infinity] =
        std::array::from_fn(|point| &sums[point * RUN + pixel]);
    let mut rows = [[0.0; PANEL]; BAND];
    for c in 0..PANEL {
        let (near_even, near_odd) = (one[c] + minus_one[c] + bias[c], one[c] - minus_one[c] + bias[c]);
        let (far_even, far_odd) = (two[c] + minus_two[c], two[c] - minus_two[c]);
        let rectified = |value: f32| if value < 0.0 { 0.0 } else { value };
        rows[0][c] = rectified(near_even + far_even + half[c] + zero[c]);
        rows[1][c] = rectified(near_odd + 2.0 * far_odd + 0.5 * half[c]);
        rows[2][c] = rectified(near_even + 4.0 * far_even + 0.25 * half[c]);
        rows[3][c] = rectified(near_odd + 8.0 * far_odd + 0.125 * half[c] + infinity[c]);
    }
    rows
}
