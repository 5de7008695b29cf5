//! Work on the floats inside candle's CPU tensors.

use std::cell::RefCell;

use anyhow::{Result, bail};
use candle_core::{CpuStorage, Device, InplaceOp1, Layout, Storage, Tensor, WithDType};
use rayon::prelude::*;

/// Calls `read` with a tensor's values in row-major order, copying only if they are not laid out so.
pub fn with_values<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    with_elements(tensor, read)
}

/// As [`with_values`], for a tensor of any type.
pub fn with_elements<E: WithDType, T>(tensor: &Tensor, read: impl FnOnce(&[E]) -> T) -> Result<T> {
    let tensor = tensor.detach().contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { bail!("a tensor is not on the CPU") };
    Ok(read(&storage.as_slice()?[layout.start_offset()..][..tensor.elem_count()]))
}

/// An OIHW kernel as (height, width, inputs, outputs), several times faster than candle's strided copy.
pub fn outputs_last(kernel: &Tensor) -> Result<Tensor> {
    const BLOCK: usize = 16;
    let (outputs, inputs, height, width) = kernel.dims4()?;
    let taps = height * width;
    let mut moved = vec![0.0; kernel.elem_count()];
    with_values(kernel, |values| {
        moved.par_chunks_mut(inputs * outputs).enumerate().for_each(|(tap, slab)| {
            for first in (0..outputs).step_by(BLOCK) {
                for (input, row) in slab.chunks_exact_mut(outputs).enumerate() {
                    for (output, value) in (first..).zip(&mut row[first..outputs.min(first + BLOCK)]) {
                        *value = values[(output * inputs + input) * taps + tap];
                    }
                }
            }
        });
    })?;
    Ok(Tensor::from_vec(moved, (height, width, inputs, outputs), &Device::Cpu)?)
}

type Editor<'a> = &'a mut dyn FnMut(&mut [f32]) -> candle_core::Result<()>;

pub fn edit_values(tensor: &Tensor, editor: Editor) -> candle_core::Result<()> {
    tensor.inplace_op1(&Edit(RefCell::new(editor)))
}

struct Edit<'a>(RefCell<Editor<'a>>);

impl InplaceOp1 for Edit<'_> {
    fn name(&self) -> &'static str {
        "edit-values"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
        match (storage, layout.contiguous_offsets()) {
            (CpuStorage::F32(values), Some((start, end))) => self.0.borrow_mut()(&mut values[start..end]),
            _ => candle_core::bail!("only contiguous f32 tensors can be edited in place"),
        }
    }
}
