//! What a pipeline makes of an evaluation: the comparisons with its baselines, the verdict and the report.

use anyhow::Result;
use endolake_frames::{Check, Checks, Code, Level};
use endolake_io::Location;
use endolake_lake::Artifact;
use endolake_metrics::compare::{
    Baselines, CompareRequest, Comparison, Gate, LabelsOf, Rejudging, Terms, Verdict,
};
use endolake_metrics::{EVERY_SPLIT, Settings, Summary};
use serde_json::Value;

use super::entries::{Baseline, EvaluationEntry};
use super::runner::Runner;
use super::steps::Made;
use crate::compare;
use crate::report::{Report, mark_current};
use crate::verdicts::Record;

pub struct Judged {
    pub name: String,
    pub summary: Summary,
    /// With its first baseline.
    pub comparison: Option<Comparison>,
    pub verdict: Verdict,
    /// Whether the run's own verdict depends on it.
    pub counts: bool,
    pub report: Option<Location>,
}

/// What an evaluation's `delta.` and `drift.` gates are held to. A baseline is a name and its evaluation.
#[derive(Default)]
pub struct HeldTo {
    pub baselines: Vec<(String, Artifact)>,
    /// Further baselines, which count only if they share frames with it.
    pub if_paired: Vec<(String, Artifact)>,
    /// On the baselines that it should have, and has not.
    pub checks: Checks,
    /// Why those gates do not apply, if they do not.
    waiver: Option<&'static str>,
}

impl HeldTo {
    pub fn waived(why: &'static str) -> Self {
        Self { waiver: Some(why), ..Self::default() }
    }
}

