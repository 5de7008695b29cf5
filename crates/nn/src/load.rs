//! Builds the network that some weights are for.

use anyhow::Result;

use crate::backbone::{Backbone, Staged};
use crate::{Architecture, Backend, Precision, Preprocessing, ResNet, Weights, onnx, resnet, vit};

pub(crate) fn load(
    weights: &Weights,
    preprocessing: &Preprocessing,
    backend: &Backend,
    precision: Precision,
) -> Result<Box<dyn Backbone>> {
    match weights.architecture() {
        Architecture::ResNet { .. } if weights.has_linear_head() => {
            resnet::backbone::load(weights, preprocessing, backend, precision)
        }
        Architecture::ResNet { .. } => load(&weights.with_blank_head()?, preprocessing, backend, precision),
        Architecture::Vit(spec) => vit::load(spec, weights, preprocessing, backend, precision),
        Architecture::Onnx(spec) => {
            Ok(Box::new(onnx::OnnxBackbone::new(spec, weights, preprocessing, backend)?))
        }
    }
}

/// The same in stages, and in f32: a detector's nudge is smaller than the spacing of half-precision numbers.
pub fn load_staged(weights: &Weights, backend: &Backend) -> Result<Box<dyn Staged>> {
    Ok(Box::new(ResNet::frozen(weights, backend, Precision::F32)?))
}
