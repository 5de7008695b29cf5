//! The products and the preconditioner of the linear head's optimiser.

use rayon::prelude::*;

use crate::cpu::{Engine, vectorised};

const LANES: usize = 16;
const TILE_ROWS: usize = 4;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn moved(from: &[f64], step: f64, direction: &[f64]) -> Vec<f64> {
    let pairs = from.iter().zip(direction);
    pairs.map(|(x, d)| x + step * d).collect()
}

/// Values too small to matter become zero, since subnormal products are slow on some processors.
pub fn narrowed(value: f64) -> f32 {
    if value.abs() < 1e-18 { 0.0 } else { value as f32 }
}

/// A matrix with one column a class. A general matrix product spends most of its time packing so thin a factor's
/// partner, so this one reads it in place.
pub struct Thin {
    /// Each holds `LANES` columns, padded with zeros.
    panels: Vec<Vec<[f32; LANES]>>,
    width: usize,
}

impl Thin {
    pub fn new(values: &[f64], width: usize) -> Self {
        let panel = |first: usize| {
            let lanes = |row: &[f64]| {
                std::array::from_fn(|lane| row.get(first + lane).copied().map_or(0.0, narrowed))
            };
            values.chunks(width).map(lanes).collect()
        };
        Self { panels: (0..width).step_by(LANES).map(panel).collect(), width }
    }

    /// `left` times this, row-major. `left` has `rows` rows, and these strides between its rows and its columns.
    pub fn after(
        &self,
        engine: &Engine,
        left: &[f32],
        rows: usize,
        [row_stride, column_stride]: [usize; 2],
    ) -> Vec<f32> {
        let mut product = vec![0.0; rows * self.width];
        for (tile, out) in product.chunks_mut(TILE_ROWS * self.width).enumerate() {
            let starts = std::array::from_fn(|row| (tile * TILE_ROWS + row).min(rows - 1) * row_stride);
            for (index, panel) in self.panels.iter().enumerate() {
                let sums = vectorised(
                    engine,
                    #[inline(always)]
                    || tile_product(left, starts, column_stride, panel),
                );
                for (row, sums) in out.chunks_mut(self.width).zip(sums) {
                    row[index * LANES..].iter_mut().zip(sums).for_each(|(out, sum)| *out = sum);
                }
            }
        }
        product
    }
}

#[inline(always)]
fn tile_product(
    left: &[f32],
    starts: [usize; TILE_ROWS],
    stride: usize,
    panel: &[[f32; LANES]],
) -> [[f32; LANES]; TILE_ROWS] {
    let rows = starts.map(|start| &left[start..][..=(panel.len() - 1) * stride]);
    let mut sums = [[0.0; LANES]; TILE_ROWS];
    for (depth, right) in panel.iter().enumerate() {
        for (sums, row) in sums.iter_mut().zip(rows) {
            let value = row[depth.wrapping_mul(stride)];
            sums.iter_mut().zip(right).for_each(|(sum, right)| *sum += value * right);
        }
    }
    sums
}

/// An estimate of the Hessian: one matrix for all classes, and a scale for each. Network features are so
/// correlated that L-BFGS needs many times the iterations without it.
#[derive(Default)]
pub struct Curvature {
    cholesky: Vec<f64>,
    scales: Vec<f64>,
}

impl Curvature {
    /// `variances` holds each class's Σ p(1 − p).
    pub fn new(mut matrix: Vec<f64>, n: usize, variances: &[f64], l2: f64) -> Self {
        for i in 0..n {
            // The relative term outweighs f32 rounding, which could make the matrix indefinite.
            let ridge = l2 + 1e-4 * matrix[i * n + i];
            for j in 0..=i {
                let rest = matrix[i * n + j] - dot(&matrix[i * n..][..j], &matrix[j * n..][..j]);
                matrix[i * n + j] =
                    if j < i { rest / matrix[j * n + j] } else { (rest.max(0.0) + ridge).sqrt() };
            }
        }
        // The penalty is the same for every class, so the scales go only part of the way.
        let mean = variances.iter().sum::<f64>() / variances.len() as f64;
        let scales = variances.iter().map(|variance| (variance / mean).max(0.01).sqrt()).collect();
        Self { cholesky: matrix, scales }
    }

    /// Solves for each class's row. The rows then sum to zero, as those of the optimum do.
    pub fn divide(&self, vector: &[f64]) -> Vec<f64> {
        let n = vector.len() / self.scales.len();
        let mut solved = vector.to_vec();
        solved.par_chunks_mut(n).zip(&self.scales).for_each(|(x, scale)| {
            for (i, row) in self.cholesky.chunks(n).enumerate() {
                x[i] = (x[i] / scale - dot(&row[..i], &x[..i])) / row[i];
            }
            for (i, row) in self.cholesky.chunks(n).enumerate().rev() {
                x[i] /= row[i];
                let known = x[i];
                x[..i].iter_mut().zip(row).for_each(|(x, l)| *x -= known * l);
            }
        });
        for column in 0..n {
            let mean = solved[column..].iter().step_by(n).sum::<f64>() / self.scales.len() as f64;
            solved[column..].iter_mut().step_by(n).for_each(|value| *value -= mean);
        }
        solved
    }
}
