//! A short cut for gradients, from the tuned stages straight to the optimiser.
//!
//! candle stores a gradient by adding it to a new tensor of zeros. With the gradient's own tensor, that is three fresh
//! allocations the size of the network in every step, whose page faults outweigh the arithmetic on small images.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use candle_core::TensorId;

use super::engine::Buffer;

/// Shared by all networks: a tensor's id is unique in the process, and candle's backward pass carries no context.
static SLOTS: LazyLock<Mutex<HashMap<TensorId, Vec<Buffer>>>> = LazyLock::new(Mutex::default);

fn slots() -> MutexGuard<'static, HashMap<TensorId, Vec<Buffer>>> {
    SLOTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, the tuned stages leave a parameter's gradients here and not with candle.
pub struct GradientSlot(TensorId);

impl GradientSlot {
    pub fn new(parameter: TensorId) -> Self {
        slots().insert(parameter, Vec::new());
        Self(parameter)
    }

    /// The terms of the gradient: one for each forward pass that used the parameter.
    pub fn collect(self) -> Vec<Buffer> {
        slots().remove(&self.0).unwrap_or_default()
    }
}

impl Drop for GradientSlot {
    fn drop(&mut self) {
        slots().remove(&self.0);
    }
}

/// Leaves a gradient with whoever has claimed it, or gives it back.
pub fn offer(parameter: TensorId, gradient: Buffer) -> Option<Buffer> {
    match slots().get_mut(&parameter) {
        Some(terms) => terms.push(gradient),
        None => return Some(gradient),
    }
    None
}
