//! A transformer's block, and its last norm, as nodes of candle's graph with hand-written backward passes.
//!
//! Each thread takes an image at a time. The gradients of the weights are then summed over the images in their order,
//! and shared among the threads by rows.

use anyhow::Result;
use candle_core::{Device, Tensor};
use rayon::prelude::*;

use super::engine::{Buffer, Engine, LINE, pieces};
use super::kernels::linear::{Start, multiply};
use super::kernels::packed::Packed;
use super::rowwise::{
    gelu, gelu_gradient, layer_norm, layer_norm_gradient, softmax_gradient, softmax_undivided,
};
use super::transformer::{Linear, Norm, attention, norm_of, normed};
use super::with_values;
use crate::autograd::{Value, attach};
use crate::ops::Layer;
use crate::vit::{Block, VitSpec};

/// The rows of a weight's gradient that make one task.
const TASK_ROWS: usize = 96;

/// A matrix by its values from the first on, and the distance between its rows.
type Strided<'a> = (&'a [f32], usize);

/// What an image's forward pass leaves for its backward pass.
struct Record {
    input: Buffer,
    /// Queries, keys and values.
    packed: Buffer,
    /// The tokens between attention and the MLP.
    middle: Buffer,
    before_gelu: Buffer,
    /// The inputs of `qkv`, `projection`, `up` and `down`, with a column for each of the layer's inputs.
    linear_inputs: [Packed; 4],
}

/// The gradients of one image.
struct Found {
    /// At the outputs of `qkv`, `projection`, `up` and `down`.
    linear_outputs: [Buffer; 4],
    norms: [Norm; 2],
}

/// `x` has the shape (images, tokens, width).
pub fn block(engine: &Engine, spec: &VitSpec, block: Block, x: &Tensor) -> Result<Tensor> {
    let Block { attention_norm, qkv, projection, mlp_norm, up, down } = &block;
    let layers = [qkv, projection, up, down, attention_norm, mlp_norm].map(Clone::clone);
    let prepared = block.convert(|layer| Linear::new(engine, &layer), |layer| norm_of(&layer))?;
    let (length, serial) = (x.dim(1)? * spec.width, engine.serial());
    let mut values = with_values(x, <[f32]>::to_vec)?;
    let records: Vec<Record> =
        values.par_chunks_mut(length).with_max_len(1).map(|x| forward(&serial, spec, &prepared, x)).collect();

    let (engine, spec, shape) = (engine.clone(), spec.clone(), x.shape().clone());
    let (gammas, inputs) =
        ([prepared.attention_norm, prepared.mlp_norm].map(|[gamma, _]| gamma), layers.clone());
    let inputs = Vec::from_iter([x].into_iter().chain(inputs.as_flattened()));
    Ok(attach(&inputs, Value::Host(values, shape.clone()), move |gradient| {
        let weights = layers[..4].iter().map(|[weight, _]| {
            let (outputs, inputs) = weight.dims2()?;
            with_values(weight, |rows| Packed::from_columns(&engine, rows, inputs, [inputs, outputs]))
        });
        let (weights, mut gradient) =
            (weights.collect::<Result<Vec<_>>>()?, with_values(gradient, <[f32]>::to_vec)?);
        let images = gradient.par_chunks_mut(length).zip(&records).with_max_len(1);
        let found: Vec<Found> = images
            .map(|(gradient, record)| backward(&serial, &spec, (&weights, &gammas), record, gradient))
            .collect();
        let of_linear = (0..4).map(|index| {
            let images = found.iter().zip(&records);
            let images = images
                .map(|(found, record)| (&found.linear_outputs[index][..], &record.linear_inputs[index]));
            linear_gradient(&serial, &Vec::from_iter(images))
        });
        let of_norms = (0..2).map(|index| summed(found.iter().map(|found| &found.norms[index])));
        let of_layers =
            of_linear.chain(of_norms).flatten().zip(layers.as_flattened().iter().map(Tensor::shape));
        let tensor = |(values, shape)| Ok(Some(Tensor::from_vec(values, shape, &Device::Cpu)?));
        [(gradient, &shape)].into_iter().chain(of_layers).map(tensor).collect()
    })?)
}

