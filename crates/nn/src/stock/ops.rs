//! The operations whose stock gradients are wrong, missing or slow.

use anyhow::Result;
use candle_core::Tensor;

use crate::architecture::Geometry;
use crate::autograd::{self, Value};

/// Convolves with an OIHW kernel.
///
/// candle's own gradient fails on strided non-square input, is computed even for the image, and goes through a
/// transposed convolution that uses neither cuBLAS nor cuDNN. Here both gradients are plain convolutions.
pub fn conv(x: &Tensor, kernel: &Tensor, geometry: Geometry) -> Result<Tensor> {
    let (input, weights) = (x.detach().contiguous()?, kernel.detach().contiguous()?);
    let value = input.conv2d(&weights, geometry.padding(), geometry.stride, 1, 1)?;
    let (wants_input, wants_kernel) = (x.track_op(), kernel.track_op());
    let backward = move |gradient: &Tensor| {
        Ok(vec![
            wants_input.then(|| input_gradient(&input, &weights, gradient, geometry)).transpose()?,
            wants_kernel.then(|| kernel_gradient(&input, gradient, geometry)).transpose()?,
        ])
    };
    Ok(autograd::attach(&[x, kernel], Value::Tensor(value), backward)?)
}

fn input_gradient(input: &Tensor, kernel: &Tensor, gradient: &Tensor, geometry: Geometry) -> Result<Tensor> {
    // Zeros where the stride skipped bring the gradient back to the input's size.
    let mut spread = gradient.clone();
    if geometry.stride > 1 {
        for axis in [2, 3] {
            spread = spread
                .unsqueeze(axis + 1)?
                .pad_with_zeros(axis + 1, 0, geometry.stride - 1)?
                .flatten(axis, axis + 1)?
                .narrow(axis, 0, input.dim(axis)?)?;
        }
    }
    let mirrored = kernel.flip(&[2, 3])?.transpose(0, 1)?.contiguous()?;
    Ok(spread.contiguous()?.conv2d(&mirrored, geometry.padding(), 1, 1, 1)?)
}

fn kernel_gradient(input: &Tensor, gradient: &Tensor, geometry: Geometry) -> Result<Tensor> {
    // With images and channels swapped, the sum over the batch is a convolution's sum over channels.
    let swapped = |tensor: &Tensor| tensor.transpose(0, 1)?.contiguous();
    let full = swapped(input)?.conv2d(&swapped(gradient)?, geometry.padding(), 1, geometry.stride, 1)?;
    Ok(full.transpose(0, 1)?.narrow(2, 0, geometry.size)?.narrow(3, 0, geometry.size)?)
}

/// Unlike candle's, it passes no gradient at exactly zero, which is PyTorch's choice.
pub fn relu(x: &Tensor) -> Result<Tensor> {
    Ok(x.detach().le(0.0)?.where_cond(&x.zeros_like()?, x)?)
}

/// The 3×3 stride-2 max-pool. As in PyTorch, the first of equal maxima takes the whole gradient.
pub fn max_pool(x: &Tensor) -> Result<Tensor> {
    // Along rows and then down columns finds the first maximum in reading order.
    max_along(&max_along(x, 3)?, 2)
}

fn max_along(x: &Tensor, axis: usize) -> Result<Tensor> {
    let x = x.contiguous()?;
    let side = x.dim(axis)? as u32;
    // Repeating the edge changes no maximum, whatever the sign of the input.
    let shifted = |shift: u32| {
        let indices = (0..side).step_by(2).map(|centre| (centre + shift).saturating_sub(1).min(side - 1));
        x.index_select(&Tensor::from_iter(indices, x.device())?, axis)
    };
    let mut best = shifted(0)?;
    for shift in [1, 2] {
        let next = shifted(shift)?;
        best = next.detach().gt(&best.detach())?.where_cond(&next, &best)?;
    }
    Ok(best)
}
