//! Judges a series: its releases in the order in which they arrived, each against those that passed before it.

use std::time::SystemTime;

use anyhow::{Result, bail};
use endolake_frames::{Check, Code, kind};
use endolake_lake::Artifact;
use endolake_metrics::compare::{Gate, Outcome, Side, have_same_scores};
use itertools::Itertools;

use super::entries::{Baseline, EvaluationEntry, Subject};
use super::grid::Arrival;
use super::history::{Entry, History, Pair, Predecessors};
use super::judging::{HeldTo, Judged};
use super::runner::Runner;
use crate::report::Report;
use crate::verdicts::Record;

const START_ADVICE: &str =
    "name the release that is in use with `baseline`, or run once with --accept no-baseline";

struct Member<'a> {
    name: &'a str,
    entry: &'a EvaluationEntry,
    releases: &'a [Arrival],
    evaluation: Artifact,
    /// The series has not met these scores under this name.
    is_arrival: bool,
}

impl<'a> Runner<'a> {
    /// Returns the new verdicts, and those on the release that arrived last.
    pub fn judge_series(&mut self, series: &'a str) -> Result<Vec<Judged>> {
        let mut history = self.histories.remove(series).expect("every series has its history open");
        let members = self.members(series, &history)?;
        history
            .complete_with(self.lake, &members.iter().map(|member| &*member.evaluation.id).collect_vec())?;
        let mut all = Vec::new();
        for member @ Member { name, entry, evaluation, is_arrival, .. } in &members {
            let is_last = members.last().is_some_and(|last| member.is_of_the_release_of(last));
            let earlier = history.on(name).cloned();
            let is_settled = earlier.as_ref().is_some_and(|earlier| {
                let gates = earlier.record.verdict.gates.iter().map(|gate| gate.gate.clone());
                earlier.record.evaluation.artifact == evaluation.id
                    && gates.eq(entry.gates.iter().map(Gate::to_string))
                    && earlier.outcome() != Outcome::Undecided
            });
            if let Some(earlier) = earlier.as_ref().filter(|_| is_settled && !is_last) {
                self.uphold(member, &earlier.record, &history)?;
                continue;
            }
            let pair = self.pair(entry)?;
            let held_to = self.held_to(member, &pair, &history)?;
            let (mut judged, record) = self.judge(name, entry, evaluation, held_to)?;
            let is_new =
                earlier.as_ref().is_none_or(|earlier| earlier.record.identity() != record.identity());
            if !is_new && !is_last {
                self.uphold(member, &record, &history)?;
                continue;
            }
            // An older release that did not pass, and does not now, is no news.
            judged.counts =
                is_last || *is_arrival || earlier.is_none_or(|earlier| !earlier.outcome().stops_a_release());
            record.store(self.lake)?;
            if is_new {
                history.add(Entry::new(record, pair, *is_arrival, &judged.summary));
            }
            self.report(&judged, evaluation, &history.rows())?;
            all.push(judged);
        }
        self.histories.insert(series, history);
        Ok(all)
    }

    /// For a release whose verdict stands. A run that broke may have left another verdict in its report, and damage
    /// may have taken the stored one.
    fn uphold(&self, member: &Member, record: &Record, history: &History) -> Result<()> {
        let Member { name, entry, evaluation, .. } = member;
        let report =
            Report { name, evaluation, verdict: &record.verdict, comparison: None, history: &history.rows() };
        let is_redrawn =
            entry.report.as_ref().map(|location| report.uphold(self.lake, location)).transpose()?;
        if is_redrawn == Some(true) || self.lake.is_latest_damaged(kind::VERDICT, name)? {
            record.store(self.lake)?;
        }
        Ok(())
    }

