//! The trainable network.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use candle_core::{DType, Device, Tensor, Var};
use endolake_image::Rgb;

use super::stages::Stages;
use super::unit::Unit;
use crate::architecture::ResNetLayers;
use crate::backend::{Implementation, Uploaded};
use crate::cpu::{self, Engine};
use crate::weights::{HEAD_BIAS, HEAD_WEIGHT};
use crate::{Backend, Precision, Preprocessing, STAGES, Trainable, Weights};

enum StageRunner {
    Cpu(Engine),
    Ops(Stages),
}

/// A ResNet that is differentiable in its parameters and its input. Activations are NHWC on every device.
pub struct ResNet {
    backbone: ResNetLayers<Unit>,
    head_weight: Tensor,
    head_bias: Tensor,
    /// Supplies the tensors that are no part of the network when it is exported.
    source: Weights,
    backend: Backend,
    runner: StageRunner,
    first_trained: usize,
}

impl ResNet {
    /// A network that trains its own f32 copy of the weights. Its activations have `precision`.
    pub fn new(weights: &Weights, backend: &Backend, precision: Precision) -> Result<Self> {
        Self::build(weights, backend, precision, Some(0))
    }

    /// As [`ResNet::new`], but the stages before `first` stay as they are.
    pub fn from_stage(
        first: usize,
        weights: &Weights,
        backend: &Backend,
        precision: Precision,
    ) -> Result<Self> {
        Self::build(weights, backend, precision, Some(first))
    }

    /// A network with no parameters, so that the gradient of its input costs no weight gradients.
    pub fn frozen(weights: &Weights, backend: &Backend, precision: Precision) -> Result<Self> {
        Self::build(weights, backend, precision, None)
    }

    fn build(
        weights: &Weights,
        backend: &Backend,
        precision: Precision,
        first_trained: Option<usize>,
    ) -> Result<Self> {
        ensure!(precision != Precision::F16, "gradients underflow in f16: use bf16 or f32");
        backend.check_precision(precision)?;
        backend.bind_to_thread()?;
        let device = backend.device();
        let variable = |tensor: &Tensor| anyhow::Ok(Var::from_tensor(&tensor.to_device(device)?)?);
        let parameter = |tensor: &Tensor, stage: usize| {
            let is_trained = first_trained.is_some_and(|first| stage >= first);
            anyhow::Ok(if is_trained { variable(tensor)?.into_inner() } else { tensor.to_device(device)? })
        };
        let specs = weights.checked_backbone()?;
        ensure!(weights.has_linear_head(), "gradients need a ResNet with a linear head");
        let backbone = specs.try_map(|spec| {
            let [kernel, gamma, beta, mean, variance] =
                spec.tensor_names().map(|name| weights.require(&name));
            let stage = stage_of(&spec.conv).unwrap_or_default();
            Ok(Unit {
                spec: spec.clone(),
                kernel: parameter(&cpu::outputs_last(kernel?)?, stage)?,
                gamma: parameter(gamma?, stage)?,
                beta: parameter(beta?, stage)?,
                mean: variable(mean?)?,
                variance: variable(variance?)?,
            })
        })?;
        Ok(Self {
            backbone,
            head_weight: parameter(weights.require(HEAD_WEIGHT)?, STAGES)?,
            head_bias: parameter(weights.require(HEAD_BIAS)?, STAGES)?,
            first_trained: first_trained.unwrap_or(0),
            source: weights.clone(),
            backend: backend.clone(),
            runner: match &backend.implementation {
                Implementation::Cpu(instructions) => StageRunner::Cpu(Engine::new(*instructions)?),
                Implementation::Ops(ops) => {
                    StageRunner::Ops(Stages { ops: ops.clone(), dtype: precision.dtype() })
                }
            },
        })
    }

    pub fn device(&self) -> &Device {
        self.head_weight.device()
    }

    /// Images that already have the network's size, as a normalised batch.
    pub fn input(&self, images: &[Rgb], preprocessing: &Preprocessing) -> Result<Tensor> {
        self.normalise(&self.backend.upload(images.to_vec(), preprocessing)?, preprocessing)
    }

    pub(crate) fn normalise(&self, images: &Uploaded, preprocessing: &Preprocessing) -> Result<Tensor> {
        self.backend.bind_to_thread()?;
        match &self.runner {
            StageRunner::Cpu(_) => preprocessing.on_host(images.on_host()?),
            StageRunner::Ops(stages) => stages.ops.normalise(images.on_device()?, preprocessing.affine()),
        }
    }
}

impl Trainable for ResNet {
    fn backend(&self) -> &Backend {
        &self.backend
    }

    fn trained(&self) -> Range<usize> {
        self.first_trained..STAGES
    }

