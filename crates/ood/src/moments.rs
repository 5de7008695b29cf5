//! Means and covariances of the training features, from one pass that several detectors share.

use anyhow::Result;
use endolake_nn::Gram;
use rayon::prelude::*;

use crate::Matrix;
use crate::linalg::{Prepare, add_outer_products, add_scaled, narrowed, widen_into, widened};
use crate::state::State;

/// A fixed number of partial sums keeps the result the same on any number of threads.
const PARTS: usize = 4;
const BLOCK_ROWS: usize = 256;
const ROWS_SUMMED_IN_F32: usize = 2048;

/// Adds up what `sum_part` gives for each part of the rows.
fn sum_of_parts(samples: usize, sum_part: impl Fn(&[usize]) -> Vec<f64> + Sync) -> Vec<f64> {
    let rows: Vec<usize> = (0..samples).collect();
    let mut parts: Vec<_> = rows.par_chunks(samples.div_ceil(PARTS)).map(&sum_part).collect();
    let mut total = parts.swap_remove(0);
    parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
    total
}

/// Where the class of `row` stands among `classes`. Without labels, all samples are one class.
fn slot(classes: &[u32], labels: Option<&[u32]>, row: usize) -> usize {
    labels.map_or(0, |labels| classes.partition_point(|&class| class < labels[row]))
}

/// The first moments alone, which cost far less than a covariance.
#[derive(Clone)]
pub(crate) struct Means {
    pub overall: Vec<f64>,
    /// The classes that have samples, rising. `counts` and `by_class` follow this order.
    classes: Vec<u32>,
    counts: Vec<usize>,
    pub by_class: Matrix<f64>,
}

