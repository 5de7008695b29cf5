//! The arguments with which `fit` and `infer` name what they work on.

use crate::model::{ModelReference, ModelSource};

#[derive(clap::Args)]
pub struct Target {
    /// A dataset in the lake
    #[arg(long)]
    pub dataset: String,
    /// A model in the lake, a safetensors, PyTorch or ONNX file, a saved folder, or a Hugging Face name
    #[arg(long)]
    model: String,
    /// The model's name in the lake [default: its own, or the file's]
    #[arg(long)]
    name: Option<String>,
}

impl Target {
    pub fn model(&self, source: ModelSource) -> ModelReference {
        ModelReference { model: self.model.clone(), name: self.name.clone(), source }
    }
}