/// The layer norm of `x`, which has the shape (images, tokens, width).
pub fn norm(engine: &Engine, layer: &Layer, epsilon: f32, x: &Tensor) -> Result<Tensor> {
    let (norm, input, length) =
        (norm_of(layer)?, with_values(x, <[f32]>::to_vec)?, x.elem_count() / x.dim(0)?);
    let mut values = vec![0.0; input.len()];
    engine.map_chunks(&mut values, length, |range, output| {
        layer_norm(engine, &input[range], &norm, epsilon, output)
    });
    let (engine, shape) = (engine.clone(), x.shape().clone());
    Ok(attach(&[x, &layer[0], &layer[1]], Value::Host(values, shape.clone()), move |gradient| {
        let mut of_input = vec![0.0; input.len()];
        let found = with_values(gradient, |gradient| {
            engine.map_chunks(&mut of_input, length, |range, of_input| {
                layer_norm_gradient(
                    &engine,
                    &input[range.clone()],
                    (&norm[0], epsilon),
                    &gradient[range],
                    of_input,
                )
            })
        })?;
        let [gamma, beta] = summed(found.iter()).map(|values| Tensor::new(values, &Device::Cpu));
        Ok(vec![Some(Tensor::from_vec(of_input, &shape, &Device::Cpu)?), Some(gamma?), Some(beta?)])
    })?)
}

fn copy(engine: &Engine, values: &[f32]) -> Buffer {
    let mut copy = engine.buffer(values.len());
    copy.copy_from_slice(values);
    copy
}

/// Updates the tokens `x` in place.
fn forward(engine: &Engine, spec: &VitSpec, block: &Block<Linear, Norm>, x: &mut [f32]) -> Record {
    let tokens = x.len() / spec.width;
    let (input, for_qkv) = (copy(engine, x), normed(engine, x, &block.attention_norm, spec.epsilon));
    let packed = block.qkv.apply(engine, &for_qkv);
    let mixed = attention(engine, spec, &packed, tokens);
    block.projection.write(engine, &mixed, x, true);
    let (middle, for_up) = (copy(engine, x), normed(engine, x, &block.mlp_norm, spec.epsilon));
    let before_gelu = block.up.apply(engine, &for_up);
    let mut hidden = copy(engine, &before_gelu);
    gelu(engine, &mut hidden);
    block.down.write(engine, &hidden, x, true);
    let linear_inputs = [for_qkv, mixed, for_up, hidden].map(|rows| {
        let width = rows.len() / tokens;
        Packed::from_columns(engine, &rows, width, [width, tokens])
    });
    Record { input, packed, middle, before_gelu, linear_inputs }
}

/// Takes `gradient` from the block's output to its input, in place.
fn backward(
    engine: &Engine,
    spec: &VitSpec,
    (weights, gammas): (&[Packed], &[Vec<f32>; 2]),
    record: &Record,
    gradient: &mut [f32],
) -> Found {
    let tokens = gradient.len() / spec.width;
    let through = |index: usize, gradient: &[f32]| {
        product(engine, (gradient, weights[index].depth()), tokens, &weights[index])
    };
    let at_down = copy(engine, gradient);
    let mut at_up = through(3, &at_down);
    gelu_gradient(engine, &record.before_gelu, &mut at_up);
    let mlp_norm = layer_norm_gradient(
        engine,
        &record.middle,
        (&gammas[1], spec.epsilon),
        &through(2, &at_up),
        gradient,
    );
    let at_projection = copy(engine, gradient);
    let at_qkv = attention_gradient(engine, spec, &record.packed, &through(1, &at_projection));
    let attention_norm = layer_norm_gradient(
        engine,
        &record.input,
        (&gammas[0], spec.epsilon),
        &through(0, &at_qkv),
        gradient,
    );
    Found { linear_outputs: [at_qkv, at_projection, at_up, at_down], norms: [attention_norm, mlp_norm] }
}

