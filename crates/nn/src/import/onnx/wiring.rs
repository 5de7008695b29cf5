//! What an ONNX graph's nodes show: its image input, its logits, and the linear layer that seems to make them.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::onnx::OnnxSpec;
use crate::onnx::graph::{Annex, FLOAT, Graph, Value};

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

/// Whether a sigmoid or softmax stands anywhere between a value and the last products before it. A local function or
/// an inner graph counts as one if it holds one.
pub fn follows_activation(graph: &Graph, annex: &Annex, name: &str) -> bool {
    let is_activation =
        |operator: &str| operator.contains("Softmax") || operator.contains("Sigmoid") || operator == "Exp";
    let is_product =
        |operator: &str| ["Gemm", "MatMul", "Conv"].iter().any(|product| operator.contains(product));
    let (mut waiting, mut seen) = (vec![name], BTreeSet::new());
    while let Some(name) = waiting.pop() {
        let Some(node) = graph.producer(name).filter(|_| seen.insert(name)) else { continue };
        let operators = annex.operators(node);
        if operators.iter().copied().any(is_activation) {
            return true;
        }
        if !operators.into_iter().any(is_product) {
            waiting.extend(node.inputs.iter().map(String::as_str));
        }
    }
    false
}

/// The image as the first layer gets it, after every step that only moves its pixels or scales their values.
pub fn first_layer_input<'a>(graph: &'a Graph, input: &'a str) -> Option<&'a str> {
    let steps = "Add Sub Mul Div BatchNormalization Clip Cast Identity Transpose Reshape Squeeze Unsqueeze \
        Pad Resize Slice Split Gather Concat";
    let mut images = BTreeSet::from([input]);
    for node in graph.nodes.iter().filter(|node| node.operator != "Shape") {
        let Some(image) = node.inputs.iter().find(|name| images.contains(name.as_str())) else { continue };
        if !steps.split_whitespace().any(|step| step == node.operator) {
            return Some(image.as_str()).filter(|image| *image != input);
        }
        images.extend(node.outputs.iter().map(String::as_str));
    }
    None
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::fuzz;

    /// A protobuf field of under 128 bytes.
    fn field(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let body = parts.concat();
        [&[tag << 3 | 2, u8::try_from(body.len()).unwrap()], &body[..]].concat()
    }

    fn node(operator: &str, inputs: &str, output: &str) -> Vec<u8> {
        let inputs: Vec<u8> = inputs.bytes().flat_map(|name| field(1, &[&[name]])).collect();
        field(1, &[&inputs, &field(2, &[output.as_bytes()]), &field(4, &[operator.as_bytes()])])
    }

    fn value(tag: u8, name: &str, sides: &[u8]) -> Vec<u8> {
        let sides: Vec<u8> = sides.iter().flat_map(|side| field(1, &[&[8, *side]])).collect();
        field(
            tag,
            &[&field(1, &[name.as_bytes()]), &field(2, &[&field(1, &[&[8, 1], &field(2, &[&sides])])])],
        )
    }

    #[test]
    fn a_mangled_graph_is_traced_or_refused() {
        // The names are a bit apart, so damage soon makes a cycle.
        let parts = [
            node("Flatten", "a", "b"),
            node("MatMul", "bw", "c"),
            node("Add", "cv", "d"),
            node("Softmax", "d", "e"),
            value(11, "a", &[1, 3, 4, 4]),
            value(12, "e", &[1, 2]),
            value(12, "b", &[1, 48]),
        ];
        let model: Vec<u8> = parts.iter().flat_map(|part| field(7, &[part])).collect();
        let traces = |bytes: &[u8]| {
            let Ok(graph) = Graph::read(bytes) else { return false };
            let (Ok(_), Ok(output)) = (input_of(&graph, None), output_of(&graph, None)) else { return false };
            let (logits, _) = before_activation(&graph, output);
            !follows_activation(&graph, &Annex::read(bytes).unwrap(), logits)
                && last_linear(&graph, logits).is_some_and(|linear| linear.features == "b")
        };
        assert!(fuzz(&model, 5000, traces) < 1.0);
    }
}
