//! The most similar rows of features, by the cosine of their angle, and clusters of such rows.

use rayon::prelude::*;

use crate::Matrix;
use crate::linalg::{product, transposed};
use crate::neighbours::unit_rows;

const QUERY_ROWS: usize = 192;
const BANK_ROWS: usize = 512;
const CLUSTERING_ROUNDS: usize = 20;

/// Rows of features among which to search.
pub struct Bank {
    units: Matrix,
    /// The transposes of a few rows at a time.
    tiles: Vec<Vec<f32>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    pub row: usize,
    pub similarity: f32,
}

impl Bank {
    pub fn new(features: &Matrix) -> Self {
        let (units, width) = (unit_rows(features), features.width());
        let tiles = units.values().chunks(BANK_ROWS * width).map(|tile| transposed(tile, width)).collect();
        Self { units, tiles }
    }

    /// For each query, its `count` most similar rows among those of which `is_allowed(query, row)` holds. The most
    /// similar comes first, and of equals the earlier.
    pub fn nearest(
        &self,
        queries: &Matrix,
        count: usize,
        is_allowed: &(dyn Fn(usize, usize) -> bool + Sync),
    ) -> Vec<Vec<Neighbour>> {
        let (queries, width) = (unit_rows(queries), self.units.width());
        let search = |(block, values): (usize, &[f32])| {
            let mut found = vec![Vec::<Neighbour>::new(); values.len() / width];
            let mut products = vec![0.0; found.len() * BANK_ROWS];
            for (tile, first_row) in self.tiles.iter().zip((0..).step_by(BANK_ROWS)) {
                let rows = tile.len() / width;
                let products = &mut products[..found.len() * rows];
                product(products, values, tile, width);
                for ((nearest, similarities), query) in
                    found.iter_mut().zip(products.chunks(rows)).zip(block * QUERY_ROWS..)
                {
                    for (&similarity, row) in similarities.iter().zip(first_row..) {
                        let is_near = nearest.len() < count
                            || nearest.last().is_some_and(|last| similarity > last.similarity);
                        if is_near && is_allowed(query, row) {
                            let place = nearest.partition_point(|other| other.similarity >= similarity);
                            nearest.insert(place, Neighbour { row, similarity: similarity.min(1.0) });
                            nearest.truncate(count);
                        }
                    }
                }
            }
            found
        };
        queries.values().par_chunks(QUERY_ROWS * width).enumerate().flat_map_iter(search).collect()
    }

    /// The most similar row to each query. The bank must have a row.
    pub fn assign(&self, queries: &Matrix) -> Vec<usize> {
        self.nearest(queries, 1, &|_, _| true).into_iter().map(|nearest| nearest[0].row).collect()
    }

    /// The centres of that many clusters, by spherical k-means. It starts from the first rows, so shuffle them.
    pub fn centres(&self, count: usize) -> Matrix {
        let width = self.units.width();
        let mut centres = self.units.values()[..count.min(self.units.len()) * width].to_vec();
        for _ in 0..CLUSTERING_ROUNDS {
            let owners = Self::new(&Matrix::computed(centres.clone(), width)).assign(&self.units);
            // A centre that has no row stays where it is.
            owners.iter().for_each(|owner| centres[owner * width..][..width].fill(0.0));
            for (row, owner) in self.units.rows().zip(owners) {
                centres[owner * width..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
        }
        Matrix::computed(centres, width)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::linalg::{dot, norm, widened};

    #[test]
    fn the_nearest_allowed_rows_are_those_of_a_plain_sort() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut rows = |count: usize| {
            Matrix::new((0..count * 5).map(|_| random.random_range(-1.0..1.0)).collect(), 5).unwrap()
        };
        let (bank, queries) = (rows(BANK_ROWS + 9), rows(QUERY_ROWS + 3));
        let is_allowed = |query: usize, row: usize| query % 3 != row % 3;
        for (query, found) in Bank::new(&bank).nearest(&queries, 4, &is_allowed).into_iter().enumerate() {
            let cosine = |row: usize| {
                let [a, b] = [queries.row(query), bank.row(row)].map(widened);
                dot(&a, &b) / norm(&a) / norm(&b)
            };
            let mut expected: Vec<_> = (0..bank.len()).filter(|&row| is_allowed(query, row)).collect();
            expected.sort_by(|a, b| cosine(*b).total_cmp(&cosine(*a)));
            assert_eq!(Vec::from_iter(found.iter().map(|own| own.row)), expected[..4]);
            assert!((f64::from(found[0].similarity) - cosine(expected[0])).abs() < 1e-6);
        }
    }

    #[test]
    fn clusters_part_two_directions_though_both_start_in_one() {
        let rows = Matrix::new(vec![9.0, 0.0, 1.0, 0.2, 0.1, 3.0, 2.0, 0.1, 0.0, 0.5], 2).unwrap();
        assert_eq!(Bank::new(&Bank::new(&rows).centres(2)).assign(&rows), [0, 0, 1, 0, 1]);
    }
}