    fn through_frozen(&self, images: &Uploaded, preprocessing: &Preprocessing) -> Result<Tensor> {
        (0..self.first_trained)
            .try_fold(self.normalise(images, preprocessing)?, |x, index| self.stage(index, &x, false))
    }

    /// It takes f32 or the network's precision, and gives the network's precision.
    fn stage(&self, index: usize, x: &Tensor, train: bool) -> Result<Tensor> {
        let (first, stride) = match index {
            0 => (&self.backbone.stem, 2),
            1..STAGES => (&self.backbone.layers[index - 1][0].inner[0], if index == 1 { 1 } else { 2 }),
            _ => bail!("there is no stage {index}: a ResNet has stages 0 to {}", STAGES - 1),
        };
        let inputs = first.spec.geometry.inputs;
        let is_own_type = matches!(&self.runner, StageRunner::Ops(stages) if stages.dtype == x.dtype());
        ensure!(
            (x.dtype() == DType::F32 || is_own_type)
                && x.rank() == 4
                && x.dims()[3] == inputs
                && x.elem_count() > 0,
            "stage {index} takes f32 of shape (images, height, width, {inputs}), not {:?} of shape {:?}",
            x.dtype(),
            x.dims()
        );
        ensure!(
            x.device().same_device(self.device()),
            "the input of stage {index} is not on the network's device"
        );
        let (images, height, width, _) = x.dims4()?;
        ensure!(
            !train || images * height.div_ceil(stride) * width.div_ceil(stride) > 1,
            "batch norm cannot train on one value a channel: use a batch of two or more, or larger images"
        );
        match (&self.runner, index) {
            (StageRunner::Cpu(engine), 0) => cpu::in_pool(|| cpu::stages::stem(engine, first, x, train)),
            (StageRunner::Cpu(engine), _) => {
                cpu::in_pool(|| cpu::stages::layer(engine, &self.backbone.layers[index - 1], x, train))
            }
            (StageRunner::Ops(stages), 0) => stages.stem(first, x, train),
            (StageRunner::Ops(stages), _) => stages.layer(&self.backbone.layers[index - 1], x, train),
        }
    }

    fn pool(&self, x: &Tensor) -> Result<Tensor> {
        match &self.runner {
            StageRunner::Cpu(_) => Ok(x.mean((1, 2))?),
            StageRunner::Ops(stages) => stages.pool(x),
        }
    }

    fn head(&self, features: &Tensor) -> Result<Tensor> {
        Ok(features.matmul(&self.head_weight.t()?)?.broadcast_add(&self.head_bias)?)
    }

    /// In PyTorch's order. Convolution kernels are (height, width, inputs, outputs).
    fn parameters(&self) -> Vec<(String, Var)> {
        let units = self
            .backbone
            .units()
            .flat_map(|unit| unit.spec.tensor_names().into_iter().zip(unit.parameters()));
        units
            .chain([(HEAD_WEIGHT.to_owned(), &self.head_weight), (HEAD_BIAS.to_owned(), &self.head_bias)])
            .filter(|(_, tensor)| tensor.is_variable())
            .filter_map(|(name, tensor)| Some((name, Var::from_tensor(tensor).ok()?)))
            .collect()
    }

    fn statistics(&self) -> Vec<(String, Var)> {
        let named = |unit: &Unit| {
            let [.., mean, variance] = unit.spec.tensor_names();
            [(mean, unit.mean.clone()), (variance, unit.variance.clone())]
        };
        self.backbone.units().filter(|unit| unit.kernel.is_variable()).flat_map(named).collect()
    }

    fn stage_of(&self, name: &str) -> Option<usize> {
        stage_of(name)
    }

    fn weights(&self) -> Result<Weights> {
        let mut weights = self.source.clone();
        let mut export = |name: &str, tensor: &Tensor| {
            weights.insert(name, tensor.detach().force_contiguous()?.to_device(&Device::Cpu)?);
            anyhow::Ok(())
        };
        for unit in self.backbone.units() {
            let kernel = unit.kernel.permute((3, 2, 0, 1))?;
            let tensors =
                [&kernel, &unit.gamma, &unit.beta, unit.mean.as_tensor(), unit.variance.as_tensor()];
            unit.spec
                .tensor_names()
                .iter()
                .zip(tensors)
                .try_for_each(|(name, tensor)| export(name, tensor))?;
        }
        export(HEAD_WEIGHT, &self.head_weight)?;
        export(HEAD_BIAS, &self.head_bias)?;
        Ok(weights)
    }
}

fn stage_of(name: &str) -> Option<usize> {
    match name.split('.').next()? {
        "conv1" | "bn1" => Some(0),
        layer => layer.strip_prefix("layer")?.parse().ok(),
    }
}

impl Drop for ResNet {
    fn drop(&mut self) {
        self.backend.bind_to_thread().ok();
    }
}
