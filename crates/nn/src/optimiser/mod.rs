//! SGD with momentum, and AdamW, as PyTorch defines them.

mod settings;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};

pub use self::settings::{AdamWSettings, SgdSettings};
use crate::Backend;
use crate::backend::Implementation;
use crate::cpu::{self, GradientSlot};

struct Parameter {
    name: String,
    value: Var,
    /// SGD's velocity, or AdamW's mean gradient.
    velocity: Var,
    /// AdamW's mean squared gradient.
    squares: Option<Var>,
    rate_factor: f64,
    decays: bool,
}

impl Parameter {
    fn state(&self) -> impl Iterator<Item = (String, &Var)> {
        let squares = self.squares.iter().map(|squares| (format!("squares.{}", self.name), squares));
        [(self.name.clone(), &self.velocity)].into_iter().chain(squares)
    }
}

/// The optimiser of a set of named f32 variables.
pub struct Optimiser {
    parameters: Vec<Parameter>,
    settings: SgdSettings,
    steps: u64,
    backend: Backend,
}

impl Optimiser {
    pub fn sgd(parameters: Vec<(String, Var)>, settings: SgdSettings, backend: &Backend) -> Result<Self> {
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
                velocity: zeros_like(&value)?,
                squares: None,
                name,
                value,
                rate_factor: 1.0,
                decays: true,
            })
        });
        Ok(Self {
            parameters: parameters.collect::<Result<_>>()?,
            settings,
            steps: 0,
            backend: backend.clone(),
        })
    }

    pub fn adamw(parameters: Vec<(String, Var)>, settings: AdamWSettings, backend: &Backend) -> Result<Self> {
        let AdamWSettings { learning_rate, momentum, weight_decay } = settings;
        let settings = SgdSettings { learning_rate, momentum, weight_decay, nesterov: false };
        let mut optimiser = Self::sgd(parameters, settings, backend)?;
        for parameter in &mut optimiser.parameters {
            parameter.squares = Some(zeros_like(&parameter.value)?);
        }
        Ok(optimiser)
    }

    /// Turns weight decay off for the parameters that `exempt` picks.
    pub fn exempt_from_decay(&mut self, exempt: impl Fn(&str, &Var) -> bool) {
        for parameter in &mut self.parameters {
            parameter.decays &= !exempt(&parameter.name, &parameter.value);
        }
    }

    /// Gives each parameter its own multiple of the learning rate.
    pub fn scale_rates(&mut self, factor: impl Fn(&str) -> f64) {
        for parameter in &mut self.parameters {
            parameter.rate_factor = factor(&parameter.name);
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
        self.steps += 1;
        for (parameter, slot) in self.parameters.iter().zip(slots) {
            self.update(parameter, &gradients, slot.collect().iter().map(|term| &term[..]).collect())?;
        }
        Ok(())
    }

    /// Updates every parameter that has a gradient.
    pub fn step(&mut self, gradients: &GradStore) -> Result<()> {
        self.steps += 1;
        self.parameters.iter().try_for_each(|parameter| self.update(parameter, gradients, Vec::new()))
    }

    /// `claimed` holds the terms of the gradient that did not go through candle.
    fn update(&self, parameter: &Parameter, gradients: &GradStore, claimed: Vec<&[f32]>) -> Result<()> {
        let Parameter { value, velocity, squares, rate_factor, decays, .. } = parameter;
        let learning_rate = self.settings.learning_rate * rate_factor;
        let weight_decay = if *decays { self.settings.weight_decay } else { 0.0 };
        let sgd = SgdSettings { learning_rate, weight_decay, ..self.settings };
        let adamw = AdamWSettings { learning_rate, weight_decay, momentum: sgd.momentum };
        let on_cpu = |terms: &[&[f32]]| match squares {
            Some(squares) => cpu::adamw([value, velocity, squares], terms, adamw, self.steps),
            None => cpu::descend(value, velocity, terms, sgd),
        };
        match (&self.backend.implementation, gradients.get(value)) {
            (Implementation::Ops(ops), Some(gradient)) => {
                let gradient = gradient.detach().contiguous()?;
                match squares {
                    Some(squares) => stock_adamw([value, velocity, squares], &gradient, adamw, self.steps),
                    None => ops.descend(value, velocity, &gradient, sgd),
                }
            }
            (Implementation::Ops(_), None) => Ok(()),
            (Implementation::Cpu(_), Some(gradient)) => {
                cpu::with_values(gradient, |stored| on_cpu(&[&claimed[..], &[stored]].concat()))?
            }
            (Implementation::Cpu(_), None) => on_cpu(&claimed),
        }
    }

    /// A copy on the CPU of what is remembered of each parameter's gradients, for a checkpoint.
    pub fn state(&self) -> Result<Vec<(String, Tensor)>> {
        copy_out(self.parameters.iter().flat_map(Parameter::state))
    }

    /// Restores what [`Optimiser::state`] gave after so many steps.
    pub fn restore(&mut self, state: &HashMap<String, Tensor>, steps: u64) -> Result<()> {
        self.steps = steps;
        copy_in(self.parameters.iter().flat_map(Parameter::state), state)
    }
}

