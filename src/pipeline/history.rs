//! The verdicts on a series of releases. Each new one is stored with all those before it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::compare::{GateResult, Side};
use crate::evaluate::Summary;
use crate::lake::{self, Kind, Lake, Recipe};

const LOGIC: &str = "1";
const TREND_METRICS: [&str; 6] =
    ["auroc", "lesion_sensitivity", "false_alarms_per_video", "tji_mean", "vrbi_mean", "ece"];

/// A manifest's details are a list of these.
#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub evaluation: Side,
    pub dataset: String,
    pub model: String,
    pub baseline: Option<Side>,
    pub gates: Vec<GateResult>,
    judged_at: String,
    metrics: Map<String, Value>,
}

impl Verdict {
    /// With no baseline and no gates yet.
    pub fn new(evaluation: Side, dataset: &str, model: &str, summary: &Summary) -> Self {
        let value =
            |name: &str| (name.to_owned(), json!(summary.metric(name).and_then(|metric| metric.value)));
        let share = |frames: usize| frames as f64 / summary.counts.frames as f64;
        let mut metrics = Map::from_iter(TREND_METRICS.map(value));
        metrics.insert("alert_share".to_owned(), json!(share(summary.counts.alerts)));
        metrics.insert("ood_share".to_owned(), json!(summary.counts.flagged_ood.map(share)));
        let (dataset, model) = (dataset.to_owned(), model.to_owned());
        Self {
            evaluation,
            dataset,
            model,
            baseline: None,
            gates: Vec::new(),
            judged_at: lake::now(),
            metrics,
        }
    }

    fn passed(&self) -> bool {
        self.gates.iter().all(|gate| gate.passed)
    }

    fn row(&self, sequence: usize) -> Value {
        let failed: Vec<_> = self.gates.iter().filter(|gate| !gate.passed).map(|gate| &gate.gate).collect();
        let mut row = json!({
            "sequence": sequence, "judged_at": self.judged_at, "evaluation": self.evaluation.name,
            "artifact": self.evaluation.artifact, "dataset": self.dataset, "model": self.model,
            "baseline": self.baseline.as_ref().map(|side| format!("{}@{}", side.name, side.artifact)),
            "passed": self.passed(), "failed_gates": failed,
        });
        self.metrics.iter().for_each(|(name, value)| row[name] = value.clone());
        row
    }
}

pub struct History {
    series: String,
    /// The id of the stored artifact.
    latest: Option<String>,
    verdicts: Vec<Verdict>,
}

impl History {
    pub fn open(lake: &Lake, series: &str) -> Result<Self> {
        let latest = lake.latest(Kind::History, series)?;
        let verdicts = latest.as_ref().map(|artifact| artifact.details()).transpose()?.unwrap_or_default();
        Ok(Self { series: series.to_owned(), latest: latest.map(|artifact| artifact.id), verdicts })
    }

    /// The latest verdict under an evaluation's name.
    pub fn on(&self, name: &str) -> Option<&Verdict> {
        self.verdicts.iter().rfind(|verdict| verdict.evaluation.name == name)
    }

    /// The last that passed on the same data, or else with the same model, or else at all.
    /// A pair that is judged again, as under new gates, looks only at those before it.
    pub fn last_passed(&self, candidate: &Verdict) -> Option<&Side> {
        let earlier = self.verdicts.iter().take_while(|verdict| verdict.evaluation != candidate.evaluation);
        let still_passes = |verdict: &&Verdict| {
            self.verdicts
                .iter()
                .rfind(|later| later.evaluation == verdict.evaluation)
                .is_some_and(Verdict::passed)
        };
        let likeness = |verdict: &&Verdict| match verdict.dataset == candidate.dataset {
            true => 2,
            false => u8::from(verdict.model == candidate.model),
        };
        earlier.filter(still_passes).max_by_key(likeness).map(|verdict| &verdict.evaluation)
    }

    /// The rows of the `history` table, with those of a verdict that is yet to be stored.
    pub fn rows(&self, next: Option<&Verdict>) -> Vec<Value> {
        self.verdicts.iter().chain(next).zip(1..).map(|(verdict, sequence)| verdict.row(sequence)).collect()
    }

    pub fn add(&mut self, lake: &Lake, verdict: Verdict) -> Result<()> {
        let Verdict { evaluation, baseline, gates, .. } = &verdict;
        let mut recipe = Recipe::new(Kind::History, LOGIC)
            .input("evaluation", &evaluation.artifact)
            .settings(&json!({"series": self.series, "name": evaluation.name, "baseline": baseline, "gates": gates}))?;
        if let Some(latest) = &self.latest {
            recipe = recipe.input("earlier", latest);
        }
        let built = lake.build(recipe, |draft| {
            draft.write_rows("history", &self.rows(Some(&verdict)))?;
            Ok(self.verdicts.iter().chain([&verdict]).collect::<Vec<_>>())
        })?;
        lake.set_name(&self.series, &built.artifact)?;
        (self.verdicts, self.latest) = (built.artifact.details()?, Some(built.artifact.id));
        Ok(())
    }
}
