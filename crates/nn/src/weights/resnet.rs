//! The tensors of a ResNet, with the names of timm and torchvision.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::{Architecture, Tensors, Weights};
use crate::architecture::{self, Geometry, NORM_EPSILON, ResNetLayers, UnitSpec};

impl Weights {
    /// torchvision's initialisation, drawn from a seed.
    pub fn random(depth: usize, classes: usize, seed: u64) -> Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut tensors = BTreeMap::new();
        for spec in architecture::backbone(depth)?.units() {
            let Geometry { inputs, outputs, size, .. } = spec.geometry;
            let spread = (2.0 / (outputs * size * size) as f32).sqrt();
            let values =
                (0..spec.geometry.kernel_length()).map(|_| spread * rng.sample::<f32, _>(StandardNormal));
            let [kernel, norm @ ..] = spec.tensor_names();
            tensors.insert(
                kernel,
                Tensor::from_vec(values.collect(), (outputs, inputs, size, size), &Device::Cpu)?,
            );
            for (name, value) in norm.into_iter().zip([1.0f32, 0.0, 0.0, 1.0]) {
                tensors.insert(name, Tensor::from_vec(vec![value; outputs], outputs, &Device::Cpu)?);
            }
        }
        Self { architecture: Architecture::ResNet { depth }, tensors }.with_random_head(classes, rng.random())
    }

    /// A unit as one convolution, with the batch norm's running statistics folded in: an OIHW kernel and a bias.
    pub(crate) fn folded(&self, spec: &UnitSpec) -> Result<(Tensor, Tensor)> {
        let [kernel, gamma, beta, mean, variance] = spec.tensor_names().map(|name| self.require(&name));
        let scale = (gamma? / (variance? + NORM_EPSILON)?.sqrt()?)?;
        let bias = (beta? - (mean? * &scale)?)?;
        Ok((kernel?.broadcast_mul(&scale.reshape(((), 1, 1, 1))?)?, bias))
    }

    /// The architecture, once every tensor that it needs has proved usable.
    pub(crate) fn checked_backbone(&self) -> Result<ResNetLayers<UnitSpec>> {
        let Architecture::ResNet { depth } = self.architecture else {
            bail!("only a ResNet passes gradients, and this is {}", self.architecture)
        };
        let backbone = architecture::backbone(depth)?;
        let mut known = BTreeSet::new();
        for spec in backbone.units() {
            let Geometry { inputs, outputs, size, .. } = spec.geometry;
            let names = spec.tensor_names();
            let [kernel, norm @ .., variance] = &names;
            self.check_tensor(kernel, &[outputs, inputs, size, size])?;
            norm.iter().chain([variance]).try_for_each(|name| self.check_tensor(name, &[outputs]))?;
            ensure!(
                self.require(variance)?.min(0)?.to_scalar::<f32>()? >= 0.0,
                "tensor `{variance}` holds a negative variance"
            );
            known.extend(names);
            known.insert(format!("{}.num_batches_tracked", spec.norm));
        }
        self.check_head()?;
        // An SE-ResNet holds every tensor of ResNet-50, and would otherwise run as a wrong network.
        let in_backbone = |name: &str| {
            ["conv1.", "bn1.", "layer1.", "layer2.", "layer3.", "layer4."]
                .iter()
                .any(|part| name.starts_with(part))
        };
        if let Some(name) = self.tensors.keys().find(|name| in_backbone(name) && !known.contains(*name)) {
            bail!("tensor `{name}` is no part of ResNet-{depth}");
        }
        Ok(backbone)
    }
}

/// Goes by many names at once, so that one missing tensor is reported as missing and does not change the depth.
pub fn depth_of(tensors: &Tensors) -> usize {
    let has = |block: &str| tensors.keys().any(|name| name.starts_with(block));
    let has_bottlenecks = tensors.keys().any(|name| name.starts_with("layer") && name.contains(".conv3."));
    match has_bottlenecks {
        true if has("layer2.7.") => 152,
        true if has("layer3.22.") => 101,
        true => 50,
        false if has("layer3.2.") => 34,
        false => 18,
    }
}
