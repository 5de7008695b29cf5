//! Names point to artifacts. Each change is a new numbered file, so a name keeps its history.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::{Context, Result, bail, ensure};
use endolake_io::hash::sha256;
use endolake_io::runtime::{CONCURRENT_REQUESTS, block_on};
use endolake_io::text;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::artifact::{Artifact, ID_LENGTH, Kind};
use super::layout::NAMES;
use super::{Lake, now};

const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pointer {
    pub kind: String,
    pub name: String,
    /// Counts from 1.
    pub version: u64,
    pub artifact: String,
    pub named_at: String,
    /// Values for the tables' name columns. Any other name column holds `name`.
    pub columns: BTreeMap<String, String>,
    /// Spares a query the manifests that do not concern it.
    pub tables: BTreeSet<String>,
}

impl Pointer {
    pub fn column(&self, column: &str) -> &str {
        self.columns.get(column).unwrap_or(&self.name)
    }
}

/// Checks a name that a user chose.
pub fn check_name(name: &str) -> Result<()> {
    ensure!(!name.trim().is_empty(), "a name cannot be empty");
    ensure!(name.len() <= LONGEST_NAME, "a name has at most {LONGEST_NAME} bytes");
    if let Some(character) =
        name.chars().find(|character| character.is_control() || "@/\\".contains(*character))
    {
        bail!("the name {name:?} cannot contain {character:?}");
    }
    Ok(())
}

/// Readable, yet safe on any file system, including those that ignore letter case.
pub(crate) fn folder(kind: impl Display, name: &str) -> String {
    let plain = name.chars().take(48).map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    format!("{NAMES}/{kind}/{}-{}", plain.collect::<String>(), &sha256(name)[..12])
}

impl Lake {
    /// Points `name` at the artifact. Does nothing when it already points there.
    pub fn set_name(&self, name: &str, artifact: &Artifact) -> Result<()> {
        check_name(name)?;
        self.point(name, BTreeMap::new(), artifact)
    }

    /// Names an artifact after several things, as `(column, name)`; its own name joins those with `/`.
    pub fn set_names(&self, names: &[(&str, &str)], artifact: &Artifact) -> Result<()> {
        let name = names.iter().map(|(_, name)| *name).collect::<Vec<_>>().join("/");
        let columns = names.iter().map(|(column, name)| (column.to_string(), name.to_string()));
        self.point(&name, columns.collect(), artifact)
    }

