//! An evaluation in the shape that the page draws.

use anyhow::Result;
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use endolake_lake::{Artifact, Lake, split_reference, to_rows};
use endolake_metrics::{AlertRule, GroupMetrics, Metric, Summary};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::filmstrips::Filmstrips;
use super::{left_out, rules, shown, timeline};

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
const GROUP_METRICS: [&str; 17] = [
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
];

pub struct Stored<'a> {
    pub lake: &'a Lake,
    pub name: &'a str,
    pub artifact: Artifact,
    pub summary: Summary,
}

#[derive(serde::Deserialize)]
struct MetricRow {
    group_by: Option<String>,
    group_value: Option<String>,
    #[serde(flatten)]
    metric: Metric,
}

impl<'a> Stored<'a> {
    pub fn open(lake: &'a Lake, name: &'a str, artifact: Artifact) -> Result<Self> {
        Ok(Self { lake, name, summary: artifact.details()?, artifact })
    }

    /// It stays this version when the name moves on.
    pub fn reference(&self) -> String {
        format!("{}@{}", split_reference(self.name).0, self.artifact.id)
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
        let of_batch = |batch: RecordBatch| to_rows(&filter_record_batch(&batch, &is_wanted(&batch)?)?);
        self.lake
            .read_batches(&self.artifact, table, columns)
            .map(|batch| of_batch(batch?))
            .flatten_ok()
            .collect()
    }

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
            "left_out": left_out(summary),
            "basis": summary.basis(),
            "split": summary.split,
            "limits": summary.limits(),
            "metrics": shown::metrics(&summary.metrics),
            "findings": summary.findings.iter().map(finding).collect_vec(),
            "lesions_by_class": summary.lesions_by_class,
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
