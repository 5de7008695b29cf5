//! The layers that turn features into logits: none, a linear one, or a hidden one with a ReLU and then that.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Weights;

pub const HEAD_WEIGHT: &str = "fc.weight";
pub const HEAD_BIAS: &str = "fc.bias";
pub const HIDDEN: [&str; 2] = ["fc_hidden.weight", "fc_hidden.bias"];

impl Weights {
    fn rows_of(&self, name: &str) -> Option<usize> {
        self.get(name)?.dims().first().copied()
    }

    /// The number of logits, which is 0 without a head.
    pub fn classes(&self) -> usize {
        self.rows_of(HEAD_WEIGHT).unwrap_or(0)
    }

    /// Whether the logits are a linear function of the backbone's features.
    pub fn has_linear_head(&self) -> bool {
        self.classes() > 0 && self.get(HIDDEN[0]).is_none()
    }

    /// The number of inputs of the last linear layer.
    pub fn head_width(&self) -> usize {
        self.rows_of(HIDDEN[0]).unwrap_or_else(|| self.feature_width())
    }

    /// The last linear layer: its weight, a row a class, and its bias.
    pub fn head(&self) -> Result<(Vec<f32>, Vec<f32>)> {
        Ok((self.require(HEAD_WEIGHT)?.flatten_all()?.to_vec1()?, self.require(HEAD_BIAS)?.to_vec1()?))
    }

    pub fn headless(&self) -> Self {
        let mut weights = self.clone();
        [HEAD_WEIGHT, HEAD_BIAS].iter().chain(&HIDDEN).for_each(|name| weights.remove(name));
        weights
    }

    /// The same weights with another last layer, laid out as [`Weights::head`] gives it.
    pub fn with_head(&self, weight: &[f32], bias: &[f32]) -> Result<Self> {
        let (classes, width) = (bias.len(), self.head_width());
        ensure!(
            weight.len() == classes * width,
            "a head of {classes} classes on {width} features needs {} weights, not {}",
            classes * width,
            weight.len()
        );
        let mut weights = self.clone();
        weights.insert(HEAD_WEIGHT, Tensor::from_slice(weight, (classes, width), &Device::Cpu)?);
        weights.insert(HEAD_BIAS, Tensor::from_slice(bias, classes, &Device::Cpu)?);
        weights.check_head()?;
        Ok(weights)
    }

    /// The same backbone under one logit that is always 0.
    pub fn with_blank_head(&self) -> Result<Self> {
        self.headless().with_head(&vec![0.0; self.feature_width()], &[0.0])
    }

    /// The same backbone under a new linear head, initialised as PyTorch's `Linear` is.
    pub fn with_random_head(&self, classes: usize, seed: u64) -> Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let bound = (self.feature_width() as f32).sqrt().recip();
        let mut draw = |count| (0..count).map(|_| rng.random_range(-bound..bound)).collect::<Vec<f32>>();
        self.headless().with_head(&draw(classes * self.feature_width()), &draw(classes))
    }

    pub(crate) fn check_head(&self) -> Result<()> {
        if self.get(HEAD_WEIGHT).or(self.get(HEAD_BIAS)).is_none() {
            return Ok(());
        }
        if self.get(HIDDEN[0]).is_some() {
            self.check_tensor(HIDDEN[0], &[self.head_width(), self.feature_width()])?;
            self.check_tensor(HIDDEN[1], &[self.head_width()])?;
        }
        self.check_tensor(HEAD_WEIGHT, &[self.classes(), self.head_width()])?;
        ensure!(self.classes() > 0, "tensor `{HEAD_WEIGHT}` has no classes");
        self.check_tensor(HEAD_BIAS, &[self.classes()])
    }
}
