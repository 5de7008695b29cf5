//! Makes checked weights from tensors or from a stored file, and stores them.

use std::io::Write;

use anyhow::Result;

use super::resnet::depth_of;
use super::safetensors::{self, from_safetensors};
use super::{Architecture, Tensors, Weights};

impl Weights {
    pub(crate) fn new(architecture: Architecture, tensors: Tensors) -> Result<Self> {
        let weights = Self { architecture, tensors };
        weights.check().map(|()| weights)
    }

    /// Checks every tensor that the architecture needs.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.architecture {
            Architecture::ResNet { .. } => drop(self.checked_backbone()?),
            Architecture::Vit(spec) => spec.check(self)?,
            Architecture::Onnx(_) => {}
        }
        self.check_head()
    }

    /// Reads what [`Weights::to_safetensors`] wrote. Nothing is renamed or left out, as it may be by an import.
    pub fn from_stored(bytes: &[u8]) -> Result<Self> {
        let (tensors, architecture) = from_safetensors(bytes)?;
        Self::new(architecture.unwrap_or_else(|| Architecture::ResNet { depth: depth_of(&tensors) }), tensors)
    }

    /// The same tensors always give the same bytes. A ResNet's tell its architecture; any other is in the header.
    pub fn to_safetensors(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_safetensors(&mut bytes)?;
        Ok(bytes)
    }

    /// As [`Weights::to_safetensors`], without holding the file in memory. A generic writer would move the
    /// loop over the weights into the caller's crate, which a dev build does not optimise.
    pub fn write_safetensors(&self, out: &mut dyn Write) -> Result<()> {
        let architecture = Some(&self.architecture).filter(|_| self.depth().is_none());
        safetensors::write(
            self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)),
            architecture,
            out,
        )
    }
}
