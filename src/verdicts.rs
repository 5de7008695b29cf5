//! Keeps each verdict on a stored evaluation in the lake, so that a report drawn later shows it.

use anyhow::Result;
use endolake_frames::{Check, Code, kind};
use endolake_io::text;
use endolake_lake::{Artifact, Lake, Recipe, split_reference};
use endolake_metrics::compare::{Gate, Outcome, Rejudging, Side, Verdict};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

const LOGIC: &str = "1";

/// A verdict and what it is about. It is the details of a verdict's manifest, and part of a history's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub evaluation: Side,
    pub baseline: Option<Side>,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub judged_at: String,
}

impl Record {
    /// `reference` is `NAME` or `NAME@ID`.
    pub fn new(reference: &str, evaluation: &Artifact, baseline: Option<&Side>, verdict: &Verdict) -> Self {
        let evaluation =
            Side { name: split_reference(reference).0.to_owned(), artifact: evaluation.id.clone() };
        Self { evaluation, baseline: baseline.cloned(), verdict: verdict.clone(), judged_at: text::now() }
    }

    /// What stands for it in a fingerprint.
    pub fn identity(&self) -> serde_json::Value {
        json!([self.evaluation, self.baseline.as_ref().map(|side| &side.artifact), self.verdict.identity()])
    }

    /// As `NAME@ID`.
    pub fn baseline_reference(&self) -> Option<String> {
        self.baseline.as_ref().map(|side| format!("{}@{}", split_reference(&side.name).0, side.artifact))
    }

    pub fn failed_gates(&self) -> Vec<&str> {
        self.verdict.gates.iter().filter(|gate| gate.has_failed()).map(|gate| gate.gate.as_str()).collect()
    }

    /// Adds a row to `verdicts`, unless the latest under this name says the same.
    pub fn store(&self, lake: &Lake) -> Result<()> {
        let (Side { name, artifact }, verdict) = (&self.evaluation, &self.verdict);
        let latest = lake.latest(kind::VERDICT, name)?;
        if latest.as_ref().is_some_and(|latest| latest.recipe.settings["verdict"] == self.identity()) {
            return Ok(());
        }
        let earlier = match latest {
            None => lake.latest_whole_where(kind::VERDICT, name, |_| true)?,
            latest => latest,
        };
        let recipe = Recipe::new(kind::VERDICT, LOGIC)
            .input("evaluation", artifact)
            .settings(&json!({"verdict": self.identity(), "after": earlier.map(|earlier| earlier.id)}))?;
        let codes = |checks: Vec<&Check>| {
            checks.iter().map(|check| check.code).unique_by(|code| code.name()).collect_vec()
        };
        let row = json!({
            "judged_at": self.judged_at, "artifact": artifact, "baseline": self.baseline_reference(),
            "verdict": verdict.outcome(), "passed": verdict.outcome().passed(),
            "gates": verdict.gates.iter().map(|gate| &gate.gate).collect_vec(), "failed_gates": self.failed_gates(),
            "checks": codes(verdict.checks.iter().collect()), "open_checks": codes(verdict.open_checks().collect()),
            "accepted_checks": verdict.accepted, "reasons": verdict.reasons(),
        });
        let built = lake.build(recipe, |draft| draft.write_rows("verdicts", [row]).map(|()| self))?;
        lake.set_name(name, &built.artifact)
    }

    /// The latest on an evaluation that had gates, against `baseline` if one is given. Judging it without any hides nothing.
    pub fn latest(
        lake: &Lake,
        reference: &str,
        evaluation: &Artifact,
        baseline: Option<&str>,
    ) -> Result<Option<Self>> {
        let is_wanted = |record: &Self| {
            let has_baseline =
                baseline.is_none_or(|id| record.baseline.as_ref().is_some_and(|side| side.artifact == id));
            record.evaluation.artifact == evaluation.id
                && record.verdict.outcome() != Outcome::None
                && has_baseline
        };
        let name = split_reference(reference).0;
        if let Some(found) = lake.latest_about(evaluation, (kind::VERDICT, name), |found| {
            found.details().is_ok_and(|record| is_wanted(&record))
        })? {
            return found.details().map(Some);
        }
        // A series that was stored before `verdicts` has its verdicts only in its history.
        for series in lake
            .names(kind::HISTORY)?
            .iter()
            .filter(|series| name.split(',').next() == series.split(',').next())
        {
            let records: Vec<Self> = lake
                .latest(kind::HISTORY, series)?
                .map(|history| history.details())
                .transpose()?
                .unwrap_or_default();
            if let Some(record) = records.into_iter().rfind(is_wanted) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

/// Judges a stored evaluation by some gates. With none, it is the latest verdict that the lake has on it.
pub fn on_stored(
    lake: &Lake,
    reference: &str,
    evaluation: &Artifact,
    gates: &[Gate],
    accept: &[Code],
) -> Result<Verdict> {
    if gates.is_empty() {
        return Ok(match Record::latest(lake, reference, evaluation, None)? {
            Some(record) => record.verdict,
            None => Verdict::alone(&[], &evaluation.details()?, accept),
        });
    }
    Ok(Verdict::alone(gates, &Rejudging::as_stored(gates, accept).summary(lake, evaluation)?, accept))
}
