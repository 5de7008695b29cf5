//! ResNet behind the traits that the rest of endolake knows.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;
use endolake_image::Rgb;

use super::{ResNet, inference};
use crate::backbone::{Backbone, Staged, Trainable};
use crate::backend::Implementation;
use crate::ops::{MAX_ELEMENTS, folded_shape};
use crate::preprocessing::ALREADY_NORMALISED;
use crate::{Backend, Outputs, Precision, Preprocessing, Uploaded, Weights, cpu};

pub fn load(
    weights: &Weights,
    preprocessing: &Preprocessing,
    backend: &Backend,
    precision: Precision,
) -> Result<Box<dyn Backbone>> {
    Ok(match &backend.implementation {
        Implementation::Cpu(instructions) => {
            Box::new(cpu::inference::TunedResNet::new(weights, preprocessing, *instructions)?)
        }
        Implementation::Ops(ops) => {
            Box::new(inference::TensorResNet::new(weights, ops.clone(), precision.dtype())?)
        }
    })
}

impl Backbone for inference::TensorResNet {
    fn most_images(&self, preprocessing: &Preprocessing) -> usize {
        indexable_batch(preprocessing)
    }

    fn run_images(
        &self,
        images: &Uploaded,
        range: Range<usize>,
        preprocessing: &Preprocessing,
    ) -> Result<Outputs> {
        self.run(&images.on_device()?.narrow(0, range.start, range.len())?, preprocessing.affine())
    }

    fn run_normalised(&self, batch: &Tensor) -> Result<Outputs> {
        self.run(batch, ALREADY_NORMALISED)
    }
}

impl Staged for ResNet {
    fn input(&self, images: &[Rgb], preprocessing: &Preprocessing) -> Result<Tensor> {
        ResNet::input(self, images, preprocessing)
    }

    fn run_stage(&self, index: usize, input: &Tensor) -> Result<Tensor> {
        self.stage(index, input, false)
    }

    fn pool(&self, output: &Tensor) -> Result<Tensor> {
        Trainable::pool(self, output)
    }
}

/// The most images whose activations can all be indexed. None is larger than 64 channels of the folded image.
fn indexable_batch(&Preprocessing { width, height, .. }: &Preprocessing) -> usize {
    let [_, rows, columns, _] = folded_shape(1, height, width);
    (MAX_ELEMENTS / (rows * columns * 64)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_large_images_is_split_before_an_index_overflows() {
        // The stem gives 512 × 512 × 64 = 2²⁴ values an image, so 128 images would reach 2³¹.
        let size = Preprocessing { width: 1024, height: 1024, ..Preprocessing::default() };
        assert!((120..128).contains(&indexable_batch(&size)));
    }
}
