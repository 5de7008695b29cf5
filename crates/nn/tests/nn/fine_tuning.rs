//! A transformer's last blocks against PyTorch, on real frames. `peers/pytorch_fine_tuning.py` computes its side.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use endolake_image::Rgb;
use endolake_nn::candle_core::{DType, Device, Tensor, safetensors};
use endolake_nn::training::{OptimiserKind, Recipe, Trainer};
use endolake_nn::{Architecture, Backend, Precision, Trainable, Transformer, Weights};

use crate::support::*;

const SIDE: usize = 126;
/// Each network, how many blocks learn, and how many tensors that makes.
const CASES: [(&str, usize, usize); 2] = [("dinov2", 2, 2 * 14 + 4), ("mean-pooled", 3, 3 * 11 + 4)];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| run_peer("pytorch_fine_tuning.py").unwrap());

fn tensors(name: &str) -> Result<HashMap<String, Tensor>> {
    let saved = safetensors::load(FOLDER.join(format!("{name}.safetensors")), &Device::Cpu)?;
    Ok(saved.into_iter().map(|(name, tensor)| (name.replace(" head.", " fc."), tensor)).collect())
}

fn start(name: &str) -> Result<Weights> {
    Weights::from_bytes(&std::fs::read(FOLDER.join(format!("{name}.safetensors")))?)
}

fn batch() -> Result<(Vec<Rgb>, Tensor)> {
    let batch = tensors("batch")?;
    let pixels = batch["images"].flatten_from(1)?.to_vec2()?;
    let images = pixels.into_iter().map(|pixels| Rgb { width: SIDE, height: SIDE, pixels });
    Ok((images.collect(), batch["labels"].to_dtype(DType::U32)?))
}

fn length(tensor: &Tensor) -> Result<f32> {
    Ok(tensor.sqr()?.sum_all()?.sqrt()?.to_scalar()?)
}

fn routes() -> Vec<Backend> {
    [tuned_routes(), vec![Backend::plain_cpu()]].concat()
}

#[test]
#[ignore = "needs Python with timm, a download and real data"]
fn gradients_match() -> Result<()> {
    let ((images, labels), size) = (batch()?, sized(SIDE, SIDE));
    for (case, blocks, count) in CASES {
        let (weights, expected) = (start(case)?, tensors(&format!("{case}-results"))?);
        let Architecture::Vit(spec) = weights.architecture() else { panic!("{case} is no transformer") };
        for route in routes() {
            let network =
                Transformer::from_block(spec.blocks - blocks, &weights, &size, &route, Precision::F32)?;
            let input = network.through_frozen(&route.upload(images.clone(), &size)?, &size)?;
            let logits = network.head(&network.features(&input, true)?)?;
            let chosen = logits.gather(&labels.unsqueeze(1)?, 1)?.squeeze(1)?;
            let gradients = (logits.log_sum_exp(1)? - chosen)?.mean_all()?.backward()?;
            assert_eq!(network.parameters().len(), count);
            for (name, parameter) in network.parameters() {
                let expected = &expected[&format!("gradient {name}")];
                let error = length(&(gradients.get(&parameter).unwrap() - expected)?)? / length(expected)?;
                assert!(error < 1e-3, "{case}, {route}: the gradient of {name} is off by {error}");
            }
        }
    }
    Ok(())
}

/// 0 where a gradient is within rounding of nothing, as that of the keys' bias is, and otherwise 1. AdamW's first step
/// is the gradient's sign, which there is chance.
fn with_clear_sign(gradient: &Tensor) -> Result<Tensor> {
    let typical = gradient.abs()?.mean_all()?.to_scalar::<f32>()?;
    Ok(gradient.abs()?.gt(1e-4 * typical)?.to_dtype(DType::F32)?)
}

#[test]
#[ignore = "needs Python with timm, a download and real data"]
fn five_steps_of_adamw_and_their_average_match() -> Result<()> {
    let (images, labels) = batch()?;
    for (case, blocks, count) in CASES {
        let (start, results) = (start(case)?, tensors(&format!("{case}-results"))?);
        for (route, kept, average) in [
            (Backend::cpu(), "last ", 0.0),
            (Backend::cpu(), "average ", 0.6),
            (Backend::plain_cpu(), "last ", 0.0),
        ] {
            let recipe = Recipe {
                last_stages: Some(blocks),
                optimiser: OptimiserKind::AdamW,
                learning_rate: 1e-4,
                warmup_steps: 2,
                layer_decay: 0.7,
                weight_decay: 0.5,
                augment: None,
                average,
                ..Recipe::plain(5, 1)
            };
            let mut trainer = Trainer::new(&start, &sized(SIDE, SIDE), &recipe, &route)?;
            let (mut loader, mut losses) = (trainer.loader(), Vec::new());
            for _ in 0..5 {
                let batch = loader.load(images.clone(), labels.to_vec1()?)?.of_frames(&[0, 1, 2, 3, 4]);
                losses.push(trainer.step(batch, None)?.loss as f32);
            }
            assert_within(&losses, &values(&results["losses"]), 1e-3, "losses");

            let trained = trainer.weights()?;
            let expected = Vec::from_iter(
                results.iter().filter_map(|(name, tensor)| Some((name.strip_prefix(kept)?, tensor))),
            );
            assert_eq!(expected.len(), count);
            for (name, expected) in expected {
                // Errors count against how far a tensor moved: against its size, doing nothing would pass.
                let counted = with_clear_sign(&results[&format!("gradient {name}")])?;
                let distance =
                    |weights: &Weights| length(&((weights.get(name).unwrap() - expected)? * &counted)?);
                // PyTorch's side is in f64, and in f32 each step rounds the weights themselves.
                let rounding = 5.0 * f32::EPSILON * length(expected)?;
                let error = (distance(&trained)? - rounding) / distance(&start)?;
                assert!(error < 1e-3, "{case}, {route}: {kept}{name} is off by {error} of its movement");
            }
        }
    }
    Ok(())
}
