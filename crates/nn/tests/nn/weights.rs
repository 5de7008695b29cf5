//! Reading, checking and writing checkpoints.

use std::collections::HashMap;

use anyhow::Result;
use endolake_nn::candle_core::{DType, Device, Tensor, safetensors};
use endolake_nn::{Backend, Precision, ResNet, Trainable, Weights, to_safetensors};

use crate::support::*;

#[test]
fn weights_survive_a_file_and_a_network_with_their_extra_tensors() -> Result<()> {
    let mut weights = RESNET18.clone();
    weights.insert("confidence.weight", Tensor::new(&[1.5f32, -2.0], &Device::Cpu)?);
    weights.insert("bn1.num_batches_tracked", Tensor::new(7i64, &Device::Cpu)?);
    let bytes = weights.to_safetensors()?;
    let read = Weights::from_bytes(&bytes)?;
    assert_eq!((read.depth(), read.classes(), read.feature_width()), (Some(18), CLASSES, 512));
    assert_eq!(values(read.get("confidence.weight").unwrap()), [1.5, -2.0]);
    assert!(ResNet::new(&read, &Backend::cpu(), Precision::F32)?.weights()?.to_safetensors()? == bytes);
    Ok(())
}

#[test]
fn initialisation_follows_the_seed_and_he_s_rule() -> Result<()> {
    let name = "layer1.0.conv1.weight";
    let other = Weights::random(18, CLASSES, 2)?;
    let kernel = values(other.get(name).unwrap());
    assert!(kernel != values(RESNET18.get(name).unwrap()));
    assert!(kernel == values(Weights::random(18, CLASSES, 2)?.get(name).unwrap()));
    let variance = kernel.iter().map(|value| value * value).sum::<f32>() / kernel.len() as f32;
    assert_close(&[variance], &[2.0 / (64.0 * 9.0)], 0.03, "variance");
    assert_eq!(other.with_random_head(5, 1)?.classes(), 5);
    assert!(error_of(Weights::random(26, 2, 0)).contains("18, 34, 50, 101 or 152"));
    assert!(error_of(other.with_head(&[0.0; 512], &[0.0; 2])).contains("needs 1024 weights"));
    assert!(error_of(other.with_random_head(0, 1)).contains("no classes"));
    Ok(())
}

#[test]
fn an_unusable_tensor_is_named() -> Result<()> {
    let filled = |value: f32, shape: &[usize]| Tensor::full(value, shape, &Device::Cpu).ok();
    let cases = [
        ("layer2.0.downsample.1.running_var", None, "lack"),
        ("fc.bias", None, "lack"),
        (
            "conv1.weight",
            filled(0.0, &[64, 1, 7, 7]),
            "has shape [64, 1, 7, 7], but ResNet-18 needs [64, 3, 7, 7]",
        ),
        ("fc.weight", filled(0.0, &[CLASSES, 2048]), "has shape"),
        ("bn1.bias", filled(f32::NAN, &[64]), "NaN"),
        ("bn1.running_var", filled(-1.0, &[64]), "negative"),
        ("bn1.weight", Tensor::ones(64, DType::I64, &Device::Cpu).ok(), "I64"),
        ("layer1.0.se.fc1.weight", filled(0.0, &[4]), "no part of ResNet-18"),
    ];
    for (name, tensor, expected) in cases {
        let mut weights = RESNET18.clone();
        weights.remove(name);
        tensor.into_iter().for_each(|tensor| weights.insert(name, tensor));
        let message = error_of(ResNet::frozen(&weights, &Backend::cpu(), Precision::F32));
        assert!(message.contains(&format!("`{name}`")) && message.contains(expected), "{message}");
    }
    Ok(())
}

#[test]
fn wrapped_names_are_unwrapped_and_files_are_checked_on_reading() -> Result<()> {
    let tensors = safetensors::load_buffer(&RESNET18.to_safetensors()?, &Device::Cpu)?;
    let mut wrapped: HashMap<_, _> =
        tensors.into_iter().map(|(name, tensor)| (format!("model.module.{name}"), tensor)).collect();
    let write = |tensors: &HashMap<String, Tensor>| {
        to_safetensors(tensors.iter().map(|(name, tensor)| (&**name, tensor)))
    };
    let bytes = write(&wrapped)?;
    assert_eq!(Weights::from_bytes(&bytes)?.head()?, RESNET18.head()?);
    assert!(error_of(Weights::from_bytes(&bytes[..bytes.len() - 1])).contains("cannot read the safetensors"));
    wrapped.remove("model.module.layer1.1.conv2.weight");
    assert!(error_of(Weights::from_bytes(&write(&wrapped)?)).contains("`layer1.1.conv2.weight`"));

    assert!(error_of(Weights::from_bytes(b"")).contains("neither safetensors nor"));
    assert!(error_of(Weights::from_bytes(b"PK\x03\x04 and no more")).contains("PyTorch checkpoint"));
    assert!(error_of(Weights::from_bytes(b"version https://git-lfs.github.com/spec/v1")).contains("LFS"));
    Ok(())
}