fn zeros_like(value: &Var) -> Result<Var> {
    Ok(Var::zeros(value.shape(), DType::F32, value.device())?)
}

/// Moves `mean` by `share` of the way to `latest`, on any device.
pub(crate) fn move_towards(mean: &Var, latest: &Tensor, share: f64) -> Result<()> {
    Ok(mean.set(&((mean.as_detached_tensor() * (1.0 - share))? + (latest.detach() * share)?)?)?)
}

fn stock_adamw(
    [value, mean, squares]: [&Var; 3],
    gradient: &Tensor,
    settings: AdamWSettings,
    step: u64,
) -> Result<()> {
    let AdamWSettings { learning_rate, momentum, weight_decay } = settings;
    move_towards(mean, gradient, 1.0 - momentum)?;
    move_towards(squares, &gradient.sqr()?, 1.0 - AdamWSettings::SQUARES_DECAY)?;
    let [mean_bias, squares_bias] = settings.biases(step);
    let spread = ((squares.as_detached_tensor() / squares_bias)?.sqrt()? + AdamWSettings::EPSILON)?;
    let change = ((mean.as_detached_tensor() / spread)? * (learning_rate / mean_bias))?;
    Ok(value.set(&((value.as_detached_tensor() * (1.0 - learning_rate * weight_decay))? - change)?)?)
}

/// Copies of named variables, on the CPU.
pub(crate) fn copy_out<'a>(
    variables: impl Iterator<Item = (String, &'a Var)>,
) -> Result<Vec<(String, Tensor)>> {
    variables
        .map(|(name, value)| Ok((name, value.as_detached_tensor().copy()?.to_device(&Device::Cpu)?)))
        .collect()
}

/// Sets named variables to what [`copy_out`] gave.
pub(crate) fn copy_in<'a>(
    variables: impl Iterator<Item = (String, &'a Var)>,
    saved: &HashMap<String, Tensor>,
) -> Result<()> {
    for (name, value) in variables {
        let saved = saved.get(&name).with_context(|| format!("the checkpoint lacks `{name}`"))?;
        ensure!(
            saved.dims() == value.dims() && saved.dtype() == DType::F32,
            "the checkpoint's `{name}` should be f32 of shape {:?}, not {:?} of shape {:?}",
            value.dims(),
            saved.dtype(),
            saved.dims()
        );
        value.set(&saved.to_device(value.device())?)?;
    }
    Ok(())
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

    #[test]
    fn both_routes_take_two_steps_of_adamw_worked_by_hand() -> Result<()> {
        for backend in [Backend::cpu(), Backend::plain_cpu()] {
            let value = Var::new(&[2f32], &Device::Cpu)?;
            let settings = AdamWSettings { learning_rate: 1.0, momentum: 0.5, weight_decay: 0.2 };
            let mut optimiser = Optimiser::adamw(vec![("x".into(), value.clone())], settings, &backend)?;
            optimiser.scale_rates(|_| 0.5);
            // The first step is the rate, whatever the gradient. Then the mean is (0.75 − 1.5) / 0.75, and the spread 3.
            for (slope, expected) in [(3.0, 0.9 * 2.0 - 0.5), (-3.0, 0.9 * 1.3 + 0.5 / 3.0)] {
                optimiser.minimise(&(value.as_tensor() * slope)?.sum_all()?)?;
                assert!((value.to_vec1::<f32>()?[0] - expected).abs() < 1e-5, "{backend}: {value}");
            }
        }
        Ok(())
    }
}