/// The gradient of the queries, keys and values. The weights of attention are computed again, since they are large.
fn attention_gradient(engine: &Engine, spec: &VitSpec, packed: &[f32], gradient: &[f32]) -> Buffer {
    let (width, stride, head_width) = (spec.width, 3 * spec.width, spec.width / spec.heads);
    let (tokens, scale) = (packed.len() / stride, (head_width as f32).sqrt().recip());
    let mut of_packed = engine.buffer(packed.len());
    for first in (0..width).step_by(head_width) {
        let [queries, keys, values] = [0, 1, 2].map(|part| (&packed[part * width + first..], stride));
        let gradient = (&gradient[first..], width);
        let with_each_token = |left: Strided, (rows, stride): Strided| {
            product(engine, left, tokens, &Packed::from_rows(engine, rows, stride, [tokens, head_width]))
        };
        let (mut weights, mut of_scores) =
            (with_each_token(queries, keys), with_each_token(gradient, values));
        let (padded, mut totals) = (weights.len() / tokens, vec![0.0; tokens]);
        softmax_undivided(engine, &mut weights, [tokens, padded], scale, &mut totals);
        softmax_gradient(engine, (&mut weights, &totals), [tokens, padded], scale, &mut of_scores);
        let [scores_by_key, weights_by_key] =
            [&of_scores, &weights].map(|rows| transposed(engine, (rows, padded), [tokens; 2]));
        let parts = [
            ((&of_scores[..], padded), keys),
            ((&scores_by_key, tokens), queries),
            ((&weights_by_key, tokens), gradient),
        ];
        for (part, (left, (rows, row_stride))) in parts.into_iter().enumerate() {
            let sums = product(
                engine,
                left,
                tokens,
                &Packed::from_columns(engine, rows, row_stride, [head_width, tokens]),
            );
            for (row, sums) in of_packed.chunks_exact_mut(stride).zip(sums.chunks_exact(sums.len() / tokens))
            {
                row[part * width + first..][..head_width].copy_from_slice(&sums[..head_width]);
            }
        }
    }
    of_packed
}

/// The gradients of a weight and a bias, from each image's gradient at the layer's output and its input.
fn linear_gradient(engine: &Engine, images: &[(&[f32], &Packed)]) -> [Vec<f32>; 2] {
    let (tokens, inputs) = (images[0].1.depth(), images[0].1.outputs());
    let outputs = images[0].0.len() / tokens;
    let (mut of_weight, mut of_bias) = (vec![0.0; outputs * inputs], vec![0.0; outputs]);
    let tasks = of_weight.par_chunks_mut(TASK_ROWS * inputs).zip(of_bias.par_chunks_mut(TASK_ROWS));
    tasks.with_max_len(1).enumerate().for_each(|(task, (of_weight, of_bias))| {
        for (gradient, input) in images {
            let gradient = &gradient[task * TASK_ROWS..];
            let by_output = transposed(engine, (gradient, outputs), [tokens, of_bias.len()]);
            multiply(
                engine,
                (&by_output, tokens),
                input,
                Start { bias: None, keeps_output: true },
                of_weight,
            );
            gradient.chunks(outputs).for_each(|row| add(of_bias, row));
        }
    });
    [of_weight, of_bias]
}

fn product(engine: &Engine, left: Strided, rows: usize, right: &Packed) -> Buffer {
    let mut output = engine.buffer(rows * right.outputs());
    multiply(engine, left, right, Start::default(), &mut output);
    output
}

fn transposed(engine: &Engine, (values, stride): Strided, [rows, columns]: [usize; 2]) -> Buffer {
    let mut output = engine.buffer(rows * columns);
    // A band of rows at a time, so that the cache lines that are read serve many columns.
    for band in pieces(0..rows, LINE / 2) {
        let source = &values[band.start * stride..];
        for (column, target) in output.chunks_exact_mut(rows).enumerate() {
            for (row, value) in target[band.clone()].iter_mut().enumerate() {
                *value = source[row * stride + column];
            }
        }
    }
    output
}

fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

fn summed<'a>(mut norms: impl Iterator<Item = &'a Norm>) -> Norm {
    let mut sums = norms.next().cloned().unwrap_or_default();
    for norm in norms {
        sums.iter_mut().zip(norm).for_each(|(sums, terms)| add(sums, terms));
    }
    sums
}
