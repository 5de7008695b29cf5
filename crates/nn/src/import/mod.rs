//! Models as people save them. What cannot be run as it was trained is refused, and what is assumed is said.

mod config;
mod copies;
mod foreign;
mod head;
mod imported;
mod labels;
mod layouts;
mod onnx;
mod pytorch;
mod saved;
mod transformer;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::config::Config;
pub use self::imported::Imported;
pub use self::labels::Labels;
use self::layouts::Family;
pub use self::onnx::{OnnxOptions, onnx};
use self::saved::Saved;
pub use self::transformer::CheckpointOptions;
use crate::onnx::graph::LOGARITHM;
use crate::weights::{Tensors, depth_of, from_safetensors};
use crate::{Architecture, Weights};

impl Weights {
    /// A [`checkpoint`] that comes with no configuration.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(checkpoint(bytes, &Config::default(), CheckpointOptions::default())?.weights)
    }
}

/// Reads safetensors or a file of `torch.save`, told apart by content. No code in it is ever run.
pub fn checkpoint(bytes: &[u8], config: &Config, options: CheckpointOptions) -> Result<Imported> {
    let saved = match bytes {
        [b'P', b'K', 3, 4, ..] => pytorch::read(bytes).context("cannot read the PyTorch checkpoint")?,
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => match from_safetensors(bytes)? {
            (tensors, Some(architecture)) => {
                ensure!(
                    options.heads.is_none() && options.pooling.is_none(),
                    "endolake exported this model with its `heads` and `pooling`, so leave them out"
                );
                let doubts = config.leftovers(&architecture);
                let lacks_logits =
                    matches!(&architecture, Architecture::Onnx(spec) if spec.features == LOGARITHM);
                return Ok(Imported { doubts, lacks_logits, ..Weights::new(architecture, tensors)?.into() });
            }
            (tensors, None) => Saved {
                names: tensors.keys().map(|name| (name.clone(), 0)).collect(),
                texts: Vec::new(),
                objects: Vec::new(),
                load: Box::new(move |name| Ok(tensors[name].clone())),
            },
        },
        [0x80, 2, ..] => {
            bail!("this checkpoint has the format of PyTorch before 1.6: load it and `torch.save` it again")
        }
        _ if bytes.starts_with(b"version https://git-lfs") => {
            bail!("this is a Git LFS pointer, not the weights: run `git lfs pull`")
        }
        _ => bail!(
            "the weights are neither safetensors nor a PyTorch checkpoint; an ONNX file's name ends in .onnx"
        ),
    };
    config.check_is_supported()?;
    network(saved, config, options)
}

fn network(mut saved: Saved, config: &Config, options: CheckpointOptions) -> Result<Imported> {
    let (mut choices, mut doubts) = (Vec::new(), Vec::new());
    let copy = copies::choose(&saved, options.prefix, &mut choices, &mut doubts)?;
    foreign::check_stated_architecture(&saved.texts)?;
    let (mut backbone, mut outside) = (Tensors::new(), Vec::new());
    for name in &copy.names {
        match name.strip_prefix(&copy.prefix).and_then(|rest| copy.layout.rename(rest)) {
            Some(own) => ensure!(
                backbone.insert(own.clone(), saved.tensor(name)?).is_none(),
                "the checkpoint holds tensor `{own}` twice"
            ),
            None => outside.push(name.as_str()),
        }
    }
    let head = head::find(&mut saved, &copy, &outside, &mut choices, &mut doubts)?;
    let head_width = head.get(crate::weights::HEAD_WEIGHT).and_then(|weight| weight.dims().get(1).copied());
    let architecture = match copy.layout.family {
        Family::ResNet => {
            ensure!(
                options.heads.is_none() && options.pooling.is_none(),
                "`heads` and `pooling` are for a transformer"
            );
            Architecture::ResNet { depth: depth_of(&backbone) }
        }
        Family::Transformer { origin } => {
            let spec = transformer::spec(&mut backbone, origin, head_width, config, options, &mut doubts);
            Architecture::Vit(spec.map_err(foreign::with_export_lines)?)
        }
    };
    backbone.extend(head);
    let weights = Weights::new(architecture, backbone)
        .map_err(|error| foreign::explain(error, &saved.names, copy.is_averaged))?;
    config.check_describes(&weights, copy.layout.family)?;
    if let Some(class) = config.unknown_class(head_width.is_some()) {
        let seen = format!(
            "config.json's `architectures` has `{class}`, and endolake does not know how that class gets its scores"
        );
        if head_width.is_some() && weights.depth().is_none() && options.pooling.is_none() {
            bail!(foreign::with_export_lines(anyhow!(
                "{seen}. If only its pooling is its own, give `pooling` and a `reference`"
            )));
        }
        doubts.push(seen);
    }
    doubts.extend(config.leftovers(weights.architecture()));
    Ok(Imported { choices, doubts, is_averaged: copy.is_averaged, ..weights.into() })
}
