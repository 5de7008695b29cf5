//! The `metrics` table: those of the summary, and those of each class, video and finding.

use anyhow::Result;
use arrow::array::AsArray;
use arrow::compute::filter_record_batch;
use endolake_lake::{Artifact, Lake, to_rows};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::stress::StressTest;
use crate::summary::{GroupMetrics, Metric, Summary};

/// A row of the `metrics` table.
#[derive(Serialize)]
pub struct MetricRow<'a> {
    group_by: Option<&'a str>,
    group_value: Option<&'a str>,
    #[serde(flatten)]
    metric: &'a Metric,
}

/// The evaluations that hold the frames of a stored one: its repeats, or else itself.
pub fn repeats_of(lake: &Lake, evaluation: &Artifact) -> Result<Vec<Artifact>> {
    let Summary { repeats, .. } = evaluation.details()?;
    if repeats.is_empty() {
        return Ok(vec![evaluation.clone()]);
    }
    repeats.iter().map(|repeat| lake.artifact(&repeat.artifact)).collect()
}

impl Summary {
    /// The overall metrics, then those of its groups.
    pub fn rows(&self) -> impl Iterator<Item = MetricRow<'_>> {
        let overall =
            self.metrics.iter().map(|metric| MetricRow { group_by: None, group_value: None, metric });
        overall.chain(self.groups.iter().flat_map(GroupMetrics::rows))
    }

    /// A stored evaluation's summary, with its stress tests and its groups. Earlier manifests hold the groups themselves.
    pub fn read(lake: &Lake, evaluation: &Artifact) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            group_by: String,
            group_value: Option<String>,
            #[serde(flatten)]
            metric: Metric,
        }
        let mut summary: Self = evaluation.details()?;
        let names = summary.repeats.iter().map(|repeat| Some(&repeat.name)).pad_using(1, |_| None);
        let read = |(repeat, name)| StressTest::read(lake, repeat, name);
        summary.stress =
            repeats_of(lake, evaluation)?.iter().zip(names).map(read).flatten_ok().try_collect()?;
        if summary.settings.by.is_empty() || !summary.groups.is_empty() {
            return Ok(summary);
        }
        for batch in lake.read_batches(evaluation, "metrics", &[]) {
            let batch = batch?;
            let is_wanted =
                |by: Option<&str>| Some(summary.settings.by.iter().any(|wanted| by == Some(wanted)));
            let wanted = filter_record_batch(
                &batch,
                &batch["group_by"].as_string::<i32>().iter().map(is_wanted).collect(),
            )?;
            for Row { group_by, group_value, metric } in to_rows(&wanted)? {
                match summary.groups.last_mut() {
                    Some(last) if (&last.group_by, &last.group_value) == (&group_by, &group_value) => {
                        last.metrics.push(metric)
                    }
                    _ => summary.groups.push(GroupMetrics { group_by, group_value, metrics: vec![metric] }),
                }
            }
        }
        Ok(summary)
    }
}

impl GroupMetrics {
    pub(crate) fn rows(&self) -> impl Iterator<Item = MetricRow<'_>> {
        let (group_by, group_value) = (Some(self.group_by.as_str()), self.group_value.as_deref());
        self.metrics.iter().map(move |metric| MetricRow { group_by, group_value, metric })
    }
}
