//! Percentile bootstraps over clusters. A draw is a weight for each cluster, so the sums of
//! all draws are one matrix product.

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::traits::math_utils::{one, zero};
use faer::{Accum, MatMut, MatRef, Par};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// With fewer clusters there is no interval.
pub const FEWEST_CLUSTERS: usize = 5;
/// With fewer clusters, intervals run narrow.
pub const ENOUGH_CLUSTERS: usize = 20;
const DRAWS_PER_BLOCK: usize = 256;

/// Depends on the counts and the seed alone, so two evaluations of the same frames share their draws.
pub struct Draws {
    pub count: usize,
    pub clusters: usize,
    /// How often each draw took each cluster, a row a draw.
    weights: Vec<f64>,
    single_precision: Vec<f32>,
}

impl Draws {
    pub fn new(clusters: usize, count: usize, seed: u64) -> Option<Self> {
        if count == 0 || clusters < FEWEST_CLUSTERS {
            return None;
        }
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut weights = vec![0.0; count * clusters];
        let mut picks = vec![0_u32; clusters];
        for draw in weights.chunks_mut(clusters) {
            random.fill(&mut picks[..]);
            for &pick in &picks {
                draw[((pick as u64 * clusters as u64) >> 32) as usize] += 1.0;
            }
        }
        let single_precision = weights.iter().map(|&weight| weight as f32).collect();
        Some(Self { count, clusters, weights, single_precision })
    }

    pub fn weights(&self, draw: usize) -> &[f64] {
        &self.weights[draw * self.clusters..][..self.clusters]
    }

    /// Turns a row of sums a cluster into a row of sums a draw.
    pub fn resample_rows(&self, sums: &[f64]) -> Vec<Vec<f64>> {
        self.resample(
            &self.weights,
            MatRef::from_row_major_slice(sums, self.clusters, sums.len() / self.clusters),
        )
    }

    /// The same from a column of counts a cluster. Histograms are wide and approximate anyway,
    /// so this takes the speed of single precision.
    pub fn resample_histograms(&self, counts: &[u32]) -> Vec<Vec<f32>> {
        let counts: Vec<f32> = counts.iter().map(|&count| count as f32).collect();
        let by_cluster =
            MatRef::from_column_major_slice(&counts, self.clusters, counts.len() / self.clusters);
        self.resample(&self.single_precision, by_cluster)
    }

    fn resample<T: ComplexField>(&self, weights: &[T], by_cluster: MatRef<T>) -> Vec<Vec<T>> {
        let width = by_cluster.ncols();
        let mut by_draw = vec![zero(); self.count * width];
        let blocks = by_draw
            .par_chunks_mut(DRAWS_PER_BLOCK * width)
            .zip(weights.par_chunks(DRAWS_PER_BLOCK * self.clusters));
        blocks.for_each(|(product, weights)| {
            let draws = weights.len() / self.clusters;
            let weights = MatRef::from_row_major_slice(weights, draws, self.clusters);
            matmul(
                MatMut::from_row_major_slice_mut(product, draws, width),
                Accum::Replace,
                weights,
                by_cluster,
                one(),
                Par::Seq,
            );
            clear_wide_registers();
        });
        by_draw.chunks(width).map(<[T]>::to_vec).collect()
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
/// Each value comes with how often it repeats, and `count` is the total of those.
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
