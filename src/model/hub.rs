//! Weights by their Hugging Face name.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use endolake_io::download::{download, is_not_found};
use regex::Regex;

const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
const FILE_ENDINGS: [&str; 6] = [".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".tar"];

static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?$").expect("the pattern is valid"));

/// Whether the text has the form `OWNER/MODEL[@REVISION]`, and not that of a weights file.
pub fn is_name(text: &str) -> bool {
    NAME.is_match(text) && !is_weights_file(text)
}

pub fn is_weights_file(text: &str) -> bool {
    FILE_ENDINGS.iter().any(|ending| text.to_lowercase().ends_with(ending))
}

/// Downloads the weights once, and returns their place in the cache.
pub fn fetch(name: &str) -> Result<PathBuf> {
    let (repository, revision) = name.split_once('@').unwrap_or((name, "main"));
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    let token = std::env::var("HF_TOKEN").ok();
    for file in WEIGHT_FILES {
        let url = format!("{}/{repository}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'));
        match download(&url, token.as_deref()) {
            Err(error) if is_not_found(&error) => {}
            path => {
                return path
                    .with_context(|| format!("`{name}` is no file, and Hugging Face did not give it"));
            }
        }
    }
    bail!(
        "`{name}` is no file, and Hugging Face has no model of that name with {}",
        WEIGHT_FILES.join(" or ")
    )
}
