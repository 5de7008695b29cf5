//! Draws studies from the patients of a pilot, and judges each by the very gates and intervals that a real one would meet.

use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::{Comparison, Difference, Gate, group_differences};
use crate::estimate::{Draws, Estimate, GroupEstimates};
use crate::evaluation::Evaluation;
use crate::study::BY_FINDING;
use crate::{DEFAULT_DRAWS, GroupMetrics, Metric, Summary};

/// A chance is then within 0.05 of that of endless studies, nineteen times in twenty.
pub const STUDIES: u64 = 400;
/// A gate reads these beside its own metric.
const READ_BESIDE: [&str; 5] = ["frames", "recall", "lesion_sensitivity", "specificity", "macro_specificity"];

pub struct Pilot {
    pub summary: Summary,
    pub own: Evaluation,
    /// With the baseline and the candidate on the frames that they share.
    pub compared: Option<(Comparison, [Evaluation; 2])>,
}

#[derive(Serialize)]
pub struct Chance {
    pub patients: usize,
    /// That all the gates hold.
    pub chance: f64,
    pub by_gate: Vec<f64>,
}

/// What one gate reads of a study.
struct Study {
    overall: Vec<Estimate>,
    findings: Vec<GroupEstimates>,
    groups: Vec<GroupEstimates>,
}

impl Pilot {
    pub fn chance(&self, patients: usize, gates: &[Gate], seed: u64) -> Chance {
        let study = &self.own.study;
        // The clusters of a large pilot are pools.
        let count = (patients * study.clusters).div_ceil(study.units);
        let draws = Draws::new(count, DEFAULT_DRAWS, seed);
        let try_study = |number: u64| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(1 + number);
            let picks = (0..count).map(|_| random.random_range(0..study.clusters)).collect_vec();
            gates
                .iter()
                .map(|gate| self.passes(gate, &picks, draws.as_ref().filter(|_| gate.is_on_interval())))
                .collect_vec()
        };
        let outcomes: Vec<_> = (0..STUDIES).into_par_iter().map(try_study).collect();
        let share = |holds: &dyn Fn(&Vec<bool>) -> bool| {
            outcomes.iter().filter(|outcome| holds(outcome)).count() as f64 / STUDIES as f64
        };
        Chance {
            patients,
            chance: share(&|passed| !passed.contains(&false)),
            by_gate: (0..gates.len()).map(|gate| share(&|passed| passed[gate])).collect(),
        }
    }

    fn passes(&self, gate: &Gate, picks: &[usize], draws: Option<&Draws>) -> bool {
        let all = self.summary.settings.definitions();
        let places = all
            .iter()
            .positions(|metric| metric.name == gate.metric_name() || READ_BESIDE.contains(&&*metric.name))
            .collect_vec();
        let definitions = &places.iter().map(|&place| all[place].clone()).collect_vec();
        let among = |estimates: &[Estimate]| {
            let draws_of = |place: usize| draws.filter(|_| all[place].name == gate.metric_name());
            places
                .iter()
                .map_while(|&place| Some(estimates.get(place)?.among(picks, draws_of(place))))
                .collect_vec()
        };
        let study = |pilot: &Evaluation| {
            let own = places.iter().position(|&place| all[place].name == gate.metric_name());
            let is_defined =
                |estimate: Option<&Estimate>| estimate.is_some_and(|estimate| estimate.value.is_some());
            // A study that draws no patient of a group does not have that group.
            let group = |by: &str, value: Option<String>, of_pilot: &[Estimate]| {
                let (metrics, own) = (gate.may_select(by).then(|| among(of_pilot))?, own?);
                let is_gone = is_defined(of_pilot.get(places[own])) && !is_defined(metrics.get(own));
                (!is_gone).then(|| GroupEstimates { by: by.to_owned(), value, metrics })
            };
            let findings = pilot.findings.iter().filter(|finding| finding.is_headline);
            Study {
                overall: among(&pilot.overall),
                findings: findings
                    .filter_map(|own| group(BY_FINDING, Some(own.class.clone()), &own.metrics))
                    .collect(),
                groups: pilot
                    .groups
                    .iter()
                    .filter_map(|own| group(&own.by, own.value.clone(), &own.metrics))
                    .collect(),
            }
        };
        let mut summary = Summary { settings: self.summary.settings.clone(), ..Summary::default() };
        let Some((pilot, sides)) = self.compared.as_ref().filter(|_| gate.is_on_difference()) else {
            let Study { overall, findings, groups } = study(&self.own);
            summary.metrics = Metric::all(definitions, &overall);
            [summary.findings, summary.groups] = [findings, groups]
                .map(|groups| groups.iter().map(|group| GroupMetrics::new(definitions, group)).collect());
            return gate.judge(&summary, None).passed;
        };
        let [old, new] = sides.each_ref().map(study);
        let comparison = Comparison {
            metrics: Difference::all(definitions, &old.overall, &new.overall, true),
            findings: group_differences(definitions, &old.findings, &new.findings, true),
            groups: group_differences(definitions, &old.groups, &new.groups, true),
            ..pilot.clone()
        };
        gate.judge(&summary, Some(&comparison)).passed
    }
}
