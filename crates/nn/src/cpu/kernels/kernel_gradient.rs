//! The gradient of a convolution's kernel, as (taps, depth, outputs): a sum over all pixels of input times gradient.

use super::direct::Tap;
use super::product::{Matrix, transposed_product};
use super::transform::{Input, KernelGradient, OutputGradient, Spaced, transform};
use super::winograd::{POINTS, Tile};
use super::{Disjoint, PANEL, vectorised};
use crate::cpu::engine::{Buffer, Dims, Engine, LINE, Maps, pieces, share};

/// A small kernel's sum is split into parts until there are about this many tasks.
const TASKS: usize = 16;

/// Pixels, and tiles, multiplied in one go.
const PIXEL_RUN: usize = 96;
const TILE_RUN: usize = 32;

/// The most input and output channels of one task.
const DIRECT_BLOCK: usize = 256;
const WINOGRAD_BLOCK: usize = 128;

/// Runs `tasks` tasks for each part of a sum over `terms`, and adds the parts up in order. Between them,
/// the tasks of a part must write all `length` floats.
fn sum_in_parts(
    engine: &Engine,
    length: usize,
    (terms, least_terms): (usize, usize),
    tasks: usize,
    task: impl Fn(usize, std::ops::Range<usize>, Disjoint) + Send + Sync,
) -> Buffer {
    let parts = 1 << (TASKS / tasks).min(terms / least_terms).max(1).ilog2();
    let mut total = engine.buffer(length);
    let mut others = engine.buffer((parts - 1) * length);
    let (first, rest) = (Disjoint(total.as_mut_ptr()), Disjoint(others.as_mut_ptr()));
    engine.for_each(parts * tasks, |index| {
        let part = index / tasks;
        let target = if part == 0 { first } else { Disjoint(rest.at((part - 1) * length)) };
        task(index % tasks, share(terms, parts, part), target);
    });
    for other in others.chunks_exact(length) {
        total.iter_mut().zip(other).for_each(|(total, other)| *total += other);
    }
    total
}

/// For a direct convolution with these taps, each `depth` deep, in the order of their slabs. A tap deeper than
/// the channels reads on into the next pixels of its row.
pub fn direct(
    engine: &Engine,
    input: &Maps,
    gradient: &Maps,
    taps: &[Tap],
    depth: usize,
    stride: usize,
) -> Buffer {
    let (from, to) = (input.dims(), gradient.dims());
    let (outputs, span) = (to.channels, depth.div_ceil(from.channels));
    let columns = outputs.min(DIRECT_BLOCK);
    assert!(columns.is_multiple_of(PANEL) && outputs.is_multiple_of(columns) && from.images == to.images);
    // The stem's taps are too shallow to repay copying the gradient for each, so they go side by side.
    let together = if depth < PANEL { taps.len() } else { 1 };
    let (rows, blocks) = (together * depth, outputs / columns);
    let row_stride = rows.next_multiple_of(LINE) | LINE;

    let tasks = taps.len() / together * blocks;
    sum_in_parts(
        engine,
        taps.len() * depth * outputs,
        (to.pixels(), 4 * PIXEL_RUN),
        tasks,
        |task, pixels, target| {
            let (first_tap, first_column) = (task / blocks * together, task % blocks * columns);
            let taps = &taps[first_tap..][..together];
            let (mut left, mut right) =
                (engine.buffer(PIXEL_RUN * row_stride), engine.buffer(PIXEL_RUN * columns));
            let (input, gradient) = (&input[..], &gradient[..]);
            let mut reaching = pixels
                .map(|index| {
                    (
                        index,
                        (
                            index / (to.height * to.width),
                            index / to.width % to.height * stride,
                            index % to.width * stride,
                        ),
                    )
                })
                .filter(|&(_, pixel)| taps.iter().any(|tap| tap.offset(from, pixel, span).is_some()))
                .peekable();
            let mut accumulate = false;
            while !accumulate || reaching.peek().is_some() {
                let mut count = 0;
                vectorised(
                    engine,
                    #[inline(always)]
                    || {
                        let (left, (right, _)) = (&mut left[..], right.as_chunks_mut::<PANEL>());
                        for (index, pixel) in reaching.by_ref().take(PIXEL_RUN) {
                            for (tap, row) in
                                taps.iter().zip(left[count * row_stride..].chunks_exact_mut(depth))
                            {
                                match tap.offset(from, pixel, span) {
                                    Some(offset) => row.copy_from_slice(&input[offset..][..depth]),
                                    None => row.fill(0.0),
                                }
                            }
                            let (runs, _) =
                                gradient[index * outputs + first_column..][..columns].as_chunks::<PANEL>();
                            for (panel, run) in runs.iter().enumerate() {
                                right[panel * PIXEL_RUN + count] = *run;
                            }
                            count += 1;
                        }
                    },
                );
                let left = Matrix { start: left.as_mut_ptr(), stride: row_stride };
                for (panel, slab) in right.chunks_exact(PIXEL_RUN * PANEL).enumerate() {
                    let start = target.at(first_tap * depth * outputs + first_column + panel * PANEL);
                    let target = Matrix { start, stride: outputs };
                    // SAFETY: `count` rows of both buffers were just filled, and only this task has these taps and columns.
                    unsafe {
                        transposed_product(engine, (left, slab.as_ptr()), (rows, count), target, accumulate)
                    };
                }
                accumulate = true;
            }
        },
    )
}

