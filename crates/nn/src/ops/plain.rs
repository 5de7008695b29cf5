//! The plain route: candle's stock operations alone. It runs on any device, so a CPU tests all that is built on it.

use anyhow::Result;
use candle_core::{DType, Device, Shape, Tensor, Var};

use super::interface::{Affine, Convolution, Convolutions, Ops, STEM_PADDING, folded_shape};
use super::norm::{Norm, NormGradients, Normed, observe, statistics};
use super::transformer::{Layer, Products, TransformerOps};
use super::windows::{self, Windows, multipliable};
use crate::SgdSettings;

pub struct Plain(pub Device);

fn single(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.detach().to_dtype(DType::F32)?)
}

/// `x` where `gate` is above zero or NaN, and zero elsewhere. candle's own ReLU turns NaN into zero on a GPU.
fn where_open(gate: &Tensor, x: &Tensor) -> Result<Tensor> {
    let zeros = x.zeros_like()?;
    Ok(gate.le(&zeros)?.where_cond(&zeros, x)?)
}

fn add_residual(x: Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
    Ok(match residual {
        Some(residual) => (x + single(residual)?)?,
        None => x,
    })
}

/// Each channel's sum. One axis at a time, which keeps every f32 sum short.
fn channel_sums(x: &Tensor) -> Result<Tensor> {
    Ok(x.sum(2)?.sum(1)?.sum(0)?)
}

fn pixels(x: &Tensor) -> Result<usize> {
    Ok(x.elem_count() / x.dim(3)?)
}

impl Ops for Plain {
    fn device(&self) -> &Device {
        &self.0
    }

    fn normalise(&self, images: &Tensor, [scale, shift]: Affine) -> Result<Tensor> {
        // A whole row of scales, because candle broadcasts three values slowly.
        let width = images.dim(2)?;
        let row = |values: [f32; 3]| Tensor::from_vec(values.repeat(width), (width, 3), &self.0);
        Ok(single(images)?.broadcast_mul(&row(scale)?)?.broadcast_add(&row(shift)?)?)
    }

    fn fold(&self, images: &Tensor, affine: Affine, dtype: DType) -> Result<Tensor> {
        let (count, height, width, _) = images.dims4()?;
        let shape @ [_, rows, columns, _] = folded_shape(count, height, width);
        let padded = (self.normalise(images, affine)?.to_dtype(dtype)?)
            .pad_with_zeros(3, 0, 1)?
            .pad_with_zeros(2, STEM_PADDING, 2 * columns - width - STEM_PADDING)?
            .pad_with_zeros(1, STEM_PADDING, 2 * rows - height - STEM_PADDING)?;
        Ok(padded.reshape((count, rows, 2, columns, 8))?.transpose(2, 3)?.reshape(&shape)?)
    }

    fn transpose(&self, matrix: &Tensor, dtype: DType) -> Result<Tensor> {
        Ok(matrix.t()?.contiguous()?.to_dtype(dtype)?)
    }

    fn bias_relu(&self, x: Tensor, bias: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let sum = add_residual(single(&x)?.broadcast_add(&single(bias)?)?, residual)?;
        Ok(where_open(&sum, &sum)?.to_dtype(x.dtype())?)
    }

    fn max_pool(&self, x: &Tensor, keep_taps: bool) -> Result<(Tensor, Option<Tensor>)> {
        windows::max_pool(x, keep_taps)
    }

    fn max_pool_gradient(&self, input: &Shape, taps: &Tensor, dy: &Tensor) -> Result<Tensor> {
        windows::max_pool_gradient(input, taps, dy)
    }

    fn mean_pool(&self, x: &Tensor) -> Result<Tensor> {
        Ok(single(x)?.mean((1, 2))?)
    }

    fn norm(&self, x: &Tensor, norm: &Norm) -> Result<Normed> {
        let (values, count) = (single(x)?, pixels(x)?);
        let statistics = if norm.train {
            let mean = (channel_sums(&values)? / count as f64)?;
            let variance = (channel_sums(&values.broadcast_sub(&mean)?.sqr()?)? / count as f64)?;
            observe([norm.running_mean, norm.running_variance], [&mean, &variance], count)?;
            statistics(&mean, &variance)?
        } else {
            norm.running_statistics()?
        };
        let scale = (statistics.get(1)? * norm.gamma.detach())?;
        let scaled = values.broadcast_sub(&statistics.get(0)?)?.broadcast_mul(&scale)?;
        let sum = add_residual(scaled.broadcast_add(&norm.beta.detach())?, norm.residual)?;
        let y = if norm.relu { where_open(&sum, &sum)? } else { sum };
        Ok(norm.record(x, y.to_dtype(x.dtype())?, statistics))
    }

