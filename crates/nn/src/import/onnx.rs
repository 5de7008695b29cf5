//! Finds an ONNX graph's image input, its logits and the linear layer that makes them.

use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Imported;
use crate::onnx::graph::{FLOAT, Graph, Value, with_outputs};
use crate::onnx::{EXTERNAL, Files, GRAPH, OnnxSpec, run, session};
use crate::weights::Tensors;
use crate::{Architecture, Weights};

/// Past this, an output that comes from no linear layer is a map or an embedding, and not a classifier's.
const MOST_PLAIN_OUTPUTS: usize = 4096;

#[derive(Clone, Copy)]
pub struct OnnxOptions<'a> {
    pub input: Option<&'a str>,
    pub output: Option<&'a str>,
    /// The width and height at which to try a graph that takes any.
    pub size: [usize; 2],
}

impl OnnxOptions<'_> {
    /// The files that hold a graph's weights, by their paths from its folder.
    pub fn external_files(bytes: &[u8]) -> Result<Vec<String>> {
        let check = |name: &str| {
            let is_inside = Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(is_inside, "its external data, `{name}`, lies outside its folder");
            Ok(name.to_owned())
        };
        Graph::read(bytes)?.external_files().into_iter().map(check).collect()
    }
}

/// The names of the values in `logits = features · weight + bias`.
struct LastLinear<'a> {
    features: &'a str,
    weight: &'a str,
    has_row_a_class: bool,
    bias: Option<&'a str>,
}

/// A graph's outputs for a batch of noise: the shape and values of each that was asked for.
type Trial = Vec<(Vec<usize>, Vec<f32>)>;

/// `external` has the contents of each of [`OnnxOptions::external_files`].
pub fn onnx(bytes: &[u8], external: &[(String, Arc<[u8]>)], options: OnnxOptions) -> Result<Imported> {
    let graph = Graph::read(bytes)?;
    let mut spec = input_of(&graph, options.input)?;
    let (logits, has_sigmoids) = before_activation(&graph, output_of(&graph, options.output)?);
    let batch = spec.batch.unwrap_or(2);
    let shape = spec.input_shape(batch, spec.size.unwrap_or(options.size));
    let try_out = |names: &[&str]| {
        let files = Files { graph: with_outputs(bytes.to_vec(), names)?, external: external.to_vec() };
        let (mut session, mut rng) =
            (session(&files, None, rayon::current_num_threads())?, ChaCha8Rng::seed_from_u64(0));
        let mut trial = |_| {
            let noise = (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect();
            run(&mut session, (&spec.input, shape, noise), names)
        };
        (0..2usize.div_ceil(batch)).map(&mut trial).collect::<Result<Vec<Trial>>>()
    };

    let linear = last_linear(&graph, logits).and_then(|linear| {
        let names = [logits, linear.features, linear.weight].into_iter().chain(linear.bias);
        Some((
            linear.features,
            confirmed(&try_out(&Vec::from_iter(names)).ok()?, linear.has_row_a_class, batch)?,
        ))
    });
    let (features, (weight, bias)) = match linear {
        Some(found) => found,
        None => (logits, identity(&try_out(&[logits])?[0][0], logits, batch)?),
    };
    let notes = vec![match features == logits {
        true => format!(
            "`{logits}` is taken as logits; no linear layer makes it, so it is the features too, and ViM means little"
        ),
        false => format!("the logits are `{logits}`, and the features `{features}`"),
    }];
    (spec.features, spec.feature_width) = (features.to_owned(), weight.len() / bias.len());

    let mut tensors = Tensors::new();
    let files = external.iter().map(|(name, bytes)| (format!("{EXTERNAL}{name}"), &bytes[..]));
    for (name, bytes) in files.chain([(GRAPH.to_owned(), bytes)]) {
        tensors.insert(name, Tensor::from_slice(bytes, bytes.len(), &Device::Cpu)?);
    }
    let weights = Weights::new(Architecture::Onnx(spec), tensors)?.with_head(&weight, &bias)?;
    Ok(Imported { notes, has_sigmoids, ..weights.into() })
}

fn listed<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let describe = |value: &Value| {
        let sides: Vec<_> =
            value.shape().iter().map(|side| side.map_or("any".to_owned(), |side| side.to_string())).collect();
        format!("`{}` ({})", value.name, sides.join(" × "))
    };
    values.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// All of a spec but its features.
fn input_of(graph: &Graph, name: Option<&str>) -> Result<OnnxSpec> {
    let inputs = graph.inputs();
    let [input] = inputs[..] else {
        bail!("it must take images and nothing else, and takes {}", listed(inputs))
    };
    ensure!(
        name.is_none_or(|name| name == input.name),
        "`onnx_input` is not the graph's input, {}",
        listed(inputs)
    );
    ensure!(
        input.element() == Some(FLOAT),
        "its input `{}` is not float32: export it in single precision",
        input.name
    );
    let (batch, channels_last, height, width) = match input.shape()[..] {
        [batch, Some(3), height, width] => (batch, false, height, width),
        [batch, height, width, Some(3)] => (batch, true, height, width),
        _ => bail!("its input {} is no batch of RGB images, NCHW or NHWC", listed(inputs)),
    };
    let size = width.zip(height).map(Into::into);
    Ok(OnnxSpec {
        input: input.name.clone(),
        channels_last,
        batch,
        size,
        features: String::new(),
        feature_width: 0,
    })
}

/// The one that is named; or else the only one with a row an image, made by a linear layer, and called `logits`, as
/// far as it takes to leave one.
fn output_of<'a>(graph: &'a Graph, name: Option<&str>) -> Result<&'a str> {
    let mut outputs: Vec<_> =
        graph.outputs.iter().filter(|output| name.is_none_or(|name| name == output.name)).collect();
    let preferences: [&dyn Fn(&&Value) -> bool; 3] = [
        &|output| {
            output.element() == Some(FLOAT) && output.shape().iter().skip(2).all(|side| *side == Some(1))
        },
        &|output| output.name == "logits",
        &|output| last_linear(graph, before_activation(graph, &output.name).0).is_some(),
    ];
    for is_preferred in preferences {
        if outputs.iter().any(is_preferred) {
            outputs.retain(is_preferred);
        }
    }
    let [output] = outputs[..] else {
        bail!("choose its logits with `onnx_output`, among {}", listed(&graph.outputs))
    };
    Ok(&output.name)
}

