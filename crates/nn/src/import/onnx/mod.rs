//! Splits an ONNX classifier into a backbone and its last linear layer.

mod metadata;
mod trials;
mod wiring;

use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};

use self::metadata::Metadata;
use self::trials::{confirmed, have_one_sign, identity, input_range, mixes_images, scores};
use self::wiring::{
    before_activation, first_layer_input, follows_activation, input_of, last_linear, output_of,
};
use super::{Config, Imported};
use crate::onnx::graph::{Annex, Graph, LOGARITHM, with_logarithm, with_outputs};
use crate::onnx::{EXTERNAL, Files, GRAPH};
use crate::weights::Tensors;
use crate::{Architecture, Preprocessing, Scores, Weights};

#[derive(Clone, Copy)]
pub struct OnnxOptions<'a> {
    pub input: Option<&'a str>,
    pub output: Option<&'a str>,
    /// The width and height at which it will run, if they are known.
    pub size: Option<[usize; 2]>,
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
pub fn onnx(
    bytes: &[u8],
    external: &[(String, Arc<[u8]>)],
    config: &Config,
    options: OnnxOptions,
) -> Result<Imported> {
    let (graph, annex) = (Graph::read(bytes)?, Annex::read(bytes)?);
    let metadata = Metadata(&annex.metadata);
    metadata.check_is_classifier()?;
    let preprocessing = metadata.preprocessing()?;
    let mut spec = input_of(&graph, options.input)?;
    let output = output_of(&graph, options.output)?;
    let (logits, mut has_sigmoids) = before_activation(&graph, output);
    let batch = spec.batch.unwrap_or(2);
    let usual = preprocessing.clone().unwrap_or_else(Preprocessing::default).framing().size;
    let shape = spec.input_shape(batch, spec.size.or(options.size).unwrap_or(usual));
    let showing = |names: &[&str]| {
        anyhow::Ok(Files { graph: with_outputs(bytes.to_vec(), names)?, external: external.to_vec() })
    };
    let try_out = |names: &[&str]| trials::try_out(&showing(names)?, &spec.input, shape, names);

    let linear = last_linear(&graph, logits).and_then(|linear| {
        let names = [logits, linear.features, linear.weight].into_iter().chain(linear.bias);
        let trials = try_out(&Vec::from_iter(names)).ok()?;
        let head = confirmed(&trials, linear.has_row_a_class, batch)?;
        // A matrix may also merge the classes of a softmax.
        let makes_logits =
            scores(&trials, 0, batch) == Scores::Logits || scores(&trials, 1, batch) == Scores::Logits;
        makes_logits.then_some((linear.features, head, trials))
    });
    let (features, (weight, bias), trials, kind) = match linear {
        Some((features, head, trials)) => (features, head, trials, Scores::Logits),
        None => {
            let trials = try_out(&[logits])?;
            let (head, kind) = (identity(&trials, logits, batch)?, scores(&trials, 0, batch));
            let features = match kind {
                Scores::Probabilities if has_sigmoids.is_none() => LOGARITHM,
                Scores::LogProbabilities => logits,
                Scores::Logits
                    if !(follows_activation(&graph, &annex, logits) && have_one_sign(&trials, batch)) =>
                {
                    logits
                }
                _ => bail!(
                    "its output `{logits}` holds probabilities whose logits cannot be found: export the logits, with no local functions; or give the model's predictions to `eval`"
                ),
            };
            (features, head, trials, kind)
        }
    };
    if has_sigmoids == Some(false) {
        ensure!(
            matches!(
                scores(&try_out(&[output])?, 0, batch),
                Scores::Probabilities | Scores::LogProbabilities
            ),
            "the softmax that gives `{output}` does not run over an image's classes: export the logits"
        );
    }
    let lacks_logits = kind != Scores::Logits;
    let mut choices = vec![if lacks_logits {
        has_sigmoids.get_or_insert(false);
        format!(
            "`{logits}` comes from a softmax whose logits cannot be found, so log-probabilities stand in for them and for the features"
        )
    } else if features == logits {
        format!(
            "`{logits}` is taken as logits; no linear layer makes it, so it is the features too, and ViM means little"
        )
    } else {
        format!("the logits are `{logits}`, and the features `{features}`")
    }];
    // A step in another precision cannot be read, and then the preprocessing is left to the user.
    let range_at = |name| input_range(&showing(&[name]).ok()?, &spec.input, shape, name).ok()?;
    let input_range = first_layer_input(&graph, &spec.input).and_then(range_at);
    if mixes_images(&trials, batch) {
        ensure!(
            spec.batch.is_none(),
            "an image's logits depend on the rest of its batch: export it for one image, after `model.eval()`"
        );
        spec.batch = Some(1);
        choices.push("an image's logits depend on the rest of its batch, so each runs alone".to_owned());
    }
    (spec.features, spec.feature_width) = (features.to_owned(), weight.len() / bias.len());

    config.check_outputs(bias.len())?;

    let whole = if features == LOGARITHM { &with_logarithm(bytes.to_vec(), logits)? } else { bytes };
    let mut tensors = Tensors::new();
    let files = external.iter().map(|(name, bytes)| (format!("{EXTERNAL}{name}"), &bytes[..]));
    for (name, bytes) in files.chain([(GRAPH.to_owned(), whole)]) {
        tensors.insert(name, Tensor::from_slice(bytes, bytes.len(), &Device::Cpu)?);
    }
    let weights = Weights::new(Architecture::Onnx(spec), tensors)?.with_head(&weight, &bias)?;
    let doubts = metadata.leftovers().into_iter().chain(config.leftovers(weights.architecture())).collect();
    let labels = metadata.labels();
    Ok(Imported {
        choices,
        doubts,
        has_sigmoids,
        labels,
        preprocessing,
        input_range,
        lacks_logits,
        ..weights.into()
    })
}
