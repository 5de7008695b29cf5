//! Models from outside: checkpoints, transformers, ONNX files and Hugging Face.

mod checkpoints;
mod configurations;
mod graphs;
mod heads;
mod hub;
mod identity;
pub mod peers;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use endolake_nn::candle_core::{Device, Tensor, safetensors};
use endolake_nn::{Weights, to_safetensors};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::support::{Scratch, column, project_file, words};

pub type Tensors = BTreeMap<String, Tensor>;

/// A lake with the dataset `d`: two synthetic frames that are dark and normal, and two that are red polyps.
pub fn four_frames() -> Scratch {
    let scratch = Scratch::new();
    for (frame, (class, red)) in
        [("Normal", 0), ("Normal", 10), ("Polyp", 240), ("Polyp", 250)].into_iter().enumerate()
    {
        scratch.write_png(&format!("frames/{class}/clip_{frame}.png"), 32, |_, _| [red, 0, 0]);
    }
    scratch.ok(&words("ingest frames --name d --split-all test"));
    scratch
}

/// A headless ResNet-18 whose first feature is the red of a plain frame, from 0 to 1, at mean 0 and std 1.
pub fn redness() -> Tensors {
    let bytes = Weights::random(18, 2, 0).unwrap().headless().to_safetensors().unwrap();
    let tensors = safetensors::load_buffer(&bytes, &Device::Cpu).unwrap().into_iter();
    let wired = |(name, tensor): (String, Tensor)| {
        if tensor.rank() != 4 {
            return (name, tensor);
        }
        // The stem's centre reads red, and each shortcut passes its first channel on.
        let mut values = vec![0f32; tensor.elem_count()];
        values[24] = f32::from(name == "conv1.weight");
        values[0] = f32::from(name.contains("downsample"));
        (name, Tensor::from_vec(values, tensor.shape(), &Device::Cpu).unwrap())
    };
    tensors.map(wired).collect()
}

/// A linear layer with the logit `sign · (10 · red − 5)` for each sign.
pub fn head(name: &str, signs: &[f32]) -> Tensors {
    let weight =
        signs.iter().flat_map(|sign| (0..512).map(move |index| if index == 0 { 10.0 * sign } else { 0.0 }));
    let weight = Tensor::from_vec(weight.collect(), (signs.len(), 512), &Device::Cpu).unwrap();
    let bias = Tensor::from_iter(signs.iter().map(|sign| -5.0 * sign), &Device::Cpu).unwrap();
    [(format!("{name}.weight"), weight), (format!("{name}.bias"), bias)].into()
}

/// Each part under its prefix, as one safetensors file.
pub fn file(parts: &[(&str, &Tensors)]) -> Vec<u8> {
    let named = parts.iter().flat_map(|(prefix, part)| {
        part.iter().map(move |(name, tensor)| (format!("{prefix}{name}"), tensor))
    });
    to_safetensors(Vec::from_iter(named).iter().map(|(name, tensor)| (&**name, *tensor))).unwrap()
}

/// The warnings of a gated evaluation on `d`, if `unverified-model` leaves it undecided.
fn doubts(scratch: &Scratch, model: &str) -> Option<String> {
    let run =
        scratch.run(&words(&format!("eval --dataset d --model {model} --gate accuracy>=0.01 --format json")));
    assert_ne!(run.code, Some(2), "{}", run.stderr);
    let summary = run.json();
    summary["checks"].to_string().contains("unverified-model").then(|| {
        assert_eq!(summary["verdict"], "undecided");
        summary["warnings"].to_string()
    })
}

/// A column of vectors of one model, in the order of the frames' keys.
fn vectors(scratch: &Scratch, name: &str, model: &str) -> Vec<Vec<f64>> {
    let table = if name == "features" { "features" } else { "predictions" };
    let rows = scratch.sql(&format!("SELECT {name} FROM {table} WHERE model = '{model}' ORDER BY frame_key"));
    serde_json::from_value(Value::from(column(&rows, name))).unwrap()
}

fn unzipped(fixture: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(project_file(&format!("tests/fixtures/{fixture}"))).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}
