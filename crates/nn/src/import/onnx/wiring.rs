//! What an ONNX graph's nodes show: its image input, its logits, and the linear layer that seems to make them.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::onnx::OnnxSpec;
use crate::onnx::graph::{FLOAT, Graph, Value};

/// The names of the values in `logits = features · weight + bias`.
pub struct LastLinear<'a> {
    pub features: &'a str,
    pub weight: &'a str,
    pub has_row_a_class: bool,
    pub bias: Option<&'a str>,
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
pub fn input_of(graph: &Graph, name: Option<&str>) -> Result<OnnxSpec> {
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

/// The one that is named; or else the only one with a row an image that is called `logits`, or ends in an activation,
/// or is not what another's linear layer takes.
pub fn output_of<'a>(graph: &'a Graph, name: Option<&str>) -> Result<&'a str> {
    let mut outputs: Vec<_> =
        graph.outputs.iter().filter(|output| name.is_none_or(|name| name == output.name)).collect();
    let logits_of = |output: &'a Value| before_activation(graph, &output.name);
    let is_features = |output: &Value| {
        let mut linears = graph.outputs.iter().filter_map(|other| last_linear(graph, logits_of(other).0));
        linears
            .any(|linear| before_reshaping(graph, linear.features) == before_reshaping(graph, &output.name))
    };
    let preferences: [&dyn Fn(&&'a Value) -> bool; 4] = [
        &|output| {
            output.element() == Some(FLOAT) && output.shape().iter().skip(2).all(|side| *side == Some(1))
        },
        &|output| output.name == "logits",
        &|output| !is_features(output),
        &|output| logits_of(output).1.is_some(),
    ];
    for is_preferred in preferences {
        if outputs.iter().any(is_preferred) {
            outputs.retain(is_preferred);
        }
    }
    let [output] = outputs[..] else {
        bail!("choose its logits with `onnx_output`, among {}", listed(&graph.outputs))
    };
    ensure!(
        output.element() == Some(FLOAT),
        "its output `{}` is not float32: export the logits, in single precision",
        output.name
    );
    Ok(&output.name)
}

/// Whether a sigmoid or softmax stands anywhere between a value and the last products before it.
pub fn follows_activation(graph: &Graph, name: &str) -> bool {
    let (mut waiting, mut seen) = (vec![name], BTreeSet::new());
    while let Some(name) = waiting.pop() {
        match graph.producer(name).filter(|_| seen.insert(name)) {
            Some(node)
                if node.operator.contains("Softmax")
                    || node.operator.contains("Sigmoid")
                    || node.operator == "Exp" =>
            {
                return true;
            }
            Some(node)
                if !["Gemm", "MatMul", "Conv"].iter().any(|product| node.operator.contains(product)) =>
            {
                waiting.extend(node.inputs.iter().map(String::as_str));
            }
            _ => {}
        }
    }
    false
}

/// The value from which `name` differs only in shape or precision.
fn before_reshaping<'a>(graph: &'a Graph, name: &'a str) -> &'a str {
    let reshapes = ["Identity", "Cast", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze"];
    let before = |name: &&str| {
        Some(
            graph.producer(name).filter(|node| reshapes.contains(&&*node.operator))?.inputs.first()?.as_str(),
        )
    };
    // The limit ends a damaged graph's cycle.
    std::iter::successors(Some(name), before).take(100).last().unwrap_or(name)
}

/// The logits behind an output, and whether a sigmoid or a softmax stood between.
pub fn before_activation<'a>(graph: &'a Graph, output: &'a str) -> (&'a str, Option<bool>) {
    let node = graph.producer(before_reshaping(graph, output));
    match node.and_then(|node| Some((&*node.operator, node.inputs.first()?))) {
        Some((operator @ ("Softmax" | "LogSoftmax" | "Sigmoid"), logits)) => {
            (logits, Some(operator == "Sigmoid"))
        }
        _ => (output, None),
    }
}

pub fn last_linear<'a>(graph: &'a Graph, logits: &'a str) -> Option<LastLinear<'a>> {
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
