//! Training the last layers of a ResNet, and of a tiny synthetic transformer.

use endolake_nn::Weights;
use endolake_nn::candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::project;
use crate::models::{Tensors, file};
use crate::support::{Scratch, assert_contains, words};

const TRAIN: &str = "train --dataset d --name m --classes Normal,Polyp --size 16 --batch-size 8";

fn transformer() -> Tensors {
    let tokens = [("cls_token", vec![1, 1, 64]), ("pos_embed", vec![1, 5, 64])];
    let mut shapes = Vec::from(tokens.map(|(name, shape)| (name.to_owned(), shape)));
    let mut layer = |name: String, shape: &[usize]| {
        shapes.extend([(format!("{name}.weight"), shape.to_vec()), (format!("{name}.bias"), vec![shape[0]])]);
    };
    layer("patch_embed.proj".into(), &[64, 3, 8, 8]);
    layer("norm".into(), &[64]);
    for block in 0..3 {
        for norm in ["norm1", "norm2"] {
            layer(format!("blocks.{block}.{norm}"), &[64]);
        }
        for (name, outputs) in [("attn.qkv", 192), ("attn.proj", 64), ("mlp.fc1", 64), ("mlp.fc2", 64)] {
            layer(format!("blocks.{block}.{name}"), &[outputs, 64]);
        }
    }
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let draw = |(name, shape): (String, Vec<usize>)| {
        let centre = f32::from(name.contains("norm") && name.ends_with("weight"));
        let values = (0..shape.iter().product()).map(|_| centre + random.random_range(-0.1..0.1)).collect();
        (name, Tensor::from_vec(values, shape, &Device::Cpu).unwrap())
    };
    shapes.into_iter().map(draw).collect()
}

fn with_weights() -> Scratch {
    let scratch = project("");
    scratch.write("vit.safetensors", file(&[("", &transformer())]));
    scratch.write("resnet.safetensors", Weights::random(18, 2, 1).unwrap().to_safetensors().unwrap());
    scratch.ok(&words("ingest images --name d"));
    scratch
}

#[test]
fn a_transformers_last_blocks_learn_with_either_mixup_and_the_others_stay() {
    let (scratch, start) = (with_weights(), transformer());
    for flags in [
        "--mixup vanilla --augment-rotate --augment-colour 0.1 --warmup 1 --layer-decay 0.8",
        "--mixup uncertainty-aware --long-tail --augment false --average 0.5",
    ] {
        let weights = "--weights vit.safetensors --heads 1 --layers 2 --epochs 8 --learning-rate 0.003";
        scratch.ok(&words(&format!("{TRAIN} {weights} {flags}")));
        let kept = scratch.sql("SELECT min(validation_accuracy) AS accuracy FROM training_epochs WHERE kept");
        assert_eq!(kept, json!([{"accuracy": 1.0}]), "{flags}");

        scratch.ok(&words("export models -o m.safetensors --name m"));
        let trained = Weights::from_bytes(&std::fs::read(scratch.path("m.safetensors")).unwrap()).unwrap();
        for (name, before) in &start {
            let values = |tensor: &Tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap();
            let learns = ["blocks.1", "blocks.2", "norm"].iter().any(|part| name.starts_with(part));
            assert_eq!(values(trained.get(name).unwrap()) != values(before), learns, "{name}");
        }
    }
    scratch.ok(&words("infer --dataset d --model m"));
    let judged = scratch.json(&words("eval --dataset d --model m --split train"));
    assert_eq!(judged["metrics"]["tp"], 8);
}

#[test]
fn a_transformer_takes_adamw_and_its_rate_unless_told_otherwise() {
    let scratch = with_weights();
    let first_rate = |flags: &str| {
        scratch.ok(&words(&format!("{TRAIN} --epochs 2 --warmup 1 {flags}")));
        scratch.sql("SELECT learning_rate FROM training_epochs WHERE epoch = 1")[0]["learning_rate"].take()
    };
    assert_eq!(first_rate("--weights vit.safetensors --heads 1"), 1e-4);
    assert_eq!(first_rate("--weights vit.safetensors --heads 1 --optimiser sgd"), 0.1);
    assert_eq!(first_rate("--weights resnet.safetensors --layers 1 --optimizer adamw"), 1e-4);
}

#[test]
fn what_a_network_cannot_do_is_refused() {
    let scratch = with_weights();
    for (flags, expected) in [
        ("--layers 2", "needs pretrained `weights`"),
        ("--weights resnet.safetensors --layers 6", "ResNet-18 has 5 stages"),
        ("--weights vit.safetensors --heads 1 --layers 4", "has 3 blocks"),
        ("--weights vit.safetensors --heads 1 --output g-odin", "need a ResNet"),
        ("--weights vit.safetensors --heads 1 --freeze-norm", "a transformer does not have"),
        ("--augment false --augment-rotate", "do not go with `--augment false`"),
    ] {
        assert_contains(&scratch.error(&words(&format!("{TRAIN} {flags}"))), &[expected]);
    }
}
