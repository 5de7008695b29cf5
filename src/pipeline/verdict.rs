//! What a pipeline makes of an evaluation: the comparison with its baseline, gates, the report and the history.

use anyhow::Result;
use endolake_io::Location;
use endolake_lake::Artifact;
use endolake_metrics::compare::{CompareRequest, Comparison, Gate, GateResult, Side, all_passed};
use endolake_metrics::{Settings, Summary};
use itertools::Itertools;
use serde_json::Value;

use super::file::{EvaluationEntry, Subject};
use super::history::{History, Verdict};
use super::runner::Runner;
use super::steps::{Made, ready};
use crate::compare;
use crate::report::Report;

pub struct Judged {
    pub name: String,
    pub summary: Summary,
    pub comparison: Option<Comparison>,
    pub gates: Vec<GateResult>,
    pub report: Option<Location>,
}

impl Judged {
    pub fn passed(&self) -> bool {
        all_passed(&self.gates)
    }
}

impl<'a> Runner<'a> {
    /// `None` for a release that was judged before and is no longer the newest.
    pub fn judge(
        &mut self,
        name: &str,
        entry: &'a EvaluationEntry,
        evaluation: &Artifact,
    ) -> Result<Option<Judged>> {
        let named_baseline = self.named_baseline(entry)?;
        let Some(series) = &entry.series else {
            let judged = self.apply_gates(name, entry, evaluation, named_baseline.as_ref())?;
            return self.report(&judged, evaluation, &[]).map(|()| Some(judged));
        };
        let mut history =
            self.histories.remove(&**series).map_or_else(|| History::open(self.lake, series), Ok)?;
        let side = Side { name: name.to_owned(), artifact: evaluation.id.clone() };
        let (dataset, model) = match &entry.subject {
            Subject::Model(subject) => {
                (self.pipeline.judged_frames(subject)?.0.to_owned(), subject.model.clone())
            }
            Subject::Files(files) => {
                (files.input.labels.iter().join(", "), files.input.files.iter().join(", "))
            }
        };
        let mut verdict = Verdict::new(side, &dataset, &model, &evaluation.details()?);
        let earlier = history.on(name).filter(|earlier| {
            earlier.evaluation == verdict.evaluation
                && earlier
                    .gates
                    .iter()
                    .map(|gate| gate.gate.clone())
                    .eq(entry.gates.iter().map(Gate::to_string))
                && (named_baseline.is_none() || earlier.baseline == named_baseline)
        });
        let newest = self.pipeline.evaluations.iter().rfind(|(_, other)| other.series == entry.series);

        let mut judged = None;
        if earlier.is_none() || newest.is_some_and(|(newest, _)| newest == name) {
            let is_new = earlier.is_none();
            verdict.baseline = match earlier.map(|earlier| earlier.baseline.clone()) {
                Some(Some(baseline)) if self.lake.stored(&baseline.artifact)?.is_some() => Some(baseline),
                Some(None) => None,
                _ if named_baseline.is_some() => named_baseline,
                _ => history.last_passed(self.lake, &verdict)?,
            };
            let judged =
                judged.insert(self.apply_gates(name, entry, evaluation, verdict.baseline.as_ref())?);
            if is_new {
                verdict.gates.clone_from(&judged.gates);
                history.add(verdict);
            }
            self.report(judged, evaluation, &history.rows())?;
        }
        self.histories.insert(series, history);
        Ok(judged)
    }

    fn named_baseline(&self, entry: &EvaluationEntry) -> Result<Option<Side>> {
        let Some(name) = &entry.baseline else { return Ok(None) };
        let artifact = match self.stored_baseline(entry)? {
            Some(stored) => stored.id,
            None => ready(&self.evaluations[name.as_str()])?.id.clone(),
        };
        Ok(Some(Side { name: name.clone(), artifact }))
    }

    fn apply_gates(
        &mut self,
        name: &str,
        entry: &EvaluationEntry,
        evaluation: &Artifact,
        baseline: Option<&Side>,
    ) -> Result<Judged> {
        let comparison =
            baseline.map(|baseline| self.compare(name, entry, evaluation, baseline)).transpose()?.flatten();
        let summary: Summary = evaluation.details()?;
        let judge = |gate: &Gate| match &comparison {
            None if gate.needs_baseline() => gate.waive(),
            comparison => gate.judge(&summary, comparison.as_ref()),
        };
        let gates = entry.gates.iter().map(judge).collect();
        Ok(Judged { name: name.to_owned(), summary, comparison, gates, report: entry.report.clone() })
    }

    fn compare(
        &mut self,
        name: &str,
        entry: &EvaluationEntry,
        evaluation: &Artifact,
        baseline: &Side,
    ) -> Result<Option<Comparison>> {
        let (lake, Settings { bootstrap, seed, .. }) = (self.lake, &entry.settings);
        self.steps.run("compare", name, || {
            let built = compare::store(
                lake,
                &CompareRequest {
                    baseline: (&baseline.name, &lake.artifact(&baseline.artifact)?),
                    candidate: (name, evaluation),
                    bootstrap: *bootstrap,
                    seed: *seed,
                    by: &compare::columns_to_compare(&entry.gates, &[]),
                    allow_unpaired: true,
                },
            )?;
            lake.set_name(name, &built.artifact)?;
            Ok(Made { value: built.artifact.details()?, built, detail: format!("against {}", baseline.name) })
        })
    }

    fn report(&self, judged: &Judged, evaluation: &Artifact, history: &[Value]) -> Result<()> {
        let Judged { name, comparison, gates, report: Some(location), .. } = judged else { return Ok(()) };
        let report = Report { name, evaluation, gates, comparison: comparison.as_ref(), history };
        // Drawing one reads every frame, which a run with nothing to do should not.
        let is_idle = self.steps.done.iter().all(|step| step.status == "reused");
        if is_idle && report.is_at(location) { Ok(()) } else { report.write(self.lake, location) }
    }
}