    fn point(&self, name: &str, columns: BTreeMap<String, String>, artifact: &Artifact) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        let folder = folder(&artifact.recipe.kind, name);
        let tables = artifact.files.iter().filter(|file| file.rows.is_some()).map(|file| file.name.clone());
        let mut pointer = Pointer {
            kind: artifact.recipe.kind.clone(),
            name: name.to_owned(),
            version: 0,
            artifact: artifact.id.clone(),
            named_at: now(),
            columns,
            tables: tables.collect(),
        };
        // Another job may take the next number first; then look again.
        loop {
            let latest = block_on(self.pointers(&folder, false))?.pop();
            if latest.as_ref().is_some_and(|latest| latest.artifact == artifact.id) {
                return Ok(());
            }
            pointer.version = pointer.version.max(latest.map_or(0, |latest| latest.version)) + 1;
            if self
                .store
                .create_record(&Path::from(format!("{folder}/{:08}.json", pointer.version)), &pointer)?
            {
                return Ok(());
            }
        }
    }

    /// The artifact that a name points to, if it is in use and whole.
    pub fn latest(&self, kind: Kind, name: &str) -> Result<Option<Artifact>> {
        let pointer = block_on(self.pointers(&folder(kind, name), false))?.pop();
        pointer.map_or(Ok(None), |pointer| self.stored(&pointer.artifact))
    }

    /// Whether the name is in use, and its latest version has been set aside.
    pub fn is_latest_damaged(&self, kind: Kind, name: &str) -> Result<bool> {
        let pointer = block_on(self.pointers(&folder(kind, name), false))?.pop();
        pointer.map_or(Ok(false), |pointer| Ok(self.stored(&pointer.artifact)?.is_none()))
    }

    /// The latest version of a name that is wanted, such as the fit of the model `subject`. It is an error if a
    /// damaged version may have been that one, since an older one must not stand in for it.
    pub fn latest_about(
        &self,
        subject: &Artifact,
        (kind, name): (Kind, &str),
        wanted: impl Fn(&Artifact) -> bool,
    ) -> Result<Option<Artifact>> {
        let (found, damaged) = self.search_versions(kind, name, wanted)?;
        ensure!(
            damaged.is_none_or(|damaged| damaged.named_at < subject.created_at),
            "the latest {kind} of `{name}` was damaged, and an older one does not stand in for it; run what made it again"
        );
        Ok(found)
    }

    /// The latest version of a name that is whole and wanted. Going past a damaged one draws a warning.
    pub fn latest_whole_where(
        &self,
        kind: Kind,
        name: &str,
        wanted: impl Fn(&Artifact) -> bool,
    ) -> Result<Option<Artifact>> {
        let (found, damaged) = self.search_versions(kind, name, wanted)?;
        if let Some(older) = found.as_ref().filter(|_| damaged.is_some()) {
            tracing::warn!("the latest {kind} of `{name}` was damaged, so this goes on from {}", older.id);
        }
        Ok(found)
    }

    /// The latest version that is whole and wanted, and the latest damaged one after it.
    fn search_versions(
        &self,
        kind: Kind,
        name: &str,
        wanted: impl Fn(&Artifact) -> bool,
    ) -> Result<(Option<Artifact>, Option<Pointer>)> {
        // Most often it is the very latest, which spares reading the others.
        if let Some(latest) = self.latest(kind, name)?.filter(&wanted) {
            return Ok((Some(latest), None));
        }
        let mut damaged = None;
        for pointer in self.history(kind, name)?.into_iter().rev() {
            match self.stored(&pointer.artifact)? {
                Some(artifact) if wanted(&artifact) => return Ok((Some(artifact), damaged)),
                Some(_) => {}
                None => damaged = damaged.or(Some(pointer)),
            }
        }
        Ok((None, damaged))
    }

    /// Every version of a name, oldest first.
    pub fn history(&self, kind: Kind, name: &str) -> Result<Vec<Pointer>> {
        block_on(self.pointers(&folder(kind, name), true))
    }

    /// Every version of every name.
    pub fn all_pointers(&self) -> Result<Vec<Pointer>> {
        block_on(self.pointers(NAMES, true))
    }

    /// The latest version of each name of a kind.
    pub fn current(&self, kind: Kind) -> Result<Vec<Pointer>> {
        block_on(self.pointers(&format!("{NAMES}/{kind}"), false))
    }

    pub fn names(&self, kind: Kind) -> Result<Vec<String>> {
        Ok(self.current(kind)?.into_iter().map(|pointer| pointer.name).collect())
    }

    /// The artifacts, and all that went into them.
    pub fn lineage(&self, mut artifacts: Vec<Artifact>) -> Result<Vec<Artifact>> {
        let mut followed = 0;
        while let Some(artifact) = artifacts.get(followed) {
            for input in artifact.recipe.inputs.clone().values() {
                // Other inputs are hashes of content from outside the lake, which have no manifest.
                if input.len() == ID_LENGTH && artifacts.iter().all(|known| known.id != *input) {
                    artifacts.extend(self.stored(input)?);
                }
            }
            followed += 1;
        }
        Ok(artifacts)
    }

    /// Finds `NAME`, or an older version as `NAME@ID` by the start of its id.
    pub fn resolve(&self, kind: Kind, reference: &str) -> Result<Artifact> {
        let (name, id) = split_reference(reference);
        let history = self.history(kind, name)?;
        let Some(latest) = history.last() else {
            bail!(
                "the lake {} has no {kind} named `{name}`. {}",
                self.root(),
                text::suggest(name, self.names(kind)?)
            );
        };
        let Some(id) = id else {
            return self
                .artifact(&latest.artifact)
                .with_context(|| format!("cannot open the latest {kind} `{name}`"));
        };
        let versions: BTreeSet<&str> = history.iter().map(|pointer| pointer.artifact.as_str()).collect();
        match versions.iter().filter(|version| version.starts_with(id)).collect::<Vec<_>>()[..] {
            [version] => self.artifact(version),
            [] => {
                bail!("the {kind} `{name}` has no version `{id}`; its versions are {}", text::list(&versions))
            }
            _ => bail!("several versions of the {kind} `{name}` start with `{id}`; give more of the id"),
        }
    }

    /// The pointers under `prefix` by name and version: all of them, or each name's latest.
    pub(crate) async fn pointers(&self, prefix: &str, with_history: bool) -> Result<Vec<Pointer>> {
        let listing = self.store.objects.list(Some(&Path::from(prefix))).map_ok(|object| object.location);
        let mut paths: Vec<Path> =
            listing.try_collect().await.with_context(|| format!("cannot list {}/{prefix}", self.root()))?;
        paths.retain(|path| path.extension() == Some("json"));
        paths.sort_by(|a, b| b.cmp(a));
        if !with_history {
            paths.dedup_by_key(|path| path.parent());
        }
        let reads =
            paths.into_iter().rev().map(|path| async move { self.store.get_record::<Pointer>(&path).await });
        let pointers: Vec<_> = stream::iter(reads).buffered(CONCURRENT_REQUESTS).try_collect().await?;
        Ok(pointers.into_iter().flatten().collect())
    }
}

/// The name and the id of `NAME@ID`.
pub fn split_reference(reference: &str) -> (&str, Option<&str>) {
    reference.split_once('@').map_or((reference, None), |(name, id)| (name, Some(id)))
}
