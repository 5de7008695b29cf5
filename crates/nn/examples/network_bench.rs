//! Our side of `benches/network.py`, which starts this program and takes turns with it.
//!
//! Usage: `network_bench infer|train WEIGHTS BATCH [INSTRUCTION_SET]`, where `BATCH` is a safetensors file with NHWC
//! `images` and their `labels`. It prints the first pass's logits, for the caller to check. Then for each number on
//! its input it makes that many passes and prints the seconds that they took.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use endolake_nn::candle_core::{Device, Tensor, safetensors};
use endolake_nn::{
    Backend, Classifier, InstructionSet, Optimiser, Precision, Preprocessing, ResNet, SgdSettings, Trainable,
    Weights,
};

type Pass = Box<dyn FnMut() -> Result<Vec<f32>>>;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [task, weights, batch, wanted @ ..] = &arguments[..] else {
        bail!("usage: network_bench infer|train WEIGHTS BATCH [INSTRUCTION_SET]");
    };
    let mut available = InstructionSet::available().into_iter();
    let instructions =
        available.find(|set| wanted.iter().all(|name| set.to_string().eq_ignore_ascii_case(name)));
    let route =
        Backend::cpu_with(instructions.with_context(|| format!("this CPU does not have {wanted:?}"))?);
    let weights = Weights::from_bytes(&std::fs::read(weights)?)?;
    let mut batch = safetensors::load(batch, &Device::Cpu)?;
    let mut take = |name| batch.remove(name).with_context(|| format!("the batch has no {name}"));
    let mut pass = match task.as_str() {
        "infer" => inference(&weights, route, take("images")?)?,
        "train" => training(&weights, route, take("images")?, take("labels")?)?,
        _ => bail!("unknown task {task}"),
    };
    println!("{:?}", pass()?);
    for line in std::io::stdin().lines() {
        let start = Instant::now();
        for _ in 0..line?.trim().parse::<usize>()? {
            pass()?;
        }
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}

fn inference(weights: &Weights, route: Backend, images: Tensor) -> Result<Pass> {
    let (_, height, width, _) = images.dims4()?;
    let preprocessing = Preprocessing { width, height, ..Preprocessing::default() };
    let mut classifier = Classifier::new(weights, &preprocessing, &route, Precision::F32)?;
    Ok(Box::new(move || Ok(classifier.run_normalised(&images)?.logits)))
}

fn training(weights: &Weights, route: Backend, images: Tensor, labels: Tensor) -> Result<Pass> {
    let network = ResNet::new(weights, &route, Precision::F32)?;
    let settings = SgdSettings { learning_rate: 1e-4, momentum: 0.9, nesterov: false, weight_decay: 1e-4 };
    let mut sgd = Optimiser::sgd(network.parameters(), settings, network.backend())?;
    Ok(Box::new(move || {
        let logits = network.head(&network.features(&images, true)?)?;
        let loss =
            (logits.log_sum_exp(1)? - logits.gather(&labels.unsqueeze(1)?, 1)?.squeeze(1)?)?.mean_all()?;
        sgd.minimise(&loss)?;
        Ok(logits.flatten_all()?.to_vec1()?)
    }))
}
