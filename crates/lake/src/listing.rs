//! The files that hold a table's rows, for whatever queries them.

use anyhow::{Result, bail};
use endolake_io::runtime::{CONCURRENT_REQUESTS, block_on};
use futures::{StreamExt, TryStreamExt, stream};

use crate::layout::{NAMES, manifest_path};
use crate::names::folder;
use crate::schema::Table;
use crate::{Artifact, Lake, Pointer, StoredFile};

/// Files, each with the name that it stands under.
pub type NamedFiles = Vec<(Pointer, StoredFile)>;

impl Lake {
    /// The latest version of every name, and every version of those that hold a log.
    pub fn current_pointers(&self) -> Result<Vec<Pointer>> {
        let mut current = Vec::new();
        for latest in block_on(self.pointers(NAMES, false))? {
            let holds_log =
                self.tables.iter().any(|table| table.is_log && latest.tables.contains(table.name));
            match holds_log && latest.version > 1 {
                true => current.extend(block_on(self.pointers(&folder(&latest.kind, &latest.name), true))?),
                false => current.push(latest),
            }
        }
        Ok(current)
    }

    /// The files that hold each table's current rows.
    pub fn current_files(&self) -> Result<Vec<(&'static Table, NamedFiles)>> {
        let pointers = self.current_pointers()?;
        self.tables.iter().map(|table| Ok((table, self.files_of_table(table, &pointers)?))).collect()
    }

    /// The files of a table in the artifacts that `pointers` lead to.
    pub fn files_of_table(&self, table: &Table, pointers: &[Pointer]) -> Result<NamedFiles> {
        let holders = pointers.iter().filter(|pointer| pointer.tables.contains(table.name));
        let reads = holders.map(|pointer| async move {
            let Pointer { kind, name, artifact: id, .. } = pointer;
            match self.store.get_record::<Artifact>(&manifest_path(id)).await? {
                Some(artifact) => {
                    Ok(artifact.files_of(table.name).map(|file| (pointer.clone(), file.clone())).collect())
                }
                None if self.is_set_aside(id).await? => {
                    tracing::warn!("`{}` lacks the rows of the damaged {kind} `{name}@{id}`", table.name);
                    Ok(Vec::new())
                }
                None => bail!(self.missing(id)),
            }
        });
        block_on(stream::iter(reads).buffered(CONCURRENT_REQUESTS).try_concat())
    }
}
