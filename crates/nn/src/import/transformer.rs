//! A transformer's shape, from its tensors, its configuration and what the user says.

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;

use super::config::Config;
use super::layouts::Origin;
use crate::Pooling;
use crate::vit::{Interpolation, VitSpec};
use crate::weights::Tensors;

/// What a checkpoint may leave open.
#[derive(Clone, Copy, Default)]
pub struct CheckpointOptions<'a> {
    /// The start of the names of the network to take, among several.
    pub prefix: Option<&'a str>,
    pub heads: Option<usize>,
    pub pooling: Option<Pooling>,
    /// The width and height at which it will run, if they are known.
    pub size: Option<[usize; 2]>,
}

/// Leaves `tensors` as timm would have them. `head_width` is the number of the head's inputs.
pub fn spec(
    tensors: &mut Tensors,
    origin: Origin,
    head_width: Option<usize>,
    config: &Config,
    options: CheckpointOptions,
    doubts: &mut Vec<String>,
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
    let patch = side("patch_embed.proj.weight", 2)?.max(1);
    // Only timm's DeiT III and its networks with registers give the class token no position.
    let is_deit3 = tensors.contains_key("blocks.0.ls1.gamma") && (patch != 14 || width == 1280);
    let may_lack_position = origin == Origin::Timm && (prefix_tokens > 1 || is_deit3);
    let prefixes = [1, prefix_tokens].into_iter().chain(may_lack_position.then_some(0));
    let size = config.image_size()?.map(|(_, size)| size).or(options.size);
    let (prefix_positions, grid) = grid(positions, prefixes, size.map(|size| size.map(|side| side / patch)))?;
    let is_dinov2 =
        tensors.contains_key("blocks.0.ls1.gamma") && (has_mask_token || origin == Origin::Transformers);

    let heads = options.heads.or(config.heads()?).unwrap_or_else(|| {
        let usual = if width == 1280 { 16 } else { width / 64 };
        doubts.push(format!(
            "{usual} attention heads are assumed, as is usual at a width of {width}; `heads` sets them"
        ));
        usual
    });
    let pooling = options.pooling.or(config.pooling()?).unwrap_or_else(|| {
        let (pooling, name) = if head_width == Some(2 * width) {
            (Pooling::ClassAndMean, "class-and-mean")
        } else if tensors.contains_key("fc_norm.weight") {
            (Pooling::Mean, "mean")
        } else {
            (Pooling::Class, "class")
        };
        // Of the libraries' own classifiers, only transformers' DINOv2 takes both tokens, and it takes nothing else.
        let takes_both = is_dinov2 && origin == Origin::Transformers;
        if !config.names_code() || (head_width.is_some() && takes_both != (pooling == Pooling::ClassAndMean))
        {
            doubts.push(format!("the pooling `{name}` is assumed; `pooling` sets another"));
        }
        pooling
    });
    let usual_epsilon = if origin == Origin::Transformers && !is_dinov2 { 1e-12 } else { 1e-6 };
    Ok(VitSpec {
        patch,
        width,
        mlp_width: side("blocks.0.mlp.fc1.weight", 0)?,
        blocks,
        heads,
        prefix_tokens,
        prefix_positions,
        grid,
        epsilon: config.epsilon()?.unwrap_or(usual_epsilon),
        pooling,
        interpolation: match origin {
            _ if prefix_tokens > 1 => Interpolation::Antialiased,
            Origin::Timm if is_dinov2 => Interpolation::BicubicWithOffset,
            Origin::Timm => Interpolation::Antialiased,
            Origin::Transformers => Interpolation::Bicubic,
            Origin::Torchvision => Interpolation::BicubicAlignedCorners,
        },
    })
}

/// How many of the `positions` belong to prefix tokens, and the columns and rows of the rest: those of the input if
/// they are as many, and otherwise a square.
fn grid(
    positions: usize,
    prefixes: impl Iterator<Item = usize> + Clone,
    input: Option<[usize; 2]>,
) -> Result<(usize, [usize; 2])> {
    let of_input = prefixes.clone().filter_map(|prefix| Some((prefix, input?)));
    let squares = prefixes.map(|prefix| (prefix, [positions.saturating_sub(prefix).isqrt(); 2]));
    (of_input.chain(squares).find(|(prefix, [columns, rows])| prefix + columns * rows == positions)).context(
        "its positions are not those of a square of patches: give the `size` at which it was trained",
    )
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
