//! The tables `stress_tests` and `stress_metrics`.

use anyhow::Result;
use endolake_image::Stress;
use endolake_lake::{Artifact, Draft, Lake};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row of `stress_tests`, with its rows of `stress_metrics`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StressTest {
    pub stress: Stress,
    pub corruption: String,
    pub strength: usize,
    pub description: String,
    pub frames: usize,
    pub is_sample: bool,
    pub clean_ood_share: Option<f64>,
    pub ood_share: Option<f64>,
    pub ood_notices: Option<String>,
    /// The overall ones, then those of the findings, then those of the other groups.
    #[serde(skip)]
    pub metrics: Vec<StressMetric>,
    /// In a mean over repeats, the name of the one that it is of.
    #[serde(skip)]
    pub repeat: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StressMetric {
    pub stress: Stress,
    pub group_by: Option<String>,
    pub group_value: Option<String>,
    pub metric: String,
    pub clean: Option<f64>,
    pub value: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub delta: Option<f64>,
    pub delta_low: Option<f64>,
    pub delta_high: Option<f64>,
    pub is_worse: bool,
    pub clusters: usize,
    pub why_undefined: Option<String>,
}

impl StressTest {
    pub fn overall(&self, metric: &str) -> Option<&StressMetric> {
        self.metrics.iter().find(|row| row.group_by.is_none() && row.metric == metric)
    }

    pub fn write(tests: &[Self], draft: &mut Draft) -> Result<()> {
        draft.write_rows("stress_tests", tests)?;
        draft.write_rows("stress_metrics", tests.iter().flat_map(|test| &test.metrics))
    }

    pub(crate) fn read(lake: &Lake, evaluation: &Artifact, repeat: Option<&String>) -> Result<Vec<Self>> {
        let rows: Vec<StressMetric> = lake.read_rows(evaluation, "stress_metrics")?;
        let mut by_stress = rows.into_iter().into_group_map_by(|row| row.stress);
        let complete = |test: Self| Self {
            metrics: by_stress.remove(&test.stress).unwrap_or_default(),
            repeat: repeat.cloned(),
            ..test
        };
        Ok(lake.read_rows(evaluation, "stress_tests")?.into_iter().map(complete).collect())
    }
}