    /// Those that were evaluated in this run. The known ones keep their order, and new ones follow as their files were written.
    fn members(&self, series: &'a str, history: &History) -> Result<Vec<Member<'a>>> {
        let mut members = Vec::new();
        for (name, entry) in self.pipeline.members_of(series) {
            let Some(Some(evaluation)) = self.evaluations.get(name.as_str()).cloned() else { continue };
            let earlier = history.on(name).map(|earlier| &earlier.record.evaluation);
            let is_arrival = match earlier {
                Some(earlier) if name == series => earlier.artifact != evaluation.id,
                Some(earlier) => !self.has_the_scores_of(&evaluation, earlier)?,
                None => true,
            };
            members.push(Member {
                name,
                entry,
                releases: self.pipeline.releases_of("evaluations", name),
                evaluation,
                is_arrival,
            });
        }
        // Copied files get their times in any order, and a baseline that came with its candidates did not follow them.
        let last_candidate =
            members.iter().rposition(|member| member.is_arrival && !member.is_the_model_in_use());
        let place = |(index, member): &(usize, Member)| {
            let is_new = member.model_release().is_some_and(|release| !history.has_judged(release));
            let leads = member.is_the_model_in_use() && is_new && Some(*index) < last_candidate;
            let written: Vec<SystemTime> =
                member.releases.iter().map(|release| release.modified).sorted().rev().collect();
            (
                history.arrival_of(member.name).filter(|_| !member.is_arrival).unwrap_or(usize::MAX),
                !leads,
                written,
            )
        };
        Ok(members.into_iter().enumerate().sorted_by_cached_key(place).map(|(_, member)| member).collect())
    }

    fn has_the_scores_of(&self, evaluation: &Artifact, other: &Side) -> Result<bool> {
        if other.artifact == evaluation.id {
            return Ok(true);
        }
        self.lake
            .stored(&other.artifact)?
            .map_or(Ok(false), |other| have_same_scores(self.lake, [&other, evaluation]))
    }

    fn pair(&self, entry: &EvaluationEntry) -> Result<Pair> {
        Ok(match &entry.subject {
            Subject::Model(subject) => Pair {
                dataset: self.pipeline.judged_dataset(subject)?.to_owned(),
                model: subject.model.clone(),
            },
            Subject::Folds(_) | Subject::Repeats(_) => {
                bail!("a series of releases has neither folds nor repeats")
            }
            Subject::Files(files) => Pair {
                dataset: files.input.labels.iter().join(", "),
                model: files.input.files.iter().join(", "),
            },
        })
    }

    fn held_to(&self, member: &Member, pair: &Pair, history: &History) -> Result<HeldTo> {
        let Member { name, entry, evaluation, is_arrival, .. } = member;
        if matches!(entry.baseline, Baseline::Named(_) | Baseline::Itself) {
            let mut held_to = self.named_baseline(entry)?;
            // The model in use is still watched as new data arrives.
            let is_watched = member.is_the_model_in_use() && entry.gates.iter().any(Gate::is_on_drift);
            if let Some(side) = history.on_earlier_data(name, pair).filter(|_| is_watched) {
                match self.lake.stored(&side.artifact)? {
                    Some(baseline) => held_to.baselines.push((side.name.clone(), baseline)),
                    None => held_to.checks.push(lost(side)),
                }
            }
            return Ok(held_to);
        }
        let side = Side { name: name.to_string(), artifact: evaluation.id.clone() };
        let Predecessors { last, first, very_first } =
            history.predecessors(self.lake, &side, pair, *is_arrival)?;
        let mut held_to = HeldTo::default();
        if history.is_incomplete {
            let seen = "the series' latest history was damaged, so the last release that passed is not known";
            held_to.checks.push(Check::block(Code::NoBaseline, seen, START_ADVICE));
        } else if last.is_none() {
            for start in history.starts(name) {
                if self.has_the_scores_of(evaluation, start)? {
                    return Ok(HeldTo::waived("the series starts with this release"));
                }
            }
            held_to.checks.push(Check::block(
                Code::NoBaseline,
                "no other release of the series has passed, so there is no baseline",
                START_ADVICE,
            ));
        }
        // Small losses, each within a gate's margin, must not add up.
        let guards_the_total =
            entry.baseline == Baseline::NotNamed && entry.gates.iter().any(Gate::is_on_difference);
        let firsts = [first, very_first].into_iter().flatten().filter(|_| guards_the_total);
        for (index, side) in
            last.into_iter().chain(firsts).enumerate().unique_by(|(_, side)| side.artifact.clone())
        {
            match self.lake.stored(&side.artifact)? {
                // On other videos, a difference from the very first release would say more of the data than of the model.
                Some(baseline) if index == 2 => held_to.if_paired.push((side.name, baseline)),
                Some(baseline) => held_to.baselines.push((side.name, baseline)),
                None => held_to.checks.push(lost(&side)),
            }
        }
        Ok(held_to)
    }
}

fn lost(baseline: &Side) -> Check {
    let seen = format!("the baseline `{}@{}` is lost", baseline.name, baseline.artifact);
    Check::block(Code::NoBaseline, seen, START_ADVICE)
}

impl Member<'_> {
    fn model_release(&self) -> Option<&Arrival> {
        self.releases.iter().find(|release| !release.is_dataset)
    }

    fn is_the_model_in_use(&self) -> bool {
        self.entry.baseline == Baseline::Itself && self.model_release().is_some()
    }

    /// Whether this is the pair `last`, or the model that arrived with it on other data.
    fn is_of_the_release_of(&self, last: &Self) -> bool {
        let newest =
            last.releases.iter().max_by_key(|release| release.modified).filter(|release| !release.is_dataset);
        self.name == last.name || newest.is_some_and(|newest| self.releases.contains(newest))
    }
}
