//! The flags and pipeline keys that describe a model.

use endolake_frames::ClassRoles;
use endolake_image::{CropOffset, Filter};
use endolake_io::Location;
use endolake_nn::Pooling;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::local_weights;
use super::hub;
use super::size::{FirstSize, Size};

/// Where a model's weights come from, and how to use them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSource {
    /// Set by each command's own flag.
    #[arg(skip)]
    #[serde(skip_serializing)]
    pub weights: Option<String>,
    /// Layers of a ResNet that starts from random weights: 18, 34, 50, 101 or 152 [default: 18]
    #[arg(long)]
    pub depth: Option<usize>,
    /// The class of each output of the weights, in order
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    pub classes: Vec<String>,
    /// A class that is no lesion; may repeat [default: those that start with "normal"]
    #[arg(long, value_name = "CLASS")]
    pub normal: Vec<String>,
    /// Only these classes are lesions, and the others are context; may repeat
    #[arg(long, value_name = "CLASS")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lesion: Vec<String>,
    /// Each class has a sigmoid of its own, and a frame may have several classes
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub multi_label: bool,
    /// Resize the whole frame to this, as 224 or 320x240, with no crop [default: as configured, or 224]
    #[arg(long)]
    pub size: Option<Size>,
    /// Before a crop: resize the shorter side to this, as 256, or the frame, as 256x256
    #[arg(long, value_name = "SIZE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize: Option<FirstSize>,
    /// After --resize: keep a centre of this size
    #[arg(long, value_name = "SIZE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crop: Option<Size>,
    /// Where a crop with an odd margin starts: round, as in torchvision and timm, or floor, as in transformers
    #[arg(long, value_parser = word::<CropOffset>, value_name = "RULE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crop_offset: Option<CropOffset>,
    /// nearest, bilinear, bicubic or lanczos [default: as configured, or bilinear]
    #[arg(long, value_parser = word::<Filter>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
    /// Subtracted from each channel, on a scale of 0 to 1 [default: as configured, or ImageNet's]
    #[arg(long, value_parser = channels, value_name = "R,G,B")]
    pub mean: Option<[f32; 3]>,
    /// Then divides each channel [default: as configured, or ImageNet's]
    #[arg(long, value_parser = channels, value_name = "R,G,B")]
    pub std: Option<[f32; 3]>,
    /// Of several networks in a checkpoint, the one whose names start with this [default: the averaged one]
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// A transformer's attention heads [default: as configured, or as is usual at its width]
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heads: Option<usize>,
    /// A transformer's features: class, mean or class-and-mean
    #[arg(long, value_parser = word::<Pooling>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pooling: Option<Pooling>,
    /// The input that an ONNX graph must have [default: its only one]
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub onnx_input: Option<String>,
    /// The output of an ONNX graph that holds its logits or probabilities [default: found by its shape]
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub onnx_output: Option<String>,
}

/// Reads a flag as the pipeline's key of the same name is read.
fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

fn channels(text: &str) -> Result<[f32; 3], &'static str> {
    let numbers: Option<Vec<f32>> = text.split(',').map(|number| number.trim().parse().ok()).collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or("give three numbers, as in 0.5,0.5,0.5")
}

impl ModelSource {
    pub fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }

    /// For the weights that training starts from, whose outputs it replaces.
    pub fn without_classes(self) -> Self {
        Self { classes: Vec::new(), normal: Vec::new(), lesion: Vec::new(), multi_label: false, ..self }
    }

    pub(super) fn names_roles(&self) -> bool {
        !self.normal.is_empty() || !self.lesion.is_empty()
    }

    /// Makes a weights file's path relative to `base`. Other kinds of reference stay as they are.
    pub fn resolve_paths(&mut self, base: &Location) {
        if let Some(weights) = self.weights.as_mut().filter(|weights| !weights.contains("://")) {
            let mut file = Location::parse(weights);
            file.resolve(base);
            let is_there = matches!(&file, Location::Local(path) if local_weights(path).is_some());
            let is_path = weights.contains(['/', '\\']) || hub::is_weights_file(weights);
            let is_folder = is_there && matches!(&file, Location::Local(path) if path.is_dir());
            if is_folder || is_path && (is_there || !hub::is_name(weights)) {
                *weights = file.to_string();
            }
        }
    }
}
