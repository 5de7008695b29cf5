//! A metric's value with its spread, and the interval of it, of a difference and of a mean.

use std::collections::HashSet;

use itertools::{Itertools, zip_eq};
use serde::{Deserialize, Serialize};

use super::bootstrap::{Draws, FEWEST_CLUSTERS};
use super::exact::{clopper_pearson, paired_shares};
use super::spread::{Spread, student_reach};
use crate::measure::mean;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Estimate {
    pub value: Option<f64>,
    pub clusters: usize,
    pub why_undefined: Option<String>,
    /// The standard deviation over repeats.
    pub sd: Option<f64>,
    pub(super) spread: Option<Spread>,
    /// Set for a share of that many independent trials.
    pub(super) trials: Option<f64>,
    /// Ends that stand in place of the spread's.
    pub(super) exact: Option<[f64; 2]>,
    /// For a worst case: each value with its cluster, the worst first.
    pub(super) worst_first: Vec<(f64, usize)>,
    pub(super) lower_is_worse: bool,
    /// How far the mean of the repeats may be from that of endless ones.
    pub(super) repeat_reach: f64,
}

impl Estimate {
    pub fn undefined(why: impl Into<String>) -> Self {
        Self { why_undefined: Some(why.into()), ..Self::default() }
    }

    /// Keeps the worst of each cluster's values, the worst of all first.
    pub(super) fn worst_of_each(mut values: Vec<(f64, usize)>, lower_is_worse: bool) -> Vec<(f64, usize)> {
        let sign = if lower_is_worse { 1.0 } else { -1.0 };
        values.sort_by(|a, b| (sign * a.0).total_cmp(&(sign * b.0)));
        values.into_iter().unique_by(|(_, cluster)| *cluster).collect()
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        let (value, [low, high], [least, most]) =
            (self.value?, self.over_patients()?, self.spread.as_ref()?.range);
        if self.repeat_reach == 0.0 {
            return Some([low, high]);
        }
        let [below, above] = [value - low, high - value].map(|reach| reach.hypot(self.repeat_reach));
        Some([(value - below).max(least), (value + above).min(most)])
    }

    fn over_patients(&self) -> Option<[f64; 2]> {
        let (value, spread) = (self.value?, self.spread.as_ref().filter(|spread| !spread.draws.is_empty())?);
        let whole = spread.range[1];
        let of_trials = |trials| {
            clopper_pearson((value / whole).clamp(0.0, 1.0), trials, spread.tail).map(|end| end * whole)
        };
        self.exact.or(self.trials.map(of_trials)).or_else(|| spread.ends(value))
    }

    pub fn dropped_draws(&self) -> usize {
        self.spread.iter().flat_map(|spread| &spread.draws).filter(|draw| draw.0.is_nan()).count()
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        let spread = self
            .spread
            .iter()
            .map(|spread| size_of_val(&spread.draws[..]) + size_of_val(&spread.patients[..]));
        size_of::<Self>() + size_of_val(&self.worst_first[..]) + spread.sum::<usize>()
    }

    /// This estimate less another. When they are paired, they come from the same draws of the same clusters.
    pub fn minus(&self, other: &Self, are_paired: bool) -> Self {
        let spread = self.spread.as_ref().zip(other.spread.as_ref()).map(|(new, old)| {
            let errors = new.one_error.zip(old.one_error);
            Spread {
                range: [new.range[0] - old.range[1], new.range[1] - old.range[0]],
                one_error: errors.map(|((share, [least, most]), (other, _))| {
                    (share.max(other), [least - most, most - least])
                }),
                blind_share: None,
                ..Spread::of_sum(&[(1.0, new), (-1.0, old)])
            }
        });
        let mut difference = Self {
            value: self.value.zip(other.value).map(|(new, old)| new - old),
            clusters: self.clusters.min(other.clusters),
            why_undefined: self.why_undefined.clone().or_else(|| other.why_undefined.clone()),
            sd: self.sd.into_iter().chain(other.sd).reduce(f64::hypot),
            repeat_reach: self.repeat_reach.hypot(other.repeat_reach),
            spread,
            ..Self::default()
        };
        difference.exact =
            if are_paired { self.ends_of_paired_trials(other) } else { self.ends_of_unpaired(other) };
        difference
    }

    /// `None` unless each cluster is one trial, and the same on both sides.
    fn ends_of_paired_trials(&self, other: &Self) -> Option<[f64; 2]> {
        let (new, old) = (self.spread.as_ref()?, other.spread.as_ref().filter(|old| !old.draws.is_empty())?);
        let pairs = self
            .trials
            .filter(|&trials| other.trials == Some(trials) && trials == new.patients.len() as f64)?;
        let [new_clusters, old_clusters] =
            [new, old].map(|side| side.patients.iter().map(|patient| patient.cluster));
        let (difference, whole) =
            (new_clusters.eq(old_clusters).then_some(self.value? - other.value?)?, new.range[1]);
        let changes = zip_eq(&new.patients, &old.patients)
            .map(|(new, old)| ((new.pull - old.pull) * pairs + difference) / whole);
        let [gained, lost] = [1.0, -1.0]
            .map(|side| changes.clone().map(|change| side * change).filter(|change| *change > 1e-6).sum());
        Some(paired_shares(gained, lost, pairs, new.tail).map(|end| end * whole))
    }

