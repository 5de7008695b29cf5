//! The networks and batches on which a backend is checked and timed.

use serde::Serialize;

use super::Backend;
use crate::vit::{Interpolation, VitSpec};
use crate::{Pooling, Preprocessing};

const TINY_TRANSFORMER: VitSpec = VitSpec {
    patch: 7,
    width: 128,
    mlp_width: 576,
    blocks: 2,
    heads: 2,
    prefix_tokens: 3,
    prefix_positions: 1,
    grid: [4, 4],
    epsilon: 1e-6,
    pooling: Pooling::ClassAndMean,
    interpolation: Interpolation::Bicubic,
};

const VIT_SMALL: VitSpec = VitSpec {
    patch: 14,
    width: 384,
    mlp_width: 1536,
    blocks: 12,
    heads: 6,
    grid: [16, 16],
    ..TINY_TRANSFORMER
};

/// cuDNN chooses a kernel for each shape, so a tiny batch does not vouch for a full one.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// Three images of odd sides, which take a moment.
    Tiny,
    /// The batches of real work, at 224×224.
    Full,
}

impl Size {
    pub(super) fn transformer(self) -> VitSpec {
        match self {
            Self::Tiny => TINY_TRANSFORMER,
            Self::Full => VIT_SMALL,
        }
    }

    pub(super) fn preprocessing(self) -> Preprocessing {
        match self {
            Self::Tiny => Preprocessing { width: 49, height: 38, ..Preprocessing::default() },
            Self::Full => Preprocessing::default(),
        }
    }

    pub(super) fn inference_batch(self, backend: &Backend) -> usize {
        match self {
            Self::Tiny => 3,
            Self::Full => backend.inference_batch(&self.preprocessing()),
        }
    }

    pub(super) fn training_batch(self, backend: &Backend) -> usize {
        match self {
            Self::Tiny => 3,
            Self::Full if backend.device().is_cpu() => 16,
            Self::Full => 128,
        }
    }

    /// The NHWC shape that a stage of ResNet-18 takes in training.
    pub(super) fn stage_input(self, stage: usize, images: usize) -> [usize; 4] {
        let (side, channels) = [(224, 3), (56, 64), (56, 64), (28, 128), (14, 256)][stage];
        match self {
            Self::Tiny => [images, 5, 8, channels],
            Self::Full => [images, side, side, channels],
        }
    }
}
