//! The differentiable stages. Each is one node of candle's graph, with its own record of the forward pass.
//!
//! candle would allocate, zero and add a tensor on one thread for the gradient of every operation inside.

use std::sync::Arc;

use anyhow::Result;
use candle_core::{Device, Tensor};

use super::conv::{self, Conv};
use super::engine::{Dims, Engine, Maps};
use super::kernels::Finish;
use super::norm::{self, Norm};
use super::pool::{max_pool, max_pool_gradient};
use super::{gradient_slots, in_pool, with_values};
use crate::architecture::Block;
use crate::autograd::Value;
use crate::resnet::{ParameterGradients, Unit, attach_stage};

/// What a unit's forward pass leaves for its backward pass.
struct Record {
    unit: Unit,
    input: Arc<Maps>,
    convolved: Maps,
    norm: Norm,
    rectified: Option<Arc<Maps>>,
}

impl Record {
    fn forward(
        engine: &Engine,
        unit: &Unit,
        input: &Arc<Maps>,
        (residual, relu): (Option<&Maps>, bool),
        train: bool,
    ) -> Result<(Arc<Maps>, Self)> {
        let conv =
            with_values(&unit.kernel, |kernel| Conv::new(engine, unit.spec.geometry, kernel, input.dims()))?;
        let convolved = conv.apply(engine, input, Finish::default());
        let (mean, variance) = if train {
            let (mean, variance) = norm::statistics(engine, &convolved);
            let tensor = |values: &[f32]| Tensor::new(values, &Device::Cpu);
            unit.observe(&tensor(&mean)?, &tensor(&variance)?, convolved.dims().pixels())?;
            (mean, variance)
        } else {
            (unit.mean.to_vec1()?, unit.variance.to_vec1()?)
        };
        let norm = Norm::new(mean, &variance, &unit.gamma.to_vec1()?, train);
        let output = Arc::new(norm.apply(engine, &convolved, &unit.beta.to_vec1()?, residual, relu));
        let rectified = relu.then(|| output.clone());
        Ok((output, Self { unit: unit.clone(), input: input.clone(), convolved, norm, rectified }))
    }

    /// Finds the parameters' gradients and returns that of the convolution's output. `gradient` becomes the residual's.
    fn through_norm(
        &self,
        engine: &Engine,
        gradient: &mut Maps,
        found: &mut ParameterGradients,
    ) -> Result<Maps> {
        let Unit { spec, kernel, gamma, beta, .. } = &self.unit;
        let gradients = self.norm.backward(engine, &self.convolved, self.rectified.as_deref(), gradient);
        if kernel.track_op() {
            let of_kernel = conv::kernel_gradient(engine, spec.geometry, &self.input, &gradients.input);
            let unclaimed =
                gradient_slots::offer(kernel.id(), of_kernel).map(|values| (kernel, values.to_vec()));
            for (parameter, values) in
                unclaimed.into_iter().chain([(gamma, gradients.gamma), (beta, gradients.beta)])
            {
                found.insert(parameter.id(), Tensor::from_vec(values, parameter.shape(), &Device::Cpu)?);
            }
        }
        Ok(gradients.input)
    }

    /// As [`Record::through_norm`], and on to the input's gradient, to which it adds `addend`.
    fn backward(
        &self,
        engine: &Engine,
        gradient: &mut Maps,
        addend: Option<&Maps>,
        found: &mut ParameterGradients,
    ) -> Result<Maps> {
        let gradient = self.through_norm(engine, gradient, found)?;
        with_values(&self.unit.kernel, |kernel| {
            conv::input_gradient(
                engine,
                (self.unit.spec.geometry, kernel),
                self.input.dims(),
                &gradient,
                addend,
            )
        })
    }
}

pub fn stem(engine: &Engine, unit: &Unit, x: &Tensor, train: bool) -> Result<Tensor> {
    let (rectified, record) =
        Record::forward(engine, unit, &Arc::new(import(engine, x)?), (None, true), train)?;
    let pooled = max_pool(engine, &rectified);
    let (value, wants_input) = (export(&pooled), x.track_op());
    attach(engine, x, [unit].into_iter(), value, move |engine, gradient, found| {
        let mut gradient = max_pool_gradient(engine, &rectified, &pooled, &gradient);
        let gradient = record.through_norm(engine, &mut gradient, found)?;
        with_values(&record.unit.kernel, |kernel| {
            let convolution = (record.unit.spec.geometry, kernel);
            wants_input.then(|| conv::image_gradient(engine, convolution, record.input.dims(), &gradient))
        })
    })
}

pub fn layer(engine: &Engine, blocks: &[Block<Unit>], x: &Tensor, train: bool) -> Result<Tensor> {
    let mut maps = Arc::new(import(engine, x)?);
    let mut records = Vec::new();
    for block in blocks {
        let input = maps.clone();
        let mut inner = Vec::new();
        for unit in &block.inner {
            let (output, record) = Record::forward(engine, unit, &maps, (None, true), train)?;
            maps = output;
            inner.push(record);
        }
        let shortcut =
            block.shortcut.as_ref().map(|unit| Record::forward(engine, unit, &input, (None, false), train));
        let (projected, shortcut) = shortcut.transpose()?.unzip();
        let (output, last) =
            Record::forward(engine, &block.last, &maps, (Some(&projected.unwrap_or(input)), true), train)?;
        maps = output;
        records.push(Block { inner, last, shortcut });
    }
    attach(
        engine,
        x,
        blocks.iter().flat_map(Block::units),
        export(&maps),
        move |engine, mut gradient, found| {
            for block in records.iter().rev() {
                let mut main = block.last.backward(engine, &mut gradient, None, found)?;
                if let Some(shortcut) = &block.shortcut {
                    gradient = shortcut.backward(engine, &mut gradient, None, found)?;
                }
                for (index, record) in block.inner.iter().enumerate().rev() {
                    main = record.backward(engine, &mut main, (index == 0).then_some(&gradient), found)?;
                }
                gradient = main;
            }
            Ok(Some(gradient))
        },
    )
}

/// Ties a stage's value to its input and parameters. `backward` returns the input's gradient.
fn attach<'a>(
    engine: &Engine,
    x: &'a Tensor,
    units: impl Iterator<Item = &'a Unit>,
    value: Value,
    backward: impl Fn(&Engine, Maps, &mut ParameterGradients) -> Result<Option<Maps>> + Send + Sync + 'static,
) -> Result<Tensor> {
    let (engine, shape) = (engine.clone(), x.shape().clone());
    attach_stage(x, units, value, move |gradient, found| {
        let of_input = in_pool(|| backward(&engine, import(&engine, gradient)?, found))?;
        Ok(of_input.map(|maps| Tensor::from_slice(&maps, &shape, &Device::Cpu)).transpose()?)
    })
}

fn import(engine: &Engine, tensor: &Tensor) -> Result<Maps> {
    let (images, height, width, channels) = tensor.dims4()?;
    let mut maps = engine.maps(Dims { images, height, width, channels });
    with_values(tensor, |values| {
        engine.map_chunks(&mut maps, 1 << 16, |range, chunk| chunk.copy_from_slice(&values[range]))
    })?;
    Ok(maps)
}

fn export(maps: &Maps) -> Value {
    let Dims { images, height, width, channels } = maps.dims();
    Value::Host(maps.to_vec(), (images, height, width, channels).into())
}
