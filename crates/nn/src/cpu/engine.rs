//! What every kernel needs: an instruction set, threads and reusable memory.

use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::instructions::InstructionSet;
use super::kernels::allocate;

/// Floats in a cache line.
pub const LINE: usize = 16;

/// Free allocations, each with the thread that used it last.
type Spares = Arc<Mutex<Vec<(Option<usize>, Vec<f32>)>>>;

/// Clones share their memory, which is freed with the last of them.
#[derive(Clone)]
pub struct Engine {
    instructions: InstructionSet,
    parallel: bool,
    spares: Spares,
}

impl Engine {
    pub fn new(instructions: InstructionSet) -> Result<Self> {
        ensure!(InstructionSet::available().contains(&instructions), "this CPU does not have {instructions}");
        Ok(Self { instructions, parallel: true, spares: Spares::default() })
    }

    /// One that this CPU has.
    pub fn instructions(&self) -> InstructionSet {
        self.instructions
    }

    /// For work that is already one of many parallel tasks.
    pub fn serial(&self) -> Self {
        Self { parallel: false, ..self.clone() }
    }

    pub fn threads(&self) -> usize {
        if self.parallel { rayon::current_num_threads() } else { 1 }
    }

    pub fn for_each(&self, count: usize, task: impl Fn(usize) + Send + Sync) {
        if self.threads() > 1 && count > 1 {
            (0..count).into_par_iter().with_max_len(1).for_each(task);
        } else {
            (0..count).for_each(task);
        }
    }

    /// Runs a task on each chunk of `values`, with the chunk's range, and gives the results in order.
    pub fn map_chunks<T: Send>(
        &self,
        values: &mut [f32],
        length: usize,
        task: impl Fn(Range<usize>, &mut [f32]) -> T + Send + Sync,
    ) -> Vec<T> {
        let run =
            |(index, chunk): (usize, &mut [f32])| task(index * length..index * length + chunk.len(), chunk);
        if self.threads() > 1 {
            values.par_chunks_mut(length).with_max_len(4).enumerate().map(run).collect()
        } else {
            values.chunks_mut(length).enumerate().map(run).collect()
        }
    }

    /// Memory with unspecified contents. Fresh pages cost a fault each, so allocations are kept and reused.
    pub fn buffer(&self, length: usize) -> Buffer {
        // Few sizes make reuse likely, and the pages that are never touched cost nothing.
        let capacity = (length + LINE).next_power_of_two();
        let thread = rayon::current_thread_index();
        let mut spares = self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        let still_cached =
            spares.iter().rposition(|(user, spare)| spare.len() == capacity && *user == thread);
        let found = still_cached.or_else(|| spares.iter().rposition(|(_, spare)| spare.len() == capacity));
        let spare = found.map(|index| spares.remove(index).1);
        drop(spares);
        let storage = spare.unwrap_or_else(|| allocate(capacity));
        let start = storage.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE;
        Buffer { storage, range: start..start + length, spares: self.spares.clone() }
    }

    /// Activations with unspecified contents.
    pub fn maps(&self, dims: Dims) -> Maps {
        Maps { dims, values: self.buffer(dims.pixels() * dims.channels) }
    }
}

/// Floats that start on a cache line, and return to their engine when dropped.
pub struct Buffer {
    storage: Vec<f32>,
    range: Range<usize>,
    spares: Spares,
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.range.clone()]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.range.clone()]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let spare = (rayon::current_thread_index(), std::mem::take(&mut self.storage));
        self.spares.lock().unwrap_or_else(PoisonError::into_inner).push(spare);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Dims {
    pub images: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Dims {
    pub fn pixels(self) -> usize {
        self.images * self.height * self.width
    }

    pub fn image_length(self) -> usize {
        self.height * self.width * self.channels
    }

    pub fn offset(self, image: usize, y: usize, x: usize) -> usize {
        ((image * self.height + y) * self.width + x) * self.channels
    }

    /// What a padded convolution or pool with this stride leaves.
    pub fn strided(self, stride: usize, channels: usize) -> Self {
        Self { height: self.height.div_ceil(stride), width: self.width.div_ceil(stride), channels, ..self }
    }
}

/// A batch of feature maps in NHWC order. The fields are private because the kernels rely on their agreeing.
pub struct Maps {
    dims: Dims,
    values: Buffer,
}

impl Maps {
    pub fn dims(&self) -> Dims {
        self.dims
    }
}

impl Deref for Maps {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values
    }
}

impl DerefMut for Maps {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }
}

/// Moves a series of short parallel loops onto one of rayon's threads. From outside, each would have to wake the pool.
pub fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

/// The `index`th of `parts` nearly equal shares of `0..total`.
pub fn share(total: usize, parts: usize, index: usize) -> Range<usize> {
    total * index / parts..total * (index + 1) / parts
}

/// Consecutive pieces of `range`, each of at most `length`.
pub fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}
