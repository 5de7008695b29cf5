//! The 3×3 stride-1 convolution by Winograd's algorithm.
//!
//! A task transforms a block of tiles, multiplies each of the 36 points by its slab of weights, and transforms back,
//! all while the block is in cache.

use super::packed::Packed;
use super::product::{Product, ROWS, Term, upcoming};
use super::transform::{Input, Kernel, Output, Pixels, Spaced, transform};
use super::{Aligned, Disjoint, Finish, MAX_DEPTH, PANEL, ZEROS, for_each_block};
use crate::cpu::engine::{Dims, Engine, LINE, Maps};

/// The side of a tile's output.
const SIDE: usize = 4;

pub(super) const POINTS: usize = 36;

/// A tile, by its top left output.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    image: usize,
    y: usize,
    x: usize,
}

impl Tile {
    pub fn count(dims: Dims) -> usize {
        dims.images * dims.height.div_ceil(SIDE) * dims.width.div_ceil(SIDE)
    }

    pub fn nth(dims: Dims, index: usize) -> Self {
        let (down, across) = (dims.height.div_ceil(SIDE), dims.width.div_ceil(SIDE));
        Self { image: index / (down * across), y: index / across % down * SIDE, x: index % across * SIDE }
    }

    /// Where a cell is, counting from `margin` pixels above and left of the tile, unless it is off the map.
    #[inline(always)]
    fn offset(self, dims: Dims, row: usize, column: usize, margin: usize) -> Option<usize> {
        let (y, x) = ((self.y + row).wrapping_sub(margin), (self.x + column).wrapping_sub(margin));
        (y < dims.height && x < dims.width).then(|| dims.offset(self.image, y, x))
    }

    /// The `N` by `N` pixels centred on the tile, from `channel` on, with zeros off the map.
    pub fn window<const N: usize>(self, maps: &Maps, channel: usize) -> [[*const f32; N]; N] {
        let (dims, start) = (maps.dims(), maps.as_ptr().wrapping_add(channel));
        let mut cells = [[ZEROS.0.as_ptr(); N]; N];
        for (row, cells) in cells.iter_mut().enumerate() {
            for (column, cell) in cells.iter_mut().enumerate() {
                if let Some(offset) = self.offset(dims, row, column, (N - SIDE) / 2) {
                    *cell = start.wrapping_add(offset);
                }
            }
        }
        cells
    }
}

/// The transformed weights of a packed 3×3 kernel.
pub fn prepare(engine: &Engine, kernel: &Packed) -> Packed {
    assert!(kernel.slabs == 9);
    let slab = kernel.depth * PANEL;
    let mut weights = Packed::blank(engine, POINTS, kernel.depth, kernel.outputs());
    let target = Disjoint(weights.values.as_mut_ptr());
    engine.for_each(kernel.panels, |panel| {
        let source = Spaced { start: kernel.slab(panel, 0).cast_mut(), distance: slab };
        let sink = Spaced { start: target.at(panel * POINTS * slab), distance: slab };
        // SAFETY: a panel has 9 slabs in the source and 36 in the sink, and only this task has this one.
        unsafe { transform::<Kernel, 3, 6>(engine, &source, &sink, slab) };
    });
    weights
}

/// Tiles that share one pass over the weights: few while the weights fit in cache beside them, many once they do not.
fn block_size(weights: &Packed) -> usize {
    if weights.values.len() <= POINTS * PANEL * PANEL { 3 * ROWS } else { 11 * ROWS }
}

pub fn convolve(engine: &Engine, input: &Maps, weights: &Packed, finish: Finish) -> Maps {
    let depth = weights.depth;
    let dims = Dims { channels: weights.outputs(), ..input.dims() };
    finish.check(dims);
    assert!(
        weights.slabs == POINTS
            && depth == input.dims().channels
            && depth.is_multiple_of(LINE)
            && depth <= MAX_DEPTH
    );
    let mut output = engine.maps(dims);
    let target = Disjoint(output.as_mut_ptr());

    for_each_block(engine, (Tile::count(dims), block_size(weights)), weights.panels, |block, panels| {
        let tiles: Vec<_> = block.map(|index| Tile::nth(dims, index)).collect();
        // The extra line keeps the 36 points of a tile out of each other's cache sets.
        let (spread_size, sums_size) = (tiles.len() * depth + LINE, tiles.len() * PANEL + LINE);
        let mut scratch = engine.buffer(POINTS * (spread_size + sums_size));
        let spread = scratch.as_mut_ptr();
        let sums = spread.wrapping_add(POINTS * spread_size);
        let mut off_the_map = Aligned([0.0; PANEL]);
        let off_the_map = off_the_map.0.as_mut_ptr();

        // The last point of an axis serves only the fourth output, so tiles that the map's edge cuts short skip it.
        let needing = |last_row: bool, last_column: bool| -> Vec<usize> {
            let wanted = |tile: Tile| {
                (!last_row || tile.y + SIDE <= dims.height) && (!last_column || tile.x + SIDE <= dims.width)
            };
            (0..tiles.len()).filter(|&index| wanted(tiles[index])).collect()
        };
        let needing =
            [false, true].map(|last_row| [false, true].map(|last_column| needing(last_row, last_column)));

        for (index, tile) in tiles.iter().enumerate() {
            let sink = Spaced { start: spread.wrapping_add(index * depth), distance: spread_size };
            // SAFETY: each cell is a whole pixel or `ZEROS`, and the scratch has `depth` floats a tile and point.
            unsafe { transform::<Input, 6, 6>(engine, &tile.window::<6>(input, 0), &sink, depth) };
        }
        for panel in panels {
            for point in 0..POINTS {
                let (slab, next_slab) = (weights.slab(panel, point), weights.slab(panel, point + 1));
                let rows = &needing[usize::from(point / 6 == 5)][usize::from(point % 6 == 5)];
                for (index, group) in rows.chunks(ROWS).enumerate() {
                    let mut product = Product::new(group.len(), depth);
                    let mut term = Term { slab, upcoming: upcoming(next_slab, depth, index), ..Term::EMPTY };
                    for (row, tile) in group.iter().enumerate() {
                        term.rows[row] = spread.wrapping_add(point * spread_size + tile * depth);
                        product.targets[row] = sums.wrapping_add(point * sums_size + tile * PANEL);
                    }
                    // SAFETY: the rows and targets are inside the scratch, and the slab is one of the weights'.
                    unsafe { product.run(engine, &[term]) };
                }
            }
            for (index, tile) in tiles.iter().enumerate() {
                let mut pixels = Pixels {
                    targets: [[off_the_map; SIDE]; SIDE],
                    residuals: [[ZEROS.0.as_ptr(); SIDE]; SIDE],
                    bias: finish.bias_at(panel * PANEL),
                    relu: finish.relu,
                };
                for row in 0..SIDE {
                    for column in 0..SIDE {
                        if let Some(offset) = tile.offset(dims, row, column, 0) {
                            pixels.targets[row][column] = target.at(offset + panel * PANEL);
                            pixels.residuals[row][column] = finish.residual_at(offset + panel * PANEL);
                        }
                    }
                }
                let source = Spaced { start: sums.wrapping_add(index * PANEL), distance: sums_size };
                // SAFETY: every cell holds a panel, and no other task has this tile and this panel.
                unsafe { transform::<Output, 6, 4>(engine, &source, &pixels, PANEL) };
            }
        }
    });
    output
}
