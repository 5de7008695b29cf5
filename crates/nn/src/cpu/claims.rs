//! A short cut for gradients, from the tuned stages straight to the optimiser.
//!
//! candle stores a gradient by adding it to a new tensor of zeros. With the gradient's own tensor, that is three fresh
//! allocations the size of the network in every step, whose page faults outweigh the arithmetic on small images.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use candle_core::TensorId;

use super::engine::Buffer;

/// Shared by all networks: a tensor's id is unique in the process, and candle's backward pass carries no context.
static CLAIMED: LazyLock<Mutex<HashMap<TensorId, Vec<Buffer>>>> = LazyLock::new(Mutex::default);

fn claimed() -> MutexGuard<'static, HashMap<TensorId, Vec<Buffer>>> {
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, the tuned stages leave a parameter's gradients here and not with candle.
pub struct Claim(TensorId);

impl Claim {
    pub fn new(parameter: TensorId) -> Self {
        claimed().insert(parameter, Vec::new());
        Self(parameter)
    }

    /// The terms of the gradient: one for each forward pass that used the parameter.
    pub fn collect(self) -> Vec<Buffer> {
        claimed().remove(&self.0).unwrap_or_default()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        claimed().remove(&self.0);
    }
}

/// Leaves a gradient with whoever has claimed it, or gives it back.
pub fn offer(parameter: TensorId, gradient: Buffer) -> Option<Buffer> {
    match claimed().get_mut(&parameter) {
        Some(terms) => terms.push(gradient),
        None => return Some(gradient),
    }
    None
}
