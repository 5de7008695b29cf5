//! Rubin's Bayesian bootstrap over clusters. A draw is a weight for each cluster, so the sums of all draws are one
//! matrix product.

use std::iter::Sum;
use std::ops::Sub;

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::traits::math_utils::{one, zero};
use faer::{Accum, MatMut, MatRef, Par};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;
use rayon::prelude::*;

/// With fewer clusters there is no interval.
pub const FEWEST_CLUSTERS: usize = 5;
/// With fewer clusters, the interval of a burden misses too often to carry a pass.
pub const ENOUGH_CLUSTERS: usize = 20;
const DRAWS_PER_BLOCK: usize = 256;

/// Depends on the counts and the seed alone, so two evaluations of the same frames share their draws.
///
/// A *sample* is one of the `count` draws, or after those the frames without one cluster, for each cluster in turn.
pub struct Draws {
    pub count: usize,
    pub clusters: usize,
    /// For each draw, the weight of the one patient that an end of an interval adds.
    pub added_weights: Vec<f32>,
    /// A row a draw.
    weights: Vec<f64>,
    single_precision: Vec<f32>,
}

impl Draws {
    pub fn new(clusters: usize, count: usize, seed: u64) -> Option<Self> {
        if count == 0 || clusters < FEWEST_CLUSTERS {
            return None;
        }
        // Where errors are few, an end hangs on the largest of these weights, so they are evenly spaced quantiles.
        let added_weights = (0..count).map(|draw| -((draw as f32 + 0.5) / count as f32).ln()).collect();
        let random = ChaCha8Rng::seed_from_u64(seed).sample_iter::<f32, _>(Exp1);
        let single_precision: Vec<f32> = random.take(count * clusters).collect();
        let weights = single_precision.iter().map(|&weight| weight.into()).collect();
        Some(Self { count, clusters, added_weights, weights, single_precision })
    }

    /// The sample that leaves out a cluster.
    pub fn without(&self, cluster: usize) -> usize {
        self.count + cluster
    }

    pub fn weight(&self, sample: usize, cluster: usize) -> f64 {
        match sample < self.count {
            true => self.weights[sample * self.clusters + cluster],
            false => f64::from(sample != self.without(cluster)),
        }
    }

    /// Takes a row of sums for each cluster, and gives `read` the row of each sample.
    pub fn resample_rows<U: Send>(&self, sums: &[f64], read: impl Fn(&[f64]) -> U + Sync) -> Vec<U> {
        let by_cluster = MatRef::from_row_major_slice(sums, self.clusters, sums.len() / self.clusters);
        self.resample(&self.weights, by_cluster, read)
    }

    /// The same from a column for each sum. Histograms are wide and approximate anyway, so this takes the speed of
    /// single precision.
    pub fn resample_histograms<U: Send>(&self, counts: &[f32], read: impl Fn(&[f32]) -> U + Sync) -> Vec<U> {
        let by_cluster = MatRef::from_column_major_slice(counts, self.clusters, counts.len() / self.clusters);
        self.resample(&self.single_precision, by_cluster, read)
    }

    fn resample<T: ComplexField + Copy + Sum + Sub<Output = T>, U: Send>(
        &self,
        weights: &[T],
        by_cluster: MatRef<T>,
        read: impl Fn(&[T]) -> U + Sync,
    ) -> Vec<U> {
        let width = by_cluster.ncols();
        let drawn = weights.par_chunks(DRAWS_PER_BLOCK * self.clusters).flat_map_iter(|weights| {
            let draws = weights.len() / self.clusters;
            let mut product = vec![zero(); draws * width];
            matmul(
                MatMut::from_row_major_slice_mut(&mut product, draws, width),
                Accum::Replace,
                MatRef::from_row_major_slice(weights, draws, self.clusters),
                by_cluster,
                one(),
                Par::Seq,
            );
            clear_wide_registers();
            product.chunks(width).map(&read).collect::<Vec<_>>()
        });
        let totals: Vec<T> = by_cluster.col_iter().map(|column| column.iter().copied().sum()).collect();
        let left_out = (0..self.clusters).into_par_iter().map(|cluster| {
            read(&Vec::from_iter(
                totals.iter().zip(by_cluster.row(cluster).iter()).map(|(all, own)| *all - *own),
            ))
        });
        drawn.chain(left_out).collect()
    }
}

/// faer's kernels leave the AVX registers in use. On Intel CPUs that makes every later logarithm on the thread
/// many times slower.
fn clear_wide_registers() {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the CPU has AVX.
        unsafe { std::arch::x86_64::_mm256_zeroupper() }
    }
}

/// The value at position `share · (count − 1)` of sorted values, interpolated.
/// Each value comes with its weight, and `count` is the total of those.
pub fn percentile(values: impl Iterator<Item = (f64, f64)>, count: f64, share: f64) -> Option<f64> {
    let position = share * (count - 1.0);
    let (mut passed, mut before) = (0.0, None);
    for (value, repeats) in values.filter(|(_, repeats)| *repeats > 0.0) {
        passed += repeats;
        if passed > position.floor() {
            let before = *before.get_or_insert(value);
            if passed > position.ceil() {
                return Some(before + (value - before) * position.fract());
            }
        }
    }
    before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_counts_repeats() {
        // 1, 1, 4, 10, 10
        let at =
            |share| percentile([(1.0, 2.0), (2.0, 0.0), (4.0, 1.0), (10.0, 2.0)].into_iter(), 5.0, share);
        let found = [0.0, 0.125, 0.375, 0.5, 0.625, 1.0].map(|share| at(share).unwrap());
        assert_eq!(found, [1.0, 1.0, 2.5, 4.0, 7.0, 10.0]);
        assert_eq!(percentile([(3.0, 0.0)].into_iter(), 0.0, 0.5), None);
    }
}
