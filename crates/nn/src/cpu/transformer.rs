//! A transformer on the CPU. Each thread takes one image through all blocks, so its tokens stay in that core's cache.

use anyhow::Result;
use candle_core::{Device, Tensor};
use endolake_image::Rgb;
use rayon::prelude::*;

use super::engine::{Buffer, Engine, pieces};
use super::kernels::linear::{Start, multiply};
use super::kernels::packed::Packed;
use super::rowwise::{gelu, layer_norm, softmax_undivided};
use super::{InstructionSet, in_pool, with_values};

use crate::backbone::{Fill, HostBackbone};
use crate::ops::Layer;
use crate::vit::{Block, Folded, Pooling, VitSpec};
use crate::{Outputs, Preprocessing};

/// Queries whose scores are held at once.
const QUERY_BLOCK: usize = 48;

pub(super) struct Linear {
    weight: Packed,
    bias: Vec<f32>,
}

impl Linear {
    pub fn new(engine: &Engine, [weight, bias]: &Layer) -> Result<Self> {
        let (outputs, depth) = weight.dims2()?;
        let weight = with_values(weight, |rows| Packed::from_rows(engine, rows, depth, [outputs, depth]))?;
        Ok(Self { weight, bias: bias.to_vec1()? })
    }

    pub fn apply(&self, engine: &Engine, x: &[f32]) -> Buffer {
        let mut output = engine.buffer(x.len() / self.weight.depth() * self.bias.len());
        self.write(engine, x, &mut output, false);
        output
    }

    pub fn write(&self, engine: &Engine, x: &[f32], output: &mut [f32], keeps_output: bool) {
        let start = Start { bias: Some(&self.bias), keeps_output };
        multiply(engine, (x, self.weight.depth()), &self.weight, start, output);
    }
}

pub(super) type Norm = [Vec<f32>; 2];

pub(super) fn norm_of([gamma, beta]: &Layer) -> Result<Norm> {
    Ok([gamma.to_vec1()?, beta.to_vec1()?])
}

pub(super) fn normed(engine: &Engine, x: &[f32], norm: &Norm, epsilon: f32) -> Buffer {
    let mut output = engine.buffer(x.len());
    layer_norm(engine, x, norm, epsilon, &mut output);
    output
}

pub struct TunedVit {
    engine: Engine,
    layers: Folded<Linear, Norm>,
    positions: Vec<f32>,
}

impl TunedVit {
    pub fn new(folded: Folded, instructions: InstructionSet) -> Result<Self> {
        let engine = Engine::new(instructions)?;
        let layers = folded.convert(|layer| Linear::new(&engine, &layer), |layer| norm_of(&layer))?;
        Ok(Self { positions: layers.positions.flatten_all()?.to_vec1()?, engine, layers })
    }

    /// Every token after the last block, of shape (images, tokens, width).
    pub fn tokens(&self, images: &[Rgb], preprocessing: &Preprocessing) -> Result<Tensor> {
        let (Folded { spec, blocks, .. }, length) = (&self.layers, self.positions.len());
        let (engine, mut all) = (self.engine.serial(), vec![0.0; images.len() * length]);
        all.par_chunks_mut(length).zip(images).with_max_len(1).for_each(|(tokens, image)| {
            let mut pixels = engine.buffer(image.pixels.len());
            preprocessing.normalise(image, &mut pixels);
            let mut x = self.embed(&engine, &pixels);
            blocks.iter().for_each(|block| self.block(&engine, block, &mut x, length / spec.width));
            tokens.copy_from_slice(&x);
        });
        Ok(Tensor::from_vec(all, (images.len(), (), spec.width), &Device::Cpu)?)
    }

    fn features(&self, engine: &Engine, image: &[f32], features: &mut [f32]) {
        let Folded { spec, blocks, .. } = &self.layers;
        let mut x = self.embed(engine, image);
        let tokens = x.len() / spec.width;
        for (index, block) in blocks.iter().enumerate() {
            // When only the class token is read, the last block need not update the others.
            let is_last = index + 1 == blocks.len();
            self.block(
                engine,
                block,
                &mut x,
                if is_last && spec.pooling == Pooling::Class { 1 } else { tokens },
            );
        }
        self.pool(engine, x, features);
    }

