//! The tensors of a transformer, with the names of timm.

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::head::{HEAD_BIAS, HEAD_WEIGHT, HIDDEN};
use super::{Architecture, Tensors, Weights};
use crate::vit::{Pooling, VitSpec};

/// A tensor's name and shape, and whether a network may do without it.
type Expected = (String, Vec<usize>, bool);

impl VitSpec {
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
    pub(crate) fn last_norm(weights: &Weights) -> (&'static str, bool) {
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
        let weights = Weights { architecture: Architecture::Vit(self.clone()), tensors };
        self.check(&weights).map(|()| weights)
    }
}
