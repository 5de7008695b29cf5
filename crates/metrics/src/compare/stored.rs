//! A comparison in the lake. What grows with the videos or the groups lies in tables, and the rest in the manifest.

use std::mem;

use anyhow::Result;
use endolake_lake::{Artifact, Draft, Lake};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Comparison, Difference, GroupDifferences};

/// A row of the `differences` table.
#[derive(Serialize, Deserialize)]
struct Row {
    group_by: String,
    group_value: Option<String>,
    #[serde(flatten)]
    difference: Difference,
}

impl Comparison {
    /// Returns what is left for the manifest.
    pub fn store(mut self, draft: &mut Draft) -> Result<Self> {
        draft.write_rows("drift", mem::take(&mut self.drift.videos))?;
        let rows = self.groups.drain(..).flat_map(|GroupDifferences { group_by, group_value, metrics }| {
            metrics.into_iter().map(move |difference| Row {
                group_by: group_by.clone(),
                group_value: group_value.clone(),
                difference,
            })
        });
        draft.write_rows("differences", rows)?;
        Ok(self)
    }

    /// Earlier manifests hold their groups themselves.
    pub fn read(lake: &Lake, artifact: &Artifact) -> Result<Self> {
        let mut comparison: Self = artifact.details()?;
        comparison.drift.videos = lake.read_rows(artifact, "drift")?;
        let rows: Vec<Row> = lake.read_rows(artifact, "differences")?;
        for ((group_by, group_value), rows) in
            &rows.into_iter().chunk_by(|row| (row.group_by.clone(), row.group_value.clone()))
        {
            comparison.groups.push(GroupDifferences {
                group_by,
                group_value,
                metrics: rows.map(|row| row.difference).collect(),
            });
        }
        Ok(comparison)
    }
}
