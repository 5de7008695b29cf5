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
        Ok(Self { file_name: name.to_owned(), weights, external: Vec::new(), config: config(read)? })
    }

    fn at(location: &Location) -> Result<Self> {
        let mut configs = Vec::new();
        for name in CONFIG_FILES {
            configs.extend(beside(location, name)?);
        }
        Location::read_together(&[&configs[..], std::slice::from_ref(location)].concat(), || {
            let weights = location.read(WEIGHTS_BYTES)?;
            let read_config = |name: &str| {
                let file = configs.iter().find(|file| file.file_name() == name);
                file.map(|file| file.read(TEXT_BYTES)).transpose()
            };
            let mut files = Self {
                file_name: location.file_name(),
                weights,
                external: Vec::new(),
                config: config(read_config)?,
            };
            if files.is_onnx() {
                files.external = external_data(location, &files.weights).with_context(|| files.refusal())?;
            }
            Ok(files)
        })
    }

    pub fn is_onnx(&self) -> bool {
        has_extension(&self.file_name, &["onnx"])
    }

    pub fn refusal(&self) -> String {
        format!("cannot use the weights `{}`", self.file_name)
    }

    /// The hashes of all its files, by their roles in a recipe. No path or name is part of them.
    pub fn hashes(&self) -> [(&'static str, String); 2] {
        let external: String = self.external.iter().map(|(_, bytes)| sha256(bytes)).collect();
        [
            ("weights", sha256(&self.weights) + &external),
            ("config", sha256(self.config.to_json().to_string())),
        ]
    }
}

/// The file of this name beside the weights. For a link to weights, it may be beside the link or beside its target.
fn beside(weights: &Location, name: &str) -> Result<Option<Location>> {
    Ok(match weights {
        Location::Local(path) => {
            let spellings = [path.clone()].into_iter().chain(path.canonicalize().ok());
            let files: Vec<_> =
                spellings.map(|path| path.with_file_name(name)).filter(|file| file.is_file()).collect();
            if let [at_link, at_target] = &files[..] {
                let content = |file: &PathBuf| Location::Local(file.clone()).read(WEIGHTS_BYTES);
                ensure!(
                    at_link.canonicalize()? == at_target.canonicalize()?
                        || content(at_link)? == content(at_target)?,
                    "{weights} is a link, and {} differs from {}; give the link's target, or copy the weights",
                    at_link.display(),
                    at_target.display()
                );
            }
            files.into_iter().next().map(Location::Local)
        }
        Location::S3 { .. } => {
            let file = weights.parent()?.join(name);
            // A reader may be allowed to get an object and not to list the bucket.
            let listed = file.parent()?.children().map(|names| names.contains(&file.file_name()));
            listed.unwrap_or_else(|_| file.stamp().is_ok()).then_some(file)
        }
        // A web address may be signed, and has no folder to look in.
        Location::Web(_) | Location::Stdin => None,
    })
}

fn external_data(location: &Location, graph: &[u8]) -> Result<Vec<(String, Arc<[u8]>)>> {
    let read = |name: String| {
        ensure!(
            !matches!(location, Location::Web(_)),
            "its weights are in `{name}`: download both files, and give the path"
        );
        let file = beside(location, &name)?;
        let file = file.with_context(|| format!("its weights are in `{name}`, which must lie beside it"))?;
        Ok((name, file.read(WEIGHTS_BYTES)?.into()))
    };
    OnnxOptions::external_files(graph)?.into_iter().map(read).collect()
}

fn config(read: impl Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Config> {
    let [model, preprocessor] = CONFIG_FILES
        .map(|file| read(file)?.map(into_text).transpose().with_context(|| format!("cannot read {file}")));
    Config::parse(model?.as_deref(), preprocessor?.as_deref())
}
