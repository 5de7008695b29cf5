//! A metric's value with its draws, and the interval of it, of a difference and of a mean.

use serde::{Deserialize, Serialize};

use super::bootstrap::percentile;
use super::bounds::{
    TAIL, cautious_variance, clopper_pearson, effective_trials, gamma_interval, unseen_count, unseen_share,
};
use crate::definitions::{Definition, Model};
use crate::measure::{Sums, mean};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Estimate {
    pub value: Option<f64>,
    /// Empty where there is no interval.
    pub draws: Vec<Option<f64>>,
    pub clusters: usize,
    pub why_undefined: Option<String>,
    /// The interval reaches these at least.
    bounds: Option<[f64; 2]>,
    /// How far two models could differ on frames like these, with no sign of it on these.
    unseen: f64,
}

impl Estimate {
    pub fn undefined(why: impl Into<String>) -> Self {
        Self { why_undefined: Some(why.into()), ..Self::default() }
    }

    /// `sums` are those of the frames as they are.
    pub fn new(
        definition: &Definition,
        value: f64,
        draws: Vec<Option<f64>>,
        clusters: usize,
        sums: &Sums,
    ) -> Self {
        let mut estimate = Self { value: Some(value), draws, clusters, ..Self::default() };
        if estimate.draws.is_empty() || definition.model == Model::Free {
            return estimate;
        }
        let (clusters, trials) = (clusters as f64, definition.trials(sums));
        let variance = cautious_variance(&estimate.draws, clusters);
        let of_share = |share: f64, variance| {
            let share = share.clamp(0.0, 1.0);
            let trials = effective_trials(share, variance, clusters, trials);
            (clopper_pearson(share, trials), unseen_share(trials))
        };
        let of_count = |per: f64| {
            (gamma_interval(value * per, variance * per * per).map(|end| end / per), unseen_count() / per)
        };
        let (bounds, unseen) = match definition.model {
            Model::Sensitivity => {
                let (([low, high], unseen), blind_clusters) =
                    (of_share(value, variance), unseen_share(clusters));
                ([low.min(value * (1.0 - blind_clusters)), high], unseen.max(blind_clusters))
            }
            Model::Correlation => {
                let (ends, unseen) = of_share((value + 1.0) / 2.0, variance / 4.0);
                (ends.map(|end| 2.0 * end - 1.0), 2.0 * unseen)
            }
            Model::Poisson => of_count(1.0),
            Model::PoissonPer(sum) => of_count(sums[sum]),
            _ => of_share(value, variance),
        };
        (estimate.bounds, estimate.unseen) = (Some(bounds), unseen);
        estimate
    }

    /// The 95% interval: that of the bootstrap, joined with the bounds.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let [low, high] = self.bootstrap_interval()?;
        Some(self.bounds.map_or([low, high], |[least, most]| [low.min(least), high.max(most)]))
    }

    /// The middle 95% of the draws in which the metric is defined.
    pub fn bootstrap_interval(&self) -> Option<[f64; 2]> {
        let mut draws: Vec<f64> = self.draws.iter().flatten().copied().collect();
        draws.sort_unstable_by(f64::total_cmp);
        let at = |share| percentile(draws.iter().map(|&draw| (draw, 1.0)), draws.len() as f64, share);
        Some([at(TAIL)?, at(1.0 - TAIL)?])
    }

    pub fn dropped_draws(&self) -> usize {
        self.draws.iter().filter(|draw| draw.is_none()).count()
    }

    /// This estimate less another. When they are paired, they come from the same draws of the same clusters.
    pub fn minus(&self, other: &Self, definition: &Definition, are_paired: bool) -> Self {
        let minus = |a: &Option<f64>, b: &Option<f64>| Some((*a)? - (*b)?);
        let mut difference = Self {
            value: minus(&self.value, &other.value),
            draws: self.draws.iter().zip(&other.draws).map(|(a, b)| minus(a, b)).collect(),
            clusters: self.clusters.min(other.clusters),
            why_undefined: self.why_undefined.clone().or_else(|| other.why_undefined.clone()),
            ..Self::default()
        };
        if self.bounds.is_some() && other.bounds.is_some() {
            difference.bounds = match are_paired {
                true => difference.with_unseen(self.unseen.max(other.unseen), definition),
                false => self.bounds_of_independent_difference(other),
            };
        }
        difference
    }

    /// The bounds of a paired difference: its spread in the draws, and what no cluster happened to show.
    fn with_unseen(&self, unseen: f64, definition: &Definition) -> Option<[f64; 2]> {
        let (value, [below, above]) = (self.value?, self.reach(self.bootstrap_interval()?)?);
        if !matches!(definition.model, Model::Binomial | Model::Sensitivity) {
            return Some([value - below.hypot(unseen), value + above.hypot(unseen)]);
        }
        // A difference of shares has room to −1 and to 1.
        let low = value - below.hypot(unseen * (1.0 + value));
        Some([low.max(-1.0), (value + above.hypot(unseen * (1.0 - value))).min(1.0)])
    }

    /// Newcombe's rule.
    fn bounds_of_independent_difference(&self, other: &Self) -> Option<[f64; 2]> {
        let ([below, above], [other_below, other_above]) =
            (self.reach(self.interval()?)?, other.reach(other.interval()?)?);
        let value = self.value? - other.value?;
        Some([value - below.hypot(other_above), value + above.hypot(other_below)])
    }

    /// The mean of estimates that have values and the same draws. It has an interval if all of them do.
    pub fn mean(parts: &[&Self]) -> Self {
        let (count, value) = (parts.len() as f64, mean(parts.iter().map(|part| part.value)));
        let draws = parts.iter().map(|part| part.draws.len()).min().unwrap_or(0);
        let pooled = |reaches: &mut dyn Iterator<Item = f64>| reaches.fold(0.0, f64::hypot) / count;
        let reaches: Option<Vec<_>> =
            parts.iter().map(|part| part.bounds.and_then(|_| part.reach(part.interval()?))).collect();
        let bounds = |(value, reaches): (f64, Vec<[f64; 2]>)| {
            let [below, above] = [0, 1].map(|side| pooled(&mut reaches.iter().map(|reach| reach[side])));
            [value - below, value + above]
        };
        Self {
            value,
            draws: (0..draws).map(|draw| mean(parts.iter().map(|part| part.draws[draw]))).collect(),
            clusters: parts.iter().map(|part| part.clusters).min().unwrap_or(0),
            why_undefined: None,
            bounds: value.zip(reaches).map(bounds),
            unseen: pooled(&mut parts.iter().map(|part| part.unseen)),
        }
    }

    /// How far some ends lie below and above the value.
    fn reach(&self, [low, high]: [f64; 2]) -> Option<[f64; 2]> {
        self.value.map(|value| [(value - low).max(0.0), (high - value).max(0.0)])
    }
}
