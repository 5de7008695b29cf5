//! Makes a trainer's batches, on any thread, so that the next is ready when a step ends.

use anyhow::{Result, ensure};
use endolake_image::Rgb;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::Augment;
use crate::{Backend, Preprocessing, Uploaded};

/// Each step has a random stream of its own, so a checkpoint needs no generator state.
pub(super) fn stream(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}

/// The images of one step, augmented and on the device.
pub struct Batch {
    pub(super) step: u64,
    pub(super) images: Uploaded,
    pub(super) labels: Vec<u32>,
    /// The step's stream, after the draws of augmentation.
    pub(super) rng: ChaCha8Rng,
    pub(super) frames: Option<Vec<usize>>,
}

impl Batch {
    /// Numbers each image, so that without augmentation the frozen layers need to see it only once.
    pub fn of_frames(self, frames: &[usize]) -> Self {
        Self { frames: Some(frames.to_vec()), ..self }
    }
}

/// From [`Trainer::loader`](super::Trainer::loader). Its batches must be learnt in the order in which they are made.
pub struct Loader {
    pub(super) backend: Backend,
    pub(super) preprocessing: Preprocessing,
    pub(super) classes: usize,
    pub(super) augment: Option<Augment>,
    pub(super) seed: u64,
    pub(super) next_step: u64,
}

impl Loader {
    /// Takes two or more images at the network's size, and their class indices.
    pub fn load(&mut self, mut images: Vec<Rgb>, labels: Vec<u32>) -> Result<Batch> {
        let (classes, count, step) = (self.classes, images.len(), self.next_step);
        ensure!(count >= 2, "batch norm cannot train on a batch of {count}");
        ensure!(labels.len() == count, "there are {} labels for {count} images", labels.len());
        ensure!(
            labels.iter().all(|&label| (label as usize) < classes),
            "a label is not one of the {classes} classes"
        );
        self.preprocessing.check_images(&images)?;
        // Stream 0 is the one that random weights are drawn from.
        let mut rng = stream(self.seed, step + 1);
        if let Some(augment) = self.augment {
            images = augment.apply(&images, &mut rng);
        }
        let images = self.backend.upload(images, &self.preprocessing)?;
        self.next_step += 1;
        Ok(Batch { step, images, labels, rng, frames: None })
    }
}
