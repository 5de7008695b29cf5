//! Work on the floats inside candle's CPU tensors.

use anyhow::{Result, bail};
use candle_core::{CpuStorage, Device, InplaceOp3, Layout, Storage, Tensor};
use rayon::prelude::*;

use crate::SgdSettings;

/// Calls `read` with a tensor's values in row-major order, copying only if they are not laid out so.
pub fn with_values<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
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

/// One step of SGD, in place on `value` and `velocity`.
pub fn descend(value: &Tensor, velocity: &Tensor, gradient: &Tensor, settings: SgdSettings) -> Result<()> {
    let [rate, momentum, decay] =
        [settings.learning_rate, settings.momentum, settings.weight_decay].map(|x| x as f32);
    let gradient = gradient.contiguous()?;
    let accelerate =
        move |velocity: f32, gradient: f32, value: f32| momentum * velocity + (gradient + decay * value);
    velocity.inplace_op3(&gradient, value, &Update(accelerate))?;
    if settings.nesterov {
        let ahead = move |value: f32, velocity: f32, gradient: f32| {
            value - rate * accelerate(velocity, gradient, value)
        };
        value.inplace_op3(velocity, &gradient, &Update(ahead))?;
    } else {
        value.inplace_op3(
            velocity,
            &gradient,
            &Update(move |value: f32, velocity: f32, _: f32| value - rate * velocity),
        )?;
    }
    Ok(())
}

/// Replaces each element by a function of it and of the same element of two other tensors.
struct Update<F>(F);

impl<F: Fn(f32, f32, f32) -> f32 + Copy + Send + Sync> InplaceOp3 for Update<F> {
    fn name(&self) -> &'static str {
        "sgd-update"
    }

    fn cpu_fwd(
        &self,
        target: &mut CpuStorage,
        target_layout: &Layout,
        second: &CpuStorage,
        second_layout: &Layout,
        third: &CpuStorage,
        third_layout: &Layout,
    ) -> candle_core::Result<()> {
        const CHUNK: usize = 1 << 15;
        let range = |layout: &Layout| match layout.contiguous_offsets() {
            Some((start, end)) if layout.shape() == target_layout.shape() => Ok(start..end),
            _ => candle_core::bail!("a parameter and its gradient must be contiguous and of one shape"),
        };
        let CpuStorage::F32(target) = target else { candle_core::bail!("a parameter must be f32") };
        let second = second.as_slice::<f32>()?[range(second_layout)?].par_chunks(CHUNK);
        let third = third.as_slice::<f32>()?[range(third_layout)?].par_chunks(CHUNK);
        target[range(target_layout)?].par_chunks_mut(CHUNK).zip(second).zip(third).for_each(
            |((target, second), third)| {
                let update = self.0;
                for ((target, second), third) in target.iter_mut().zip(second).zip(third) {
                    *target = update(*target, *second, *third);
                }
            },
        );
        Ok(())
    }
}
