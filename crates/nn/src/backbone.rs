//! The seam between a family of networks and all that uses one.

use std::ops::Range;

use anyhow::Result;
use candle_core::{Device, Tensor, Var};
use endolake_image::Rgb;

use crate::{Backend, Preprocessing, Uploaded, Weights, cpu};

/// How many stages a [`Staged`] network has. In a ResNet: the stem with its max-pool, then `layer1` to `layer4`.
pub const STAGES: usize = 5;

/// What a batch gives, a row an image.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Outputs {
    pub features: Vec<f32>,
    pub logits: Vec<f32>,
}

/// Images in, and features out. Only a ResNet gives logits too.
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

/// Writes the normalised NHWC pixels of the image with the given index.
pub(crate) type Fill<'a> = dyn Fn(usize, &mut [f32]) + Sync + 'a;

/// A backbone that reads its images from the host's memory.
pub(crate) trait HostBackbone: Send + Sync {
    /// Enough images to keep every thread busy; more would only take memory.
    fn batch_limit(&self) -> usize;
    fn run(&self, images: usize, fill: &Fill) -> Result<Outputs>;
}

impl<B: HostBackbone> Backbone for B {
    fn most_images(&self, _: &Preprocessing) -> usize {
        self.batch_limit()
    }

    fn run_images(
        &self,
        images: &Uploaded,
        range: Range<usize>,
        preprocessing: &Preprocessing,
    ) -> Result<Outputs> {
        let images = &images.on_host()?[range];
        self.run(images.len(), &|index, values| preprocessing.normalise(&images[index], values))
    }

    fn run_normalised(&self, batch: &Tensor) -> Result<Outputs> {
        let count = batch.dim(0)?;
        cpu::with_values(&batch.to_device(&Device::Cpu)?, |all| {
            self.run(count, &|index, values| {
                values.copy_from_slice(&all[index * values.len()..][..values.len()])
            })
        })?
    }
}

/// A frozen network that runs a stage at a time and passes gradients back to its input, for detectors that probe it.
pub trait Staged {
    /// The input of stage 0.
    fn input(&self, images: &[Rgb], preprocessing: &Preprocessing) -> Result<Tensor>;
    fn run_stage(&self, index: usize, input: &Tensor) -> Result<Tensor>;
    /// A stage's output as one row an image.
    fn pool(&self, output: &Tensor) -> Result<Tensor>;
}

/// A network whose last stages learn. A transformer's stages are its blocks.
pub trait Trainable: Send + Sync {
    fn backend(&self) -> &Backend;
    /// The stages that learn.
    fn trained(&self) -> Range<usize>;
    /// The input of the first of those, with a first axis for the images.
    fn through_frozen(&self, images: &Uploaded, preprocessing: &Preprocessing) -> Result<Tensor>;
    /// With `train`, batch norm uses the batch's statistics and updates the running ones.
    fn stage(&self, index: usize, x: &Tensor, train: bool) -> Result<Tensor>;
    /// The last stage's output as f32 of shape (images, features).
    fn pool(&self, x: &Tensor) -> Result<Tensor>;
    /// The logits of pooled features.
    fn head(&self, features: &Tensor) -> Result<Tensor>;
    /// The tensors that gradients change, by their names in the weights.
    fn parameters(&self) -> Vec<(String, Var)>;
    /// The running statistics of the stages that learn.
    fn statistics(&self) -> Vec<(String, Var)>;
    /// The stage of a parameter, if it is not above the last.
    fn stage_of(&self, name: &str) -> Option<usize>;
    /// A copy of the present parameters and running statistics, in the usual layouts.
    fn weights(&self) -> Result<Weights>;

    /// Every stage that learns, then the pool.
    fn features(&self, x: &Tensor, train: bool) -> Result<Tensor> {
        self.pool(&self.trained().try_fold(x.clone(), |x, index| self.stage(index, &x, train))?)
    }
}
