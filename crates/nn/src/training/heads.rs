//! The extra layers of ConfBranch and G-ODIN while they train.

use anyhow::{Context, Result};
use candle_core::{Device, Tensor, Var};
use rand::Rng;
use rand_distr::StandardNormal;

use super::HeadKind;
use super::readout::{CONFIDENCE, DIVISOR, DIVISOR_NORM, DIVISOR_STATISTICS, on_host, unit_rows};
use crate::Weights;
use crate::architecture::NORM_EPSILON;
use crate::ops::observe;

/// `weights` without the layers of ConfBranch or G-ODIN, which mean nothing beside a new head.
pub fn without_extra_layers(weights: &Weights) -> Weights {
    let mut weights = weights.clone();
    for name in [CONFIDENCE, DIVISOR, DIVISOR_NORM, DIVISOR_STATISTICS].as_flattened() {
        weights.remove(name);
    }
    weights
}

/// `weights` with fresh layers for `kind`, and without those of any earlier training.
pub fn with_fresh_layers(weights: &Weights, kind: HeadKind, rng: &mut impl Rng) -> Result<Weights> {
    let (mut weights, width, classes) =
        (without_extra_layers(weights), weights.feature_width(), weights.classes());
    let linear = match kind {
        HeadKind::Linear => return Ok(weights),
        HeadKind::ConfBranch => CONFIDENCE,
        HeadKind::GOdin => {
            let spread = (2.0 / width as f32).sqrt();
            let directions: Vec<f32> =
                (0..classes * width).map(|_| spread * rng.sample::<f32, _>(StandardNormal)).collect();
            weights = weights.with_head(&directions, &vec![0.0; classes])?;
            for (name, value) in
                [DIVISOR_NORM, DIVISOR_STATISTICS].as_flattened().iter().zip([1f32, 0.0, 0.0, 1.0])
            {
                weights.insert(*name, Tensor::new(&[value], &Device::Cpu)?);
            }
            DIVISOR
        }
    };
    let bound = (width as f32).sqrt().recip();
    let mut draw =
        |count| Tensor::from_iter((0..count).map(|_| rng.random_range(-bound..bound)), &Device::Cpu);
    weights.insert(linear[0], draw(width)?.unsqueeze(0)?);
    weights.insert(linear[1], draw(1)?);
    Ok(weights)
}

/// The extra tensors by name. There are none for a linear head.
pub struct ExtraLayers(Vec<(String, Var)>);

impl ExtraLayers {
    pub fn new(weights: &Weights, device: &Device) -> Result<Self> {
        let mut variables = Vec::new();
        for &name in [CONFIDENCE, DIVISOR, DIVISOR_NORM, DIVISOR_STATISTICS].as_flattened() {
            if let Some(tensor) = weights.get(name) {
                variables.push((name.to_owned(), Var::from_tensor(&tensor.to_device(device)?)?));
            }
        }
        Ok(Self(variables))
    }

    pub fn parameters(&self) -> impl Iterator<Item = (String, Var)> {
        self.0.iter().filter(|(name, _)| !DIVISOR_STATISTICS.contains(&name.as_str())).cloned()
    }

    pub fn statistics(&self) -> impl Iterator<Item = (String, Var)> {
        self.0.iter().filter(|(name, _)| DIVISOR_STATISTICS.contains(&name.as_str())).cloned()
    }

    pub fn export(&self, weights: &mut Weights) -> Result<()> {
        for (name, variable) in &self.0 {
            weights.insert(name, on_host(variable)?);
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Result<&Var> {
        let found = self.0.iter().find(|(own, _)| own == name);
        Ok(&found.with_context(|| format!("the weights lack the tensor `{name}`"))?.1)
    }

    fn linear(&self, [weight, bias]: [&str; 2], features: &Tensor) -> Result<Tensor> {
        Ok(features.matmul(&self.get(weight)?.t()?)?.broadcast_add(self.get(bias)?)?)
    }

    /// ConfBranch's confidence before its sigmoid.
    pub fn confidence(&self, features: &Tensor) -> Result<Tensor> {
        self.linear(CONFIDENCE, features)
    }

    /// G-ODIN's cosines over its divisor, in training mode.
    pub fn cosine_logits(&self, features: &Tensor, directions: &Tensor) -> Result<Tensor> {
        let cosines = unit_rows(features)?.matmul(&unit_rows(directions)?.t()?)?;
        let gate = self.linear(DIVISOR, features)?;
        let mean = gate.mean(0)?;
        let centred = gate.broadcast_sub(&mean)?;
        let variance = centred.sqr()?.mean(0)?;
        let running = [self.get(DIVISOR_STATISTICS[0])?, self.get(DIVISOR_STATISTICS[1])?];
        observe(running, [&mean, &variance], features.dim(0)?)?;
        let scale = (self.get(DIVISOR_NORM[0])?.as_tensor() / (variance + NORM_EPSILON)?.sqrt()?)?;
        let gate = centred.broadcast_mul(&scale)?.broadcast_add(self.get(DIVISOR_NORM[1])?)?;
        // Dividing by sigmoid(x) is multiplying by 1 + exp(−x).
        Ok(cosines.broadcast_mul(&(gate.neg()?.exp()? + 1.0)?)?)
    }
}
