//! The stem's kernel and input gradient in the layout of [`Ops::fold`](crate::ops::Ops::fold).

use anyhow::Result;
use candle_core::{DType, Shape, Tensor};

use crate::ops::STEM_PADDING;

/// From (7, 7, 3, outputs) to (4, 4, 16, outputs), with zeros for the taps that the original lacks.
pub fn fold_kernel(kernel: &Tensor) -> Result<Tensor> {
    let padded = kernel.pad_with_zeros(2, 0, 1)?.pad_with_zeros(1, 0, 1)?.pad_with_zeros(0, 0, 1)?;
    Ok(padded.reshape((4, 2, 4, 8, ()))?.transpose(1, 2)?.reshape((4, 4, 16, ()))?)
}

pub fn unfold_kernel(folded: &Tensor) -> Result<Tensor> {
    let padded = folded.reshape((4, 4, 2, 8, ()))?.transpose(1, 2)?.reshape((8, 8, 4, ()))?;
    Ok(padded.narrow(0, 0, 7)?.narrow(1, 0, 7)?.narrow(2, 0, 3)?.contiguous()?)
}

/// The gradient of a folded batch as that of its f32 images.
pub fn unfold_images(folded: &Tensor, images: &Shape) -> Result<Tensor> {
    let ((count, rows, columns, _), (_, height, width, _)) = (folded.dims4()?, images.dims4()?);
    let padded = folded.reshape((count, rows, columns, 2, 8))?.transpose(2, 3)?.reshape((
        count,
        2 * rows,
        2 * columns,
        4,
    ))?;
    let inside = padded.narrow(1, STEM_PADDING, height)?.narrow(2, STEM_PADDING, width)?.narrow(3, 0, 3)?;
    Ok(inside.contiguous()?.to_dtype(DType::F32)?)
}
