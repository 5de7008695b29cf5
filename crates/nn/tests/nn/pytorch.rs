//! Against timm, torchvision and PyTorch, on real frames. `peers/pytorch_networks.py` computes their side.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use endolake_nn::candle_core::{DType, Device, Tensor, safetensors};
use endolake_nn::{Backend, Classifier, Optimiser, Precision, ResNet, SgdSettings, Trainable, Weights};

use crate::support::*;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| run_peer("pytorch_networks.py").unwrap());

fn weights(name: &str) -> Result<Weights> {
    Weights::from_bytes(&std::fs::read(FOLDER.join(name))?)
}

fn tensors(name: &str) -> Result<HashMap<String, Tensor>> {
    Ok(safetensors::load(FOLDER.join(name), &Device::Cpu)?)
}

#[test]
#[ignore = "needs Python with timm, a download and real data"]
fn features_and_logits_match_at_every_depth() -> Result<()> {
    for (depth, file) in [(18, "18.safetensors"), (34, "34.pth"), (50, "50.safetensors")] {
        let weights = weights(file)?;
        assert_eq!(weights.depth(), Some(depth));
        for (width, height) in [(224, 224), (75, 131)] {
            let expected = tensors(&format!("{depth}-{width}x{height}.safetensors"))?;
            let routes = if width == 224 {
                vec![Backend::cpu()]
            } else {
                [tuned_routes(), vec![Backend::plain_cpu()]].concat()
            };
            for route in routes {
                let mut classifier =
                    Classifier::new(&weights, &sized(width, height), &route, Precision::F32)?;
                let outputs = classifier.run_normalised(&expected["images"])?;
                let what = format!("ResNet-{depth} at {width}x{height}, {route}");
                assert_within(&outputs.features, &values(&expected["features"]), 1e-3, &what);
                assert_within(&outputs.logits, &values(&expected["logits"]), 1e-3, &what);
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs Python with timm, a download and real data"]
fn state_dicts_are_read_however_they_were_saved() -> Result<()> {
    let plain = weights("18.safetensors")?;
    assert!(weights("nested-channels-last.pth")?.to_safetensors()? == plain.to_safetensors()?);
    let name = "layer2.0.conv1.weight";
    let rounded = plain.get(name).unwrap().to_dtype(DType::F16)?.to_dtype(DType::F32)?;
    assert!(values(weights("half-parameters.pth")?.get(name).unwrap()) == values(&rounded));
    assert!(error_of(weights("whole-model.pth")).contains("model.state_dict()"));
    assert!(error_of(weights("legacy.pth")).contains("before 1.6"));
    Ok(())
}

#[test]
#[ignore = "needs Python with timm, a download and real data"]
fn five_sgd_steps_match() -> Result<()> {
    let (start, batch) = (weights("start.safetensors")?, tensors("training.safetensors")?);
    let norm = |tensor: Tensor| anyhow::Ok(tensor.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>()?);
    for (route, nesterov) in [(Backend::cpu(), false), (Backend::cpu(), true), (Backend::plain_cpu(), false)]
    {
        let network = ResNet::new(&start, &route, Precision::F32)?;
        let settings = SgdSettings { learning_rate: 1e-4, momentum: 0.9, nesterov, weight_decay: 0.5 };
        let mut sgd = Optimiser::sgd(network.parameters(), settings, network.backend())?;
        let mut losses = Vec::new();
        for _ in 0..5 {
            let logits = network.head(&network.features(&batch["images"], true)?)?;
            let chosen = logits.gather(&batch["labels"].unsqueeze(1)?, 1)?.squeeze(1)?;
            let loss = (logits.log_sum_exp(1)? - chosen)?.mean_all()?;
            sgd.minimise(&loss)?;
            losses.push(loss.to_scalar()?);
        }
        let mut expected = tensors(if nesterov { "nesterov.safetensors" } else { "momentum.safetensors" })?;
        assert_within(&losses, &values(&expected.remove("losses").unwrap()), 1e-4, "losses");

        // Errors count against how far a tensor moved: against its size, doing nothing would pass.
        let trained = network.weights()?;
        assert_eq!(expected.len(), 20 * 5 + 2);
        for (name, expected) in &expected {
            let error = norm((trained.get(name).unwrap() - expected)?)?
                / norm((start.get(name).unwrap() - expected)?)?;
            assert!(error < 0.03, "{route}: {name} is off by {error} of its movement");
        }
    }
    Ok(())
}
