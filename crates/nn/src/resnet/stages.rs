//! The differentiable stages over [`Ops`]. Each is one node of candle's graph, with its own backward pass.
//!
//! Parameters and their gradients are f32. Activations, their gradients and a rounded copy of each kernel have `dtype`.

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::{DType, Tensor};

use super::kernel::Kernel;
use super::{ParameterGradients, Unit, attach_stage, stem};
use crate::architecture::Block;
use crate::autograd::Value;
use crate::ops::{Norm, NormGradients, Normed, Ops};
use crate::preprocessing::ALREADY_NORMALISED;

/// What a unit's forward pass leaves for its backward pass.
struct Record {
    unit: Unit,
    kernel: Kernel,
    input: Tensor,
    normed: Normed,
}

impl Record {
    /// Adds the gradients of the unit's parameters to `found`, and returns those of the batch norm's inputs.
    fn through_norm(
        &self,
        ops: &dyn Ops,
        dy: &Tensor,
        found: &mut ParameterGradients,
    ) -> Result<NormGradients> {
        let gradients = ops.norm_gradients(&self.normed, dy)?;
        let Unit { kernel, gamma, beta, .. } = &self.unit;
        if kernel.track_op() {
            found.insert(kernel.id(), self.kernel.master_gradient(ops, &self.input, &gradients.x)?);
            found.insert(gamma.id(), gradients.gamma.clone());
            found.insert(beta.id(), gradients.beta.clone());
        }
        Ok(gradients)
    }

    /// Returns the gradients of the unit's input and of any residual.
    fn backward(
        &self,
        ops: &dyn Ops,
        dy: &Tensor,
        found: &mut ParameterGradients,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let gradients = self.through_norm(ops, dy, found)?;
        Ok((self.kernel.input_gradient(ops, &self.input, &gradients.x)?, gradients.residual))
    }
}

pub struct Stages {
    pub ops: Arc<dyn Ops>,
    pub dtype: DType,
}

impl Stages {
    pub fn stem(&self, unit: &Unit, x: &Tensor, train: bool) -> Result<Tensor> {
        let x = x.to_dtype(DType::F32)?;
        let folded = self.ops.fold(&x.detach().contiguous()?, ALREADY_NORMALISED, self.dtype)?;
        let record = self.forward(unit, &folded, None, true, train)?;
        let (images, wants_input) = (x.shape().clone(), x.track_op());
        let (pooled, taps) = self.ops.max_pool(&record.normed.y, wants_input || unit.kernel.track_op())?;
        self.attach(&x, [unit].into_iter(), pooled, move |ops, dy, found| {
            let taps = taps.as_ref().context("the max-pool kept no taps")?;
            let dy = ops.max_pool_gradient(record.normed.y.shape(), taps, &dy)?;
            let dy = record.through_norm(ops, &dy, found)?.x;
            let of_images =
                || stem::unfold_images(&record.kernel.input_gradient(ops, &record.input, &dy)?, &images);
            wants_input.then(of_images).transpose()
        })
    }

    pub fn layer(&self, blocks: &[Block<Unit>], x: &Tensor, train: bool) -> Result<Tensor> {
        let x = x.to_dtype(self.dtype)?;
        let (mut maps, mut records) = (x.detach().contiguous()?, Vec::new());
        for block in blocks {
            let shortcut = block
                .shortcut
                .as_ref()
                .map(|unit| self.forward(unit, &maps, None, false, train))
                .transpose()?;
            let residual = shortcut.as_ref().map_or(&maps, |record| &record.normed.y).clone();
            let mut inner = Vec::new();
            for unit in &block.inner {
                let record = self.forward(unit, &maps, None, true, train)?;
                maps = record.normed.y.clone();
                inner.push(record);
            }
            let last = self.forward(&block.last, &maps, Some(&residual), true, train)?;
            maps = last.normed.y.clone();
            records.push(Block { inner, last, shortcut });
        }
        self.attach(&x, blocks.iter().flat_map(Block::units), maps, move |ops, mut dy, found| {
            for block in records.iter().rev() {
                let (mut main, residual) = block.last.backward(ops, &dy, found)?;
                let mut residual = residual.context("a block has no residual")?;
                for record in block.inner.iter().rev() {
                    main = record.backward(ops, &main, found)?.0;
                }
                if let Some(record) = &block.shortcut {
                    residual = record.backward(ops, &residual, found)?.0;
                }
                dy = (main + residual)?;
            }
            Ok(Some(dy))
        })
    }

    pub fn pool(&self, x: &Tensor) -> Result<Tensor> {
        let (shape, dtype, (_, height, width, _)) = (x.shape().clone(), x.dtype(), x.dims4()?);
        let means = self.ops.mean_pool(&x.detach().contiguous()?)?;
        self.attach(x, std::iter::empty(), means, move |_, dy, _| {
            let share = (dy / (height * width) as f64)?.to_dtype(dtype)?;
            Ok(Some(share.unsqueeze(1)?.unsqueeze(1)?.broadcast_as(&shape)?.contiguous()?))
        })
    }

    fn forward(
        &self,
        unit: &Unit,
        x: &Tensor,
        residual: Option<&Tensor>,
        relu: bool,
        train: bool,
    ) -> Result<Record> {
        let Unit { spec, gamma, beta, mean, variance, .. } = unit;
        let kernel = Kernel::new(&*self.ops, &unit.kernel, spec.geometry, self.dtype)?;
        let norm =
            Norm { gamma, beta, running_mean: mean, running_variance: variance, train, residual, relu };
        let normed = self.ops.norm(&kernel.convolve(&*self.ops, x)?, &norm)?;
        Ok(Record { unit: unit.clone(), kernel, input: x.clone(), normed })
    }

    /// Ties a stage's value to its input and parameters. `backward` returns the input's gradient.
    fn attach<'a>(
        &self,
        x: &'a Tensor,
        units: impl Iterator<Item = &'a Unit>,
        value: Tensor,
        backward: impl Fn(&dyn Ops, Tensor, &mut ParameterGradients) -> Result<Option<Tensor>>
        + Send
        + Sync
        + 'static,
    ) -> Result<Tensor> {
        let ops = self.ops.clone();
        attach_stage(x, units, Value::Tensor(value), move |dy, found| {
            backward(&*ops, dy.contiguous()?, found)
        })
    }
}
