//! A transformer whose last blocks learn. Its patch embedding and positions stay as they are.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use candle_core::{DType, Device, Tensor, Var};

use super::folded::layer;
use super::inference::{pool, through_block};
use super::{Block, Folded, TensorVit, VitSpec};
use crate::backend::Implementation;
use crate::cpu::transformer::TunedVit;
use crate::cpu::{Engine, transformer_training};
use crate::ops::{Plain, TransformerOps};
use crate::{Architecture, Backend, Precision, Preprocessing, Trainable, Uploaded, Weights};

/// The frozen blocks, and what runs the others.
enum Runner {
    Cpu(TunedVit, Engine),
    /// candle's stock operations are the ones that record gradients.
    Ops(TensorVit, Plain, DType),
}

pub struct Transformer {
    spec: VitSpec,
    first_trained: usize,
    parameters: BTreeMap<String, Var>,
    /// Supplies the tensors that do not learn.
    source: Weights,
    backend: Backend,
    runner: Runner,
}

impl Transformer {
    /// Trains its own f32 copy of the blocks from `first` on, the last norm and the head.
    pub fn from_block(
        first: usize,
        weights: &Weights,
        preprocessing: &Preprocessing,
        backend: &Backend,
        precision: Precision,
    ) -> Result<Self> {
        let Architecture::Vit(spec) = weights.architecture() else {
            bail!("these weights are no transformer's")
        };
        ensure!(precision != Precision::F16, "gradients underflow in f16: use bf16 or f32");
        ensure!(weights.has_linear_head(), "gradients need a linear head");
        let size = [preprocessing.width, preprocessing.height];
        spec.check(weights)?;
        weights.check_input(size)?;
        backend.check_precision(precision)?;
        backend.bind_to_thread()?;
        let mut frozen = Folded::new(spec, weights, size)?;
        frozen.blocks.truncate(first);
        let runner = match &backend.implementation {
            Implementation::Cpu(instructions) => {
                Runner::Cpu(TunedVit::new(frozen, *instructions)?, Engine::new(*instructions)?)
            }
            Implementation::Ops(ops) => {
                let dtype = precision.dtype();
                Runner::Ops(
                    TensorVit::new(frozen, ops.clone(), dtype)?,
                    Plain(backend.device().clone()),
                    dtype,
                )
            }
        };
        let is_trained = |name: &&str| match block_of(name) {
            Some(block) => block >= first,
            None => ["norm.", "fc_norm.", "fc."].iter().any(|start| name.starts_with(start)),
        };
        let variable = |name: &str| {
            anyhow::Ok((
                name.to_owned(),
                Var::from_tensor(&weights.require(name)?.to_device(backend.device())?)?,
            ))
        };
        Ok(Self {
            spec: spec.clone(),
            first_trained: first,
            parameters: weights.names().filter(is_trained).map(variable).collect::<Result<_>>()?,
            source: weights.clone(),
            backend: backend.clone(),
            runner,
        })
    }

    fn parameter(&self, name: &str) -> Option<Tensor> {
        Some(self.parameters.get(name)?.as_tensor().clone())
    }
}

fn block_of(name: &str) -> Option<usize> {
    name.strip_prefix("blocks.")?.split('.').next()?.parse().ok()
}

impl Trainable for Transformer {
    fn backend(&self) -> &Backend {
        &self.backend
    }

    fn trained(&self) -> Range<usize> {
        self.first_trained..self.spec.blocks
    }

    fn through_frozen(&self, images: &Uploaded, preprocessing: &Preprocessing) -> Result<Tensor> {
        self.backend.bind_to_thread()?;
        match &self.runner {
            Runner::Cpu(frozen, _) => frozen.tokens(images.on_host()?, preprocessing),
            Runner::Ops(frozen, ..) => frozen.tokens(images, preprocessing),
        }
    }

    fn stage(&self, index: usize, x: &Tensor, _: bool) -> Result<Tensor> {
        let block = Block::new(&|name| self.parameter(name), index)?;
        match &self.runner {
            Runner::Cpu(_, engine) => transformer_training::block(engine, &self.spec, block, x),
            Runner::Ops(_, ops, dtype) => {
                let no_branch = Tensor::zeros(x.shape(), *dtype, x.device())?;
                let (x, branch) = through_block(ops, &self.spec, &block, x.clone(), &no_branch)?;
                Ok((x + branch.to_dtype(DType::F32)?)?)
            }
        }
    }

    fn pool(&self, x: &Tensor) -> Result<Tensor> {
        let (name, norms_after_pooling) = VitSpec::last_norm(&self.source);
        let (layer, epsilon) = (layer(&|name| self.parameter(name), name)?, self.spec.epsilon);
        let norm = |x: Tensor| match &self.runner {
            Runner::Cpu(_, engine) => transformer_training::norm(engine, &layer, epsilon, &x),
            Runner::Ops(_, ops, _) => Ok(ops.add_norm(x.zeros_like()?, &x, &layer, epsilon)?.1),
        };
        Ok(pool(&self.spec, x.clone(), norm, norms_after_pooling)?.squeeze(1)?.contiguous()?)
    }

    fn head(&self, features: &Tensor) -> Result<Tensor> {
        let [weight, bias] = layer(&|name| self.parameter(name), "fc")?;
        Ok(features.matmul(&weight.t()?)?.broadcast_add(&bias)?)
    }

    fn parameters(&self) -> Vec<(String, Var)> {
        self.parameters.clone().into_iter().collect()
    }

    fn statistics(&self) -> Vec<(String, Var)> {
        Vec::new()
    }

    fn stage_of(&self, name: &str) -> Option<usize> {
        block_of(name)
    }

    fn weights(&self) -> Result<Weights> {
        let mut weights = self.source.clone();
        for (name, value) in &self.parameters {
            weights.insert(name, value.as_detached_tensor().copy()?.to_device(&Device::Cpu)?);
        }
        Ok(weights)
    }
}

impl Drop for Transformer {
    fn drop(&mut self) {
        self.backend.bind_to_thread().ok();
    }
}
