//! The chance that a study of some size passes its gates, and the size at which it is high enough.

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::Checks;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde::Serialize;

use super::pilot::{Chance, Pilot, STUDIES};
use super::sides::Loaded;
use super::{CompareRequest, Comparison, Gate, Terms, with_columns_of};
use crate::estimate::FEWEST_CLUSTERS;
use crate::evaluation::{Evaluation, judge};
use crate::study::Wanted;
use crate::summary::Opening;
use crate::tables::repeats_of;
use crate::{DEFAULT_DRAWS, EVERY_SPLIT, Settings, Summary};

const SIZES: [usize; 13] = [10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000, 2000];
const MOST_PATIENTS: usize = 20_000;
/// Larger sizes are not tried once a chance is this high.
const NEARLY_SURE: f64 = 0.95;

pub struct PlanRequest<'a> {
    /// Each is a name and its evaluation.
    pub pilot: (&'a str, &'a Artifact),
    pub baseline: Option<(&'a str, &'a Artifact)>,
    pub gates: &'a [Gate],
    /// Empty for the usual ones.
    pub sizes: &'a [usize],
    pub power: f64,
    pub seed: u64,
}

#[derive(Serialize)]
pub struct StudyPlan {
    /// What the sizes count: `patient`, which a video that names none is too, or `still`.
    pub unit: &'static str,
    pub pilot_patients: usize,
    pub gates: Vec<Gate>,
    pub studies: u64,
    /// The level of the intervals, which is the pilot's.
    pub confidence: f64,
    pub power: f64,
    /// The fewest patients that were found to reach the power.
    pub patients_needed: Option<usize>,
    /// From the smallest up.
    pub sizes: Vec<Chance>,
    /// The pilot's own, which more patients would not settle.
    #[serde(flatten)]
    pub checks: Checks,
}

impl PlanRequest<'_> {
    pub fn plan(&self, lake: &Lake) -> Result<StudyPlan> {
        ensure!(self.power > 0.0 && self.power < 1.0, "`power` is a chance such as 0.8, not {}", self.power);
        ensure!(
            self.sizes.iter().all(|size| (1..=MOST_PATIENTS).contains(size)),
            "a study has 1 to {MOST_PATIENTS} patients"
        );
        let pilot = self.pilot(lake)?;
        let (units, chance_at) =
            (pilot.own.study.units, |patients| pilot.chance(patients, self.gates, self.seed));
        let mut sizes = self.sizes.iter().copied().sorted().dedup().map(chance_at).collect_vec();
        if sizes.is_empty() {
            // Studies of stills are larger, since each holds so much less.
            let scale = if pilot.own.study.any_lesion.are_independent { 10 } else { 1 };
            let is_sure = |size: &Chance| size.chance >= NEARLY_SURE.max(self.power);
            sizes = SIZES
                .iter()
                .map(|size| chance_at(size * scale))
                .take_while_inclusive(|size| !is_sure(size))
                .collect();
        }
        let first_enough = sizes.iter().position(|size| size.chance >= self.power);
        if let Some(enough @ 1..) = first_enough.filter(|_| self.sizes.is_empty()) {
            let (mut too_few, mut found) = (sizes[enough - 1].patients, None);
            let mut upper = sizes[enough].patients;
            while upper - too_few > (upper / 25).max(1) {
                let middle = chance_at((too_few + upper) / 2);
                if middle.chance >= self.power {
                    upper = found.insert(middle).patients;
                } else {
                    too_few = middle.patients;
                }
            }
            sizes.splice(enough..enough, found);
        }
        let mut checks = pilot.summary.checks.clone();
        checks.extend(pilot.compared.iter().flat_map(|(comparison, _)| comparison.checks.iter().cloned()));
        Ok(StudyPlan {
            unit: if pilot.own.study.any_lesion.are_independent { "still" } else { "patient" },
            pilot_patients: units,
            gates: self.gates.to_vec(),
            studies: STUDIES,
            confidence: pilot.summary.settings.confidence,
            power: self.power,
            patients_needed: first_enough.map(|index| sizes[index].patients),
            sizes,
            checks,
        })
    }

    fn pilot(&self, lake: &Lake) -> Result<Pilot> {
        let ((name, evaluation), gates) = (self.pilot, self.gates);
        let stored: Summary = evaluation.details()?;
        ensure!(!stored.metrics.is_empty(), "`{name}` has no labels");
        gates.iter().try_for_each(|gate| {
            gate.check_metric(&stored.settings).and_then(|()| gate.check_for_planning())
        })?;
        let repeats = repeats_of(lake, evaluation)?;
        let loaded = Loaded::all(lake, &repeats.iter().collect_vec(), Some(EVERY_SPLIT))?;
        let judge_again = |repeat: &Loaded| {
            let settings = Settings { by: Vec::new(), bootstrap: DEFAULT_DRAWS, ..repeat.settings.clone() };
            judge(&repeat.parts, &settings.with_groups_of(gates), Wanted::Summary)
        };
        let own = Evaluation::over_repeats(loaded.iter().map(judge_again).try_collect()?)?;
        let summary = Opening::new(&loaded[0].parts, &own.study).complete(&own);
        let mut compared = self.baseline.map(|baseline| self.compared(lake, baseline, &own)).transpose()?;
        for gate in gates {
            let result =
                gate.on_its_value().judge(&summary, compared.as_ref().map(|(comparison, _)| comparison));
            if !result.judged {
                bail!("the pilot says nothing of `{gate}`: {}", result.why);
            }
        }
        ensure!(
            own.study.clusters >= FEWEST_CLUSTERS,
            "a pilot needs at least {FEWEST_CLUSTERS} patients, and `{name}` has {}",
            own.study.units
        );
        if let Some((comparison, _)) = &mut compared {
            // Each study copies it, and needs none of these.
            (comparison.metrics, comparison.groups, comparison.findings, comparison.drift.videos) =
                Default::default();
            (comparison.worse_segments, comparison.better_segments) = Default::default();
        }
        Ok(Pilot { summary, own, compared })
    }

    fn compared(
        &self,
        lake: &Lake,
        baseline: (&str, &Artifact),
        own: &Evaluation,
    ) -> Result<(Comparison, [Evaluation; 2])> {
        let accepts_partial_videos = own.study.settings().accepts_partial_videos;
        let request = CompareRequest {
            baseline,
            candidate: self.pilot,
            bootstrap: DEFAULT_DRAWS,
            seed: own.study.settings().seed,
            confidence: None,
            by: &with_columns_of(self.gates, &[]),
            terms: Terms {
                split: Some(EVERY_SPLIT.to_owned()),
                accepts_partial_videos,
                allow_unpaired: true,
                ..Terms::default()
            },
        };
        let (comparison, sides) = request.with_sides(lake)?;
        let sides = sides.with_context(|| format!("`{}` has no labels", baseline.0))?;
        ensure!(comparison.shared_frames > 0, "the baseline and the pilot share no labelled frame");
        ensure!(sides[1].study.units == own.study.units, "the baseline lacks some of the pilot's patients");
        Ok((comparison, sides))
    }
}
