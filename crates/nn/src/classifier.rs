//! Inference.

use std::fmt;
use std::ops::Range;

use anyhow::{Error, Result, ensure};
use candle_core::{DType, Device, Tensor};

use crate::backend::Implementation;
use crate::image::Rgb;
use crate::ops::{MAX_ELEMENTS, folded_shape};
use crate::preprocessing::ALREADY_NORMALISED;
use crate::{Backend, Precision, Preprocessing, Uploaded, Weights, cpu, resnet};

/// What a batch gives, a row an image.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Outputs {
    pub features: Vec<f32>,
    pub logits: Vec<f32>,
}

/// The error of a network whose output holds NaN or infinity.
#[derive(Debug)]
pub(crate) struct NotFinite(Precision);

impl fmt::Display for NotFinite {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let advice =
            if self.0 == Precision::F16 { "try bf16 or f32" } else { "check its weights and preprocessing" };
        write!(out, "the network gave NaN or infinity in {}: {advice}", self.0)
    }
}

impl std::error::Error for NotFinite {}

enum Network {
    Cpu(Box<cpu::inference::Network>),
    Ops(resnet::inference::Network),
}

/// A ResNet prepared for inference at one input size.
pub struct Classifier {
    network: Network,
    backend: Backend,
    preprocessing: Preprocessing,
    precision: Precision,
    /// The most images that go through the network at once. It falls when a device runs out of memory.
    batch_limit: usize,
}

impl Classifier {
    pub fn new(
        weights: &Weights,
        preprocessing: &Preprocessing,
        backend: &Backend,
        precision: Precision,
    ) -> Result<Self> {
        preprocessing.check()?;
        backend.check_precision(precision)?;
        backend.bind_to_thread()?;
        let (network, batch_limit) = match &backend.implementation {
            Implementation::Cpu(instructions) => {
                let network = cpu::inference::Network::new(weights, preprocessing, *instructions)?;
                let limit = network.batch_limit();
                (Network::Cpu(Box::new(network)), limit)
            }
            Implementation::Ops(ops) => {
                let network = resnet::inference::Network::new(weights, ops.clone(), precision.dtype())?;
                (Network::Ops(network), indexable_batch(preprocessing))
            }
        };
        let (backend, preprocessing) = (backend.clone(), preprocessing.clone());
        Ok(Self { network, backend, preprocessing, precision, batch_limit })
    }

    /// Runs any number of images that already have the network's size, on rayon's current pool.
    pub fn run(&mut self, images: &[Rgb]) -> Result<Outputs> {
        if images.is_empty() {
            return Ok(Outputs::default());
        }
        self.run_uploaded(&self.backend.upload(images.to_vec(), &self.preprocessing)?)
    }

    /// Runs a batch from [`Backend::upload`], which another thread may have made while the last one ran.
    pub fn run_uploaded(&mut self, images: &Uploaded) -> Result<Outputs> {
        self.backend.bind_to_thread()?;
        let Self { network, preprocessing, batch_limit, .. } = self;
        let [count, height, width] = images.shape();
        preprocessing.check_size(width, height)?;
        let outputs = in_batches(count, batch_limit, |range| match network {
            Network::Cpu(network) => {
                let images = &images.on_host()?[range];
                Ok(network
                    .run(images.len(), &|index, values| preprocessing.normalise(&images[index], values)))
            }
            Network::Ops(network) => {
                network.run(&images.on_device()?.narrow(0, range.start, range.len())?, preprocessing.affine())
            }
        })?;
        self.finite(outputs)
    }

    /// Runs a batch that is already normalised: f32 of shape (images, height, width, 3).
    pub fn run_normalised(&mut self, batch: &Tensor) -> Result<Outputs> {
        self.backend.bind_to_thread()?;
        let Preprocessing { width, height, .. } = self.preprocessing;
        ensure!(
            batch.dtype() == DType::F32 && batch.dims().get(1..) == Some(&[height, width, 3]),
            "the network takes f32 of shape (images, {height}, {width}, 3), not {:?} of shape {:?}",
            batch.dtype(),
            batch.dims()
        );
        let outputs = in_batches(batch.dim(0)?, &mut self.batch_limit, |range| {
            let batch = batch.detach().narrow(0, range.start, range.len())?;
            match &self.network {
                Network::Cpu(network) => cpu::with_values(&batch.to_device(&Device::Cpu)?, |all| {
                    network.run(range.len(), &|index, values| {
                        values.copy_from_slice(&all[index * values.len()..][..values.len()]);
                    })
                }),
                Network::Ops(network) => network.run(&batch, ALREADY_NORMALISED),
            }
        })?;
        self.finite(outputs)
    }

