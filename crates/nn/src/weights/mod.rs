//! A ResNet's tensors by name: reading, checking, initialising and writing them.

mod pytorch;
mod safetensors;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub use self::safetensors::to_safetensors;
use crate::architecture::{self, Geometry, NORM_EPSILON, ResNetLayers, UnitSpec};

pub(crate) const HEAD_WEIGHT: &str = "fc.weight";
pub(crate) const HEAD_BIAS: &str = "fc.bias";

/// What `DataParallel`, `torch.compile` and training frameworks put before a tensor's name.
const WRAPPERS: [&str; 5] = ["state_dict.", "model_state_dict.", "model.", "module.", "_orig_mod."];

/// A checkpoint of ResNet-18, -34 or -50, with the names and layouts of timm and torchvision. Clones share their data.
#[derive(Clone, Debug)]
pub struct Weights {
    depth: usize,
    tensors: BTreeMap<String, Tensor>,
}

impl Weights {
    /// Reads safetensors or a PyTorch state dict, told apart by content. No code in a checkpoint is ever run.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let named = match bytes {
            [b'P', b'K', 3, 4, ..] => pytorch::read(bytes).context("cannot read the PyTorch checkpoint")?,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => candle_core::safetensors::load_buffer(bytes, &Device::Cpu)
                .context("cannot read the safetensors file")?
                .into_iter()
                .collect(),
            [0x80, 2, ..] => bail!(
                "this checkpoint has the format of PyTorch before 1.6: load it and `torch.save` it again"
            ),
            _ if bytes.starts_with(b"version https://git-lfs") => {
                bail!("this is a Git LFS pointer, not the weights: run `git lfs pull`")
            }
            _ => bail!("the weights are neither safetensors nor a PyTorch checkpoint"),
        };
        let mut tensors = BTreeMap::new();
        for (name, tensor) in named {
            let name = unwrapped(&name);
            let tensor = if tensor.dtype().is_float() { tensor.to_dtype(DType::F32)? } else { tensor };
            ensure!(
                tensors.insert(name.to_owned(), tensor).is_none(),
                "the checkpoint holds tensor `{name}` twice"
            );
        }
        let weights = Self { depth: depth_of(&tensors), tensors };
        weights.checked_backbone()?;
        Ok(weights)
    }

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
        Self { depth, tensors }.with_random_head(classes, rng.random())
    }

    /// The same tensors always give the same bytes.
    pub fn to_safetensors(&self) -> Result<Vec<u8>> {
        to_safetensors(self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)))
    }

    /// 18, 34 or 50.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The number of logits.
    pub fn classes(&self) -> usize {
        self.get(HEAD_WEIGHT).and_then(|weight| weight.dims().first().copied()).unwrap_or(0)
    }

    /// The number of pooled features.
    pub fn feature_width(&self) -> usize {
        architecture::feature_width(self.depth)
    }

    /// The linear head: its weight, a row a class, and its bias.
    pub fn head(&self) -> Result<(Vec<f32>, Vec<f32>)> {
        Ok((self.require(HEAD_WEIGHT)?.flatten_all()?.to_vec1()?, self.require(HEAD_BIAS)?.to_vec1()?))
    }

    /// The same backbone under another linear head, laid out as [`Weights::head`] gives it.
    pub fn with_head(&self, weight: &[f32], bias: &[f32]) -> Result<Self> {
        let (classes, width) = (bias.len(), self.feature_width());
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

    /// The same backbone under a new head, initialised as PyTorch's `Linear` is.
    pub fn with_random_head(&self, classes: usize, seed: u64) -> Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let bound = (self.feature_width() as f32).sqrt().recip();
        let mut draw = |count| (0..count).map(|_| rng.random_range(-bound..bound)).collect::<Vec<f32>>();
        self.with_head(&draw(classes * self.feature_width()), &draw(classes))
    }

    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(name)
    }

    /// Adds or replaces a tensor, which should be on the CPU. It is checked when a network is built.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        self.tensors.insert(name.into(), tensor.detach());
    }

    /// Drops a tensor, if it is there.
    pub fn remove(&mut self, name: &str) {
        self.tensors.remove(name);
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Tensor> {
        self.get(name).with_context(|| format!("the ResNet-{} weights lack the tensor `{name}`", self.depth))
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
        let backbone = architecture::backbone(self.depth)?;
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
        // ResNet-101 and SE-ResNet hold every tensor of ResNet-50, and would otherwise run as a wrong network.
        let in_backbone = |name: &str| {
            ["conv1.", "bn1.", "layer1.", "layer2.", "layer3.", "layer4."]
                .iter()
                .any(|part| name.starts_with(part))
        };
        if let Some(name) = self.tensors.keys().find(|name| in_backbone(name) && !known.contains(*name)) {
            bail!(
                "tensor `{name}` is no part of ResNet-{}: only plain ResNet-18, -34 and -50 are supported",
                self.depth
            );
        }
        Ok(backbone)
    }

    fn check_head(&self) -> Result<()> {
        self.check_tensor(HEAD_WEIGHT, &[self.classes(), self.feature_width()])?;
        ensure!(self.classes() > 0, "tensor `{HEAD_WEIGHT}` has no classes");
        self.check_tensor(HEAD_BIAS, &[self.classes()])
    }

    fn check_tensor(&self, name: &str, shape: &[usize]) -> Result<()> {
        let tensor = self.require(name)?;
        ensure!(
            tensor.dims() == shape,
            "tensor `{name}` has shape {:?}, but ResNet-{} needs {shape:?}",
            tensor.dims(),
            self.depth
        );
        ensure!(
            tensor.dtype() == DType::F32,
            "tensor `{name}` holds {:?}, not floating-point numbers",
            tensor.dtype()
        );
        ensure!(tensor.device().is_cpu(), "tensor `{name}` is not on the CPU");
        let finite = crate::cpu::with_values(tensor, |values| {
            values.iter().fold(true, |all, value| all & value.is_finite())
        })?;
        ensure!(finite, "tensor `{name}` holds NaN or infinity");
        Ok(())
    }
}

fn unwrapped(mut name: &str) -> &str {
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper)) {
        name = rest;
    }
    name
}

/// Goes by many names at once, so that one missing tensor is reported as missing and does not change the depth.
fn depth_of(tensors: &BTreeMap<String, Tensor>) -> usize {
    let any = |wanted: fn(&str) -> bool| tensors.keys().any(|name| wanted(name));
    if any(|name| name.starts_with("layer") && name.contains(".conv3.")) {
        50
    } else if any(|name| name.starts_with("layer3.2.")) {
        34
    } else {
        18
    }
}
