//! How an image of any size becomes a network's input: a resize, and perhaps a crop of its centre.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::resample::{Axis, resample};
use crate::{Filter, Rgb, check_size};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Framing {
    /// The width and height of the result.
    pub size: [usize; 2],
    pub filter: Filter,
    /// Without one, the whole image is resized to `size`.
    pub crop: Option<Crop>,
}

/// The image is resized first, and then its centre is kept.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Crop {
    pub resize: Resize,
    pub offset: CropOffset,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Resize {
    /// The other side keeps the proportions, rounded down.
    ShorterSide(usize),
    To([usize; 2]),
}

/// Where a crop starts when its margin is an odd number of pixels.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CropOffset {
    /// At the even one of the two, as in torchvision and timm.
    #[default]
    Round,
    /// At the lower one, as in transformers.
    Floor,
}

impl fmt::Display for CropOffset {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl Framing {
    pub fn whole(size: [usize; 2]) -> Self {
        Self { size, filter: Filter::Bilinear, crop: None }
    }

    pub fn check(&self) -> Result<()> {
        let [width, height] = self.size;
        check_size(width, height)?;
        if let Some(Crop { resize, .. }) = self.crop {
            let [least_width, least_height] = resize.of(1, 1);
            check_size(least_width, least_height)?;
            ensure!(
                least_width >= width && least_height >= height,
                "a crop of {width}×{height} does not fit a resize of {resize}"
            );
        }
        Ok(())
    }

    /// The same bytes as Pillow's `resize` and `crop` give.
    pub fn apply(&self, image: Rgb) -> Result<Rgb> {
        image.check()?;
        self.check()?;

        let [across, down] = self.axes([image.width, image.height]);
        Ok(resample(image, &across, &down, self.filter))
    }

    /// The left, top, right and bottom of what is kept of an image of this size, as shares of its sides.
    pub fn kept_part(&self, source: [usize; 2]) -> [f64; 4] {
        let [[left, right], [top, bottom]] = self
            .axes(source)
            .map(|axis| [axis.kept.start, axis.kept.end].map(|end| end as f64 / axis.resized as f64));
        [left, top, right, bottom]
    }

    fn axes(&self, source: [usize; 2]) -> [Axis; 2] {
        let resized = self.crop.map_or(self.size, |crop| crop.resize.of(source[0], source[1]));
        [0, 1].map(|index| {
            let margin = resized[index] - self.size[index];
            let first = match self.crop.map(|crop| crop.offset) {
                Some(CropOffset::Round) => (margin as f64 / 2.0).round_ties_even() as usize,
                Some(CropOffset::Floor) | None => margin / 2,
            };
            Axis { source: source[index], resized: resized[index], kept: first..first + self.size[index] }
        })
    }
}

/// Resizes the whole image, with [`Filter::Bilinear`].
pub fn resize(image: Rgb, width: usize, height: usize) -> Result<Rgb> {
    Framing::whole([width, height]).apply(image)
}

impl Resize {
    fn of(self, width: usize, height: usize) -> [usize; 2] {
        match self {
            Self::To(size) => size,
            Self::ShorterSide(side) => [width, height].map(|own| side * own / width.min(height)),
        }
    }
}

impl fmt::Display for Resize {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ShorterSide(side) => write!(out, "{side}"),
            Self::To([width, height]) => write!(out, "{width}x{height}"),
        }
    }
}
