//! A transformer made ready for one input size. Layer scale is folded into the linear layer before it, and the class
//! token and registers into the positions, so every route has only linear layers, norms and attention left.

use anyhow::{Context, Result};
use candle_core::{DType, Tensor};

use super::VitSpec;
use crate::Weights;
use crate::ops::Layer;

/// `L` is a linear layer and `N` a layer norm, in the form that a route needs.
pub struct Block<L = Layer, N = Layer> {
    pub attention_norm: N,
    /// Queries, keys and values, one after the other.
    pub qkv: L,
    pub projection: L,
    pub mlp_norm: N,
    pub up: L,
    pub down: L,
}

/// Gives a tensor of the weights by its name.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Tensor>;

pub fn layer(tensor: Lookup, name: &str) -> Result<Layer> {
    let weight = tensor(&format!("{name}.weight")).with_context(|| format!("the weights lack `{name}`"))?;
    let zeros = || Tensor::zeros(weight.dim(0)?, DType::F32, weight.device());
    let bias = tensor(&format!("{name}.bias")).map_or_else(zeros, Ok)?;
    Ok([weight, bias])
}

impl Block {
    /// Gradients pass through the folding to the tensors that it is given.
    pub fn new(tensor: Lookup, index: usize) -> Result<Self> {
        let part = |name: &str| layer(tensor, &format!("blocks.{index}.{name}"));
        let scaled = |name: &str, scale: &str| {
            let [weight, bias] = part(name)?;
            anyhow::Ok(match tensor(&format!("blocks.{index}.{scale}.gamma")) {
                Some(gamma) => [weight.broadcast_mul(&gamma.unsqueeze(1)?)?, (bias * gamma)?],
                None => [weight, bias],
            })
        };
        Ok(Self {
            attention_norm: part("norm1")?,
            qkv: part("attn.qkv")?,
            projection: scaled("attn.proj", "ls1")?,
            mlp_norm: part("norm2")?,
            up: part("mlp.fc1")?,
            down: scaled("mlp.fc2", "ls2")?,
        })
    }
}

impl<L, N> Block<L, N> {
    pub fn convert<M, O>(
        self,
        linear: impl Fn(L) -> Result<M>,
        norm: impl Fn(N) -> Result<O>,
    ) -> Result<Block<M, O>> {
        Ok(Block {
            attention_norm: norm(self.attention_norm)?,
            qkv: linear(self.qkv)?,
            projection: linear(self.projection)?,
            mlp_norm: norm(self.mlp_norm)?,
            up: linear(self.up)?,
            down: linear(self.down)?,
        })
    }
}

pub struct Folded<L = Layer, N = Layer> {
    pub spec: VitSpec,
    /// The input's width and height.
    pub size: [usize; 2],
    /// Takes a patch as rows of RGB pixels, padded with zeros to a multiple of 8 values.
    pub embedding: L,
    /// Added to the embedded patches, which have a patch of zeros before them for each prefix token.
    pub positions: Tensor,
    pub blocks: Vec<Block<L, N>>,
    pub last_norm: N,
    pub norms_after_pooling: bool,
}

impl Folded {
    pub fn new(spec: &VitSpec, weights: &Weights, size: [usize; 2]) -> Result<Self> {
        let tensor = |name: &str| weights.get(name).cloned();
        let (layer, block) = (|name: &str| layer(&tensor, name), |index| Block::new(&tensor, index));
        let [kernel, bias] = layer("patch_embed.proj")?;
        let kernel = kernel.permute((0, 2, 3, 1))?.flatten_from(1)?;
        let padding = kernel.dim(1)?.next_multiple_of(8) - kernel.dim(1)?;
        let (last_norm, norms_after_pooling) = VitSpec::last_norm(weights);
        Ok(Self {
            spec: spec.clone(),
            size,
            embedding: [kernel.pad_with_zeros(1, 0, padding)?.contiguous()?, bias.zeros_like()?],
            positions: positions(spec, weights, size, &bias)?,
            blocks: (0..spec.blocks).map(block).collect::<Result<_>>()?,
            last_norm: layer(last_norm)?,
            norms_after_pooling,
        })
    }

    /// Each block is dropped as soon as it is converted.
    pub fn convert<L, N>(
        self,
        linear: impl Fn(Layer) -> Result<L>,
        norm: impl Fn(Layer) -> Result<N>,
    ) -> Result<Folded<L, N>> {
        let Self { spec, size, embedding, positions, blocks, last_norm, norms_after_pooling } = self;
        let blocks = blocks.into_iter().map(|block| block.convert(&linear, &norm)).collect::<Result<_>>()?;
        let (embedding, last_norm) = (linear(embedding)?, norm(last_norm)?);
        Ok(Folded { spec, size, embedding, positions, blocks, last_norm, norms_after_pooling })
    }
}

fn positions(spec: &VitSpec, weights: &Weights, size: [usize; 2], embedding_bias: &Tensor) -> Result<Tensor> {
    let VitSpec { patch, prefix_tokens, prefix_positions, grid, .. } = *spec;
    let learnt = weights.require("pos_embed")?.squeeze(0)?;
    let tokens: Vec<_> = ["cls_token", "reg_token"].iter().filter_map(|name| weights.get(name)).collect();
    let mut prefix = Tensor::cat(&tokens, 1)?.squeeze(0)?;
    if prefix_positions > 0 {
        let own = learnt.narrow(0, 0, prefix_positions)?;
        prefix = (prefix + own.pad_with_zeros(0, 0, prefix_tokens - prefix_positions)?)?;
    }
    let patches = learnt.narrow(0, prefix_positions, grid[0] * grid[1])?;
    let patches = spec.interpolation.resize(&patches, grid, size.map(|side| side / patch))?;
    Ok(Tensor::cat(&[prefix, patches.broadcast_add(embedding_bias)?], 0)?.contiguous()?)
}
