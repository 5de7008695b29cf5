//! Inference.

use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};
use endolake_image::Rgb;

use crate::backbone::{Backbone, Outputs};
use crate::load::load;
use crate::out_of_memory::is_out_of_memory;
use crate::training::Readout;
use crate::{Backend, Precision, Preprocessing, Uploaded, Weights};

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

/// A network prepared for inference at one input size.
pub struct Classifier {
    network: Box<dyn Backbone>,
    /// For a head that the network does not compute itself.
    readout: Option<Readout>,
    has_head: bool,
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
        weights.check_input([preprocessing.width, preprocessing.height])?;
        backend.check_precision(precision)?;
        backend.bind_to_thread()?;
        let network = load(weights, preprocessing, backend, precision)?;
        let batch_limit = network.most_images(preprocessing);
        let (backend, preprocessing) = (backend.clone(), preprocessing.clone());
        let needs_readout =
            weights.classes() > 0 && !(weights.depth().is_some() && weights.has_linear_head());
        let readout = needs_readout.then(|| Readout::new(weights)).transpose()?;
        Ok(Self {
            network,
            readout,
            has_head: weights.classes() > 0,
            backend,
            preprocessing,
            precision,
            batch_limit,
        })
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
        let outputs = self.run_network(images)?;
        self.finish(outputs)
    }

    /// As [`Classifier::run_uploaded`], for a caller who needs no logits.
    pub fn features(&mut self, images: &Uploaded) -> Result<Vec<f32>> {
        let outputs = self.run_network(images)?;
        Ok(self.finite(outputs)?.features)
    }

    fn run_network(&mut self, images: &Uploaded) -> Result<Outputs> {
        self.backend.bind_to_thread()?;
        let Self { network, preprocessing, batch_limit, .. } = self;
        let [count, height, width] = images.shape();
        preprocessing.check_size(width, height)?;
        in_batches(count, batch_limit, |range| network.run_images(images, range, preprocessing))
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
            self.network.run_normalised(&batch.detach().narrow(0, range.start, range.len())?)
        })?;
        self.finish(outputs)
    }

    fn finish(&self, mut outputs: Outputs) -> Result<Outputs> {
        match &self.readout {
            Some(readout) => outputs.logits = readout.logits(&outputs.features)?,
            None if !self.has_head => outputs.logits.clear(),
            None => {}
        }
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
