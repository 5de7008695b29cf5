//! Weights in the order in which the product kernel reads them.

use super::{PANEL, vectorised};
use crate::cpu::engine::{Buffer, Engine, LINE};

/// For each panel of output channels, `slabs` matrices of `depth` by [`PANEL`].
pub struct Packed {
    pub(super) panels: usize,
    pub(super) slabs: usize,
    pub(super) depth: usize,
    pub(super) values: Buffer,
}

impl Packed {
    pub(super) fn blank(engine: &Engine, slabs: usize, depth: usize, outputs: usize) -> Self {
        let panels = outputs.div_ceil(PANEL);
        Self { panels, slabs, depth, values: engine.buffer(panels * slabs * depth * PANEL) }
    }

    /// Packs a kernel of shape (slabs, depth, outputs), whose outputs fill whole panels.
    pub fn new(engine: &Engine, kernel: &[f32], slabs: usize, outputs: usize) -> Self {
        assert!(outputs.is_multiple_of(PANEL));
        let depth = kernel.len() / (slabs * outputs);
        let mut packed = Self::blank(engine, slabs, depth, outputs);
        let target = super::Disjoint(packed.values.as_mut_ptr());
        // Tasks go by source rows: reading a column of panels would touch each page once a panel.
        let rows = slabs * depth;
        engine.for_each(rows.div_ceil(PANEL), |block| {
            vectorised(
                engine,
                #[inline(always)]
                || {
                    for row in block * PANEL..rows.min((block + 1) * PANEL) {
                        let (runs, _) = kernel[row * outputs..][..outputs].as_chunks::<PANEL>();
                        for (panel, run) in runs.iter().enumerate() {
                            // SAFETY: the buffer holds `rows` runs for each panel, and only this task has this row.
                            unsafe {
                                target.at((panel * rows + row) * PANEL).cast::<[f32; PANEL]>().write(*run)
                            };
                        }
                    }
                },
            );
        });
        packed
    }

    /// Packs a kernel of shape (slabs, outputs, depth) with its slabs in reverse, which is what takes a gradient back
    /// through it. Outputs are padded with zeros to whole panels.
    pub fn mirrored(engine: &Engine, kernel: &[f32], slabs: usize, outputs: usize) -> Self {
        let depth = kernel.len() / (slabs * outputs);
        assert!(depth.is_multiple_of(LINE));
        let mut packed = Self::blank(engine, slabs, depth, outputs);
        engine.map_chunks(&mut packed.values, depth * PANEL, |range, slab| {
            let index = range.start / slab.len();
            let (first, tap) = (index / slabs * PANEL, slabs - 1 - index % slabs);
            let columns = PANEL.min(outputs - first);
            let source = &kernel[(tap * outputs + first) * depth..][..columns * depth];
            // Square tiles, so that whole cache lines are read and whole ones written.
            for group in 0..PANEL / LINE {
                for (run, rows) in
                    slab.as_chunks_mut::<PANEL>().0.as_chunks_mut::<LINE>().0.iter_mut().enumerate()
                {
                    let tile: [[f32; LINE]; LINE] = std::array::from_fn(|column| {
                        let start = (group * LINE + column) * depth + run * LINE;
                        source.get(start..).and_then(<[f32]>::first_chunk).copied().unwrap_or_default()
                    });
                    for (index, row) in rows.iter_mut().enumerate() {
                        row.as_chunks_mut().0[group] =
                            std::array::from_fn::<_, LINE, _>(|column| tile[column][index]);
                    }
                }
            }
        });
        packed
    }

    /// Packs one matrix whose row for each output starts `stride` after the last. Outputs are padded with zeros.
    pub fn from_rows(engine: &Engine, rows: &[f32], stride: usize, [outputs, depth]: [usize; 2]) -> Self {
        let mut packed = Self::blank(engine, 1, depth, outputs);
        engine.map_chunks(&mut packed.values, depth * PANEL, |range, slab| {
            let first = range.start / depth;
            if outputs - first < PANEL {
                slab.fill(0.0);
            }
            let (lines, _) = slab.as_chunks_mut::<PANEL>();
            for (column, row) in
                rows[first * stride..].chunks(stride).take(PANEL.min(outputs - first)).enumerate()
            {
                lines.iter_mut().zip(&row[..depth]).for_each(|(line, &value)| line[column] = value);
            }
        });
        packed
    }

    /// As [`Packed::from_rows`], for a matrix with a column for each output.
    pub fn from_columns(engine: &Engine, rows: &[f32], stride: usize, [outputs, depth]: [usize; 2]) -> Self {
        let mut packed = Self::blank(engine, 1, depth, outputs);
        engine.map_chunks(&mut packed.values, depth * PANEL, |range, slab| {
            let first = range.start / depth;
            let columns = PANEL.min(outputs - first);
            for (line, row) in slab.chunks_exact_mut(PANEL).zip(rows.chunks(stride)) {
                line[..columns].copy_from_slice(&row[first..first + columns]);
                line[columns..].fill(0.0);
            }
        });
        packed
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn outputs(&self) -> usize {
        self.panels * PANEL
    }

    /// Where a slab starts. `slab` may run past the panel, and past the end, for the sake of prefetching.
    pub(super) fn slab(&self, panel: usize, slab: usize) -> *const f32 {
        self.values.as_ptr().wrapping_add((panel * self.slabs + slab) * self.depth * PANEL)
    }
}
