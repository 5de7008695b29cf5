//! Means and covariances of the training features, from one pass that several detectors share.

use rayon::prelude::*;

use crate::Matrix;
use crate::linalg::{Prepare, add_outer_products, add_scaled, widen_into};
use crate::state::State;

/// A fixed number of partial sums keeps the result the same on any number of threads.
const PARTS: usize = 4;
const BLOCK_ROWS: usize = 256;

pub(crate) struct Moments {
    pub samples: usize,
    pub mean: Vec<f64>,
    /// The classes that have samples, rising. `counts` and `class_means` follow this order.
    classes: Vec<u32>,
    counts: Vec<usize>,
    pub class_means: Matrix<f64>,
    /// The covariance of the samples about their own class means.
    pub within: Matrix<f64>,
}

impl Moments {
    /// Without labels, all samples are one class.
    pub fn of(features: &Matrix, labels: Option<&[u32]>, prepare: Prepare) -> Self {
        let (samples, width) = (features.len(), features.width());
        let mut classes = labels.unwrap_or(&[0]).to_vec();
        classes.sort_unstable();
        classes.dedup();
        let slot = |row: usize| labels.map_or(0, |l| classes.partition_point(|&c| c < l[row]));
        let load = |row: usize, values: &mut [f64]| {
            widen_into(values, features.row(row));
            prepare(values);
        };
        let rows: Vec<usize> = (0..samples).collect();
        let sum_of_parts = |sum_part: &(dyn Fn(&[usize]) -> Vec<f64> + Sync)| {
            let mut parts: Vec<_> = rows.par_chunks(samples.div_ceil(PARTS)).map(sum_part).collect();
            let mut total = parts.swap_remove(0);
            parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
            total
        };

        let mut counts = vec![0; classes.len()];
        rows.iter().for_each(|&row| counts[slot(row)] += 1);
        let mut means = sum_of_parts(&|rows| {
            let (mut sums, mut values) = (vec![0.0; classes.len() * width], vec![0.0; width]);
            for &row in rows {
                load(row, &mut values);
                add_scaled(&mut sums[slot(row) * width..][..width], 1.0, &values);
            }
            sums
        });
        let mut mean = vec![0.0; width];
        for (sum, &count) in means.chunks_mut(width).zip(&counts) {
            add_scaled(&mut mean, 1.0, sum);
            sum.iter_mut().for_each(|value| *value /= count as f64);
        }
        mean.iter_mut().for_each(|value| *value /= samples as f64);
        let class_means = Matrix::computed(means, width);

        let mut within = sum_of_parts(&|rows| {
            let (mut sum, mut centred) = (vec![0.0; width * width], vec![0.0; BLOCK_ROWS * width]);
            for block in rows.chunks(BLOCK_ROWS) {
                for (&row, values) in block.iter().zip(centred.chunks_mut(width)) {
                    load(row, values);
                    add_scaled(values, -1.0, class_means.row(slot(row)));
                }
                add_outer_products(&mut sum, &centred[..block.len() * width], width);
            }
            sum
        });
        within.iter_mut().for_each(|value| *value /= samples as f64);
        for i in 0..width {
            for j in 0..i {
                within[i * width + j] = within[j * width + i];
            }
        }
        Self { samples, mean, classes, counts, class_means, within: Matrix::computed(within, width) }
    }

    /// The mean of (f − `origin`)(f − `origin`)ᵀ, with no second pass over the samples.
    pub fn about(&self, origin: &[f64]) -> Matrix<f64> {
        let mut moment = self.within.values().to_vec();
        for (mean, &count) in self.class_means.rows().zip(&self.counts) {
            let mut offset = mean.to_vec();
            add_scaled(&mut offset, -1.0, origin);
            let share = count as f64 / self.samples as f64;
            for (row, along) in moment.chunks_mut(origin.len()).zip(&offset) {
                add_scaled(row, share * along, &offset);
            }
        }
        Matrix::computed(moment, origin.len())
    }

    pub fn warn_of_absent_classes(&self, classes: Option<usize>, state: &mut State) {
        let absent: Vec<String> = (0..classes.unwrap_or(0) as u32)
            .filter(|class| self.classes.binary_search(class).is_err())
            .map(|class| class.to_string())
            .collect();
        if !absent.is_empty() {
            let absent = absent.join(", ");
            state.warn(format!("classes with no training sample are left out: {absent}"));
        }
    }
}
