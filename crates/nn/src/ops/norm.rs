//! Batch norm's inputs, outputs and running statistics.

use anyhow::Result;
use candle_core::{Tensor, Var};

/// The share of a batch in the running statistics, as in PyTorch.
const NORM_MOMENTUM: f64 = 0.1;

/// A batch norm's f32 tensors, and how it is to be applied.
pub struct Norm<'a> {
    pub gamma: &'a Tensor,
    pub beta: &'a Tensor,
    pub running_mean: &'a Var,
    pub running_variance: &'a Var,
    /// Use the batch's own statistics, and move the running ones towards them.
    pub train: bool,
    pub residual: Option<&'a Tensor>,
    pub relu: bool,
}

/// A batch norm's output `y`, and what its backward pass needs.
pub struct Normed {
    pub x: Tensor,
    pub y: Tensor,
    pub gamma: Tensor,
    /// Two rows: each channel's mean, and one over its standard deviation.
    pub statistics: Tensor,
    pub train: bool,
    pub has_residual: bool,
    pub relu: bool,
}

pub struct NormGradients {
    pub x: Tensor,
    pub residual: Option<Tensor>,
    pub gamma: Tensor,
    pub beta: Tensor,
}

impl Norm<'_> {
    /// The running statistics, laid out as [`Normed::statistics`].
    pub fn running_statistics(&self) -> Result<Tensor> {
        statistics(&self.running_mean.as_detached_tensor(), &self.running_variance.as_detached_tensor())
    }

    pub fn record(&self, x: &Tensor, y: Tensor, statistics: Tensor) -> Normed {
        let Self { gamma, train, residual, relu, .. } = *self;
        Normed {
            x: x.clone(),
            y,
            gamma: gamma.detach(),
            statistics,
            train,
            has_residual: residual.is_some(),
            relu,
        }
    }
}

pub fn statistics(mean: &Tensor, variance: &Tensor) -> Result<Tensor> {
    Ok(Tensor::stack(&[mean, &(variance + crate::architecture::NORM_EPSILON)?.sqrt()?.recip()?], 0)?)
}

/// Moves a running mean and variance towards a batch's mean and biased variance over `count` values a channel.
pub fn observe(running: [&Var; 2], batch: [&Tensor; 2], count: usize) -> Result<()> {
    let factors = [1.0, count as f64 / (count - 1) as f64];
    for ((running, batch), factor) in running.into_iter().zip(batch).zip(factors) {
        let kept = (running.as_detached_tensor() * (1.0 - NORM_MOMENTUM))?;
        running.set(&(kept + (batch.detach().flatten_all()? * (NORM_MOMENTUM * factor))?)?)?;
    }
    Ok(())
}
