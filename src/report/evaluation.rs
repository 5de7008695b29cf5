//! An evaluation in the shape that the page draws.

use anyhow::Result;
use endolake_metrics::{GroupMetrics, Metric};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::filmstrips::Filmstrips;
use super::stored::Stored;
use super::{rules, timeline};
use crate::shown;

const PLOTTED_TABLES: [&str; 8] = [
    "curves",
    "froc",
    "calibration_bins",
    "uncertainty_bins",
    "confusion",
    "class_metrics",
    "abstention",
    "risk_coverage",
];
/// What the page shows of each group.
const GROUP_METRICS: [&str; 19] = [
    "frames",
    "videos",
    "tp",
    "fn",
    "fp",
    "auroc",
    "recall",
    "precision",
    "specificity",
    "tji_mean",
    "vrbi_mean",
    "lesion_sensitivity",
    "lesions",
    "lesions_found",
    "false_events",
    "false_events_per_video",
    "reading_minutes",
    "box_ap_50",
    "pointing_accuracy",
];

#[derive(serde::Deserialize)]
struct MetricRow {
    group_by: Option<String>,
    group_value: Option<String>,
    #[serde(flatten)]
    metric: Metric,
}

impl Stored<'_> {
    /// `sides` is the count of evaluations that share the page's size.
    pub fn view(&self, sides: usize, filmstrips: &mut Filmstrips) -> Result<Value> {
        let (timelines, rest) = rayon::join(
            || timeline::of_all_videos(self, sides, filmstrips),
            || anyhow::Ok((self.tables()?, self.groups()?)),
        );
        let ((tables, groups), summary) = (rest?, &self.summary);
        let finding = |group: &GroupMetrics| {
            let class = group.group_value.as_deref().unwrap_or_default();
            let metrics =
                group.metrics.iter().filter(|metric| GROUP_METRICS.contains(&metric.metric.as_str()));
            json!({"name": class, "rule": summary.settings.rule_of(class), "metrics": shown::metrics(metrics)})
        };
        Ok(json!({
            "name": self.name,
            "reference": self.reference(),
            "settings": summary.settings,
            "rule": self.rule(None),
            "has_lesion_classes": summary.settings.roles().has_lesions(),
            "alerts_by_finding": summary.settings.multi_label && summary.findings.len() > 1 && !summary.settings.thresholds.is_empty(),
            "is_smoothed": summary.is_smoothed,
            "has_hard_labels": summary.has_hard_labels,
            "counts": summary.counts,
            "roles": summary.roles,
            "reading": summary.reading.line(),
            "split": summary.split,
            "level": shown::level(summary.settings.confidence),
            "limits": summary.limits(),
            "metrics": shown::metrics(&summary.metrics),
            "findings": summary.findings.iter().map(finding).collect_vec(),
            "groups": groups,
            "timelines": timelines?,
            "tables": tables,
        }))
    }

    fn tables(&self) -> Result<Map<String, Value>> {
        let mut tables = Map::from_iter([("sweep".to_owned(), rules::sweep(self)?.into())]);
        for table in PLOTTED_TABLES {
            tables.insert(table.to_owned(), self.rows::<Value>(table)?.into());
        }
        Ok(tables)
    }

    fn groups(&self) -> Result<Vec<Value>> {
        let rows: Vec<MetricRow> = self.rows_where("metrics", &[], |batch| {
            let [names, groups] =
                ["metric", "group_by"].map(|column| arrow::array::as_string_array(&batch[column]));
            let is_shown = |(name, group): (Option<&str>, Option<&str>)| {
                group.and(name).map(|name| GROUP_METRICS.contains(&name))
            };
            Ok(names.iter().zip(groups).map(is_shown).collect())
        })?;
        let groups = rows.chunk_by(|a, b| (&a.group_by, &a.group_value) == (&b.group_by, &b.group_value));
        let view = |rows: &[MetricRow]| {
            let mut metrics = shown::metrics(rows.iter().map(|row| &row.metric));
            if rows[0].group_by.as_deref() == Some("video_id") {
                // There may be thousands, and one video has no interval.
                metrics
                    .values_mut()
                    .for_each(|metric| *metric = json!({"value": metric["value"], "shown": metric["shown"]}));
            }
            json!({"group_by": rows[0].group_by, "group_value": rows[0].group_value, "metrics": metrics})
        };
        Ok(groups.map(view).collect())
    }
}
