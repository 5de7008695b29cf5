//! The name that a model gets when a command refers to it.

use std::path::Path;

use anyhow::{Result, ensure};
use endolake_frames::kind;
use endolake_lake::{Lake, check_name, split_reference};

use super::import::is_stored;
use super::{Model, ModelSource, hub};

/// A model as a command refers to it.
#[derive(Clone, Default)]
pub struct ModelReference {
    /// A model in the lake, a weights file or a Hugging Face name.
    pub model: String,
    /// The name to give it in the lake.
    pub name: Option<String>,
    pub source: ModelSource,
}

impl ModelReference {
    /// The model, and its name in the lake. Weights from outside get one.
    pub fn resolve(&self, lake: &Lake) -> Result<(String, Model)> {
        let Self { model: reference, name, source } = self.clone();
        let own_name = split_reference(&reference).0;
        let stored =
            if is_stored(lake, &reference)? { lake.history(kind::MODEL, own_name)? } else { Vec::new() };
        let is_named = name.is_some();
        let name = name.unwrap_or_else(|| {
            if stored.is_empty() { name_of_weights(&reference) } else { own_name.to_owned() }
        });
        check_name(&name)?;
        let artifact = ModelSource { weights: Some(reference.clone()), ..source }.import(lake, 0)?.artifact;
        // Using an older version of a name must not move the name back to it.
        if name != own_name || stored.iter().all(|version| version.artifact != artifact.id) {
            let holder = lake.latest(kind::MODEL, &name)?.map(Model::open).transpose()?;
            ensure!(
                is_named || holder.as_ref().is_none_or(|holder| holder.is_imported()),
                "this would take the name of the trained model `{name}`; give another with --name"
            );
            let is_fitted = |id: &str| {
                lake.latest_whole_where(kind::FIT, &name, |fit| fit.is_made_from(id)).map(|fit| fit.is_some())
            };
            if let Some(holder) = holder.filter(|holder| holder.artifact.id != artifact.id)
                && is_fitted(&holder.artifact.id)?
                && !is_fitted(&artifact.id)?
            {
                tracing::warn!(
                    "`{name}` now has other weights or settings, so its earlier fit does not count. The fitted model is {name}@{}",
                    &holder.artifact.id[..12]
                );
            }
            lake.set_name(&name, &artifact)?;
        }
        Ok((name, Model::open(artifact)?))
    }
}

fn name_of_weights(reference: &str) -> String {
    if hub::is_name(reference) && !Path::new(reference).is_file() {
        return split_reference(reference).0.rsplit('/').next().unwrap_or_default().to_owned();
    }
    let path = Path::new(reference.split('?').next().unwrap_or(reference));
    let path = &std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let stem = if path.is_dir() { path.file_name() } else { path.file_stem() };
    // A name cannot have an `@`, which would start a version.
    stem.unwrap_or_default()
        .to_string_lossy()
        .split('@')
        .find(|part| !part.is_empty())
        .unwrap_or_default()
        .to_owned()
}
