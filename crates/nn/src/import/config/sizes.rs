//! The sizes that a configuration states, held against the tensors.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};

use crate::architecture::backbone;
use crate::{Architecture, Weights};

/// timm's names for exactly our transformers.
static TIMM_VIT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(vit|deit3?)_(tiny|small|medium|base|large|huge)_patch(\d{1,3})(_reg4)?_(\d+|dinov2)(_miil|_in21k|_dino)?$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The `model_args` that timm's name for a transformer stands for.
pub fn timm_arguments(name: &str) -> Option<Value> {
    let parts = TIMM_VIT.captures(name)?;
    let (width, depth, heads) = match &parts[2] {
        "tiny" => (192, 12, 3),
        "small" => (384, 12, 6),
        "medium" => (512, 12, 8),
        "base" => (768, 12, 12),
        "large" => (1024, 24, 16),
        _ => (1280, 32, 16),
    };
    Some(json!({
        "embed_dim": width, "depth": depth, "num_heads": heads, "patch_size": parts[3].parse::<usize>().ok()?,
        "reg_tokens": if parts.get(4).is_some() { 4 } else { 0 },
    }))
}

/// What the tensors show, under each key by which timm or transformers would state it.
pub fn shown_by(weights: &Weights) -> Result<Vec<(&'static [&'static str], Value)>> {
    let mut shown: Vec<(&[&str], _)> = match weights.architecture() {
        Architecture::Onnx(_) => return Ok(Vec::new()),
        Architecture::ResNet { depth } => {
            let width = weights.feature_width();
            vec![
                (&["depths"], json!(Vec::from_iter(backbone(*depth)?.layers.iter().map(Vec::len)))),
                (&["hidden_sizes"], json!([width / 8, width / 4, width / 2, width])),
                (&["num_features"], json!(width)),
                (&["embedding_size"], json!(64)),
                (&["layer_type"], json!(if *depth < 50 { "basic" } else { "bottleneck" })),
            ]
        }
        Architecture::Vit(spec) => vec![
            (&["hidden_size", "embed_dim", "num_features"], json!(spec.width)),
            (&["num_hidden_layers", "depth"], json!(spec.blocks)),
            (&["intermediate_size"], json!(spec.mlp_width)),
            (&["mlp_ratio"], json!(spec.mlp_width as f64 / spec.width as f64)),
            (&["patch_size"], json!([spec.patch, spec.patch])),
            (&["num_register_tokens", "reg_tokens"], json!(spec.prefix_tokens - 1)),
            (&["qkv_bias"], json!(weights.get("blocks.0.attn.qkv.bias").is_some())),
        ],
    };
    shown.push((&["num_channels", "in_chans"], json!(3)));
    Ok(shown)
}

/// One number may stand for both sides, and a ratio may be rounded.
pub fn agree(stated: &Value, shown: &Value) -> bool {
    match (stated.as_f64(), shown) {
        (Some(stated), Value::Number(shown)) => {
            shown.as_f64().is_some_and(|shown| (stated - shown).abs() < 0.01)
        }
        (Some(_), Value::Array(sides)) => sides.len() == 2 && sides.iter().all(|side| agree(stated, side)),
        _ => stated == shown,
    }
}
