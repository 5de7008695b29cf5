//! A transformer's shape, from its tensors, its configuration and what the user says.

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;

use super::layouts::Origin;
use super::{CheckpointOptions, Config};
use crate::Pooling;
use crate::vit::{Interpolation, VitSpec};
use crate::weights::Tensors;

/// Leaves `tensors` as timm would have them. `head_width` is the number of the head's inputs.
pub fn spec(
    tensors: &mut Tensors,
    origin: Origin,
    head_width: Option<usize>,
    config: &Config,
    options: CheckpointOptions,
    notes: &mut Vec<String>,
) -> Result<VitSpec> {
    let has_mask_token = tensors.remove("mask_token").is_some();
    // transformers' classifiers do not use it.
    ensure!(
        head_width.is_none() || !tensors.contains_key("pooler.dense.weight"),
        "its head may stand on `pooler` or beside it"
    );
    tensors.retain(|name, _| !name.starts_with("pooler."));
    let blocks =
        (0..).take_while(|index| tensors.contains_key(&format!("blocks.{index}.norm1.weight"))).count();
    (0..blocks).try_for_each(|index| join_qkv(tensors, index))?;

    let side = |name: &str, axis: usize| {
        let side = tensors.get(name).and_then(|tensor| tensor.dims().get(axis).copied());
        side.with_context(|| {
            format!("this transformer lacks the tensor `{name}`, or has it in another shape")
        })
    };
    let (width, positions) = (side("cls_token", 2)?, side("pos_embed", 1)?);
    let prefix_tokens = 1 + side("reg_token", 1).unwrap_or(0);
    let is_square =
        |prefix: &usize| positions.checked_sub(*prefix).is_some_and(|rest| rest.isqrt().pow(2) == rest);
    let prefix_positions = [0, 1, prefix_tokens]
        .into_iter()
        .find(is_square)
        .context("its positions are not those of a square of patches")?;
    let is_dinov2 =
        tensors.contains_key("blocks.0.ls1.gamma") && (has_mask_token || origin == Origin::Transformers);

    let heads = options.heads.or(config.heads()).unwrap_or_else(|| {
        let usual = if width == 1280 { 16 } else { width / 64 };
        if !config.is_there() {
            notes.push(format!(
                "{usual} attention heads are assumed, as is usual at a width of {width}; `heads` sets them"
            ));
        }
        usual
    });
    let pooling = options.pooling.or(config.pooling()?).unwrap_or_else(|| {
        if head_width == Some(2 * width) {
            Pooling::ClassAndMean
        } else if tensors.contains_key("fc_norm.weight") {
            Pooling::Mean
        } else {
            if !config.is_there() {
                notes
                    .push("the class token is assumed to be the features; `pooling` sets another".to_owned());
            }
            Pooling::Class
        }
    });
    let usual_epsilon = if origin == Origin::Transformers && !is_dinov2 { 1e-12 } else { 1e-6 };
    Ok(VitSpec {
        patch: side("patch_embed.proj.weight", 2)?,
        width,
        mlp_width: side("blocks.0.mlp.fc1.weight", 0)?,
        blocks,
        heads,
        prefix_tokens,
        prefix_positions,
        grid: (positions - prefix_positions).isqrt(),
        epsilon: config.epsilon().unwrap_or(usual_epsilon),
        pooling,
        interpolation: match origin {
            _ if prefix_tokens > 1 => Interpolation::Antialiased,
            Origin::Timm if is_dinov2 => Interpolation::BicubicWithOffset,
            Origin::Timm => Interpolation::Antialiased,
            Origin::Transformers | Origin::Torchvision => Interpolation::Bicubic,
        },
    })
}

fn join_qkv(tensors: &mut Tensors, block: usize) -> Result<()> {
    for kind in ["weight", "bias"] {
        let parts = ["q", "k", "v"].map(|part| format!("blocks.{block}.attn.{part}.{kind}"));
        if parts.iter().all(|name| tensors.contains_key(name)) {
            let parts: Vec<_> = parts.iter().filter_map(|name| tensors.remove(name)).collect();
            tensors.insert(format!("blocks.{block}.attn.qkv.{kind}"), Tensor::cat(&parts, 0)?);
        }
    }
    Ok(())
}
