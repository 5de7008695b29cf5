//! The differentiable stages, NHWC at their ends.

use anyhow::Result;
use candle_core::Tensor;

use super::ops::{conv, max_pool, relu};
use crate::architecture::{Block, NORM_EPSILON};
use crate::resnet::Unit;

pub fn stem(unit: &Unit, x: &Tensor, train: bool) -> Result<Tensor> {
    let x = relu(&apply(unit, &x.permute((0, 3, 1, 2))?, train)?)?;
    Ok(max_pool(&x)?.permute((0, 2, 3, 1))?)
}

pub fn layer(blocks: &[Block<Unit>], x: &Tensor, train: bool) -> Result<Tensor> {
    let mut x = x.permute((0, 3, 1, 2))?.contiguous()?;
    for block in blocks {
        let inner = block.inner.iter().try_fold(x.clone(), |x, unit| relu(&apply(unit, &x, train)?))?;
        if let Some(unit) = &block.shortcut {
            x = apply(unit, &x, train)?;
        }
        x = relu(&(apply(&block.last, &inner, train)? + x)?)?;
    }
    Ok(x.permute((0, 2, 3, 1))?)
}

fn apply(unit: &Unit, x: &Tensor, train: bool) -> Result<Tensor> {
    let per_channel = |tensor: &Tensor| tensor.reshape((1, (), 1, 1));
    // Image by image first, which keeps each f32 sum short.
    let average = |tensor: &Tensor| tensor.mean_keepdim((2, 3))?.mean_keepdim(0);
    let x = conv(x, &unit.kernel.permute((3, 2, 0, 1))?, unit.spec.geometry)?;
    let mean = if train { average(&x)? } else { per_channel(&unit.mean.as_detached_tensor())? };
    let centred = x.broadcast_sub(&mean)?;
    let variance =
        if train { average(&centred.sqr()?)? } else { per_channel(&unit.variance.as_detached_tensor())? };
    if train {
        unit.observe(&mean, &variance, x.elem_count() / unit.spec.geometry.outputs)?;
    }
    let scale = (per_channel(&unit.gamma)? / (variance + NORM_EPSILON)?.sqrt()?)?;
    Ok(centred.broadcast_mul(&scale)?.broadcast_add(&per_channel(&unit.beta)?)?)
}
