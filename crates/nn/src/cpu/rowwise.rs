//! A transformer's work between its products: layer norm, softmax, GELU and their gradients. The compiler vectorises the loops.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::engine::LINE;
use super::{Engine, vectorised};

/// Folds each lane of a register by itself, and then the lanes.
#[inline(always)]
fn fold(values: &[f32], start: f32, of: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (runs, rest) = values.as_chunks::<LINE>();
    let mut lanes = [start; LINE];
    for run in runs {
        for (lane, &value) in lanes.iter_mut().zip(run) {
            *lane = join(*lane, of(value));
        }
    }
    let folded = lanes.into_iter().fold(start, &join);
    rest.iter().fold(folded, |folded, &value| join(folded, of(value)))
}

#[inline(always)]
fn sum(values: &[f32], of: impl Fn(f32) -> f32) -> f32 {
    fold(values, 0.0, of, |a, b| a + b)
}

/// For x ≤ 0. It keeps a NaN, and stops at e⁻⁶⁰, since products with smaller numbers would be slow subnormal ones.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// Adding it rounds to a whole number, which is then in the sum's lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    /// ln 2 in two parts, of which the first has few enough bits for an exact product.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = if x < -60.0 { -60.0 } else { x };
    let rounded = x * LOG2_E + ROUNDER;
    let power = rounded - ROUNDER;
    let rest = x - power * LN_2[0] - power * LN_2[1];
    let factors = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = factors.iter().fold(1.0 / 720.0, |sum, factor| sum * rest + factor);
    series * f32::from_bits((rounded.to_bits() << 23).wrapping_add(1f32.to_bits()))
}

#[inline(always)]
fn mean_and_scale(row: &[f32], epsilon: f32) -> (f32, f32) {
    let mean = sum(row, |value| value) / row.len() as f32;
    let variance = sum(row, |value| (value - mean) * (value - mean)) / row.len() as f32;
    (mean, (variance + epsilon).sqrt().recip())
}

pub fn layer_norm(
    engine: &Engine,
    x: &[f32],
    [gamma, beta]: &[Vec<f32>; 2],
    epsilon: f32,
    output: &mut [f32],
) {
    let width = gamma.len();
    vectorised(
        engine,
        #[inline(always)]
        || {
            for (row, output) in x.chunks_exact(width).zip(output.chunks_exact_mut(width)) {
                let (mean, scale) = mean_and_scale(row, epsilon);
                for (((output, value), gamma), beta) in output.iter_mut().zip(row).zip(gamma).zip(beta) {
                    *output = (value - mean) * scale * gamma + beta;
                }
            }
        },
    );
}

/// Turns the first `length` of each row of `stride` scores into weights, and leaves in `totals` what they sum to.
pub fn softmax_undivided(
    engine: &Engine,
    scores: &mut [f32],
    [length, stride]: [usize; 2],
    scale: f32,
    totals: &mut [f32],
) {
    vectorised(
        engine,
        #[inline(always)]
        || {
            for (row, total) in scores.chunks_exact_mut(stride).zip(totals) {
                let largest = fold(&row[..length], f32::MIN, |score| score, |a, b| if a > b { a } else { b });
                for score in &mut row[..length] {
                    *score = exp((*score - largest) * scale);
                }
                *total = sum(&row[..length], |weight| weight);
            }
        },
    );
}