    fn embed(&self, engine: &Engine, image: &[f32]) -> Buffer {
        let Folded { spec: VitSpec { patch, width, prefix_tokens, .. }, size, embedding, .. } = &self.layers;
        let (depth, line, columns) = (embedding.weight.depth(), 3 * patch, size[0] / patch);
        let mut patches = engine.buffer(columns * (size[1] / patch) * depth);
        for (index, values) in patches.chunks_exact_mut(depth).enumerate() {
            let corner = (index / columns * size[0] + index % columns) * line;
            let (pixels, padding) = values.split_at_mut(patch * line);
            for (target, source) in pixels.chunks_exact_mut(line).zip(image[corner..].chunks(3 * size[0])) {
                target.copy_from_slice(&source[..line]);
            }
            padding.fill(0.0);
        }
        let mut x = engine.buffer(self.positions.len());
        x.copy_from_slice(&self.positions);
        embedding.write(engine, &patches, &mut x[prefix_tokens * width..], true);
        x
    }

    fn normed(&self, engine: &Engine, x: &[f32], norm: &Norm) -> Buffer {
        normed(engine, x, norm, self.layers.spec.epsilon)
    }

    /// Updates the first `updated` tokens, which attend to all.
    fn block(&self, engine: &Engine, block: &Block<Linear, Norm>, x: &mut [f32], updated: usize) {
        let packed = block.qkv.apply(engine, &self.normed(engine, x, &block.attention_norm));
        let x = &mut x[..updated * self.layers.spec.width];
        block.projection.write(engine, &attention(engine, &self.layers.spec, &packed, updated), x, true);
        let mut hidden = block.up.apply(engine, &self.normed(engine, x, &block.mlp_norm));
        gelu(engine, &mut hidden);
        block.down.write(engine, &hidden, x, true);
    }

    fn pool(&self, engine: &Engine, x: Buffer, features: &mut [f32]) {
        let Folded {
            spec: VitSpec { width, prefix_tokens, pooling, .. },
            last_norm,
            norms_after_pooling,
            ..
        } = &self.layers;
        let tokens = if *norms_after_pooling { x } else { self.normed(engine, &x, last_norm) };
        let (class, mean) = features.split_at_mut(if *pooling == Pooling::Mean { 0 } else { *width });
        class.copy_from_slice(&tokens[..class.len()]);
        let patches = tokens[prefix_tokens * width..].chunks_exact(*width);
        for (channel, mean) in mean.iter_mut().enumerate() {
            *mean = (patches.clone().map(|patch| f64::from(patch[channel])).sum::<f64>()
                / patches.len() as f64) as f32;
        }
        if *norms_after_pooling {
            let normed = self.normed(engine, features, last_norm);
            features.copy_from_slice(&normed);
        }
    }
}

/// The first `queries` tokens attend to all.
pub(super) fn attention(engine: &Engine, spec: &VitSpec, packed: &[f32], queries: usize) -> Buffer {
    let VitSpec { width, heads, .. } = *spec;
    let (stride, head_width) = (3 * width, width / heads);
    let (tokens, scale) = (packed.len() / stride, (head_width as f32).sqrt().recip());
    let mut mixed = engine.buffer(queries * width);
    for first in (0..width).step_by(head_width) {
        let keys = Packed::from_rows(engine, &packed[width + first..], stride, [tokens, head_width]);
        let values = Packed::from_columns(engine, &packed[2 * width + first..], stride, [head_width, tokens]);
        for rows in pieces(0..queries, QUERY_BLOCK) {
            let (mut scores, mut totals) = (engine.buffer(rows.len() * keys.outputs()), [0.0; QUERY_BLOCK]);
            multiply(
                engine,
                (&packed[rows.start * stride + first..], stride),
                &keys,
                Start::default(),
                &mut scores,
            );
            softmax_undivided(engine, &mut scores, [tokens, keys.outputs()], scale, &mut totals);
            let mut sums = engine.buffer(rows.len() * values.outputs());
            multiply(engine, (&scores, keys.outputs()), &values, Start::default(), &mut sums);
            for ((row, sums), total) in rows.zip(sums.chunks_exact(values.outputs())).zip(totals) {
                let (output, share) = (&mut mixed[row * width + first..][..head_width], total.recip());
                output.iter_mut().zip(sums).for_each(|(output, sum)| *output = sum * share);
            }
        }
    }
    mixed
}

impl HostBackbone for TunedVit {
    fn batch_limit(&self) -> usize {
        usize::MAX
    }

    fn run(&self, images: usize, fill: &Fill) -> Result<Outputs> {
        let ([width, height], length) = (self.layers.size, self.layers.spec.feature_width());
        let (engine, mut features) = (self.engine.serial(), vec![0.0; images * length]);
        in_pool(|| {
            features.par_chunks_mut(length).with_max_len(1).enumerate().for_each(|(index, features)| {
                let mut image = engine.buffer(width * height * 3);
                fill(index, &mut image);
                self.features(&engine, &image, features);
            });
        });
        Ok(Outputs { features, logits: Vec::new() })
    }
}
