//! The comparison stage: two stored evaluations to their differences, and to a verdict.

use anyhow::Result;
use endolake_frames::kind;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::compare::{
    CompareRequest, Comparison, Gate, GateResult, Leaderboard, RankRequest, all_passed, summary_for_gates,
    with_columns_of,
};
use endolake_metrics::logic_version;
use serde_json::{Value, json};

/// Two evaluations as `NAME` or `NAME@ID`, and how to judge the second against the first.
pub struct NamedPair<'a> {
    pub baseline: &'a str,
    pub candidate: &'a str,
    pub gates: &'a [Gate],
    /// Columns to group by, besides those that the gates name.
    pub by: &'a [String],
    pub allow_unpaired: bool,
    pub bootstrap: usize,
    pub seed: u64,
}

pub struct Compared {
    pub candidate: Artifact,
    pub comparison: Comparison,
    pub gates: Vec<GateResult>,
}

impl NamedPair<'_> {
    /// Stores nothing.
    pub fn compare(&self, lake: &Lake) -> Result<Compared> {
        let baseline = lake.resolve(kind::EVALUATION, self.baseline)?;
        let candidate = lake.resolve(kind::EVALUATION, self.candidate)?;
        let request = CompareRequest {
            baseline: (self.baseline, &baseline),
            candidate: (self.candidate, &candidate),
            bootstrap: self.bootstrap,
            seed: self.seed,
            by: &columns_to_compare(self.gates, self.by),
            allow_unpaired: self.allow_unpaired || self.gates.iter().any(Gate::is_on_drift),
        };
        let comparison = request.compare(lake)?;
        let summary = summary_for_gates(lake, &candidate, self.gates)?;
        let gates = self.gates.iter().map(|gate| gate.judge(&summary, Some(&comparison))).collect();
        Ok(Compared { candidate, comparison, gates })
    }
}

pub fn columns_to_compare(gates: &[Gate], by: &[String]) -> Vec<String> {
    let on_differences: Vec<Gate> = gates.iter().filter(|gate| gate.is_on_difference()).cloned().collect();
    with_columns_of(&on_differences, by)
}

/// Ranks evaluations that are given as `NAME` or `NAME@ID`. It stores nothing.
pub fn rank(
    lake: &Lake,
    names: &[String],
    metric: Option<&str>,
    bootstrap: usize,
    seed: u64,
) -> Result<Leaderboard> {
    let artifacts =
        names.iter().map(|name| lake.resolve(kind::EVALUATION, name)).collect::<Result<Vec<_>>>()?;
    let sides: Vec<_> = names.iter().map(String::as_str).zip(&artifacts).collect();
    RankRequest { sides: &sides, metric, bootstrap, seed }.rank(lake)
}

/// The artifact's details are a [`Comparison`].
pub fn store(lake: &Lake, request: &CompareRequest) -> Result<Built> {
    let CompareRequest {
        baseline: (baseline_name, baseline),
        candidate: (candidate_name, candidate),
        bootstrap,
        seed,
        by,
        ..
    } = request;
    let recipe = Recipe::new(kind::COMPARISON, &logic_version())
        .input("baseline", &baseline.id)
        .input("candidate", &candidate.id)
        .settings(&json!({"names": [baseline_name, candidate_name], "bootstrap": bootstrap, "seed": seed, "by": by}))?;
    lake.build(recipe, |draft| {
        let comparison = request.compare(lake)?;
        draft.write_rows("drift", &comparison.drift.videos)?;
        Ok(comparison)
    })
}

pub fn comparison_json(comparison: &Comparison, gates: &[GateResult]) -> Value {
    let mut json = json!(comparison);
    json["gates"] = json!(gates);
    json["passed"] = json!(all_passed(gates));
    json
}
