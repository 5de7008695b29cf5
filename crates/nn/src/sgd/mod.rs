//! Stochastic gradient descent with momentum and weight decay, as PyTorch's `SGD` defines it.

mod settings;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};

pub use self::settings::SgdSettings;
use crate::Backend;
use crate::backend::Implementation;
use crate::cpu::{self, GradientSlot};

struct Parameter {
    name: String,
    value: Var,
    velocity: Var,
    decays: bool,
}

impl Parameter {
    /// `claimed` holds the terms of the gradient that did not go through candle.
    fn update(
        &self,
        backend: &Backend,
        gradients: &GradStore,
        claimed: Vec<&[f32]>,
        mut settings: SgdSettings,
    ) -> Result<()> {
        if !self.decays {
            settings.weight_decay = 0.0;
        }
        let Self { value, velocity, .. } = self;
        match (&backend.implementation, gradients.get(value)) {
            (Implementation::Ops(ops), Some(gradient)) => {
                ops.descend(value, velocity, &gradient.detach().contiguous()?, settings)
            }
            (Implementation::Ops(_), None) => Ok(()),
            (Implementation::Cpu(_), Some(gradient)) => cpu::with_values(gradient, |stored| {
                cpu::descend(value, velocity, &[&claimed[..], &[stored]].concat(), settings)
            })?,
            (Implementation::Cpu(_), None) => cpu::descend(value, velocity, &claimed, settings),
        }
    }
}

/// The optimiser of a set of named f32 variables.
pub struct Sgd {
    parameters: Vec<Parameter>,
    settings: SgdSettings,
    backend: Backend,
}

impl Sgd {
    pub fn new(parameters: Vec<(String, Var)>, settings: SgdSettings, backend: &Backend) -> Result<Self> {
        let SgdSettings { learning_rate, momentum, weight_decay, .. } = settings;
        ensure!(
            (0.0..f64::INFINITY).contains(&learning_rate),
            "the learning rate must be 0 or more, not {learning_rate}"
        );
        ensure!((0.0..1.0).contains(&momentum), "momentum must be at least 0 and under 1, not {momentum}");
        ensure!(
            (0.0..f64::INFINITY).contains(&weight_decay),
            "weight decay must be 0 or more, not {weight_decay}"
        );
        let parameters = parameters.into_iter().map(|(name, value)| {
            ensure!(value.dtype() == DType::F32, "parameter `{name}` is not f32");
            Ok(Parameter {
                velocity: Var::zeros(value.shape(), DType::F32, value.device())?,
                name,
                value,
                decays: true,
            })
        });
        Ok(Self { parameters: parameters.collect::<Result<_>>()?, settings, backend: backend.clone() })
    }

    /// Turns weight decay off for the parameters that `exempt` picks.
    pub fn exempt_from_decay(&mut self, exempt: impl Fn(&str, &Var) -> bool) {
        for parameter in &mut self.parameters {
            parameter.decays &= !exempt(&parameter.name, &parameter.value);
        }
    }

    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.settings.learning_rate = learning_rate;
    }

    /// One step down the gradient of `loss`: the same as `step(&loss.backward()?)`, and faster on the CPU.
    pub fn minimise(&mut self, loss: &Tensor) -> Result<()> {
        let slots: Vec<_> =
            self.parameters.iter().map(|parameter| GradientSlot::new(parameter.value.id())).collect();
        let gradients = loss.backward()?;
        for (parameter, slot) in self.parameters.iter().zip(slots) {
            let terms = slot.collect();
            parameter.update(
                &self.backend,
                &gradients,
                terms.iter().map(|term| &term[..]).collect(),
                self.settings,
            )?;
        }
        Ok(())
    }

    /// Updates every parameter that has a gradient.
    pub fn step(&mut self, gradients: &GradStore) -> Result<()> {
        self.parameters
            .iter()
            .try_for_each(|parameter| parameter.update(&self.backend, gradients, Vec::new(), self.settings))
    }

    /// A copy on the CPU of each parameter's velocity, for a checkpoint.
    pub fn velocity(&self) -> Result<Vec<(String, Tensor)>> {
        let copy = |parameter: &Parameter| {
            Ok((
                parameter.name.clone(),
                parameter.velocity.as_detached_tensor().copy()?.to_device(&Device::Cpu)?,
            ))
        };
        self.parameters.iter().map(copy).collect()
    }

    /// Restores what [`Sgd::velocity`] gave.
    pub fn set_velocity(&mut self, velocity: &HashMap<String, Tensor>) -> Result<()> {
        for Parameter { name, value, velocity: own, .. } in &mut self.parameters {
            let saved =
                velocity.get(name).with_context(|| format!("the checkpoint has no velocity for `{name}`"))?;
            ensure!(
                saved.dims() == value.dims() && saved.dtype() == DType::F32,
                "the velocity of `{name}` should be f32 of shape {:?}, not {:?} of shape {:?}",
                value.dims(),
                saved.dtype(),
                saved.dims()
            );
            own.set(&saved.to_device(value.device())?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::{Ops, Plain};

    #[test]
    fn both_routes_take_the_step_worked_by_hand() -> Result<()> {
        // The decayed gradient is 1 + 0.25 * 2 = 1.5, and the velocity 0.5 * 4 + 1.5 = 3.5.
        for (nesterov, expected) in [(false, 2.0 - 0.5 * 3.5), (true, 2.0 - 0.5 * (1.5 + 0.5 * 3.5))] {
            let settings = SgdSettings { learning_rate: 0.5, momentum: 0.5, nesterov, weight_decay: 0.25 };
            for tuned in [true, false] {
                let value = Var::new(&[2f32], &Device::Cpu)?;
                let velocity = Var::new(&[4f32], &Device::Cpu)?;
                let gradient = Tensor::new(&[1f32], &Device::Cpu)?;
                if tuned {
                    cpu::descend(&value, &velocity, &[&[0.25], &[0.75]], settings)?;
                } else {
                    Plain(Device::Cpu).descend(&value, &velocity, &gradient, settings)?;
                }
                assert_eq!(value.to_vec1::<f32>()?, [expected]);
                assert_eq!(velocity.to_vec1::<f32>()?, [3.5]);
            }
        }
        Ok(())
    }
}
