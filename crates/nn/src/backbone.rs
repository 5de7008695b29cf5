//! The seam between a family of networks and all that uses one.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;
use endolake_image::Rgb;

use crate::{Backend, Outputs, Precision, Preprocessing, ResNet, Uploaded, Weights, resnet};

/// How many stages a [`Staged`] network has. In a ResNet: the stem with its max-pool, then `layer1` to `layer4`.
pub const STAGES: usize = 5;

/// Images in, features and logits out.
pub(crate) trait Backbone: Send + Sync {
    /// The largest batch that it may be given.
    fn most_images(&self, preprocessing: &Preprocessing) -> usize;
    fn run_images(
        &self,
        images: &Uploaded,
        range: Range<usize>,
        preprocessing: &Preprocessing,
    ) -> Result<Outputs>;
    /// `batch` is f32 of shape (images, height, width, 3).
    fn run_normalised(&self, batch: &Tensor) -> Result<Outputs>;
}

/// A frozen network that runs a stage at a time and passes gradients back to its input, for detectors that probe it.
pub trait Staged {
    /// The input of stage 0.
    fn input(&self, images: &[Rgb], preprocessing: &Preprocessing) -> Result<Tensor>;
    fn run_stage(&self, index: usize, input: &Tensor) -> Result<Tensor>;
    /// A stage's output as one row an image.
    fn pool(&self, output: &Tensor) -> Result<Tensor>;
}

/// The network that the weights are for.
pub(crate) fn load(
    weights: &Weights,
    preprocessing: &Preprocessing,
    backend: &Backend,
    precision: Precision,
) -> Result<Box<dyn Backbone>> {
    resnet::backbone::load(weights, preprocessing, backend, precision)
}

/// The same in stages, and in f32: a detector's nudge is smaller than the spacing of half-precision numbers.
pub fn load_staged(weights: &Weights, backend: &Backend) -> Result<Box<dyn Staged>> {
    Ok(Box::new(ResNet::frozen(weights, backend, Precision::F32)?))
}