impl Means {
    pub fn of(features: &Matrix, labels: Option<&[u32]>, prepare: Prepare) -> Self {
        let (samples, width) = (features.len(), features.width());
        let mut classes = labels.unwrap_or(&[0]).to_vec();
        classes.sort_unstable();
        classes.dedup();
        let mut counts = vec![0; classes.len()];
        (0..samples).for_each(|row| counts[slot(&classes, labels, row)] += 1);

        let mut by_class = sum_of_parts(samples, |rows| {
            let (mut sums, mut values) = (vec![0.0; classes.len() * width], vec![0.0; width]);
            for &row in rows {
                widen_into(&mut values, features.row(row));
                prepare(&mut values);
                add_scaled(&mut sums[slot(&classes, labels, row) * width..][..width], 1.0, &values);
            }
            sums
        });
        let mut overall = vec![0.0; width];
        for (sum, &count) in by_class.chunks_mut(width).zip(&counts) {
            add_scaled(&mut overall, 1.0, sum);
            sum.iter_mut().for_each(|value| *value /= count as f64);
        }
        overall.iter_mut().for_each(|value| *value /= samples as f64);
        Self { overall, classes, counts, by_class: Matrix::computed(by_class, width) }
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

pub(crate) struct Moments {
    pub samples: usize,
    pub means: Means,
    /// The covariance of the samples about their own class means.
    pub within: Matrix<f64>,
}

impl Moments {
    pub fn of(features: &Matrix, labels: Option<&[u32]>, prepare: Prepare) -> Self {
        Self::from_means(Means::of(features, labels, prepare), features, labels, prepare)
    }

    /// `means` are those of the same features, labels and preparation.
    pub fn from_means(means: Means, features: &Matrix, labels: Option<&[u32]>, prepare: Prepare) -> Self {
        let (samples, width) = (features.len(), features.width());
        let mut within = sum_of_parts(samples, |rows| {
            let (mut sum, mut centred) = (vec![0.0; width * width], vec![0.0; BLOCK_ROWS * width]);
            for block in rows.chunks(BLOCK_ROWS) {
                for (&row, values) in block.iter().zip(centred.chunks_mut(width)) {
                    widen_into(values, features.row(row));
                    prepare(values);
                    add_scaled(values, -1.0, means.by_class.row(slot(&means.classes, labels, row)));
                }
                add_outer_products(&mut sum, &centred[..block.len() * width], width);
            }
            sum
        });
        within.iter_mut().for_each(|value| *value /= samples as f64);
        mirror(&mut within, width);
        Self { samples, means, within: Matrix::computed(within, width) }
    }

    /// The mean of (f − `origin`)(f − `origin`)ᵀ, with no second pass over the samples.
    pub fn about(&self, origin: &[f64]) -> Matrix<f64> {
        let mut moment = self.within.values().to_vec();
        for (mean, &count) in self.means.by_class.rows().zip(&self.means.counts) {
            let mut offset = mean.to_vec();
            add_scaled(&mut offset, -1.0, origin);
            let share = count as f64 / self.samples as f64;
            for (row, along) in moment.chunks_mut(origin.len()).zip(&offset) {
                add_scaled(row, share * along, &offset);
            }
        }
        Matrix::computed(moment, origin.len())
    }
}

/// Copies what lies above the diagonal of a row-major matrix to below it.
fn mirror(matrix: &mut [f64], width: usize) {
    for i in 0..width {
        for j in 0..i {
            matrix[i * width + j] = matrix[j * width + i];
        }
    }
}

/// What [`Moments::about`] gives, from one pass with products in f32, in under half the time.
pub(crate) struct QuickMoment {
    pub moment: Matrix<f64>,
    /// Rounding may move an eigenvalue by about a hundredth of this.
    least_resolved: f64,
    /// Units that never vary, whose products are exact.
    dead_units: usize,
}

impl QuickMoment {
    /// `None` for few samples, whose spectrum is nearly singular and whose exact moments cost little.
    pub fn about(origin: &[f64], features: &Matrix) -> Result<Option<Self>> {
        let (samples, width) = (features.len(), features.width());
        if samples < (4 * width).max(BLOCK_ROWS) {
            return Ok(None);
        }
        // Any point near the mean keeps the products small.
        let spread_out = features.rows().step_by(samples / BLOCK_ROWS).take(BLOCK_ROWS);
        let mut centre = vec![0.0; width];
        spread_out.for_each(|row| add_scaled(&mut centre, 1.0 / BLOCK_ROWS as f64, &widened(row)));
        let centre = narrowed(&centre);

        let sum_part = |part: &[f32]| {
            let (mut sums, mut products) = (vec![0.0; width], vec![0.0; width * width]);
            let mut gram = Gram::new(&centre)?;
            for rows in part.chunks(ROWS_SUMMED_IN_F32 * width) {
                gram.add(rows);
                gram.move_into(&mut sums, &mut products);
            }
            Ok([sums, products])
        };
        let parts = features.values().par_chunks(samples.div_ceil(PARTS) * width);
        let parts: Vec<_> = parts.with_max_len(1).map(sum_part).collect::<Result<_>>()?;
        let (mut shift, mut moment) = (vec![0.0; width], vec![0.0; width * width]);
        for [sums, products] in &parts {
            add_scaled(&mut shift, 1.0 / samples as f64, sums);
            add_scaled(&mut moment, 1.0 / samples as f64, products);
        }
        mirror(&mut moment, width);
        let squares = Vec::from_iter(moment.iter().copied().step_by(width + 1));

        let offset =
            Vec::from_iter((0..width).map(|unit| f64::from(centre[unit]) + shift[unit] - origin[unit]));
        for (unit, row) in moment.chunks_mut(width).enumerate() {
            add_scaled(row, -shift[unit], &shift);
            add_scaled(row, offset[unit], &offset);
        }
        Ok(moment.iter().all(|value| value.is_finite()).then(|| Self {
            moment: Matrix::computed(moment, width),
            least_resolved: 1e-4 * squares.iter().sum::<f64>() / width as f64,
            dead_units: squares.iter().filter(|&&square| square == 0.0).count(),
        }))
    }

    /// Whether none of the moment's eigenvalues is so small as to drown in rounding.
    pub fn resolves(&self, eigenvalues: &[f64]) -> bool {
        eigenvalues.iter().filter(|&&value| value <= self.least_resolved).count() <= self.dead_units
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::linalg::eigen;

    #[test]
    fn the_quick_moment_is_the_exact_one_and_knows_when_it_is_not_enough() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let origin = [1.0, -2.0, 0.5, 0.0];
        let mut is_resolved = |last: fn(f32, f32, f32) -> f32| {
            let rows = (0..9000).flat_map(|_| {
                let [a, b, c]: [f32; 3] = random.random();
                [100.0 + a, b + a, 0.3, last(a, b, c)]
            });
            let features = Matrix::new(rows.collect(), 4).unwrap();
            let quick = QuickMoment::about(&origin, &features).unwrap().unwrap();
            for (at, found) in quick.moment.values().iter().enumerate() {
                let from_origin = |row: &[f32], unit: usize| f64::from(row[unit]) - origin[unit];
                let sum: f64 =
                    features.rows().map(|row| from_origin(row, at / 4) * from_origin(row, at % 4)).sum();
                assert!(
                    (found - sum / 9000.0).abs() < 1e-7 * found.abs().max(1.0),
                    "{at}: {found}, {}",
                    sum / 9000.0
                );
            }
            quick.resolves(&eigen(&quick.moment).unwrap().0)
        };
        assert!(is_resolved(|_, _, c| c));
        assert!(!is_resolved(|a, b, _| 2.0 * (b + a)));
    }
}