    fn finite(&self, outputs: Outputs) -> Result<Outputs> {
        let values = outputs.features.iter().chain(&outputs.logits);
        ensure!(values.fold(true, |all, value| all & value.is_finite()), NotFinite(self.precision));
        Ok(outputs)
    }
}

impl Drop for Classifier {
    fn drop(&mut self) {
        self.backend.bind_to_thread().ok();
    }
}

/// The most images whose activations can all be indexed. None is larger than 64 channels of the folded image.
fn indexable_batch(&Preprocessing { width, height, .. }: &Preprocessing) -> usize {
    let [_, rows, columns, _] = folded_shape(1, height, width);
    (MAX_ELEMENTS / (rows * columns * 64)).max(1)
}

/// Runs `count` images in batches of at most `limit`, which is halved for good whenever memory runs out.
fn in_batches(
    count: usize,
    limit: &mut usize,
    mut run: impl FnMut(Range<usize>) -> Result<Outputs>,
) -> Result<Outputs> {
    let mut outputs = Outputs::default();
    let mut done = 0;
    while done < count {
        // Equal batches, because a short last one would use the cores badly.
        let size = (count - done).div_ceil((count - done).div_ceil(*limit));
        match run(done..done + size) {
            Ok(batch) => {
                outputs.features.extend(batch.features);
                outputs.logits.extend(batch.logits);
                done += size;
            }
            Err(error) if !is_out_of_memory(&error) => return Err(error),
            Err(error) if size == 1 => {
                return Err(error.context("the device has too little memory for one image"));
            }
            Err(_) => *limit = size / 2,
        }
    }
    Ok(outputs)
}

/// candle boxes the errors of the CUDA driver, cuBLAS and cuDNN, so only their text tells them apart.
pub(crate) fn is_out_of_memory(error: &Error) -> bool {
    let text = format!("{error:#}");
    ["OUT_OF_MEMORY", "ALLOC_FAILED", "ALLOCATION_FAILED"].iter().any(|code| text.contains(code))
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    fn device_that_fits(capacity: usize) -> impl FnMut(Range<usize>) -> Result<Outputs> {
        move |range| {
            ensure!(range.len() <= capacity, "DriverError(CUDA_ERROR_OUT_OF_MEMORY, \"out of memory\")");
            Ok(Outputs { features: Vec::new(), logits: range.map(|index| index as f32).collect() })
        }
    }

    #[test]
    fn the_batch_halves_until_it_fits_and_every_image_runs_once() {
        let mut limit = 256;
        let outputs = in_batches(40, &mut limit, device_that_fits(7)).unwrap();
        assert_eq!(outputs.logits, (0..40).map(|index| index as f32).collect::<Vec<_>>());
        assert_eq!(limit, 5);
    }

    #[test]
    fn a_batch_of_large_images_is_split_before_an_index_overflows() {
        // The stem gives 512 × 512 × 64 = 2²⁴ values an image, so 128 images would reach 2³¹.
        let size = Preprocessing { width: 1024, height: 1024, ..Preprocessing::default() };
        assert!((120..128).contains(&indexable_batch(&size)));
    }

    #[test]
    fn other_errors_and_a_full_device_end_the_run() {
        let error = in_batches(4, &mut 4, device_that_fits(0)).unwrap_err();
        assert!(error.to_string().contains("too little memory"));
        let mut limit = 4;
        assert!(in_batches(4, &mut limit, |_| bail!("CUDA_ERROR_LAUNCH_FAILED")).is_err());
        assert_eq!(limit, 4);
    }
}
