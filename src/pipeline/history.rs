//! The verdicts on a series of releases. New ones are stored with all those before them.

use std::collections::HashMap;

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Lake, Recipe};
use endolake_metrics::Summary;
use endolake_metrics::compare::{GateResult, Side, all_passed};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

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
            judged_at: text::now(),
            metrics,
        }
    }

    fn passed(&self) -> bool {
        all_passed(&self.gates)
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
    /// How many of the verdicts that artifact has.
    stored: usize,
}

impl History {
    pub fn open(lake: &Lake, series: &str) -> Result<Self> {
        let latest = lake.latest_where(kind::HISTORY, series, |_| true)?;
        let verdicts: Vec<_> =
            latest.as_ref().map(|artifact| artifact.details()).transpose()?.unwrap_or_default();
        Ok(Self {
            series: series.to_owned(),
            latest: latest.map(|artifact| artifact.id),
            stored: verdicts.len(),
            verdicts,
        })
    }

    /// The latest verdict under an evaluation's name.
    pub fn on(&self, name: &str) -> Option<&Verdict> {
        self.verdicts.iter().rfind(|verdict| verdict.evaluation.name == name)
    }

    /// The last that passed on the same data, or else with the same model, or else at all.
    pub fn last_passed(&self, lake: &Lake, candidate: &Verdict) -> Result<Option<Side>> {
        let (mut arrivals, mut passes) = (HashMap::new(), HashMap::new());
        for (index, verdict @ Verdict { evaluation, .. }) in self.verdicts.iter().enumerate() {
            arrivals.entry(&evaluation.name).or_insert(index);
            passes.insert((&evaluation.name, &evaluation.artifact), verdict.passed());
        }
        // A release that is judged again, as after a corrected label, is not held to its successors.
        let own_arrival = arrivals.get(&candidate.evaluation.name).unwrap_or(&usize::MAX);
        let is_eligible = |Verdict { evaluation: side, .. }: &&Verdict| {
            *side != candidate.evaluation
                && arrivals[&side.name] <= *own_arrival
                && passes[&(&side.name, &side.artifact)]
        };
        let mut eligible: Vec<_> = self.verdicts.iter().filter(is_eligible).collect();
        eligible.sort_by_key(|verdict| match verdict.dataset == candidate.dataset {
            true => 2,
            false => u8::from(verdict.model == candidate.model),
        });
        for Verdict { evaluation: side, .. } in eligible.into_iter().rev() {
            if lake.stored(&side.artifact)?.is_some() {
                return Ok(Some(side.clone()));
            }
            tracing::warn!("`{}@{}` is damaged, so it cannot be a baseline", side.name, side.artifact);
        }
        Ok(None)
    }

    pub fn add(&mut self, verdict: Verdict) {
        self.verdicts.push(verdict);
    }

    /// The rows of the `history` table.
    pub fn rows(&self) -> Vec<Value> {
        self.verdicts.iter().zip(1..).map(|(verdict, sequence)| verdict.row(sequence)).collect()
    }

    /// No later run comes back to a stored verdict, so this is the last thing that a run does.
    pub fn store(self, lake: &Lake) -> Result<()> {
        let new = self.verdicts[self.stored..].iter().map(|Verdict { evaluation, baseline, gates, .. }| {
            json!({"evaluation": evaluation, "baseline": baseline, "gates": gates})
        });
        let Some(newest) = self.verdicts[self.stored..].last() else { return Ok(()) };
        let mut recipe = Recipe::new(kind::HISTORY, LOGIC)
            .input("evaluation", &newest.evaluation.artifact)
            .settings(&json!({"series": self.series, "verdicts": new.collect::<Vec<_>>()}))?;
        if let Some(latest) = &self.latest {
            recipe = recipe.input("earlier", latest);
        }
        let built = lake.build(recipe, |draft| {
            draft.write_rows("history", self.rows())?;
            Ok(&self.verdicts)
        })?;
        lake.set_name(&self.series, &built.artifact)
    }
}
