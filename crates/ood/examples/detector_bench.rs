//! Times fitting and scoring on the tensors of a safetensors file, for `benches/detectors.py`.
//!
//! `detector_bench FILE DETECTOR...` prints each one's seconds and scores as JSON. The detectors share their
//! statistics, as they do in a pipeline, so name one alone for its time alone.

use std::time::Instant;

use anyhow::{Context, Result};
use candle_core::Device;
use endolake_ood::{Fitter, Head, Kind, Matrix, Model, Samples, Settings};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().context("usage: detector_bench FILE DETECTOR...")?;
    let mut tensors = candle_core::safetensors::load(file, &Device::Cpu)?;
    let mut take = |name: &str| tensors.remove(name).with_context(|| format!("there is no tensor `{name}`"));
    let labels: Vec<u32> = take("labels")?.to_dtype(candle_core::DType::U32)?.to_vec1()?;
    let bias: Vec<f32> = take("bias")?.to_vec1()?;
    let mut matrix = |name| {
        let tensor = take(name)?;
        Matrix::new(tensor.flatten_all()?.to_vec1()?, tensor.dim(1)?)
    };
    let (train, test) = (matrix("train")?, matrix("test")?);
    let head = Head::new(&matrix("weight")?, Some(&bias))?;

    // pytorch-ood's ViM computes the logits itself, so their cost counts here too.
    let start = Instant::now();
    let (train_logits, test_logits) = (head.logits(&train)?, head.logits(&test)?);
    let logit_seconds = start.elapsed().as_secs_f64();

    let model = Model { head: Some(head), ..Model::default() };
    let fitter = Fitter::new(&model, Samples::new(&train, &train_logits), Some(&labels))?;
    let mut results = serde_json::Map::new();
    for name in arguments {
        let kind: Kind = name.parse()?;
        let start = Instant::now();
        let scores = fitter.fit(kind, &Settings::default())?.score(Samples::new(&test, &test_logits))?;
        let seconds = start.elapsed().as_secs_f64() + if kind == Kind::Vim { logit_seconds } else { 0.0 };
        results.insert(name, serde_json::json!({ "seconds": seconds, "scores": scores }));
    }
    serde_json::to_writer(std::io::stdout().lock(), &results)?;
    Ok(())
}
