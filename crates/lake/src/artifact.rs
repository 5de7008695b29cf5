//! Artifacts and the recipes that identify them. These types are the stored manifest.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use endolake_io::hash::sha256;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const ID_LENGTH: usize = 24;

/// A sort of artifact, in lower-case letters. Each kind has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub &'static str);

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0)
    }
}

impl PartialEq<Kind> for String {
    fn eq(&self, kind: &Kind) -> bool {
        self == kind.0
    }
}

/// Everything that determines an artifact's content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub kind: String,
    /// Changes when the stage would give another result from the same inputs and settings.
    pub logic: String,
    /// By role: an artifact's id, or a hash of content from outside the lake.
    pub inputs: BTreeMap<String, String>,
    pub settings: Value,
}

impl Recipe {
    /// `logic` is a version number, or a hash of what the result depends on, such as SQL.
    pub fn new(kind: Kind, logic: &str) -> Self {
        Self {
            kind: kind.to_string(),
            logic: logic.to_owned(),
            inputs: BTreeMap::new(),
            settings: Value::Null,
        }
    }

    pub fn input(mut self, role: &str, id: impl Into<String>) -> Self {
        self.inputs.insert(role.to_owned(), id.into());
        self
    }

    pub fn settings(mut self, settings: &impl Serialize) -> Result<Self> {
        self.settings = serde_json::to_value(settings)?;
        self.settings.sort_all_objects();
        Ok(self)
    }

    pub fn fingerprint(&self) -> String {
        let text = serde_json::json!([self.kind, self.logic, self.inputs, self.settings]).to_string();
        sha256(text)[..ID_LENGTH].to_owned()
    }
}

/// A manifest: immutable files, and what made them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub format_version: u32,
    pub id: String,
    #[serde(flatten)]
    pub recipe: Recipe,
    pub program_version: String,
    pub created_at: String,
    pub files: Vec<StoredFile>,
    /// The stage's own summary of what it made.
    pub details: Value,
}

impl Artifact {
    pub fn details<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.details)
            .with_context(|| format!("the manifest of {} {} is damaged", self.recipe.kind, self.id))
    }

    pub fn is_made_from(&self, input: &str) -> bool {
        self.recipe.inputs.values().any(|id| id == input)
    }

    /// The files of a table, or the one file of a blob.
    pub fn files_of<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a StoredFile> {
        self.files.iter().filter(move |file| file.name == name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredFile {
    /// A table's name, or a blob's file name.
    pub name: String,
    /// From the lake's root.
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
    /// `None` for a blob.
    pub rows: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Built {
    pub artifact: Artifact,
    /// False when the lake already had it.
    pub is_new: bool,
}
