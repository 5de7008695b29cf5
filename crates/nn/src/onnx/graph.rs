//! The few fields of `onnx.proto` that say how a graph is wired. Its numbers are left to ONNX Runtime.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use prost::Message;

/// `TensorProto.FLOAT`.
pub const FLOAT: i32 = 1;
pub const LOGARITHM: &str = "endolake.logarithm";

#[derive(Clone, PartialEq, Message)]
struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    operator_sets: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    metadata: Vec<Entry>,
    #[prost(message, repeated, tag = "25")]
    functions: Vec<Function>,
}

#[derive(Clone, PartialEq, Message)]
struct Function {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "7")]
    nodes: Vec<Node>,
}

#[derive(Clone, PartialEq, Message)]
struct OperatorSet {
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    initializers: Vec<Stored>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Value>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Value>,
    #[prost(message, repeated, tag = "16")]
    metadata: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, tag = "3")]
    integer: i64,
    #[prost(message, optional, tag = "5")]
    tensor: Option<Stored>,
    #[prost(message, optional, tag = "6")]
    graph: Option<Graph>,
}

#[derive(Clone, PartialEq, Message)]
struct Stored {
    #[prost(int32, tag = "2")]
    element: i32,
    #[prost(float, repeated, tag = "4")]
    floats: Vec<f32>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Value {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Message)]
struct Kind {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorKind>,
}

#[derive(Clone, PartialEq, Message)]
struct TensorKind {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    sides: Vec<Side>,
}

#[derive(Clone, PartialEq, Message)]
struct Side {
    #[prost(int64, tag = "1")]
    length: i64,
}

impl Value {
    fn tensor(&self) -> Option<&TensorKind> {
        self.kind.as_ref()?.tensor.as_ref()
    }

    pub fn element(&self) -> Option<i32> {
        Some(self.tensor()?.element)
    }

    /// A side that may have any length is `None`.
    pub fn shape(&self) -> Vec<Option<usize>> {
        let sides =
            self.tensor().and_then(|tensor| tensor.shape.as_ref()).into_iter().flat_map(|shape| &shape.sides);
        sides.map(|side| usize::try_from(side.length).ok().filter(|&length| length > 0)).collect()
    }
}

impl Node {
    pub fn has_flag(&self, name: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute.name == name && attribute.integer != 0)
    }
}

/// What a file holds beside its graph.
pub struct Annex {
    /// Keys and values.
    pub metadata: Vec<(String, String)>,
    functions: Vec<Function>,
}

impl Annex {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let Model { metadata, functions, graph, .. } = Model::read(bytes)?;
        let entries = metadata.into_iter().chain(graph.into_iter().flat_map(|graph| graph.metadata));
        Ok(Self { metadata: entries.map(|entry| (entry.key, entry.value)).collect(), functions })
    }

    /// A node's own operator, and all inside the local function that it calls or the graphs that it holds.
    pub fn operators<'a>(&'a self, node: &'a Node) -> BTreeSet<&'a str> {
        let (mut waiting, mut found) = (vec![node], BTreeSet::new());
        while let Some(node) = waiting.pop() {
            let graphs = node.attributes.iter().flat_map(|attribute| &attribute.graph);
            waiting.extend(graphs.flat_map(|graph| &graph.nodes));
            if found.insert(node.operator.as_str()) {
                let called = self.functions.iter().filter(|function| function.name == node.operator);
                waiting.extend(called.flat_map(|function| &function.nodes));
            }
        }
        found
    }
}

impl Model {
    fn read(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).context("it is cut short, or no ONNX file")
    }
}

impl Graph {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        Model::read(bytes)?.graph.context("it holds no ONNX graph")
    }

    /// Those that a caller must give. Older exporters list the weights as inputs too.
    pub fn inputs(&self) -> Vec<&Value> {
        self.inputs
            .iter()
            .filter(|input| self.initializers.iter().all(|stored| stored.name != input.name))
            .collect()
    }

    pub fn producer(&self, value: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.outputs.iter().any(|output| output == value))
    }

    /// The files beside the graph that hold its weights.
    pub fn external_files(&self) -> BTreeSet<&str> {
        let attributes = || self.nodes.iter().flat_map(|node| &node.attributes);
        let tensors = self.initializers.iter().chain(attributes().flat_map(|attribute| &attribute.tensor));
        let own = tensors.flat_map(|tensor| &tensor.external_data).filter(|entry| entry.key == "location");
        let inner = attributes().flat_map(|attribute| &attribute.graph).flat_map(Self::external_files);
        own.map(|entry| entry.value.as_str()).chain(inner).collect()
    }
}

/// Makes more of a graph's values its outputs. Protobuf merges a message that follows into the one before.
pub fn with_outputs(mut bytes: Vec<u8>, names: &[&str]) -> Result<Vec<u8>> {
    let known = Graph::read(&bytes)?.outputs;
    let added = BTreeSet::from_iter(names)
        .into_iter()
        .filter(|name| known.iter().all(|output| output.name != **name));
    let outputs = added.map(|name| Value { name: (*name).to_owned(), kind: None }).collect();
    Model { graph: Some(Graph { outputs, ..Graph::default() }), ..Model::default() }.encode(&mut bytes)?;
    Ok(bytes)
}

/// Adds the value [`LOGARITHM`], of the probabilities in `name`. It stays finite where one has rounded to 0.
pub fn with_logarithm(mut bytes: Vec<u8>, name: &str) -> Result<Vec<u8>> {
    let [least, positive] = ["endolake.least", "endolake.positive"];
    let node = |operator: &str, inputs: &[&str], output: &str| Node {
        inputs: inputs.iter().map(|&input| input.to_owned()).collect(),
        outputs: vec![output.to_owned()],
        operator: operator.to_owned(),
        ..Node::default()
    };
    let floats = vec![f32::MIN_POSITIVE];
    let graph = Graph {
        nodes: vec![node("Max", &[name, least], positive), node("Log", &[positive], LOGARITHM)],
        initializers: vec![Stored { element: FLOAT, floats, name: least.to_owned(), ..Stored::default() }],
        ..Graph::default()
    };
    Model { graph: Some(graph), ..Model::default() }.encode(&mut bytes)?;
    Ok(bytes)
}

/// A model that does next to nothing, to see whether a device opens.
pub fn smallest_model() -> Vec<u8> {
    let kind = Kind { tensor: Some(TensorKind { element: FLOAT, shape: None }) };
    let value = |name: &str| vec![Value { name: name.to_owned(), kind: Some(kind.clone()) }];
    let node = Node {
        inputs: vec!["x".into()],
        outputs: vec!["y".into()],
        operator: "Relu".into(),
        ..Node::default()
    };
    let graph = Graph { nodes: vec![node], inputs: value("x"), outputs: value("y"), ..Graph::default() };
    Model {
        ir_version: 8,
        graph: Some(graph),
        operator_sets: vec![OperatorSet { version: 17 }],
        ..Model::default()
    }
    .encode_to_vec()
}
