//! Vision transformers (Dosovitskiy et al., arXiv:2010.11929), with the layer scale and registers of DINOv2
//! (Oquab et al., arXiv:2304.07193; Darcet et al., arXiv:2309.16588). They infer, and do not train.

mod folded;
mod inference;
mod positions;

use std::fmt;

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use self::folded::{Block, Folded, Layer};
pub use self::positions::Interpolation;
use crate::backbone::Backbone;
use crate::backend::Implementation;
use crate::weights::{HEAD_BIAS, HEAD_WEIGHT, HIDDEN, Tensors};
use crate::{Architecture, Backend, Precision, Preprocessing, Weights, cpu};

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

/// A tensor's name and shape, and whether a network may do without it.
type Expected = (String, Vec<usize>, bool);

impl VitSpec {
    pub fn feature_width(&self) -> usize {
        if self.pooling == Pooling::ClassAndMean { 2 * self.width } else { self.width }
    }

    fn tensors(&self) -> Vec<Expected> {
        let Self { patch, width, mlp_width, prefix_tokens, prefix_positions, grid, .. } = *self;
        let layer = |name: &str, shape: &[usize], lacks_bias: bool| {
            [
                (format!("{name}.weight"), shape.to_vec(), false),
                (format!("{name}.bias"), vec![shape[0]], lacks_bias),
            ]
        };
        let mut all = vec![
            ("pos_embed".to_owned(), vec![1, prefix_positions + grid[0] * grid[1], width], false),
            ("cls_token".to_owned(), vec![1, 1, width], false),
            ("reg_token".to_owned(), vec![1, prefix_tokens.saturating_sub(1), width], prefix_tokens == 1),
        ];
        all.extend(layer("patch_embed.proj", &[width, 3, patch, patch], false));
        for block in (0..self.blocks).map(|index| format!("blocks.{index}")) {
            all.extend(layer(&format!("{block}.norm1"), &[width], false));
            all.extend(layer(&format!("{block}.attn.qkv"), &[3 * width, width], true));
            all.extend(layer(&format!("{block}.attn.proj"), &[width, width], false));
            all.extend(layer(&format!("{block}.norm2"), &[width], false));
            all.extend(layer(&format!("{block}.mlp.fc1"), &[mlp_width, width], false));
            all.extend(layer(&format!("{block}.mlp.fc2"), &[width, mlp_width], false));
            all.extend(["ls1", "ls2"].map(|scale| (format!("{block}.{scale}.gamma"), vec![width], true)));
        }
        all
    }

    /// The norm of the last tokens, and whether it comes after their pooling, as timm's `fc_norm` does.
    fn last_norm(weights: &Weights) -> (&'static str, bool) {
        if weights.get("fc_norm.weight").is_some() { ("fc_norm", true) } else { ("norm", false) }
    }

    /// Refuses a tensor that is missing or unusable, and any that would make this another network.
    pub(crate) fn check(&self, weights: &Weights) -> Result<()> {
        let Self { width, mlp_width, heads, .. } = *self;
        ensure!(
            [width, mlp_width].iter().all(|width| *width > 0 && width.is_multiple_of(64)),
            "widths of {width} and {mlp_width} are not multiples of 64"
        );
        ensure!(heads > 0 && width.is_multiple_of(heads), "{heads} heads do not divide a width of {width}");
        ensure!(
            self.patch > 0
                && !self.grid.contains(&0)
                && self.prefix_positions <= self.prefix_tokens
                && self.prefix_tokens > 0,
            "{self} has no patches, or no class token"
        );
        ensure!((1..=weights.names().count()).contains(&self.blocks), "{self} lacks blocks");
        let (norm, is_after_pooling) = Self::last_norm(weights);
        ensure!(
            !is_after_pooling || self.pooling != Pooling::ClassAndMean,
            "`fc_norm` goes with one pooled token, not two"
        );
        let mut expected = self.tensors();
        expected.extend(["weight", "bias"].map(|part| (format!("{norm}.{part}"), vec![width], false)));
        for (name, shape, is_optional) in &expected {
            if !is_optional || weights.get(name).is_some() {
                weights.check_tensor(name, shape)?;
            }
        }
        let is_known = |name: &str| {
            [HEAD_WEIGHT, HEAD_BIAS].contains(&name)
                || HIDDEN.contains(&name)
                || expected.iter().any(|(known, ..)| known == name)
        };
        match weights.names().find(|name| !is_known(name)) {
            Some(name) => bail!("tensor `{name}` is no part of {self}"),
            None => Ok(()),
        }
    }

    /// Seeded weights with every optional tensor, and no head.
    pub(crate) fn random(&self, seed: u64) -> Result<Weights> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let last_norm = ["norm.weight", "norm.bias"].map(|name| (name.to_owned(), vec![self.width], false));
        let mut tensors = Tensors::new();
        for (name, shape, _) in self.tensors().into_iter().chain(last_norm) {
            let range = match &shape[..] {
                [_] if name.ends_with("bias") => -0.2..0.2,
                [_] => 0.5..1.5,
                [1, ..] => -1.0..1.0,
                _ => {
                    let bound = 2.0 / (shape[1..].iter().product::<usize>() as f32).sqrt();
                    -bound..bound
                }
            };
            let values = (0..shape.iter().product()).map(|_| rng.random_range(range.clone())).collect();
            tensors.insert(name, Tensor::from_vec(values, shape, &Device::Cpu)?);
        }
        Weights::new(Architecture::Vit(self.clone()), tensors)
    }
}

pub fn load(
    spec: &VitSpec,
    weights: &Weights,
    preprocessing: &Preprocessing,
    backend: &Backend,
    precision: Precision,
) -> Result<Box<dyn Backbone>> {
    spec.check(weights)?;
    let folded = Folded::new(spec, weights, [preprocessing.width, preprocessing.height])?;
    Ok(match &backend.implementation {
        Implementation::Cpu(instructions) => Box::new(cpu::transformer::Network::new(folded, *instructions)?),
        Implementation::Ops(ops) => {
            Box::new(inference::Network::new(folded, ops.clone(), precision.dtype())?)
        }
    })
}
