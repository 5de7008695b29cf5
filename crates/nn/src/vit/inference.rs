//! A transformer over [`Ops`]. The sum that runs through its blocks stays in f32 whatever the precision.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use candle_core::{DType, Tensor};

use super::{Block, Folded, Pooling, VitSpec};
use crate::backbone::Backbone;
use crate::ops::{Layer, MAX_ELEMENTS, Ops};
use crate::{Outputs, Preprocessing, Uploaded};

pub struct TensorVit {
    ops: Arc<dyn Ops>,
    layers: Folded,
    dtype: DType,
}

impl TensorVit {
    pub fn new(folded: Folded, ops: Arc<dyn Ops>, dtype: DType) -> Result<Self> {
        let upload = |layer: Layer, dtype| {
            let [weight, bias] =
                layer.map(|tensor| tensor.to_dtype(dtype)?.contiguous()?.to_device(ops.device()));
            Ok([weight?, bias?])
        };
        let mut layers = folded.convert(|layer| upload(layer, dtype), |layer| upload(layer, DType::F32))?;
        layers.positions = layers.positions.to_device(ops.device())?;
        Ok(Self { ops, layers, dtype })
    }

    /// The last tokens are the sum of the two.
    fn through_blocks(&self, batch: &Tensor) -> Result<(Tensor, Tensor)> {
        let (ops, Folded { spec, embedding, positions, blocks, .. }) = (&*self.ops, &self.layers);
        let batch = batch.to_device(ops.device())?.contiguous()?;
        let mut branch =
            ops.linear(&ops.patches(&batch, spec.patch, spec.prefix_tokens, self.dtype)?, embedding)?;
        let mut x = positions.broadcast_as(branch.shape())?.force_contiguous()?;
        for block in blocks {
            (x, branch) = through_block(ops, spec, block, x, &branch)?;
        }
        Ok((x, branch))
    }

    /// The patches' last tokens after the norm, of shape (images, rows, columns, width).
    pub fn patch_features(&self, batch: &Tensor) -> Result<Tensor> {
        let (Folded { spec, size, last_norm, .. }, (x, branch)) = (&self.layers, self.through_blocks(batch)?);
        let ([columns, rows], (_, tokens)) =
            (size.map(|side| side / spec.patch), self.ops.add_norm(x, &branch, last_norm, spec.epsilon)?);
        Ok(tokens.narrow(1, spec.prefix_tokens, rows * columns)?.reshape(((), rows, columns, spec.width))?)
    }

    /// The features of the tokens `x + branch`.
    fn pool(&self, x: Tensor, branch: Tensor) -> Result<Tensor> {
        let Folded { spec, last_norm, norms_after_pooling, .. } = &self.layers;
        let read = if spec.pooling == Pooling::Class { 1 } else { x.dim(1)? };
        let tokens = (x.narrow(1, 0, read)? + branch.narrow(1, 0, read)?.to_dtype(DType::F32)?)?;
        let norm = |x: Tensor| {
            let x = x.force_contiguous()?;
            anyhow::Ok(self.ops.add_norm(x.zeros_like()?, &x, last_norm, spec.epsilon)?.1)
        };
        pool(spec, tokens, norm, *norms_after_pooling)
    }

    /// The tokens after the last block, in f32.
    pub fn tokens(&self, images: &Uploaded, preprocessing: &Preprocessing) -> Result<Tensor> {
        let (x, branch) =
            self.through_blocks(&self.ops.normalise(images.on_device()?, preprocessing.affine())?)?;
        Ok((x + branch.to_dtype(DType::F32)?)?)
    }
}

/// The tokens before and after it are each the sum of two.
pub fn through_block(
    ops: &dyn Ops,
    spec: &VitSpec,
    block: &Block,
    x: Tensor,
    branch: &Tensor,
) -> Result<(Tensor, Tensor)> {
    let (before, normed) = ops.add_norm(x, branch, &block.attention_norm, spec.epsilon)?;
    let mixed = ops.attention(&ops.linear(&normed, &block.qkv)?, spec.heads)?;
    let (after, normed) =
        ops.add_norm(before, &ops.linear(&mixed, &block.projection)?, &block.mlp_norm, spec.epsilon)?;
    Ok((after, ops.linear(&ops.gelu(ops.linear(&normed, &block.up)?)?, &block.down)?))
}

/// The features of the last tokens, of shape (images, 1, features).
pub fn pool(
    spec: &VitSpec,
    tokens: Tensor,
    norm: impl Fn(Tensor) -> Result<Tensor>,
    norms_after_pooling: bool,
) -> Result<Tensor> {
    let pool = |tokens: Tensor| {
        let class = || tokens.narrow(1, 0, 1);
        let mean =
            || tokens.narrow(1, spec.prefix_tokens, tokens.dim(1)? - spec.prefix_tokens)?.mean_keepdim(1);
        anyhow::Ok(match spec.pooling {
            Pooling::Class => class()?,
            Pooling::Mean => mean()?,
            Pooling::ClassAndMean => Tensor::cat(&[class()?, mean()?], 2)?,
        })
    };
    if norms_after_pooling { norm(pool(tokens)?) } else { pool(norm(tokens)?) }
}

impl Backbone for TensorVit {
    fn most_images(&self, _: &Preprocessing) -> usize {
        let (VitSpec { width, mlp_width, heads, patch, .. }, tokens) =
            (&self.layers.spec, self.layers.positions.dims()[0]);
        let widest_row = (3 * width).max(*mlp_width).max(heads * tokens).max(4 * patch * patch);
        (MAX_ELEMENTS / (tokens * widest_row)).max(1)
    }

    fn run_images(
        &self,
        images: &Uploaded,
        range: Range<usize>,
        preprocessing: &Preprocessing,
    ) -> Result<Outputs> {
        let bytes = images.on_device()?.narrow(0, range.start, range.len())?;
        self.run_normalised(&self.ops.normalise(&bytes, preprocessing.affine())?)
    }

    fn run_normalised(&self, batch: &Tensor) -> Result<Outputs> {
        let (x, branch) = self.through_blocks(batch)?;
        Ok(Outputs { features: self.pool(x, branch)?.flatten_all()?.to_vec1()?, logits: Vec::new() })
    }
}
