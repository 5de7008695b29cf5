//! The `metrics` table: those of the summary, and those of each class, video and finding.

use serde::Serialize;

use crate::estimate::{Group, estimate};
use crate::evaluation::{Evaluation, GroupEstimates};
use crate::judged::{BY_CLASS, BY_FINDING, BY_VIDEO};
use crate::summary::{GroupMetrics, Metric, Summary};

/// A row of the `metrics` table.
#[derive(Serialize)]
pub struct MetricRow<'a> {
    group_by: Option<&'a str>,
    group_value: Option<&'a str>,
    #[serde(flatten)]
    metric: &'a Metric,
}

impl Summary {
    /// The overall metrics, then those of its groups.
    pub fn rows(&self) -> Vec<MetricRow<'_>> {
        let overall =
            self.metrics.iter().map(|metric| MetricRow { group_by: None, group_value: None, metric });
        overall.chain(self.groups.iter().flat_map(GroupMetrics::rows)).collect()
    }
}

impl GroupMetrics {
    pub(super) fn rows(&self) -> impl Iterator<Item = MetricRow<'_>> {
        let (group_by, group_value) = (Some(self.group_by.as_str()), self.group_value.as_deref());
        self.metrics.iter().map(move |metric| MetricRow { group_by, group_value, metric })
    }
}

/// The groups that are always stored, unless the summary has them already.
pub fn standard_groups(evaluation: &Evaluation) -> Vec<GroupMetrics> {
    let Evaluation { frames, measurements, findings, .. } = evaluation;
    let is_missing = |by: &&str| !frames.settings.by.iter().any(|done| done == by);
    let columns = [BY_CLASS, BY_VIDEO].into_iter().filter(is_missing);
    let groups: Vec<_> = columns.flat_map(|by| Group::all_by(by, frames, measurements)).collect();
    let estimates = groups.iter().zip(estimate(frames, measurements, &groups, false));
    let groups = estimates.map(|(group, estimates)| GroupEstimates::new(group, estimates));
    let findings = findings.iter().filter(|_| is_missing(&BY_FINDING)).map(|finding| finding.as_group());
    groups.chain(findings).map(|group| GroupMetrics::new(&group)).collect()
}