/// For a 3×3 stride-1 convolution: the sum is taken at Winograd's 36 points and transformed back once.
pub fn winograd(engine: &Engine, input: &Maps, gradient: &Maps) -> Buffer {
    let dims = input.dims();
    let (inputs, outputs) = (dims.channels, gradient.dims().channels);
    let (rows, columns) = (inputs.min(WINOGRAD_BLOCK), outputs.min(WINOGRAD_BLOCK));
    assert!(gradient.dims() == Dims { channels: outputs, ..dims });
    assert!(rows.is_multiple_of(LINE) && inputs.is_multiple_of(rows));
    assert!(columns.is_multiple_of(PANEL) && outputs.is_multiple_of(columns));
    let (blocks, panels) = (outputs / columns, columns / PANEL);
    // Each has an extra line, which keeps the 36 points out of each other's cache sets.
    let (left_size, right_size, sums_size) =
        (TILE_RUN * rows + LINE, TILE_RUN * columns + LINE, rows * columns + LINE);

    let tasks = inputs / rows * blocks;
    sum_in_parts(
        engine,
        9 * inputs * outputs,
        (Tile::count(dims), 4 * TILE_RUN),
        tasks,
        |task, tiles, target| {
            let (first_row, first_column) = (task / blocks * rows, task % blocks * columns);
            let mut scratch = engine.buffer(POINTS * (left_size + right_size + sums_size));
            let left = scratch.as_mut_ptr();
            let right = left.wrapping_add(POINTS * left_size);
            let sums = right.wrapping_add(POINTS * right_size);
            // SAFETY: at each point the scratch holds a run of tiles by `rows`, the same by `columns` a panel at a time,
            // and `rows` by `columns` sums. The windows are inside their maps, and only this task has this block.
            unsafe {
                for run in pieces(tiles.clone(), TILE_RUN) {
                    for (index, tile) in run.clone().map(|index| Tile::nth(dims, index)).enumerate() {
                        let sink = Spaced { start: left.add(index * rows), distance: left_size };
                        transform::<Input, 6, 6>(engine, &tile.window::<6>(input, first_row), &sink, rows);
                        for panel in 0..panels {
                            let window = tile.window::<4>(gradient, first_column + panel * PANEL);
                            let sink = Spaced {
                                start: right.add((panel * TILE_RUN + index) * PANEL),
                                distance: right_size,
                            };
                            transform::<OutputGradient, 4, 6>(engine, &window, &sink, PANEL);
                        }
                    }
                    for point in 0..POINTS {
                        for panel in 0..panels {
                            let left = Matrix { start: left.add(point * left_size), stride: rows };
                            let slab = right.add(point * right_size + panel * TILE_RUN * PANEL);
                            let sums = Matrix {
                                start: sums.add(point * sums_size + panel * rows * PANEL),
                                stride: PANEL,
                            };
                            transposed_product(
                                engine,
                                (left, slab),
                                (rows, run.len()),
                                sums,
                                run.start > tiles.start,
                            );
                        }
                    }
                }
                for panel in 0..panels {
                    for row in 0..rows {
                        let source =
                            Spaced { start: sums.add((panel * rows + row) * PANEL), distance: sums_size };
                        let start = target.at((first_row + row) * outputs + first_column + panel * PANEL);
                        transform::<KernelGradient, 6, 3>(
                            engine,
                            &source,
                            &Spaced { start, distance: inputs * outputs },
                            PANEL,
                        );
                    }
                }
            }
        },
    )
}
