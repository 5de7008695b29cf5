//! A stored evaluation, as the parts of a report read it.

use anyhow::Result;
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use endolake_lake::{Artifact, Lake, split_reference, to_rows};
use endolake_metrics::{AlertRule, Summary, repeats_of};
use itertools::Itertools;
use serde::de::DeserializeOwned;

pub struct Stored<'a> {
    pub lake: &'a Lake,
    pub name: &'a str,
    pub artifact: Artifact,
    pub summary: Summary,
    id: String,
}

impl<'a> Stored<'a> {
    /// A mean over repeats has its own summary, and the frames of the first.
    pub fn open(lake: &'a Lake, name: &'a str, artifact: Artifact) -> Result<Self> {
        Ok(Self {
            lake,
            name,
            summary: artifact.details()?,
            artifact: repeats_of(lake, &artifact)?.remove(0),
            id: artifact.id,
        })
    }

    /// It stays this version when the name moves on.
    pub fn reference(&self) -> String {
        format!("{}@{}", split_reference(self.name).0, self.id)
    }

    /// The lesion classes that have scores of their own.
    pub fn findings(&self) -> Vec<&str> {
        self.summary.findings.iter().filter_map(|group| group.group_value.as_deref()).collect()
    }

    /// The rule of a finding, or for `None` of any lesion. A lone sigmoid's own rule is both.
    pub fn rule(&self, finding: Option<&str>) -> AlertRule {
        let (settings, findings) = (&self.summary.settings, self.findings());
        let lone = findings.first().copied().filter(|_| settings.multi_label && findings.len() == 1);
        finding.or(lone).map_or_else(|| settings.rule(), |class| settings.rule_of(class))
    }

    pub fn rows<T: DeserializeOwned>(&self, table: &str) -> Result<Vec<T>> {
        self.lake.read_rows(&self.artifact, table)
    }

    /// Rows are costly, so they are chosen first.
    pub fn rows_where<T: DeserializeOwned>(
        &self,
        table: &str,
        columns: &[&str],
        is_wanted: impl Fn(&RecordBatch) -> Result<BooleanArray>,
    ) -> Result<Vec<T>> {
        self.each_row_where(table, columns.to_vec(), is_wanted, |rows| rows.collect())
    }

    /// The same, for a reader that keeps only some of them.
    pub fn each_row_where<T: DeserializeOwned, U>(
        &self,
        table: &str,
        columns: Vec<&str>,
        is_wanted: impl Fn(&RecordBatch) -> Result<BooleanArray>,
        read: impl FnOnce(&mut dyn Iterator<Item = Result<T>>) -> U,
    ) -> U {
        let of_batch = |batch: RecordBatch| to_rows(&filter_record_batch(&batch, &is_wanted(&batch)?)?);
        read(
            &mut self
                .lake
                .read_batches(&self.artifact, table, &columns)
                .map(|batch| of_batch(batch?))
                .flatten_ok(),
        )
    }
}
