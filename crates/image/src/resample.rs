//! Resizing with Pillow's arithmetic: weights of 22 bits, and bytes between its two passes.

use std::f64::consts::PI;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Rgb;

const WEIGHT_BITS: u32 = 22;

/// Pillow's filters of these names. All but `Nearest` widen when they shrink, against aliasing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
    Lanczos,
}

impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Nearest => 0.5,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, offset: f64) -> f64 {
        let x = offset.abs();
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (x * PI).sin() / (x * PI) };
        match self {
            _ if x >= self.radius() => 0.0,
            Self::Nearest => 1.0,
            Self::Bilinear => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }

    /// For each of `resized` positions in `kept`: the first of `source` that it reads, and weights that sum to 1.
    pub fn taps(self, source: usize, resized: usize, kept: Range<usize>) -> Vec<(usize, Vec<f64>)> {
        let scale = source as f64 / resized as f64;
        if self == Self::Nearest {
            // Pillow adds up its steps, and their rounding decides the ties.
            let centres = std::iter::successors(Some(scale * 0.5), |centre| Some(centre + scale));
            let tap = |centre: f64| ((centre as usize).min(source - 1), vec![1.0]);
            return centres.skip(kept.start).take(kept.len()).map(tap).collect();
        }
        let (radius, narrowing) = (self.radius() * scale.max(1.0), scale.max(1.0).recip());
        let taps_of = |position: usize| {
            let centre = (position as f64 + 0.5) * scale;
            let read = (centre - radius + 0.5) as usize..source.min((centre + radius + 0.5) as usize);
            let weight = |at: usize| self.weight((at as f64 - centre + 0.5) * narrowing);
            let weights: Vec<f64> = read.clone().map(weight).collect();
            let total: f64 = weights.iter().sum();
            (read.start, weights.iter().map(|weight| weight / total).collect())
        };
        kept.map(taps_of).collect()
    }
}

/// One direction of a resize. Only the positions that are `kept` are computed.
pub struct Axis {
    pub source: usize,
    pub resized: usize,
    pub kept: Range<usize>,
}

impl Axis {
    fn is_unchanged(&self) -> bool {
        self.source == self.resized && self.kept.len() == self.source
    }
}

pub fn resample(image: Rgb, across: &Axis, down: &Axis, filter: Filter) -> Rgb {
    // Blending whole rows fills vector registers, which repays turning the image twice.
    let horizontally = |image: Rgb| match across.is_unchanged() {
        true => image,
        false => transposed(&blend_rows(&transposed(&image), across, filter)),
    };
    let vertically = |image: Rgb| if down.is_unchanged() { image } else { blend_rows(&image, down, filter) };
    // Pillow 13's order, which shows in the rounding.
    let [narrower, shorter] = [across, down].map(|axis| axis.source as i64 - axis.resized as i64);
    if shorter > 0 && shorter > 2 * narrower {
        horizontally(vertically(image))
    } else {
        vertically(horizontally(image))
    }
}

fn blend_rows(image: &Rgb, axis: &Axis, filter: Filter) -> Rgb {
    let length = image.width * 3;
    let taps = filter.taps(axis.source, axis.resized, axis.kept.clone());
    let (mut pixels, mut sums) = (vec![0; taps.len() * length], vec![0i32; length]);
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for (blended, (first, weights)) in pixels.chunks_exact_mut(length).zip(&taps) {
                sums.fill(1 << (WEIGHT_BITS - 1));
                for (row, weight) in image.pixels[first * length..].chunks_exact(length).zip(weights) {
                    let weight = (weight * f64::from(1 << WEIGHT_BITS)).round() as i32;
                    for (sum, &byte) in sums.iter_mut().zip(row) {
                        *sum += weight * i32::from(byte);
                    }
                }
                for (byte, sum) in blended.iter_mut().zip(&sums) {
                    *byte = (sum >> WEIGHT_BITS).clamp(0, 255) as u8;
                }
            }
        },
    );
    Rgb { width: image.width, height: taps.len(), pixels }
}

fn transposed(&Rgb { width, height, ref pixels }: &Rgb) -> Rgb {
    let (source, _) = pixels.as_chunks::<3>();
    let mut turned = vec![[0; 3]; source.len()];
    for (x, column) in turned.chunks_exact_mut(height).enumerate() {
        for (pixel, row) in column.iter_mut().zip(source.chunks_exact(width)) {
            *pixel = row[x];
        }
    }
    Rgb { width: height, height: width, pixels: turned.into_flattened() }
}