/// The value from which `name` differs only in shape.
fn before_reshaping<'a>(graph: &'a Graph, name: &'a str) -> &'a str {
    let reshapes = ["Identity", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze"];
    let before = |name: &&str| {
        Some(
            graph.producer(name).filter(|node| reshapes.contains(&&*node.operator))?.inputs.first()?.as_str(),
        )
    };
    // The limit ends a damaged graph's cycle.
    std::iter::successors(Some(name), before).take(100).last().unwrap_or(name)
}

/// The logits behind an output, and whether a sigmoid or a softmax stood between.
fn before_activation<'a>(graph: &'a Graph, output: &'a str) -> (&'a str, Option<bool>) {
    let node = graph.producer(before_reshaping(graph, output));
    match node.and_then(|node| Some((&*node.operator, node.inputs.first()?))) {
        Some((operator @ ("Softmax" | "LogSoftmax" | "Sigmoid"), logits)) => {
            (logits, Some(operator == "Sigmoid"))
        }
        _ => (output, None),
    }
}

fn last_linear<'a>(graph: &'a Graph, logits: &'a str) -> Option<LastLinear<'a>> {
    let product = |name: &'a str, added: Option<&'a str>| {
        let node = graph
            .producer(before_reshaping(graph, name))
            .filter(|node| ["Gemm", "MatMul"].contains(&&*node.operator))?;
        let input = |index: usize| node.inputs.get(index).map(String::as_str).filter(|name| !name.is_empty());
        Some(LastLinear {
            features: input(0)?,
            weight: input(1)?,
            has_row_a_class: node.has_flag("transB"),
            bias: input(2).or(added),
        })
    };
    let last = graph.producer(before_reshaping(graph, logits))?;
    match (&*last.operator, &last.inputs[..]) {
        ("Add", [left, right]) => product(left, Some(right)).or_else(|| product(right, Some(left))),
        _ => product(logits, None),
    }
}

/// The first trial's weight, a row a class, and bias, if they turn every trial's features into its logits.
fn confirmed(trials: &[Trial], has_row_a_class: bool, batch: usize) -> Option<(Vec<f32>, Vec<f32>)> {
    let (shape, stored) = &trials[0][2];
    let matrix = Tensor::from_slice(stored, &shape[..], &Device::Cpu).ok()?;
    let matrix = if has_row_a_class { matrix } else { matrix.t().ok()? };
    let ((classes, width), weight) =
        (matrix.dims2().ok()?, matrix.flatten_all().ok()?.to_vec1::<f32>().ok()?);
    let bias = trials[0].get(3).map_or(vec![0.0; classes], |(_, bias)| bias.clone());
    let holds = |trial: &Trial| {
        let (logits, features) = (&trial[0].1, &trial[1].1);
        let of_row = |row: &[f32]| {
            let logit =
                |(class, bias): (&[f32], &f32)| bias + class.iter().zip(row).map(|(a, b)| a * b).sum::<f32>();
            Vec::from_iter(weight.chunks(width).zip(&bias).map(logit))
        };
        let is_close = |(own, logit): (f32, &f32)| (own - logit).abs() <= 1e-4 * (1.0 + logit.abs());
        [logits.len(), features.len()] == [batch * classes, batch * width]
            && features.chunks(width).flat_map(of_row).zip(logits).all(is_close)
    };
    (!weight.is_empty() && bias.len() == classes && trials.iter().all(holds)).then_some((weight, bias))
}

/// A head that passes on the logits, of which this is a sample.
fn identity(
    (shape, values): &(Vec<usize>, Vec<f32>),
    name: &str,
    batch: usize,
) -> Result<(Vec<f32>, Vec<f32>)> {
    let classes = values.len() / batch;
    ensure!(
        (1..=MOST_PLAIN_OUTPUTS).contains(&classes)
            && values.len() == batch * classes
            && shape.iter().skip(2).all(|&side| side == 1),
        "its output `{name}` has the shape {shape:?}, and not a row of logits an image"
    );
    let is_distribution =
        |row: &[f32]| row.iter().all(|value| *value >= 0.0) && (row.iter().sum::<f32>() - 1.0).abs() < 1e-3;
    ensure!(
        !values.chunks(classes).all(is_distribution),
        "its output `{name}` holds probabilities whose logits cannot be found: export it without its softmax"
    );
    let entry = |index: usize| f32::from(index / classes == index % classes);
    Ok(((0..classes * classes).map(entry).collect(), vec![0.0; classes]))
}
