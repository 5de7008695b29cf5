//! Exact k-th nearest neighbour distances between unit vectors.
//!
//! Products in f32 narrow each query down to the few vectors that rounding cannot tell from its
//! k-th neighbour. Those alone are measured in f64, so the answer is that of an f64 search.

use rayon::prelude::*;

use crate::Matrix;
use crate::linalg::{make_unit, product, sum_pairs, transposed, widened};

const QUERY_ROWS: usize = 768;
const BANK_ROWS: usize = 256;

pub(crate) fn unit_rows(features: &Matrix) -> Matrix {
    let mut units = features.values().to_vec();
    units.par_chunks_mut(features.width()).for_each(|row| {
        let mut unit = widened(row);
        make_unit(&mut unit);
        for (value, unit) in row.iter_mut().zip(unit) {
            *value = unit as f32;
        }
    });
    Matrix::computed(units, features.width())
}

/// For each rank in `ranks` (from 1 to the size of `bank`), each query's distance to the
/// neighbour of that rank.
pub(crate) fn distances(bank: &Matrix, queries: &Matrix, ranks: &[usize]) -> Vec<Vec<f64>> {
    let width = bank.width();
    let deepest = ranks.iter().copied().max().unwrap_or(1);
    // Twice the worst rounding error of an f32 dot product of unit vectors.
    let slack = (width + 4) as f32 * f32::EPSILON;
    // Nearness is q·b − ‖b‖²/2. The second term matters because a zero vector stays zero.
    let half_norms: Vec<f32> = (bank.values().par_chunks(width))
        .map(|row| (sum_pairs(row, row, |a, b| a as f64 * b as f64) / 2.0) as f32)
        .collect();
    let tiles: Vec<_> =
        bank.values().par_chunks(BANK_ROWS * width).map(|tile| transposed(tile, width)).collect();

    let search = |block: &[f32]| -> Vec<Vec<f64>> {
        let rows = block.len() / width;
        let mut shortlists = vec![Shortlist::new(deepest, slack); rows];
        let mut products = vec![0.0; rows * BANK_ROWS];
        for (tile, (columns, half_norms)) in tiles.iter().zip(half_norms.chunks(BANK_ROWS)).enumerate() {
            let products = &mut products[..rows * half_norms.len()];
            product(products, block, columns, width);
            for (shortlist, row) in shortlists.iter_mut().zip(products.chunks(half_norms.len())) {
                shortlist.offer(row, half_norms, tile * BANK_ROWS);
            }
        }
        (shortlists.into_iter().zip(block.chunks(width)))
            .map(|(shortlist, query)| shortlist.measure(query, bank, ranks))
            .collect()
    };
    let threads = rayon::current_num_threads();
    let blocks = queries.len().div_ceil(QUERY_ROWS).next_multiple_of(threads);
    let block_rows = queries.len().div_ceil(blocks.max(1)).max(1);
    let by_query: Vec<Vec<f64>> =
        (queries.values().par_chunks(block_rows * width)).flat_map_iter(search).collect();
    (0..ranks.len()).map(|rank| by_query.iter().map(|row| row[rank]).collect()).collect()
}

/// The vectors that may still be among one query's nearest, with their nearness.
#[derive(Clone)]
struct Shortlist {
    entries: Vec<(f32, u32)>,
    wanted: usize,
    slack: f32,
    floor: f32,
    prune_at: usize,
}

fn nearest_first(a: &(f32, u32), b: &(f32, u32)) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0)
}

impl Shortlist {
    fn new(wanted: usize, slack: f32) -> Self {
        Self { entries: Vec::new(), wanted, slack, floor: f32::MIN, prune_at: 2 * wanted }
    }

    fn offer(&mut self, products: &[f32], half_norms: &[f32], first: usize) {
        const LANES: usize = 16;
        let floor = self.floor;
        let mut keep = |products: &[f32], half_norms: &[f32], start: usize| {
            for (at, (product, half_norm)) in products.iter().zip(half_norms).enumerate() {
                if product - half_norm >= floor {
                    let index = (first + start + at) as u32;
                    self.entries.push((product - half_norm, index));
                }
            }
        };
        let (groups, rest) = products.as_chunks::<LANES>();
        let (norm_groups, norm_rest) = half_norms.as_chunks::<LANES>();
        for (group, (products, norms)) in groups.iter().zip(norm_groups).enumerate() {
            // Nearly every group has nothing to keep, and this test of it has no branches.
            if (0..LANES).fold(false, |any, i| any | (products[i] - norms[i] >= floor)) {
                keep(products, norms, group * LANES);
            }
        }
        keep(rest, norm_rest, groups.len() * LANES);

        if self.entries.len() >= self.prune_at {
            let (_, last, _) = (self.entries).select_nth_unstable_by(self.wanted - 1, nearest_first);
            self.floor = last.0 - self.slack;
            self.entries.retain(|entry| entry.0 >= self.floor);
            self.prune_at = 2 * self.entries.len();
        }
    }

    fn measure(mut self, query: &[f32], bank: &Matrix, ranks: &[usize]) -> Vec<f64> {
        self.entries.sort_unstable_by(nearest_first);
        let squared_distance = |&(_, index): &(f32, u32)| {
            sum_pairs(query, bank.row(index as usize), |a, b| (a as f64 - b as f64) * (a as f64 - b as f64))
        };
        let at_rank = |&rank: &usize| {
            let nearness = self.entries[rank - 1].0;
            let surely_nearer = (self.entries).partition_point(|e| e.0 > nearness + self.slack);
            let mut doubtful: Vec<f64> = (self.entries[surely_nearer..].iter())
                .take_while(|entry| entry.0 >= nearness - self.slack)
                .map(squared_distance)
                .collect();
            let place = rank - 1 - surely_nearer;
            doubtful.select_nth_unstable_by(place, f64::total_cmp).1.sqrt()
        };
        ranks.iter().map(at_rank).collect()
    }
}
