//! Architectures that run only as ONNX: naming them, and saying how to export one.

use std::collections::BTreeMap;

use anyhow::{Error, Result, anyhow};

const EXPORT_LINES: &str = "\
Export it to ONNX, and give that file instead:
    model.eval()
    images = torch.zeros(2, 3, 224, 224)  # at the size that the model takes
    torch.onnx.export(model, (images,), \"model.onnx\", dynamic_shapes=({0: \"batch\"},))";

/// A part of a tensor's name, and the architecture that it gives away. The first that matches counts.
const SIGNS: [(&str, &str); 15] = [
    ("downsample.reduction.", "a Swin Transformer"),
    ("features.2.reduction.", "a Swin Transformer"),
    ("relative_position", "a transformer with relative positions, such as BEiT"),
    ("denselayer", "a DenseNet"),
    ("downsample_layers.", "a ConvNeXt"),
    ("stages.0.blocks.0.conv_dw.", "a ConvNeXt"),
    (".dwconv.", "a ConvNeXt"),
    ("features.1.0.layer_scale", "a ConvNeXt"),
    (".conv_dw.", "an EfficientNet or MobileNet"),
    ("depthwise_conv", "an EfficientNet"),
    ("features.1.0.block.", "an EfficientNet"),
    ("features.1.block.", "a MobileNet"),
    ("Mixed_5b.", "an Inception"),
    (".se.", "an SE-ResNet"),
    ("dist_token", "a distilled DeiT"),
];

/// Parts of the names of timm's networks that have the very tensors of ours, and compute something else.
const LOOKALIKES: [&str; 3] = ["resnetblur", "resnetaa", "patch16_rpn"];

pub fn with_export_lines(error: Error) -> Error {
    anyhow!("{error:#}. {EXPORT_LINES}")
}

pub fn lacking(architecture: &str) -> Error {
    with_export_lines(anyhow!(
        "it is {architecture}, and only plain ResNets, ViT and DINOv2 run from a checkpoint"
    ))
}

fn recognise(names: &BTreeMap<String, usize>) -> Option<&'static str> {
    SIGNS
        .iter()
        .find(|(sign, _)| names.keys().any(|name| name.contains(sign)))
        .map(|(_, architecture)| *architecture)
}

/// The error for tensors among which there is none of our networks.
pub fn unknown(names: &BTreeMap<String, usize>) -> Error {
    let first = names.keys().next().map_or("", String::as_str);
    lacking(recognise(names).unwrap_or(&format!("an unknown architecture, with tensors such as `{first}`")))
}

/// Adds what may help to the error for a network that was found, and then proved unusable.
pub fn explain(error: Error, names: &BTreeMap<String, usize>, is_averaged: bool) -> Error {
    let error = if is_averaged {
        error.context("in the averaged weights, which `prefix` can pass over")
    } else {
        error
    };
    match recognise(names) {
        Some(architecture) => anyhow!("{error:#}: {}", lacking(architecture)),
        None if ["no part of", "has shape", "running_mean"]
            .iter()
            .any(|fault| error.root_cause().to_string().contains(fault)) =>
        {
            with_export_lines(anyhow!("{error:#}, so it is another architecture"))
        }
        None => error,
    }
}

/// Training scripts often save the model's name beside its weights.
pub fn check_stated_architecture(texts: &[(String, String)]) -> Result<()> {
    let is_other_pooling = |(name, text): &&(String, String)| {
        (name.ends_with(".gp") || name.ends_with("global_pool"))
            && !["", "avg", "token", "fast"].contains(&text.as_str())
    };
    if let Some((name, text)) = texts.iter().find(is_other_pooling) {
        return Err(lacking(&format!("a network with {name} = {text:?}")));
    }
    let keys = ["arch", "architecture", "model", "model_name", "backbone", "encoder_name"];
    let mut stated =
        texts.iter().filter(|(name, _)| name.rsplit('.').next().is_some_and(|key| keys.contains(&key)));
    match stated.find(|(_, text)| LOOKALIKES.iter().any(|name| text.to_lowercase().contains(name))) {
        Some((_, text)) => Err(lacking(&format!("`{text}`"))),
        None => Ok(()),
    }
}