impl Runner<'_> {
    /// For an evaluation that is in no series.
    pub fn judge_alone(
        &mut self,
        name: &str,
        entry: &EvaluationEntry,
        evaluation: &Artifact,
    ) -> Result<Judged> {
        let (judged, record) = self.judge(name, entry, evaluation, self.named_baseline(entry)?)?;
        record.store(self.lake)?;
        self.report(&judged, evaluation, &[]).map(|()| judged)
    }

    pub fn named_baseline(&self, entry: &EvaluationEntry) -> Result<HeldTo> {
        let mut held_to = HeldTo::default();
        match &entry.baseline {
            Baseline::Itself => return Ok(HeldTo::waived("this release is the baseline")),
            Baseline::Named(name) => {
                let of_file = || Some((name.clone(), self.evaluations.get(name.as_str())?.clone()?));
                held_to.baselines.extend(self.stored_baseline(entry)?.or_else(of_file));
                if held_to.baselines.is_empty() {
                    let seen = format!("the baseline `{name}` could not be read");
                    held_to.checks.push(Check::block(
                        Code::NoBaseline,
                        seen,
                        "mend it, or name another `baseline`",
                    ));
                }
            }
            Baseline::NotNamed | Baseline::LastPassed => {}
        }
        Ok(held_to)
    }

    /// Stores the comparisons, and not the verdict.
    pub fn judge(
        &mut self,
        name: &str,
        entry: &EvaluationEntry,
        evaluation: &Artifact,
        held_to: HeldTo,
    ) -> Result<(Judged, Record)> {
        let HeldTo { baselines, if_paired, checks, waiver } = held_to;
        // With nothing to judge it by, the baseline has no verdict, rather than a pass.
        let is_unjudged = entry.baseline == Baseline::Itself
            && baselines.is_empty()
            && checks.is_empty()
            && entry.gates.iter().all(Gate::needs_baseline);
        let (gates, accept) = (if is_unjudged { &[] } else { &entry.gates[..] }, &entry.settings.accept);
        let has_baseline_gates = gates.iter().any(Gate::needs_baseline);
        let mut comparisons = Vec::new();
        for (index, baseline) in baselines.iter().chain(&if_paired).enumerate() {
            let comparison = self.compare(name, entry, evaluation, baseline, index == 0)?;
            comparisons.extend(
                comparison.filter(|comparison| index < baselines.len() || comparison.shared_frames > 0),
            );
        }
        for Comparison { checks, .. } in &mut comparisons {
            let is_of_baseline = |check: &Check| entry.series.is_some() && check.code != Code::Unlike;
            // A release that went through had its checks settled or accepted. One that was named need not have.
            let is_settled =
                |check: &Check| is_of_baseline(check) && !matches!(entry.baseline, Baseline::Named(_));
            checks.retain(|check| !is_of_baseline(check) || check.level > Level::Note);
            let settle = |check: Check| {
                if is_settled(&check) || !has_baseline_gates { check.into_note() } else { check }
            };
            *checks = checks.iter().cloned().map(settle).collect();
        }
        let mut summary = Summary::read(self.lake, evaluation)?;
        let is_paired =
            waiver.is_none() && comparisons.first().is_some_and(|comparison| comparison.shared_frames > 0);
        if let Some((_, baseline)) =
            baselines.first().filter(|_| is_paired && entry.labels_of == Some(LabelsOf::Baseline))
        {
            summary = Rejudging { labels_of: Some(baseline), ..Rejudging::as_stored(gates, accept) }
                .summary(self.lake, evaluation)?;
        }
        let against = waiver.map_or(Baselines::Compared(&comparisons), |why| Baselines::Waived {
            why,
            for_drift: &comparisons,
        });
        let verdict = Verdict::new(
            gates,
            &summary,
            against,
            if has_baseline_gates { checks } else { Checks::default() },
            accept,
        );
        let comparison = comparisons.into_iter().next();
        let record = Record::new(
            name,
            evaluation,
            comparison.as_ref().map(|comparison| &comparison.baseline),
            &verdict,
        );
        Ok((
            Judged {
                name: name.to_owned(),
                summary,
                comparison,
                verdict,
                counts: true,
                report: entry.report.clone(),
            },
            record,
        ))
    }

    /// Only the comparison that `is_shown` takes the evaluation's name in the lake.
    fn compare(
        &mut self,
        name: &str,
        entry: &EvaluationEntry,
        evaluation: &Artifact,
        baseline: &(String, Artifact),
        is_shown: bool,
    ) -> Result<Option<Comparison>> {
        let (lake, Settings { bootstrap, seed, accept, .. }) = (self.lake, &entry.settings);
        let request = CompareRequest {
            baseline: (&baseline.0, &baseline.1),
            candidate: (name, evaluation),
            bootstrap: *bootstrap,
            seed: *seed,
            confidence: None,
            by: &compare::columns_to_compare(&entry.gates, &[]),
            terms: Terms {
                // Each side has been cut to its split already.
                split: Some(EVERY_SPLIT.to_owned()),
                labels_of: entry.labels_of,
                relabels_baseline: true,
                allow_unpaired: true,
                accepts_partial_videos: accept.contains(&Code::PartialVideos),
            },
        };
        self.steps.run("compare", name, || {
            let built = compare::store(lake, &request)?;
            if is_shown {
                lake.set_name(name, &built.artifact)?;
            }
            Ok(Made {
                value: Comparison::read(lake, &built.artifact)?,
                built,
                detail: format!("against {}", baseline.0),
            })
        })
    }

    pub fn report(&self, judged: &Judged, evaluation: &Artifact, history: &[Value]) -> Result<()> {
        let Judged { name, comparison, verdict, report: Some(location), .. } = judged else { return Ok(()) };
        let report = Report { name, evaluation, verdict, comparison: comparison.as_ref(), history };
        // Drawing one reads every frame, which a run with nothing to do should not.
        let is_idle = self.steps.done.iter().all(|step| step.status == "reused");
        if is_idle && report.is_at(location) {
            mark_current(location)
        } else {
            report.write(self.lake, location)
        }
    }
}