    fn norm_gradients(&self, normed: &Normed, dy: &Tensor) -> Result<NormGradients> {
        let behind_relu = if normed.relu { where_open(&normed.y, dy)? } else { dy.clone() };
        let (mean, inverse_deviation) = (normed.statistics.get(0)?, normed.statistics.get(1)?);
        let standardised = single(&normed.x)?.broadcast_sub(&mean)?.broadcast_mul(&inverse_deviation)?;
        let mut gradient = single(&behind_relu)?;
        let (gamma, beta) = (channel_sums(&(&gradient * &standardised)?)?, channel_sums(&gradient)?);
        if normed.train {
            // Every value also moves the batch's mean and variance.
            let through_statistics = standardised.broadcast_mul(&gamma)?.broadcast_add(&beta)?;
            gradient = (gradient - (through_statistics / pixels(dy)? as f64)?)?;
        }
        let x = gradient.broadcast_mul(&(inverse_deviation * &normed.gamma)?)?.to_dtype(dy.dtype())?;
        Ok(NormGradients { x, residual: normed.has_residual.then_some(behind_relu), gamma, beta })
    }

    fn descend(&self, value: &Var, velocity: &Var, gradient: &Tensor, settings: SgdSettings) -> Result<()> {
        let SgdSettings { learning_rate, momentum, nesterov, weight_decay } = settings;
        let present = value.as_detached_tensor();
        let gradient = (gradient + (&present * weight_decay)?)?;
        let moved = ((velocity.as_detached_tensor() * momentum)? + &gradient)?;
        velocity.set(&moved)?;
        let direction = if nesterov { ((moved * momentum)? + gradient)? } else { moved };
        Ok(value.set(&(present - (direction * learning_rate)?)?)?)
    }
}

impl Convolutions for Plain {
    fn convolve(&self, shapes: Convolution, x: &Tensor, kernel: &Tensor) -> Result<Tensor> {
        let matrix = multipliable(kernel)?.flatten_from(1)?.t()?;
        Windows::forward(x, shapes)?.multiply(x, &matrix, shapes.output())
    }

    fn input_gradient(&self, shapes: Convolution, kernel: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let matrix = multipliable(kernel)?.permute((1, 2, 0, 3))?.flatten_to(2)?;
        Windows::backward(dy, shapes)?.multiply(dy, &matrix, shapes.input)
    }

    fn kernel_gradient(&self, shapes: Convolution, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let (dtype, x, dy) = (x.dtype(), multipliable(x)?, multipliable(dy)?);
        let windows = Windows::forward(&x, shapes)?;
        let mut sum = Tensor::zeros(&shapes.kernel, DType::F32, x.device())?;
        for (first, count) in windows.chunks(&x) {
            let dy = dy.narrow(0, first, count)?.flatten_to(2)?;
            let term = dy.t()?.matmul(&windows.gather(&x, (first, count))?.flatten_from(1)?)?;
            sum = (sum + term.reshape(&shapes.kernel)?.to_dtype(DType::F32)?)?;
        }
        Ok(sum.to_dtype(dtype)?)
    }
}

impl Products for Plain {}

impl TransformerOps for Plain {
    fn patches(&self, images: &Tensor, patch: usize, prefix: usize, dtype: DType) -> Result<Tensor> {
        let (count, height, width, _) = images.dims4()?;
        let (rows, columns, length) = (height / patch, width / patch, patch * patch * 3);
        let whole = images.narrow(1, 0, rows * patch)?.narrow(2, 0, columns * patch)?;
        let patches = whole.reshape((count, rows, patch, columns, patch * 3))?.transpose(2, 3)?;
        let patches = patches.reshape((count, rows * columns, length))?;
        let padded = patches.pad_with_zeros(2, 0, length.next_multiple_of(8) - length)?;
        Ok(padded.pad_with_zeros(1, prefix, 0)?.to_dtype(dtype)?.contiguous()?)
    }

    fn add_norm(
        &self,
        x: Tensor,
        branch: &Tensor,
        [gamma, beta]: &Layer,
        epsilon: f32,
    ) -> Result<(Tensor, Tensor)> {
        let sum = (x + branch.to_dtype(DType::F32)?)?;
        let centred = sum.broadcast_sub(&sum.mean_keepdim(2)?)?;
        let deviation = (centred.sqr()?.mean_keepdim(2)? + f64::from(epsilon))?.sqrt()?;
        let normed = centred.broadcast_div(&deviation)?.broadcast_mul(gamma)?.broadcast_add(beta)?;
        Ok((sum, normed.to_dtype(branch.dtype())?))
    }

    fn gelu(&self, x: Tensor) -> Result<Tensor> {
        Ok(x.to_dtype(DType::F32)?.gelu_erf()?.to_dtype(x.dtype())?)
    }
}
