//! The files of a model from outside the lake: its weights, and what lies beside them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use endolake_io::Location;
use endolake_io::encoding::into_text;
use endolake_io::file_types::has_extension;
use endolake_io::hash::sha256;
use endolake_io::limits::{TEXT_BYTES, WEIGHTS_BYTES};
use endolake_nn::import::{Config, OnnxOptions};

use super::hub::{self, CONFIG_FILES, WEIGHT_FILES};

pub struct ModelFiles {
    pub file_name: String,
    pub weights: Vec<u8>,
    /// An ONNX graph's external data, by file name.
    pub external: Vec<(String, Arc<[u8]>)>,
    pub config: Config,
    pub is_from_hub: bool,
}

/// The file itself, or the weights in a folder that `save_pretrained` wrote.
pub fn local_weights(path: &Path) -> Option<PathBuf> {
    let inside = WEIGHT_FILES.iter().chain(&["model.onnx"]).map(|file| path.join(file));
    [path.to_owned()].into_iter().chain(inside).find(|path| path.is_file())
}

impl ModelFiles {
    /// `None` for a reference that is no file, URL or Hugging Face name.
    pub fn read(reference: &str) -> Result<Option<Self>> {
        if reference.contains("://") {
            Self::at(&Location::parse(reference)).map(Some)
        } else if let Some(path) = local_weights(Path::new(reference)) {
            Self::at(&Location::Local(path)).map(Some)
        } else if hub::is_name(reference) {
            Self::from_hub(reference).map(Some)
        } else {
            Ok(None)
        }
    }

    fn from_hub(name: &str) -> Result<Self> {
        let files = hub::fetch(name)?;
        let read = |file: &str| {
            files.get(file).map(|path| Location::Local(path.clone()).read(WEIGHTS_BYTES)).transpose()
        };
        let weights =
            WEIGHT_FILES.iter().find_map(|file| read(file).transpose()).context("it has no weights")??;
        Ok(Self {
            file_name: name.to_owned(),
            weights,
            external: Vec::new(),
            config: config(read)?,
            is_from_hub: true,
        })
    }

    fn at(location: &Location) -> Result<Self> {
        let (weights, folder) = (location.read(WEIGHTS_BYTES)?, location.parent()?);
        // A web address may be signed, and has no folder to look in.
        let has_folder = !matches!(location, Location::Web(_));
        let in_bucket =
            if location.is_in_bucket() { folder.children().unwrap_or_default() } else { Vec::new() };
        let beside = |file: &str| {
            let is_there = match folder.join(file) {
                Location::Local(path) => has_folder && path.is_file(),
                _ => in_bucket.iter().any(|name| name == file),
            };
            is_there.then(|| folder.join(file).read(TEXT_BYTES)).transpose()
        };
        let mut files = Self {
            file_name: location.file_name(),
            weights,
            external: Vec::new(),
            config: config(beside)?,
            is_from_hub: false,
        };
        if files.is_onnx() {
            let read = |name: String| {
                ensure!(has_folder, "its weights are in `{name}`: download both files, and give the path");
                let bytes = folder
                    .join(&name)
                    .read(WEIGHTS_BYTES)
                    .with_context(|| format!("its weights are in `{name}`, which must lie beside it"))?;
                Ok((name, bytes.into()))
            };
            let external = OnnxOptions::external_files(&files.weights)
                .and_then(|names| names.into_iter().map(read).collect());
            files.external = external.with_context(|| files.refusal())?;
        }
        Ok(files)
    }

    pub fn is_onnx(&self) -> bool {
        has_extension(&self.file_name, &["onnx"])
    }

    pub fn refusal(&self) -> String {
        format!("cannot use the weights `{}`", self.file_name)
    }

    pub fn external_hashes(&self) -> String {
        self.external.iter().map(|(_, bytes)| sha256(bytes)).collect()
    }
}

fn config(read: impl Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Config> {
    let [model, preprocessor] = CONFIG_FILES
        .map(|file| read(file)?.map(into_text).transpose().with_context(|| format!("cannot read {file}")));
    Config::parse(model?.as_deref(), preprocessor?.as_deref())
}
