//! An exponential mean of a network's variables over the steps of training.

use anyhow::Result;
use candle_core::{Tensor, Var};

use crate::{cpu, optimiser};

pub struct Average {
    decay: f64,
    /// Each variable's name, itself and its mean.
    variables: Vec<(String, Var, Var)>,
}

impl Average {
    pub fn new(variables: Vec<(String, Var)>, decay: f64) -> Result<Self> {
        let with_mean = |(name, value): (String, Var)| {
            let mean = Var::from_tensor(&value.as_detached_tensor().copy()?)?;
            anyhow::Ok((format!("average.{name}"), value, mean))
        };
        Ok(Self { decay, variables: variables.into_iter().map(with_mean).collect::<Result<_>>()? })
    }

    /// Takes in a step, counted from 1. The steps' shares add up to 1, so the starting weights have none.
    pub fn follow(&self, step: u64) -> Result<()> {
        let share = (1.0 - self.decay) / (1.0 - self.decay.powf(step as f64));
        for (_, value, mean) in &self.variables {
            if mean.device().is_cpu() {
                cpu::move_towards(mean, value, share as f32)?;
            } else {
                optimiser::move_towards(mean, value, share)?;
            }
        }
        Ok(())
    }

    /// Runs `read` while the variables hold their means.
    pub fn with_means<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut present: Vec<Tensor> = Vec::new();
        for (_, value, mean) in &self.variables {
            present.push(value.as_detached_tensor().copy()?);
            value.set(mean)?;
        }
        let result = read();
        self.variables.iter().zip(present).try_for_each(|((_, value, _), present)| value.set(&present))?;
        result
    }

    pub fn means(&self) -> impl Iterator<Item = (String, &Var)> {
        self.variables.iter().map(|(name, _, mean)| (name.clone(), mean))
    }
}
