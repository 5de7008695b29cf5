//! Inference.

use std::ops::Range;

use anyhow::{Error, Result, ensure};
use candle_core::{DType, Device, Tensor};

use crate::image::Rgb;
use crate::{Precision, Preprocessing, Route, Weights, cpu, stock};

/// What a batch gives, a row an image.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Outputs {
    pub features: Vec<f32>,
    pub logits: Vec<f32>,
}

enum Network {
    Tuned(Box<cpu::inference::Network>),
    Stock(stock::inference::Network),
}

/// A ResNet prepared for inference at one input size.
pub struct Classifier {
    network: Network,
    preprocessing: Preprocessing,
    precision: Precision,
    /// The most images that go through the network at once. It falls when a device runs out of memory.
    batch_limit: usize,
}

impl Classifier {
    pub fn new(
        weights: &Weights,
        preprocessing: &Preprocessing,
        device: &Device,
        precision: Precision,
    ) -> Result<Self> {
        Self::with_route(weights, preprocessing, device, precision, Route::best(device))
    }

    /// As [`Classifier::new`], on a chosen route.
    pub fn with_route(
        weights: &Weights,
        preprocessing: &Preprocessing,
        device: &Device,
        precision: Precision,
        route: Route,
    ) -> Result<Self> {
        preprocessing.check()?;
        route.check(device)?;
        let (network, batch_limit) = match route {
            Route::Tuned(instructions) => {
                ensure!(
                    precision == Precision::F32,
                    "precision {precision} needs a GPU: on the CPU, use f32"
                );
                let network = cpu::inference::Network::new(weights, preprocessing, instructions)?;
                let limit = network.batch_limit();
                (Network::Tuned(Box::new(network)), limit)
            }
            Route::Stock => {
                (Network::Stock(stock::inference::Network::new(weights, device, precision)?), 256)
            }
        };
        Ok(Self { network, preprocessing: preprocessing.clone(), precision, batch_limit })
    }

    /// Runs any number of images that already have the network's size, on rayon's current pool.
    pub fn run(&mut self, images: &[Rgb]) -> Result<Outputs> {
        let Self { network, preprocessing, batch_limit, .. } = self;
        preprocessing.check_images(images)?;
        let outputs = in_batches(images.len(), batch_limit, |range| {
            let images = &images[range];
            match network {
                Network::Tuned(network) => Ok(network
                    .run(images.len(), &|index, values| preprocessing.normalise(&images[index], values))),
                Network::Stock(network) => network.run(&preprocessing.on_device(images, network.device())?),
            }
        })?;
        self.finite(outputs)
    }

    /// Runs a batch that is already normalised: f32 of shape (images, height, width, 3).
    pub fn run_normalised(&mut self, batch: &Tensor) -> Result<Outputs> {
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
                Network::Tuned(network) => cpu::with_values(&batch.to_device(&Device::Cpu)?, |all| {
                    network.run(range.len(), &|index, values| {
                        values.copy_from_slice(&all[index * values.len()..][..values.len()]);
                    })
                }),
                Network::Stock(network) => network.run(&batch.to_device(network.device())?),
            }
        })?;
        self.finite(outputs)
    }

    fn finite(&self, outputs: Outputs) -> Result<Outputs> {
        ensure!(
            outputs.logits.iter().all(|logit| logit.is_finite()),
            "the network gave NaN or infinity in {}: {}",
            self.precision,
            if self.precision == Precision::F16 { "try f32" } else { "check its weights and preprocessing" }
        );
        Ok(outputs)
    }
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
fn is_out_of_memory(error: &Error) -> bool {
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
    fn other_errors_and_a_full_device_end_the_run() {
        let error = in_batches(4, &mut 4, device_that_fits(0)).unwrap_err();
        assert!(error.to_string().contains("too little memory"));
        let mut limit = 4;
        assert!(in_batches(4, &mut limit, |_| bail!("CUDA_ERROR_LAUNCH_FAILED")).is_err());
        assert_eq!(limit, 4);
    }
}
