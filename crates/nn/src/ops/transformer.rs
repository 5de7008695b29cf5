//! The operations of a transformer, on tensors of shape (images, tokens, values).

use anyhow::Result;
use candle_core::{D, DType, Tensor};

/// A weight and a bias. A linear layer's weight has a row for each output.
pub type Layer = [Tensor; 2];

/// The products that a vendor's library supplies. Each defaults to candle's stock operations.
pub trait Products {
    fn linear(&self, x: &Tensor, [weight, bias]: &Layer) -> Result<Tensor> {
        // On a CPU, candle multiplies no bf16.
        let dtype = if x.device().is_cpu() { DType::F32 } else { x.dtype() };
        let product = x.flatten_to(1)?.to_dtype(dtype)?.matmul(&weight.to_dtype(dtype)?.t()?)?;
        let sum = product.broadcast_add(&bias.to_dtype(dtype)?)?;
        Ok(sum.to_dtype(x.dtype())?.reshape((x.dim(0)?, x.dim(1)?, ()))?)
    }

    /// Each row of `packed` has a token's queries, keys and values, and each of those one part a head.
    fn attention(&self, packed: &Tensor, heads: usize) -> Result<Tensor> {
        stock_attention(packed, heads)
    }
}

pub fn stock_attention(packed: &Tensor, heads: usize) -> Result<Tensor> {
    let (images, tokens, row) = packed.dims3()?;
    let width = row / 3 / heads;
    let parts = packed.to_dtype(DType::F32)?.reshape((images, tokens, 3, heads, width))?;
    let parts = parts.permute((2, 0, 3, 1, 4))?.contiguous()?;
    let scores = (parts.get(0)?.matmul(&parts.get(1)?.t()?)? * (width as f64).powf(-0.5))?;
    let weights = scores.broadcast_sub(&scores.max_keepdim(D::Minus1)?)?.exp()?;
    let mixed = weights.matmul(&parts.get(2)?)?.broadcast_div(&weights.sum_keepdim(D::Minus1)?)?;
    Ok(mixed.transpose(1, 2)?.contiguous()?.reshape((images, tokens, ()))?.to_dtype(packed.dtype())?)
}

pub trait TransformerOps: Products {
    /// Normalised NHWC images in f32 as a row a patch, padded to a multiple of 8 values, after `prefix` rows of zeros.
    fn patches(&self, images: &Tensor, patch: usize, prefix: usize, dtype: DType) -> Result<Tensor>;

    /// The f32 sum `x + branch`, which may take the place of `x`, and its layer norm in the branch's type.
    fn add_norm(&self, x: Tensor, branch: &Tensor, norm: &Layer, epsilon: f32) -> Result<(Tensor, Tensor)>;

    fn gelu(&self, x: Tensor) -> Result<Tensor>;
}
