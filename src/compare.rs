//! The comparison stage: two stored evaluations to their differences, and to a verdict.

use anyhow::Result;
use endolake_frames::{Checks, Code, kind};
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::compare::{
    Baselines, CompareRequest, Comparison, Gate, LabelsOf, Leaderboard, RankRequest, Rejudging, Terms,
    Verdict, check_draws, with_columns_of,
};
use endolake_metrics::{DEFAULT_DRAWS, logic_version};
use serde_json::{Value, json};

use crate::verdicts::Record;

/// Two evaluations as `NAME` or `NAME@ID`, and how to judge the second against the first.
pub struct NamedPair<'a> {
    pub baseline: &'a str,
    pub candidate: &'a str,
    pub gates: &'a [Gate],
    /// Columns to group by, besides those that the gates name.
    pub by: &'a [String],
    pub accept: &'a [Code],
    pub terms: Terms,
    pub bootstrap: usize,
    pub seed: u64,
    /// `None` is the candidate's.
    pub confidence: Option<f64>,
}

pub struct Compared {
    pub candidate: Artifact,
    pub comparison: Comparison,
    pub verdict: Verdict,
}

impl Compared {
    pub fn record(&self) -> Record {
        Record::new(
            &self.comparison.candidate.name,
            &self.candidate,
            Some(&self.comparison.baseline),
            &self.verdict,
        )
    }
}

impl<'a> NamedPair<'a> {
    /// With the default settings.
    pub fn new(baseline: &'a str, candidate: &'a str, gates: &'a [Gate]) -> Self {
        Self {
            baseline,
            candidate,
            gates,
            by: &[],
            accept: &[],
            terms: Terms::default(),
            bootstrap: DEFAULT_DRAWS,
            seed: 0,
            confidence: None,
        }
    }

    /// Stores nothing.
    pub fn compare(&self, lake: &Lake) -> Result<Compared> {
        check_draws(self.gates.iter().filter(|gate| gate.is_on_difference()), self.bootstrap)?;
        let baseline = lake.resolve(kind::EVALUATION, self.baseline)?;
        let candidate = lake.resolve(kind::EVALUATION, self.candidate)?;
        let request = CompareRequest {
            baseline: (self.baseline, &baseline),
            candidate: (self.candidate, &candidate),
            bootstrap: self.bootstrap,
            seed: self.seed,
            confidence: self.confidence,
            by: &columns_to_compare(self.gates, self.by),
            terms: Terms {
                allow_unpaired: self.terms.allow_unpaired || self.gates.iter().any(Gate::is_on_drift),
                accepts_partial_videos: self.accept.contains(&Code::PartialVideos),
                ..self.terms.clone()
            },
        };
        let comparison = request.compare(lake)?;
        let own = Rejudging {
            gates: self.gates,
            accept: self.accept,
            split: self.terms.split.as_deref(),
            labels_of: (self.terms.labels_of == Some(LabelsOf::Baseline) && comparison.shared_frames > 0)
                .then_some(&baseline),
        };
        let baselines = Baselines::Compared(std::slice::from_ref(&comparison));
        let verdict = Verdict::new(
            self.gates,
            &own.summary(lake, &candidate)?,
            baselines,
            Checks::default(),
            self.accept,
        );
        Ok(Compared { candidate, comparison, verdict })
    }
}

pub fn columns_to_compare(gates: &[Gate], by: &[String]) -> Vec<String> {
    let on_differences: Vec<Gate> = gates.iter().filter(|gate| gate.is_on_difference()).cloned().collect();
    with_columns_of(&on_differences, by)
}

/// Ranks evaluations that are given as `NAME` or `NAME@ID`, in place of the sides of `request`. It stores nothing.
pub fn rank(lake: &Lake, names: &[String], request: RankRequest) -> Result<Leaderboard> {
    let artifacts =
        names.iter().map(|name| lake.resolve(kind::EVALUATION, name)).collect::<Result<Vec<_>>>()?;
    let sides: Vec<_> = names.iter().map(String::as_str).zip(&artifacts).collect();
    RankRequest { sides: &sides, ..request }.rank(lake)
}

/// The artifact's details are a [`Comparison`].
pub fn store(lake: &Lake, request: &CompareRequest) -> Result<Built> {
    let CompareRequest {
        baseline: (baseline_name, baseline),
        candidate: (candidate_name, candidate),
        bootstrap,
        seed,
        confidence,
        by,
        terms,
    } = request;
    let recipe = Recipe::new(kind::COMPARISON, &logic_version())
        .input("baseline", &baseline.id)
        .input("candidate", &candidate.id)
        .settings(&json!({"names": [baseline_name, candidate_name], "bootstrap": bootstrap, "seed": seed, "confidence": confidence, "by": by, "terms": terms}))?;
    lake.build(recipe, |draft| request.compare(lake)?.store(draft))
}

pub fn comparison_json(comparison: &Comparison, verdict: &Verdict) -> Value {
    let mut json = json!(comparison);
    verdict.add_to(&mut json);
    json
}