/// The normal distribution function, and the density times √(2π). The error function is that of Abramowitz and
/// Stegun, 7.1.26, which is good to 1.5e-7.
#[inline(always)]
fn normal(value: f32) -> (f32, f32) {
    let x = value.abs() * FRAC_1_SQRT_2;
    let t = (1.0 + 0.327_591_1 * x).recip();
    let factors = [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
    let series = factors.iter().fold(1.061_405_4, |sum, factor| sum * t + factor);
    let bell = exp(-x * x);
    let tail = 0.5 * series * t * bell;
    (if value < 0.0 { tail } else { 1.0 - tail }, bell)
}

/// The exact GELU.
pub fn gelu(engine: &Engine, values: &mut [f32]) {
    vectorised(
        engine,
        #[inline(always)]
        || {
            for value in values {
                *value *= normal(*value).0;
            }
        },
    );
}

/// Takes `gradient` back through the GELU of `x`.
pub fn gelu_gradient(engine: &Engine, x: &[f32], gradient: &mut [f32]) {
    const PEAK_DENSITY: f32 = 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI;
    vectorised(
        engine,
        #[inline(always)]
        || {
            for (gradient, &x) in gradient.iter_mut().zip(x) {
                let (below, bell) = normal(x);
                *gradient *= below + x * bell * PEAK_DENSITY;
            }
        },
    );
}

#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left_runs, left_rest), (right_runs, right_rest)) =
        (left.as_chunks::<LINE>(), right.as_chunks::<LINE>());
    let mut lanes = [0.0; LINE];
    for (left, right) in left_runs.iter().zip(right_runs) {
        for ((lane, left), right) in lanes.iter_mut().zip(left).zip(right) {
            *lane += left * right;
        }
    }
    lanes.into_iter().chain(left_rest.iter().zip(right_rest).map(|(left, right)| left * right)).sum()
}

/// Takes `gradient` back through the layer norm of `x`, and adds it to `of_input`. Returns that of gamma and beta.
pub fn layer_norm_gradient(
    engine: &Engine,
    x: &[f32],
    (gamma, epsilon): (&[f32], f32),
    gradient: &[f32],
    of_input: &mut [f32],
) -> [Vec<f32>; 2] {
    let width = gamma.len();
    let [mut of_gamma, mut of_beta, mut normed, mut scaled] = [(); 4].map(|()| vec![0.0; width]);
    vectorised(
        engine,
        #[inline(always)]
        || {
            let rows = x.chunks_exact(width).zip(gradient.chunks_exact(width));
            for ((row, gradient), of_input) in rows.zip(of_input.chunks_exact_mut(width)) {
                let (mean, scale) = mean_and_scale(row, epsilon);
                for channel in 0..width {
                    normed[channel] = (row[channel] - mean) * scale;
                    scaled[channel] = gradient[channel] * gamma[channel];
                    of_gamma[channel] += gradient[channel] * normed[channel];
                    of_beta[channel] += gradient[channel];
                }
                let [shift, slope] =
                    [sum(&scaled, |value| value), dot(&scaled, &normed)].map(|sum| sum / width as f32);
                for ((of_input, scaled), normed) in of_input.iter_mut().zip(&scaled).zip(&normed) {
                    *of_input += scale * (scaled - shift - slope * normed);
                }
            }
        },
    );
    [of_gamma, of_beta]
}

/// Divides what [`softmax_undivided`] left, and takes `gradient` back from those weights to the scores.
pub fn softmax_gradient(
    engine: &Engine,
    (weights, totals): (&mut [f32], &[f32]),
    [length, stride]: [usize; 2],
    scale: f32,
    gradient: &mut [f32],
) {
    vectorised(
        engine,
        #[inline(always)]
        || {
            let rows = weights.chunks_exact_mut(stride).zip(gradient.chunks_exact_mut(stride));
            for ((weights, gradient), total) in rows.zip(totals) {
                let (weights, gradient, share) =
                    (&mut weights[..length], &mut gradient[..length], total.recip());
                let mean = dot(weights, gradient) * share;
                for (weight, gradient) in weights.iter_mut().zip(gradient) {
                    *weight *= share;
                    *gradient = (*gradient - mean) * *weight * scale;
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InstructionSet;

    #[test]
    fn exp_and_gelu_agree_with_the_library_and_the_normal_table_and_keep_nan() {
        for x in (0..6000).map(|step| step as f32 / -100.0) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 5e-7, "{x}");
        }
        for instructions in InstructionSet::available() {
            let mut values = [-30.0, -1.0, 0.0, 2.0, 1e20, f32::NAN];
            gelu(&Engine::new(instructions).unwrap(), &mut values);
            let expected = [0.0, -0.158_655_25, 0.0, 2.0 * 0.977_249_9, 1e20];
            assert!(values.iter().zip(expected).all(|(value, expected)| (value - expected).abs() < 1e-6));
            assert!(values[5].is_nan());
        }
    }
}
