//! Splits an ONNX classifier into a backbone and its last linear layer.

mod trials;
mod wiring;

use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};

use self::trials::{confirmed, identity, mixes_images};
use self::wiring::{before_activation, follows_activation, input_of, last_linear, output_of};
use super::Imported;
use crate::onnx::graph::{Graph, with_outputs};
use crate::onnx::{EXTERNAL, Files, GRAPH};
use crate::weights::Tensors;
use crate::{Architecture, Weights};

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

/// `external` has the contents of each of [`OnnxOptions::external_files`].
pub fn onnx(bytes: &[u8], external: &[(String, Arc<[u8]>)], options: OnnxOptions) -> Result<Imported> {
    let graph = Graph::read(bytes)?;
    let mut spec = input_of(&graph, options.input)?;
    let (logits, has_sigmoids) = before_activation(&graph, output_of(&graph, options.output)?);
    let batch = spec.batch.unwrap_or(2);
    let shape = spec.input_shape(batch, spec.size.unwrap_or(options.size));
    let try_out = |names: &[&str]| {
        let files = Files { graph: with_outputs(bytes.to_vec(), names)?, external: external.to_vec() };
        trials::try_out(&files, &spec.input, shape, names)
    };
    let linear = last_linear(&graph, logits).and_then(|linear| {
        let names = [logits, linear.features, linear.weight].into_iter().chain(linear.bias);
        let trials = try_out(&Vec::from_iter(names)).ok()?;
        Some((linear.features, confirmed(&trials, linear.has_row_a_class, batch)?, trials))
    });
    let (features, (weight, bias), trials) = match linear {
        Some(found) => found,
        None => {
            let trials = try_out(&[logits])?;
            (logits, identity(&trials, logits, batch, follows_activation(&graph, logits))?, trials)
        }
    };
    let mut choices = vec![match features == logits {
        true => format!(
            "`{logits}` is taken as logits; no linear layer makes it, so it is the features too, and ViM means little"
        ),
        false => format!("the logits are `{logits}`, and the features `{features}`"),
    }];
    if mixes_images(&trials, batch) {
        ensure!(
            spec.batch.is_none(),
            "an image's logits depend on the rest of its batch: export it for one image, after `model.eval()`"
        );
        spec.batch = Some(1);
        choices.push("an image's logits depend on the rest of its batch, so each runs alone".to_owned());
    }
    (spec.features, spec.feature_width) = (features.to_owned(), weight.len() / bias.len());

    let mut tensors = Tensors::new();
    let files = external.iter().map(|(name, bytes)| (format!("{EXTERNAL}{name}"), &bytes[..]));
    for (name, bytes) in files.chain([(GRAPH.to_owned(), bytes)]) {
        tensors.insert(name, Tensor::from_slice(bytes, bytes.len(), &Device::Cpu)?);
    }
    let weights = Weights::new(Architecture::Onnx(spec), tensors)?.with_head(&weight, &bias)?;
    Ok(Imported { choices, has_sigmoids, ..weights.into() })
}
