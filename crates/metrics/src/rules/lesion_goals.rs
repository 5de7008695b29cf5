//! Goals that count lesions, patients or events, and not frames.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use endolake_io::text;
use itertools::Itertools;

use super::goals::RuleGoal;
use crate::definitions::definition;
use crate::estimate::{Draws, FEWEST_CLUSTERS, Samples, add_steps, best_point};
use crate::judged::{JudgedFrames, for_each_part};
use crate::measure::{Lesion, Measurements, Peaks, Sum, Sums, parameters, with_inputs};
use crate::parts::Parts;
use crate::state::Trace;
use crate::study::{Problem, Study};

/// The counted lesions of the validation videos, in the order of their parts.
pub struct Lesions<'a> {
    problem: &'a Problem,
    draws: Option<Draws>,
    all: Vec<Place>,
}

struct Place {
    cluster: usize,
    patient: usize,
    /// The highest threshold that finds it.
    peak: Option<f64>,
}

fn for_problem<T: Send>(
    parts: &Parts,
    study: &Study,
    problem: &Problem,
    work: impl Fn(&JudgedFrames) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    for_each_part(parts, study, |frames| {
        if problem.finding.is_some() { work(&frames.of_finding(problem)) } else { work(frames) }
    })
}

impl<'a> Lesions<'a> {
    pub fn new(parts: &Parts, study: &Study, problem: &'a Problem) -> Result<Self> {
        let by_part = for_problem(parts, study, problem, |frames| {
            let (peaks, parameters) = (Peaks::new(frames, &frames.scores), parameters(frames)?);
            let place = |lesion: &Lesion| Place {
                cluster: lesion.cluster(frames),
                patient: frames.cells.patient_of_video[lesion.video],
                peak: peaks.of(lesion),
            };
            let lesions = Lesion::all(frames, &mut with_inputs(frames, &parameters)?)?;
            Ok(lesions.iter().filter(|lesion| lesion.is_counted(frames)).map(place).collect_vec())
        })?;
        let draws = Draws::new(study.clusters, problem.settings.bootstrap, problem.settings.seed);
        Ok(Self { problem, draws, all: by_part.into_iter().flatten().collect() })
    }

    /// Whether the goal is met when these lesions are found.
    pub fn meet(&self, goal: RuleGoal, are_found: impl IntoIterator<Item = bool>) -> bool {
        self.reached(goal, are_found) >= Some(goal.least)
    }

    fn reached(&self, goal: RuleGoal, are_found: impl IntoIterator<Item = bool>) -> Option<f64> {
        let (empty, mut by_cluster, mut patients) = (Sums::new(0, 0, 0), BTreeMap::new(), BTreeMap::new());
        for (lesion, is_found) in self.all.iter().zip_eq(are_found) {
            by_cluster.entry(lesion.cluster).or_insert_with(|| empty.clone()).add_lesion(is_found);
            *patients.entry((lesion.cluster, lesion.patient)).or_insert(false) |= is_found;
        }
        for ((cluster, _), is_found) in patients {
            by_cluster.entry(cluster).and_modify(|sums| {
                sums[Sum::PositivePatients] += 1.0;
                sums[Sum::FoundPatients] += f64::from(is_found);
            });
        }
        let samples =
            Samples::new(self.problem, &by_cluster, empty, self.draws.as_ref().filter(|_| goal.is_low_end));
        let definition = definition(goal.metric)?;
        let estimate = samples.estimate(definition, |sample| definition.of_sums(samples.sums(sample)));
        if goal.is_low_end { Some(estimate.interval()?[0]) } else { estimate.value }
    }

    /// Refuses a goal that finding every lesion would not meet, with the count of patients at which it would.
    pub fn check_reachable(&self, goal: RuleGoal) -> Result<()> {
        let reached = self.reached(goal, self.all.iter().map(|_| true));
        if reached >= Some(goal.least) {
            return Ok(());
        }
        ensure!(goal.is_low_end, "cannot fit `{goal}`: it needs videos with labelled lesions");
        ensure!(goal.least < 1.0, "no count of patients can show `{goal}`; ask for less than 1");
        // With no miss, the low end is the tail to the power of one over the patients, or near it.
        let patients = self.all.iter().map(|lesion| lesion.patient).unique().count();
        let exponent = reached.map_or(self.problem.settings.tail().ln(), |low| patients as f64 * low.ln());
        let needed = ((exponent / goal.least.ln()).ceil() as usize).max(patients + 1).max(FEWEST_CLUSTERS);
        bail!(
            "`{goal}` needs at least {needed} validation patients with a lesion, even if every lesion is found, and there {} {patients}",
            if patients == 1 { "is" } else { "are" }
        )
    }

    /// The highest that meets the goal.
    pub fn threshold(&self, goal: RuleGoal) -> Result<f64> {
        self.check_reachable(goal)?;
        let peaks = self
            .all
            .iter()
            .filter_map(|lesion| lesion.peak)
            .sorted_by(|a, b| b.total_cmp(a))
            .dedup()
            .collect_vec();
        let falls_short =
            |threshold: &f64| !self.meet(goal, self.all.iter().map(|lesion| lesion.peak >= Some(*threshold)));
        peaks.get(peaks.partition_point(falls_short)).copied().with_context(|| {
            let unscored = self.all.iter().filter(|lesion| lesion.peak.is_none()).count();
            format!(
                "no threshold reaches `{goal}`, since there is no score for {}",
                text::count(unscored, "lesion")
            )
        })
    }

    /// The highest that finds the most lesions with at most this many false events a video. `lowest` keeps it from
    /// having few because they never end.
    pub fn threshold_within(
        &self,
        parts: &Parts,
        study: &Study,
        rate: f64,
        lowest: f64,
    ) -> Result<Result<f64>> {
        let (floor, problem) = (lowest.next_down(), self.problem);
        let by_part = for_problem(parts, study, problem, |frames| {
            let measurements = Measurements::new(frames, &mut with_inputs(frames, &parameters(frames)?)?)?;
            let (trace, mut steps) = (Trace::new(frames, &measurements), Vec::new());
            trace.videos.iter().for_each(|video| add_steps(video, &frames.scores, floor, &mut steps));
            Ok((steps, trace.videos.iter().filter(|video| !video.spans.is_empty()).count()))
        })?;
        let (steps, videos): (Vec<_>, Vec<_>) = by_part.into_iter().unzip();
        let peaks = self.all.iter().map(|lesion| (lesion.peak, lesion.cluster)).collect_vec();
        let best = best_point(steps.concat(), &peaks, floor, rate * videos.iter().sum::<usize>() as f64);
        Ok(best
            .filter(|point| point.found > 0.0)
            .map(|point| point.threshold)
            .with_context(|| format!("no threshold finds a lesion with at most {rate} false events a video")))
    }
}
