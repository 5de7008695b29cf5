//! Inference: batch norm folded away, weights packed once, and bias, residual and ReLU fused into the convolutions.

use anyhow::Result;

use super::conv::Conv;
use super::engine::{Dims, Engine, Maps};
use super::kernels::packed::Packed;
use super::kernels::{Finish, PANEL, stem};
use super::pool::{max_pool, mean_pool};
use super::{InstructionSet, in_pool, outputs_last, with_values};
use crate::architecture::{Block, Geometry, UnitSpec};
use crate::backbone::{Fill, HostBackbone};
use crate::{Outputs, Preprocessing, Weights};

/// In these layers activations outweigh weights, so a thread takes its own few images through them while they are in
/// its cache. The later layers take the whole batch at once, to read their large weights only once.
const EARLY_LAYERS: usize = 2;

/// The input pixels of such a group of images.
const GROUP_PIXELS: usize = 224 * 224;

struct Folded {
    conv: Conv,
    bias: Vec<f32>,
}

impl Folded {
    fn apply(&self, engine: &Engine, x: &Maps, residual: Option<&Maps>, relu: bool) -> Maps {
        self.conv.apply(engine, x, Finish { bias: Some(&self.bias), residual, relu })
    }
}

pub struct TunedResNet {
    engine: Engine,
    stem_weights: Packed,
    stem_bias: [f32; PANEL],
    layers: Vec<Vec<Block<Folded>>>,
    /// A 1×1 convolution, with the classes padded to whole panels.
    head: Folded,
    classes: usize,
    /// The shape of one image, as it comes in and after the early layers.
    input: Dims,
    halfway: Dims,
}

impl TunedResNet {
    pub fn new(
        weights: &Weights,
        preprocessing: &Preprocessing,
        instructions: InstructionSet,
    ) -> Result<Self> {
        let specs = weights.checked_backbone()?;
        let engine = Engine::new(instructions)?;
        let fold = |spec: &UnitSpec, input: Dims| {
            let (kernel, bias) = weights.folded(spec)?;
            let conv = with_values(&outputs_last(&kernel)?, |kernel| {
                Conv::new(&engine, spec.geometry, kernel, input)
            })?;
            anyhow::Ok(Folded { conv, bias: bias.to_vec1()? })
        };
        let input = Dims { images: 1, height: preprocessing.height, width: preprocessing.width, channels: 3 };
        // Only stride-1 3×3 convolutions are packed by size, and those all have the size of their layer's output.
        let after = |layer: usize| input.strided(4 << layer, specs.layers[layer][0].last.geometry.outputs);
        let layers = specs.layers.iter().enumerate().map(|(layer, blocks)| {
            blocks.iter().map(|block| block.try_map(&mut |spec| fold(spec, after(layer)))).collect()
        });
        let layers = layers.collect::<Result<_>>()?;
        let (kernel, bias) = weights.folded(&specs.stem)?;
        let stem_weights = with_values(&outputs_last(&kernel)?, |kernel| stem::prepare(&engine, kernel))?;
        let stem_bias = bias.to_vec1::<f32>()?[..].try_into()?;
        let head = head(&engine, weights, input)?;
        let halfway = after(EARLY_LAYERS - 1);
        Ok(Self { engine, stem_weights, stem_bias, layers, head, classes: weights.classes(), input, halfway })
    }

    fn group_size(&self) -> usize {
        (GROUP_PIXELS / self.input.pixels()).max(1)
    }

    fn forward(&self, images: usize, fill: &Fill) -> Outputs {
        let (early, late) = self.layers.split_at(EARLY_LAYERS);
        let threads = self.engine.threads();
        let group = images.div_ceil(images.div_ceil(self.group_size()).next_multiple_of(threads));
        let engine =
            &if images.div_ceil(group) >= threads { self.engine.serial() } else { self.engine.clone() };
        let length = self.halfway.image_length();
        let mut halfway = self.engine.maps(Dims { images, ..self.halfway });
        self.engine.map_chunks(&mut halfway, group * length, |range, output| {
            let mut x = engine.maps(Dims { images: output.len() / length, ..self.input });
            for (index, image) in x.chunks_exact_mut(self.input.image_length()).enumerate() {
                fill(range.start / length + index, image);
            }
            let x = max_pool(engine, &stem::convolve(engine, &x, &self.stem_weights, &self.stem_bias));
            output.copy_from_slice(&through(engine, early, x));
        });

        let features = mean_pool(&self.engine, &through(&self.engine, late, halfway));
        let logits = self.head.apply(&self.engine, &features, None, false);
        let logits = logits.chunks_exact(logits.dims().channels).flat_map(|row| &row[..self.classes]);
        Outputs { features: features.to_vec(), logits: logits.copied().collect() }
    }
}

impl HostBackbone for TunedResNet {
    fn batch_limit(&self) -> usize {
        (32 * GROUP_PIXELS / self.input.pixels()).max(2 * self.engine.threads() * self.group_size()).min(1024)
    }

    fn run(&self, images: usize, fill: &Fill) -> Result<Outputs> {
        Ok(in_pool(|| self.forward(images, fill)))
    }
}

fn head(engine: &Engine, weights: &Weights, input: Dims) -> Result<Folded> {
    let (rows, mut bias) = weights.head()?;
    let (inputs, outputs) = (weights.feature_width(), bias.len().next_multiple_of(PANEL));
    let mut kernel = vec![0.0; inputs * outputs];
    for (index, weight) in rows.into_iter().enumerate() {
        kernel[index % inputs * outputs + index / inputs] = weight;
    }
    bias.resize(outputs, 0.0);
    Ok(Folded {
        conv: Conv::new(engine, Geometry { inputs, outputs, size: 1, stride: 1 }, &kernel, input),
        bias,
    })
}

fn through(engine: &Engine, layers: &[Vec<Block<Folded>>], x: Maps) -> Maps {
    layers.iter().flatten().fold(x, |x, block| {
        let inner = (block.inner.iter()).fold(None, |inner: Option<Maps>, unit| {
            Some(unit.apply(engine, inner.as_ref().unwrap_or(&x), None, true))
        });
        let shortcut = block.shortcut.as_ref().map(|unit| unit.apply(engine, &x, None, false));
        block.last.apply(engine, inner.as_ref().unwrap_or(&x), Some(shortcut.as_ref().unwrap_or(&x)), true)
    })
}
