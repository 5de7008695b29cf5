//! The shape of a transformer.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::positions::Interpolation;

/// Which of the last block's tokens become an image's features.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    Class,
    /// Of the patches.
    Mean,
    /// One after the other, as DINOv2's own classifiers take them.
    ClassAndMean,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct VitSpec {
    pub patch: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub blocks: usize,
    pub heads: usize,
    /// The class token and the registers, which stand before the patches.
    pub prefix_tokens: usize,
    /// How many of those have a row in `pos_embed`.
    pub prefix_positions: usize,
    /// The columns and rows of patches for which positions were learnt.
    pub grid: [usize; 2],
    pub epsilon: f32,
    pub pooling: Pooling,
    pub interpolation: Interpolation,
}

impl fmt::Display for VitSpec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = match (self.width, self.blocks) {
            (192, 12) => "Ti".to_owned(),
            (384, 12) => "S".to_owned(),
            (768, 12) => "B".to_owned(),
            (1024, 24) => "L".to_owned(),
            (1280, 32) => "H".to_owned(),
            (width, blocks) => format!("{width}×{blocks}"),
        };
        write!(out, "ViT-{size}/{}", self.patch)
    }
}

impl VitSpec {
    pub fn feature_width(&self) -> usize {
        if self.pooling == Pooling::ClassAndMean { 2 * self.width } else { self.width }
    }
}
