//! Inference with batch norm folded away, in single or half precision.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

use crate::architecture::{Backbone, Geometry};
use crate::weights::{HEAD_BIAS, HEAD_WEIGHT};
use crate::{Outputs, Precision, Weights};

struct Folded {
    geometry: Geometry,
    kernel: Tensor,
    bias: Tensor,
}

impl Folded {
    fn apply(&self, x: &Tensor) -> candle_core::Result<Tensor> {
        x.conv2d(&self.kernel, self.geometry.padding(), self.geometry.stride, 1, 1)?.broadcast_add(&self.bias)
    }
}

pub struct Network {
    backbone: Backbone<Folded>,
    head_weight: Tensor,
    head_bias: Tensor,
}

impl Network {
    pub fn new(weights: &Weights, device: &Device, precision: Precision) -> Result<Self> {
        let dtype = match precision {
            Precision::F32 => DType::F32,
            Precision::F16 => DType::F16,
        };
        let backbone = weights.checked_backbone()?.try_map(|spec| {
            let (kernel, bias) = weights.folded(spec)?;
            Ok(Folded {
                geometry: spec.geometry,
                kernel: kernel.to_dtype(dtype)?.to_device(device)?,
                bias: bias.reshape((1, (), 1, 1))?.to_dtype(dtype)?.to_device(device)?,
            })
        })?;
        Ok(Self {
            backbone,
            head_weight: weights.require(HEAD_WEIGHT)?.to_device(device)?,
            head_bias: weights.require(HEAD_BIAS)?.to_device(device)?,
        })
    }

    pub fn device(&self) -> &Device {
        self.head_weight.device()
    }

    /// Runs a normalised NHWC batch. The pool and the head stay in f32 whatever the precision.
    pub fn run(&self, batch: &Tensor) -> Result<Outputs> {
        let stem = &self.backbone.stem;
        let x = batch.to_dtype(stem.kernel.dtype())?.permute((0, 3, 1, 2))?.contiguous()?;
        // After a ReLU nothing is below zero, so zeros can pad the max-pool.
        let x = stem.apply(&x)?.relu()?.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?;
        let mut x = x.max_pool2d_with_stride(3, 2)?;
        for block in self.backbone.layers.iter().flatten() {
            let inner = block.inner.iter().try_fold(x.clone(), |x, unit| unit.apply(&x)?.relu())?;
            if let Some(unit) = &block.shortcut {
                x = unit.apply(&x)?;
            }
            x = (block.last.apply(&inner)? + x)?.relu()?;
        }
        let features = x.to_dtype(DType::F32)?.mean((2, 3))?;
        let logits = features.matmul(&self.head_weight.t()?)?.broadcast_add(&self.head_bias)?;
        Ok(Outputs { features: features.flatten_all()?.to_vec1()?, logits: logits.flatten_all()?.to_vec1()? })
    }
}
