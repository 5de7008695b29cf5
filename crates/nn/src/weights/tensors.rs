//! A network's tensors by name, and the architecture that they are for.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Tensor};
use serde::{Deserialize, Serialize};

use crate::onnx::OnnxSpec;
use crate::vit::VitSpec;

pub(crate) type Tensors = BTreeMap<String, Tensor>;

/// What turns an image into features.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
#[serde(tag = "family", rename_all = "lowercase")]
pub enum Architecture {
    ResNet { depth: usize },
    Vit(VitSpec),
    Onnx(OnnxSpec),
}

impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ResNet { depth } => write!(out, "ResNet-{depth}"),
            Self::Vit(spec) => spec.fmt(out),
            Self::Onnx(_) => out.write_str("ONNX"),
        }
    }
}

/// A backbone and perhaps a head, with the names and layouts of timm. Clones share their data.
#[derive(Clone, Debug)]
pub struct Weights {
    pub(super) architecture: Architecture,
    pub(super) tensors: Tensors,
}

impl Weights {
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// Of a ResNet.
    pub fn depth(&self) -> Option<usize> {
        match self.architecture {
            Architecture::ResNet { depth } => Some(depth),
            _ => None,
        }
    }

    /// The number of features that the backbone gives an image.
    pub fn feature_width(&self) -> usize {
        match &self.architecture {
            Architecture::ResNet { depth } => crate::architecture::feature_width(*depth),
            Architecture::Vit(spec) => spec.feature_width(),
            Architecture::Onnx(spec) => spec.feature_width,
        }
    }

    /// The width and height of the input, where the weights fix it or were trained at it.
    pub fn input_size(&self) -> Option<[usize; 2]> {
        match &self.architecture {
            Architecture::ResNet { .. } => None,
            Architecture::Vit(spec) => Some(spec.grid.map(|patches| patches * spec.patch)),
            Architecture::Onnx(spec) => spec.size,
        }
    }

    /// Refuses an input size at which the network cannot run.
    pub fn check_input(&self, [width, height]: [usize; 2]) -> Result<()> {
        match &self.architecture {
            Architecture::Vit(VitSpec { patch, .. }) => {
                ensure!(
                    width.min(height) >= *patch,
                    "{width}×{height} is less than one patch of {patch} pixels"
                );
            }
            Architecture::Onnx(OnnxSpec { size: Some([across, down]), .. }) => ensure!(
                [width, height] == [*across, *down],
                "the ONNX graph takes only {across}×{down}, not {width}×{height}"
            ),
            _ => {}
        }
        Ok(())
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

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Tensor> {
        self.get(name).with_context(|| format!("the {} weights lack the tensor `{name}`", self.architecture))
    }

    pub(crate) fn check_tensor(&self, name: &str, shape: &[usize]) -> Result<()> {
        let tensor = self.require(name)?;
        ensure!(
            tensor.dims() == shape,
            "tensor `{name}` has shape {:?}, but {} needs {shape:?}",
            tensor.dims(),
            self.architecture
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
