//! From a metric's value in every sample to its estimate.

use std::collections::BTreeMap;

use super::bootstrap::{Draws, FEWEST_CLUSTERS};
use super::interval::Estimate;
use super::spread::{Draw, Patient, Spread};
use crate::definitions::{Better, Definition, Model, Section};
use crate::measure::Sums;
use crate::study::Problem;

/// The sums of one group: by cluster, in all, and in each sample of its draws.
pub struct Samples<'a> {
    pub problem: &'a Problem,
    pub by_cluster: &'a BTreeMap<usize, Sums>,
    pub total: Sums,
    pub draws: Option<&'a Draws>,
    by_sample: Vec<Sums>,
}

impl<'a> Samples<'a> {
    /// `empty` has the shape of the sums.
    pub fn new(
        problem: &'a Problem,
        by_cluster: &'a BTreeMap<usize, Sums>,
        empty: Sums,
        draws: Option<&'a Draws>,
    ) -> Self {
        let mut total = empty;
        by_cluster.values().for_each(|sums| total.add(sums));
        let by_sample = draws.map_or(Vec::new(), |draws| {
            let width = total.to_row().len();
            let mut matrix = vec![0.0; draws.clusters * width];
            for (cluster, sums) in by_cluster {
                matrix[cluster * width..][..width].copy_from_slice(&sums.to_row());
            }
            draws.resample_rows(&matrix, |row| total.with_row(row))
        });
        Self { problem, by_cluster, total, draws, by_sample }
    }

    /// In a sample, or else on the frames as they are.
    pub fn sums(&self, sample: Option<usize>) -> &Sums {
        sample.map_or(&self.total, |sample| &self.by_sample[sample])
    }

    pub fn estimate(
        &self,
        definition: &Definition,
        value_in: impl Fn(Option<usize>) -> Option<f64>,
    ) -> Estimate {
        let clusters = definition.contributing_clusters(self.by_cluster.values());
        let Some(value) = value_in(None) else {
            return Estimate {
                clusters,
                ..Estimate::undefined(definition.why_undefined(&self.total, self.problem))
            };
        };
        let mut estimate = Estimate { value: Some(value), clusters, ..Estimate::default() };
        let size_of = |sums: &Sums| definition.size(sums, &self.total);
        let size = size_of(&self.total);
        let Some(draws) = self.draws.filter(|_| definition.has_interval() && size > 0.0) else {
            return estimate;
        };

        // A total is its rate, at the size that the frames have.
        let in_sample = |sample: usize| {
            let share = size_of(self.sums(Some(sample))) / size;
            (
                value_in(Some(sample)).unwrap_or(f64::NAN) / if definition.is_count() { share } else { 1.0 },
                share,
            )
        };
        let patients = self.by_cluster.iter().map(|(&cluster, sums)| {
            let (without, others) = in_sample(draws.without(cluster));
            let pull = if without.is_finite() { (value - without) * others } else { 0.0 };
            Patient { cluster, share: size_of(sums) / size, pull }
        });
        let drawn = draws.added_weights.iter().enumerate().map(|(sample, &weight)| {
            let (value, share) = in_sample(sample);
            Draw(value, share as f32, weight)
        });

        let (mut range, unit) = (definition.range(), if definition.is_count() { size } else { 1.0 });
        let average_share = 1.0 / clusters.max(1) as f64;
        let one_error = match definition.model {
            Model::NoInterval | Model::Free => None,
            Model::Events(per) => Some((average_share, [0.0, per * unit / (size * average_share)])),
            Model::Own => Some((average_share.min(1.0 / size), [0.0, 1.0])),
            Model::Score | Model::Trials | Model::Sensitivity | Model::Patients => {
                range[1] = if definition.is_count() { size } else { range[1] };
                Some((1.0 / definition.trials(&self.total).max(1.0), range))
            }
        };
        // The boxes on one still are not independent.
        let is_of_stills = matches!(definition.model, Model::Trials | Model::Sensitivity)
            && self.problem.are_independent
            && definition.section != Section::Boxes;
        estimate.trials = (is_of_stills || definition.model == Model::Patients).then_some(size);
        // A user's own metric may be a sensitivity.
        let may_be_blind = definition.model == Model::Sensitivity
            || (definition.model == Model::Own && definition.better != Better::Lower);
        estimate.spread = Some(Spread {
            tail: self.problem.settings.tail(),
            range,
            patients: patients.filter(|patient| patient.share > 0.0 || patient.pull != 0.0).collect(),
            one_error,
            blind_share: may_be_blind.then_some(average_share),
            draws: if clusters >= FEWEST_CLUSTERS { drawn.collect() } else { Vec::new() },
        });
        estimate
    }
}
