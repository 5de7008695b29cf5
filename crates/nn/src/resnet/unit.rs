//! The trainable parts of a ResNet, and how a stage of them joins candle's graph.

use std::collections::HashMap;

use anyhow::Result;
use candle_core::{Tensor, TensorId, Var};

use crate::architecture::UnitSpec;
use crate::autograd::{self, Value};
use crate::ops::observe;

/// A convolution and its batch norm. Clones share their tensors.
#[derive(Clone)]
pub(crate) struct Unit {
    pub spec: UnitSpec,
    /// Laid out as (height, width, inputs, outputs), which the CPU kernels read and write without transposing.
    pub kernel: Tensor,
    pub gamma: Tensor,
    pub beta: Tensor,
    pub mean: Var,
    pub variance: Var,
}

impl Unit {
    pub fn parameters(&self) -> [&Tensor; 3] {
        [&self.kernel, &self.gamma, &self.beta]
    }

    pub fn observe(&self, mean: &Tensor, variance: &Tensor, count: usize) -> Result<()> {
        observe([&self.mean, &self.variance], [mean, variance], count)
    }
}

pub(crate) type ParameterGradients = HashMap<TensorId, Tensor>;

/// Ties a stage's value to its input and its units. `backward` takes the value's gradient, fills in those of the
/// parameters, and returns the input's.
pub(crate) fn attach_stage<'a>(
    x: &'a Tensor,
    units: impl Iterator<Item = &'a Unit>,
    value: Value,
    backward: impl Fn(&Tensor, &mut ParameterGradients) -> Result<Option<Tensor>> + Send + Sync + 'static,
) -> Result<Tensor> {
    let inputs: Vec<_> = [x].into_iter().chain(units.flat_map(Unit::parameters)).collect();
    let parameters: Vec<_> = inputs[1..].iter().map(|parameter| parameter.id()).collect();
    Ok(autograd::attach(&inputs, value, move |gradient| {
        let mut found = ParameterGradients::new();
        let of_input = backward(gradient, &mut found)?;
        Ok([of_input].into_iter().chain(parameters.iter().map(|id| found.remove(id))).collect())
    })?)
}
