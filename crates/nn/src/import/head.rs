//! Finds the head among the tensors outside a backbone. A state dict does not say how layers are joined, so the only
//! head that can be trusted is one linear layer.

use anyhow::{Result, anyhow};

use super::copies::{Copy, unwrapped};
use super::foreign;
use super::saved::Saved;
use crate::weights::{HEAD_BIAS, HEAD_WEIGHT, Tensors};

/// Words in the names of what only training uses.
const OF_TRAINING: [&str; 12] = [
    "criterion",
    "loss",
    "optimizer",
    "scheduler",
    "callbacks",
    "metric",
    "metrics",
    "averaged",
    "tracked",
    "initted",
    "step",
    "decay",
];
/// The layers that endolake itself adds to a head.
const OWN_LAYERS: [&str; 3] = ["confidence.", "divisor.", "fc_hidden."];

/// The head under our names, if there is one. Beside a ResNet's own `fc`, other tensors are kept as they are.
pub fn find(
    saved: &mut Saved,
    copy: &Copy,
    outside: &[&str],
    choices: &mut Vec<String>,
    doubts: &mut Vec<String>,
) -> Result<Tensors> {
    let dict = &copy.prefix[..saved.names[&format!("{}{}", copy.prefix, copy.layout.marks[0])]];
    let is_layer = |name: &str| name.ends_with(".weight");
    // A matrix may be a layer whatever it is called, as ArcFace's `metric_fc` is.
    let mut matrices = Vec::new();
    for name in outside.iter().copied().filter(|name| is_layer(name)) {
        matrices.extend((saved.tensor(name)?.rank() > 1).then_some(name));
    }
    // Outside the backbone's own dict, a checkpoint also keeps scores, seeds and the like.
    let mut others: Vec<&str> = (outside.iter().copied())
        .filter(|name| {
            !name.split(['.', '_']).any(|word| OF_TRAINING.contains(&word)) || matrices.contains(name)
        })
        .filter(|name| is_layer(name) || name[..saved.names[*name]] == *dict)
        .collect();
    if let Some(name) = others
        .iter()
        .find(|name| name.split('.').any(|key| key.ends_with("pool") || ["pooling", "gem"].contains(&key)))
    {
        return Err(foreign::with_export_lines(anyhow!("it pools with `{name}`, and not by the mean")));
    }
    let own = format!("{}{HEAD_WEIGHT}", copy.prefix);
    let mut layers: Vec<&str> = others.iter().copied().filter(|name| is_layer(name)).collect();
    let mut head = Tensors::new();
    if copy.layout.is_plain_resnet() && copy.is_only_wrapped() && layers.contains(&&*own) {
        for name in outside
            .iter()
            .filter(|name| name.starts_with(dict) && saved.names[**name] == dict.len())
            .collect::<Vec<_>>()
        {
            head.insert(unwrapped(name).to_owned(), saved.tensor(name)?);
        }
        others.retain(|name| !OWN_LAYERS.iter().any(|layer| unwrapped(name).starts_with(layer)));
        layers = vec![&own];
    }
    match layers[..] {
        [] => choices.push("the weights have no head, so they give features and no logits".to_owned()),
        [name] => {
            let (weight, layer) = (saved.tensor(name)?, name.trim_end_matches("weight"));
            if weight.rank() != 2 {
                return Err(foreign::with_export_lines(anyhow!(
                    "`{name}`, after the backbone, is no linear layer"
                )));
            }
            let bias = format!("{layer}bias");
            let has_bias = saved.names.contains_key(&bias);
            let values = if has_bias { saved.tensor(&bias)? } else { weight.sum(1)?.zeros_like()? };
            if name != own || !has_bias {
                choices.push(format!(
                    "the head is `{}`{}",
                    layer.trim_end_matches('.'),
                    if has_bias { "" } else { ", with no bias" }
                ));
            }
            head.extend([(HEAD_WEIGHT.to_owned(), weight), (HEAD_BIAS.to_owned(), values)]);
            others.retain(|other| *other != name && *other != bias);
        }
        _ => {
            return Err(foreign::with_export_lines(anyhow!(
                "it has the layers {} after its backbone, and a checkpoint does not say how they are joined",
                listed(&layers)
            )));
        }
    }
    if !others.is_empty() {
        doubts.push(format!(
            "the checkpoint's {} went unused: if the model needs them to classify, this is another model, so export it to ONNX",
            listed(&others)
        ));
    }
    Ok(head)
}

fn listed(names: &[&str]) -> String {
    let shown: Vec<_> = names.iter().take(4).map(|name| format!("`{name}`")).collect();
    shown.join(", ") + if names.len() > shown.len() { " and more" } else { "" }
}
