//! From pixels to the numbers that a network takes.

use std::fmt;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use endolake_image::{Crop, Filter, Framing, Resize, Rgb};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ops::Affine;

pub(crate) const ALREADY_NORMALISED: Affine = [[1.0; 3], [0.0; 3]];

/// A network's input size, how an image gets it, and the mean and standard deviation of red, green and blue on a scale
/// of 0 to 1.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preprocessing {
    pub width: usize,
    pub height: usize,
    pub mean: [f32; 3],
    pub std: [f32; 3],
    pub filter: Filter,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crop: Option<Crop>,
}

impl fmt::Display for Preprocessing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { width, height, mean, std, filter, crop } = self;
        match crop.map(|crop| crop.resize) {
            None => write!(out, "the whole frame to {width}×{height}"),
            Some(Resize::ShorterSide(side)) => {
                write!(out, "the shorter side to {side}, its centre {width}×{height}")
            }
            Some(Resize::To([across, down])) => {
                write!(out, "the frame to {across}×{down}, its centre {width}×{height}")
            }
        }?;
        write!(out, ", {filter}, mean {mean:?}, std {std:?}")
    }
}

impl Default for Preprocessing {
    /// ImageNet's.
    fn default() -> Self {
        Self {
            width: 224,
            height: 224,
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
            filter: Filter::Bilinear,
            crop: None,
        }
    }
}

impl Preprocessing {
    pub fn framing(&self) -> Framing {
        Framing { size: [self.width, self.height], filter: self.filter, crop: self.crop }
    }

    /// Refuses settings that no network could use.
    pub fn check(&self) -> Result<()> {
        self.framing().check().context("the network's input size is unusable")?;
        ensure!(
            self.mean.iter().all(|mean| (0.0..=1.0).contains(mean)),
            "the preprocessing mean must be on a scale of 0 to 1, not {:?}",
            self.mean
        );
        ensure!(
            self.std.iter().all(|std| std.is_normal() && *std > 0.0),
            "the preprocessing std must be positive, not {:?}",
            self.std
        );
        Ok(())
    }

    pub(crate) fn check_images(&self, images: &[Rgb]) -> Result<()> {
        images
            .iter()
            .try_for_each(|image| image.check().and_then(|()| self.check_size(image.width, image.height)))
    }

    pub(crate) fn check_size(&self, width: usize, height: usize) -> Result<()> {
        ensure!(
            (width, height) == (self.width, self.height),
            "an image is {width}x{height}, but the network takes {}x{}",
            self.width,
            self.height
        );
        Ok(())
    }

    /// The scale and shift that take each channel's byte to its normalised value.
    pub(crate) fn affine(&self) -> Affine {
        let scale = self.std.map(|std| 1.0 / (255.0 * std));
        [scale, [0, 1, 2].map(|channel| -self.mean[channel] / self.std[channel])]
    }

    pub(crate) fn normalise(&self, image: &Rgb, values: &mut [f32]) {
        // Sixteen pixels at a time, so that the three-channel pattern fills whole vectors.
        const RUN: usize = 48;
        let [scale, shift] = self.affine();
        let scale: [f32; RUN] = std::array::from_fn(|index| scale[index % 3]);
        let shift: [f32; RUN] = std::array::from_fn(|index| shift[index % 3]);
        for (values, bytes) in values.chunks_mut(RUN).zip(image.pixels.chunks(RUN)) {
            for (((value, &byte), scale), shift) in values.iter_mut().zip(bytes).zip(&scale).zip(&shift) {
                *value = f32::from(byte) * scale + shift;
            }
        }
    }

    /// A normalised NHWC batch, computed on the CPU.
    pub(crate) fn on_host(&self, images: &[Rgb]) -> Result<Tensor> {
        let length = self.height * self.width * 3;
        let mut values = vec![0.0; images.len() * length];
        values.par_chunks_mut(length).zip(images).for_each(|(values, image)| self.normalise(image, values));
        Ok(Tensor::from_vec(values, (images.len(), self.height, self.width, 3), &Device::Cpu)?)
    }
}
