//! The product kernel for work on features outside a network. Each call runs on one thread.

use anyhow::Result;

use super::linear::{Start, multiply};
use super::packed::Packed;
use super::product::{Matrix, transposed_product};
use super::{PANEL, vectorised};
use crate::cpu::Engine;
use crate::cpu::InstructionSet;

/// The slab of so many rows stays in the first-level cache.
const GRAM_ROWS: usize = 128;

/// A matrix to apply to many rows. A row's result does not depend on the others.
pub struct Projection {
    engine: Engine,
    axes: Packed,
    offsets: Vec<f32>,
}

impl Projection {
    /// `axes` is row-major, with a row for each of the `offsets` that are added to the results.
    pub fn new(axes: &[f32], offsets: &[f32]) -> Result<Self> {
        let engine = Engine::new(InstructionSet::best())?.serial();
        let width = axes.len() / offsets.len();
        let (axes, mut offsets) =
            (Packed::from_rows(&engine, axes, width, [offsets.len(), width]), offsets.to_vec());
        offsets.resize(axes.outputs(), 0.0);
        Ok(Self { engine, axes, offsets })
    }

    /// Of a row's result: a value for each axis, and then zeros.
    pub fn padded_length(&self) -> usize {
        self.axes.outputs()
    }

    pub fn apply(&self, rows: &[f32], results: &mut Vec<f32>) {
        let width = self.axes.depth();
        results.resize(rows.len() / width * self.padded_length(), 0.0);
        multiply(
            &self.engine,
            (rows, width),
            &self.axes,
            Start { bias: Some(&self.offsets), keeps_output: false },
            results,
        );
    }
}

/// Over the rows that are added, the sums of d and of d·dᵀ, where d is a row less a centre.
pub struct Gram {
    engine: Engine,
    /// In whole panels, as are the sums.
    centre: Vec<f32>,
    width: usize,
    sums: Vec<f32>,
    /// Square, and filled on and above the diagonal.
    products: Vec<f32>,
}

impl Gram {
    pub fn new(centre: &[f32]) -> Result<Self> {
        let (width, mut centre) = (centre.len(), centre.to_vec());
        centre.resize(width.next_multiple_of(PANEL), 0.0);
        let (sums, products) = (vec![0.0; centre.len()], vec![0.0; centre.len().pow(2)]);
        Ok(Self { engine: Engine::new(InstructionSet::best())?.serial(), centre, width, sums, products })
    }

    pub fn add(&mut self, rows: &[f32]) {
        let Self { engine, centre, width, sums, products } = self;
        let (width, stride) = (*width, centre.len());
        let mut slabs = engine.buffer(GRAM_ROWS * stride);
        for rows in rows.chunks(GRAM_ROWS * width) {
            vectorised(
                engine,
                #[inline(always)]
                || {
                    for (index, row) in rows.chunks(width).enumerate() {
                        let parts = row.chunks(PANEL).zip(centre.chunks(PANEL).zip(sums.chunks_mut(PANEL)));
                        for (slab, (values, (centre, sums))) in slabs.chunks_mut(GRAM_ROWS * PANEL).zip(parts)
                        {
                            let (line, padding) = slab[index * PANEL..][..PANEL].split_at_mut(values.len());
                            for ((centred, sum), (value, centre)) in
                                line.iter_mut().zip(sums).zip(values.iter().zip(centre))
                            {
                                *centred = value - centre;
                                *sum += *centred;
                            }
                            padding.fill(0.0);
                        }
                    }
                },
            );
            let slab = |panel: usize| slabs[panel * GRAM_ROWS * PANEL..].as_ptr();
            for (above, right) in
                (0..stride / PANEL).flat_map(|right| (0..=right).map(move |above| (above, right)))
            {
                let left = Matrix { start: slab(above).cast_mut(), stride: PANEL };
                let target =
                    Matrix { start: products[(above * stride + right) * PANEL..].as_mut_ptr(), stride };
                // SAFETY: a slab has a line for each row, and `products` has whole panels. Only the target is written.
                unsafe {
                    transposed_product(engine, (left, slab(right)), (PANEL, rows.len() / width), target, true)
                };
            }
        }
    }

    /// Adds the sums to wider ones, and starts again from zero. Of the row-major `products`, the lower half is left out.
    pub fn move_into(&mut self, sums: &mut [f64], products: &mut [f64]) {
        let add = |wide: &mut [f64], narrow: &[f32]| {
            wide.iter_mut().zip(narrow).for_each(|(sum, &part)| *sum += f64::from(part))
        };
        add(sums, &self.sums);
        let rows = products.chunks_mut(self.width).zip(self.products.chunks(self.centre.len()));
        rows.enumerate().for_each(|(row, (wide, narrow))| add(&mut wide[row..], &narrow[row..]));
        self.sums.fill(0.0);
        self.products.fill(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_equal_plain_loops_at_sizes_that_fill_no_whole_panel() -> Result<()> {
        let (count, width) = (131, 70);
        let values = Vec::from_iter((0..count * width).map(|at| (at * at % 7) as f32 - 3.0));
        let row = |index: usize| &values[index * width..][..width];
        let (projection, mut results) = (Projection::new(&values[..67 * width], &[0.5; 67])?, Vec::new());
        projection.apply(&values, &mut results);
        for (index, result) in results.chunks(projection.padded_length()).enumerate() {
            let along = |axis| {
                if axis < 67 {
                    row(axis).iter().zip(row(index)).map(|(a, b)| a * b).sum::<f32>() + 0.5
                } else {
                    0.0
                }
            };
            assert_eq!(result, Vec::from_iter((0..128).map(along)));
        }

        let (mut gram, mut sums, mut totals) =
            (Gram::new(&[1.0; 70])?, vec![0.0; width], vec![0.0; width * width]);
        gram.add(&values);
        gram.move_into(&mut sums, &mut totals);
        gram.move_into(&mut sums, &mut totals);
        assert_eq!(sums[69], values.chunks(width).map(|row| f64::from(row[69] - 1.0)).sum::<f64>());
        for (i, j) in (0..width).flat_map(|i| (i..width).map(move |j| (i, j))) {
            assert_eq!(
                totals[i * width + j],
                values.chunks(width).map(|row| f64::from((row[i] - 1.0) * (row[j] - 1.0))).sum::<f64>()
            );
        }
        Ok(())
    }
}