    /// Newcombe's rule.
    fn ends_of_unpaired(&self, other: &Self) -> Option<[f64; 2]> {
        let (new, [low, high]) = (self.value?, self.over_patients()?);
        let (old, [old_low, old_high]) = (other.value?, other.over_patients()?);
        Some([new - old - (new - low).hypot(old_high - old), new - old + (high - new).hypot(old - old_low)])
    }

    /// The mean, in each draw, of estimates that have values and the same draws. It has an interval if all of them do.
    pub fn mean(parts: &[&Self]) -> Self {
        let factor = 1.0 / parts.len() as f64;
        let terms: Option<Vec<_>> = parts.iter().map(|part| Some((factor, part.spread.as_ref()?))).collect();
        let spread = terms.map(|terms| {
            // The single error falls on the part that it moves most.
            let errors = terms.iter().filter_map(|(_, term)| term.one_error);
            let effect = |(share, [least, most]): &(f64, [f64; 2])| share * (most - least);
            let furthest = errors.max_by(|a, b| effect(a).total_cmp(&effect(b)));
            Spread {
                range: [0, 1].map(|side| {
                    terms.iter().map(|(_, term)| term.range[side]).sum::<f64>() / terms.len() as f64
                }),
                one_error: furthest.map(|(share, values)| (share * factor, values)),
                ..Spread::of_sum(&terms)
            }
        });
        Self {
            value: mean(parts.iter().map(|part| part.value)),
            clusters: parts.iter().map(|part| part.clusters).min().unwrap_or(0),
            spread,
            ..Self::default()
        }
    }

    /// The mean of two or more scorings of the same frames, which tell no more of the patients than one does.
    /// A worst case is that of all of them, since a mean would hide the repeat that has it.
    pub fn over_repeats(repeats: &[&Self]) -> Self {
        if let Some(undefined) = repeats.iter().find(|repeat| repeat.value.is_none()) {
            // What the other repeats show must keep a gate from skipping this as empty.
            let clusters = repeats.iter().map(|repeat| repeat.clusters).max().unwrap_or(0);
            return Self { clusters, ..(*undefined).clone() };
        }
        let (mut all, count) = (Self::mean(repeats), repeats.len() as f64);
        let squares = repeats.iter().filter_map(|repeat| Some((repeat.value? - all.value?).powi(2)));
        let sd = *all.sd.insert((squares.sum::<f64>() / (count - 1.0)).sqrt());
        let cases = repeats.iter().flat_map(|repeat| repeat.worst_first.iter().copied());
        all.worst_first = Self::worst_of_each(cases.collect(), repeats[0].lower_is_worse);
        all.value = all.worst_first.first().map(|(worst, _)| *worst).or(all.value);
        if let Some(spread) = &mut all.spread {
            spread.one_error.iter_mut().for_each(|(share, _)| *share *= count);
            all.repeat_reach = student_reach(spread.tail, count - 1.0) * sd / count.sqrt();
        }
        all.trials = repeats.iter().map(|repeat| repeat.trials).reduce(|a, b| Some(a?.min(b?))).flatten();
        let ends: Option<Vec<_>> = repeats.iter().map(|repeat| repeat.exact).collect();
        all.exact =
            ends.map(|ends| [0, 1].map(|side| ends.iter().map(|ends| ends[side]).sum::<f64>() / count));
        all
    }

    /// What a study of these clusters would find. One that rests on too few to be resampled stays as it is.
    pub fn among(&self, picks: &[usize], draws: Option<&Draws>) -> Self {
        let nothing = || Self::undefined("no patient has anything for it to judge");
        if !self.worst_first.is_empty() {
            let picked = picks.iter().collect::<HashSet<_>>();
            let worst = self.worst_first.iter().find(|(_, cluster)| picked.contains(cluster));
            return worst.map_or_else(nothing, |(value, _)| Self {
                value: Some(*value),
                clusters: 1,
                ..Self::default()
            });
        }
        let Some((value, spread)) = self.value.zip(self.spread.as_ref()) else { return self.clone() };
        let Some((value, mut spread, size)) = spread.among(value, picks, draws) else { return nothing() };
        let clusters = spread.patients.iter().filter(|patient| patient.share > 0.0).count();
        if clusters < FEWEST_CLUSTERS {
            spread.draws.clear();
        }
        Self {
            value: Some(value),
            clusters,
            spread: Some(spread),
            trials: self.trials.map(|trials| (trials * size).round()),
            repeat_reach: self.repeat_reach,
            ..Self::default()
        }
    }
}
