//! Inference over [`Ops`], with batch norm folded away.

use std::sync::Arc;

use anyhow::Result;
use candle_core::{DType, Tensor};

use super::kernel::Kernel;
use crate::architecture::{Block, UnitSpec};
use crate::ops::{Affine, Ops};
use crate::weights::{HEAD_BIAS, HEAD_WEIGHT};
use crate::{Outputs, Weights, cpu};

struct Folded {
    kernel: Kernel,
    bias: Tensor,
}

impl Folded {
    fn apply(&self, ops: &dyn Ops, x: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let Self { kernel, bias } = self;
        match ops.convolve_bias_relu(kernel.shapes(x)?, [x, &kernel.tensor, bias], residual)? {
            Some(y) => Ok(y),
            None => ops.bias_relu(kernel.convolve(ops, x)?, bias, residual),
        }
    }
}

pub struct TensorResNet {
    ops: Arc<dyn Ops>,
    stem: Folded,
    blocks: Vec<Block<Folded>>,
    head_weight: Tensor,
    head_bias: Tensor,
}

impl TensorResNet {
    pub fn new(weights: &Weights, ops: Arc<dyn Ops>, dtype: DType) -> Result<Self> {
        let device = ops.device().clone();
        let fold = |spec: &UnitSpec| {
            let (kernel, bias) = weights.folded(spec)?;
            let master = cpu::outputs_last(&kernel)?.to_device(&device)?;
            Ok(Folded { kernel: Kernel::new(&*ops, &master, spec.geometry, dtype)?, bias })
        };
        let backbone = weights.checked_backbone()?.try_map(fold)?;
        let (mut stem, mut blocks) = (backbone.stem, Vec::from_iter(backbone.layers.into_iter().flatten()));
        for Block { last, shortcut, .. } in &mut blocks {
            // A shortcut has no ReLU, so its bias can join that of the unit to which it is added.
            if let Some(shortcut) = shortcut {
                last.bias = (&last.bias + &shortcut.bias)?;
            }
        }
        let units = blocks.iter_mut().flat_map(|block| block.inner.iter_mut().chain([&mut block.last]));
        for unit in units.chain([&mut stem]) {
            unit.bias = unit.bias.to_dtype(dtype)?.to_device(&device)?;
        }
        let [head_weight, head_bias] = [HEAD_WEIGHT, HEAD_BIAS].map(|name| weights.require(name));
        let (head_weight, head_bias) = (head_weight?.to_device(&device)?, head_bias?.to_device(&device)?);
        Ok(Self { ops, stem, blocks, head_weight, head_bias })
    }

    /// Runs NHWC images, as bytes or f32. The pool and the head stay in f32 whatever the precision.
    pub fn run(&self, images: &Tensor, affine: Affine) -> Result<Outputs> {
        let ops = &*self.ops;
        let mut x =
            ops.fold(&images.to_device(ops.device())?.contiguous()?, affine, self.stem.bias.dtype())?;
        x = self.stem.apply(ops, &x, None)?;
        x = ops.max_pool(&x, false)?.0;
        for block in &self.blocks {
            let inner = block.inner.iter().try_fold(x.clone(), |x, unit| unit.apply(ops, &x, None))?;
            if let Some(shortcut) = &block.shortcut {
                x = shortcut.kernel.convolve(ops, &x)?;
            }
            x = block.last.apply(ops, &inner, Some(&x))?;
        }
        let features = ops.mean_pool(&x)?;
        let logits = features.matmul(&self.head_weight.t()?)?.broadcast_add(&self.head_bias)?;
        Ok(Outputs { features: features.flatten_all()?.to_vec1()?, logits: logits.flatten_all()?.to_vec1()? })
    }
}
