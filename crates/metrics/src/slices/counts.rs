//! Frames with their mistakes, and how far those of a slice stand out from the rest.

use std::iter::Sum;
use std::ops::{Add, Sub};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::estimate::{clopper_pearson, normal_reach, student_reach};

/// A slice is markedly worse when its odds of a mistake are this many times those of the rest.
const MARKED_ODDS_RATIO: f64 = 2.0;
/// On each side of a confirmation.
pub const FEWEST_CONFIRMING: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub frames: usize,
    pub mistakes: usize,
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { frames: self.frames + other.frames, mistakes: self.mistakes + other.mistakes }
    }
}

impl Sub for Count {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { frames: self.frames - other.frames, mistakes: self.mistakes - other.mistakes }
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

impl Count {
    pub fn rate(self) -> f64 {
        self.mistakes as f64 / self.frames as f64
    }

    pub fn is_markedly_worse_than(self, rest: Self) -> bool {
        let right = |count: Self| (count.frames - count.mistakes) as f64;
        self.rate() > rest.rate()
            && self.mistakes as f64 * right(rest) >= MARKED_ODDS_RATIO * rest.mistakes as f64 * right(self)
    }

    /// The G statistic: how much better a rate of its own explains the mistakes than one rate for all. It takes the
    /// frames as independent, so it can rank slices and cannot test them.
    pub fn gain_over(self, rest: Self) -> f64 {
        let log_likelihood = |count: Self| {
            let outcomes =
                [count.mistakes, count.frames - count.mistakes].into_iter().filter(|frames| *frames > 0);
            outcomes.map(|frames| frames as f64 * (frames as f64 / count.frames as f64).ln()).sum::<f64>()
        };
        2.0 * (log_likelihood(self) + log_likelihood(rest) - log_likelihood(self + rest))
    }
}

/// For each patient, video or still: its frames in a slice, and its others.
pub struct Contrast(pub Vec<[Count; 2]>);

impl Contrast {
    pub fn totals(&self) -> [Count; 2] {
        [0, 1].map(|side| self.0.iter().map(|counts| counts[side]).sum())
    }

    /// How many have frames in the slice, and how many have others.
    pub fn clusters(&self) -> [usize; 2] {
        [0, 1].map(|side| self.0.iter().filter(|counts| counts[side].frames > 0).count())
    }

    /// Whether the slice is markedly worse, beyond a chance of `tail` that the differences between patients explain it.
    pub fn confirms(&self, tail: f64) -> bool {
        let [inside, rest] = self.totals();
        if self.clusters().iter().any(|count| *count < FEWEST_CONFIRMING)
            || !inside.is_markedly_worse_than(rest)
        {
            return false;
        }
        let rate = (inside + rest).rate();
        let of_independent_frames =
            rate * (1.0 - rate) * (1.0 / inside.frames as f64 + 1.0 / rest.frames as f64);
        let variance =
            self.jackknife_variance(|[inside, rest]| inside.rate() - rest.rate()).max(of_independent_frames);
        inside.rate() - rest.rate()
            > student_reach(tail, self.degrees(0).min(self.degrees(1))) * variance.sqrt()
    }

    /// Of the slice's rate, by Korn and Graubard (1998): that of as many independent frames as its spread is worth.
    pub fn interval(&self, tail: f64) -> [f64; 2] {
        let ([inside, _], [clusters, _]) = (self.totals(), self.clusters());
        let (rate, variance) = (inside.rate(), self.jackknife_variance(|[inside, _]| inside.rate()));
        let caution = (normal_reach(tail) / student_reach(tail, self.degrees(0))).powi(2);
        let worth = if variance > 1e-18 { caution * rate * (1.0 - rate) / variance } else { clusters as f64 };
        clopper_pearson(rate, worth.clamp(1.0, inside.frames as f64), tail)
    }

    fn jackknife_variance(&self, statistic: fn([Count; 2]) -> f64) -> f64 {
        let (totals, count) = (self.totals(), self.0.len() as f64);
        let without =
            self.0.iter().map(|own| statistic([0, 1].map(|side| totals[side] - own[side]))).collect_vec();
        let mean = without.iter().sum::<f64>() / count;
        (count - 1.0) / count * without.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
    }

    /// A few long videos among many short ones count as few.
    fn degrees(&self, side: usize) -> f64 {
        let squares: f64 = self.0.iter().map(|counts| (counts[side].frames as f64).powi(2)).sum();
        ((self.totals()[side].frames as f64).powi(2) / squares - 1.0).max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contrast(inside: &[usize], rest: &[usize]) -> Contrast {
        let of = |&mistakes: &usize| Count { frames: 100, mistakes };
        let none = Count::default();
        Contrast(
            inside.iter().map(|own| [of(own), none]).chain(rest.iter().map(|own| [none, of(own)])).collect(),
        )
    }

    /// `scipy.stats.chi2_contingency([[30, 70], [10, 190]], correction=False, lambda_="log-likelihood")`
    #[test]
    fn the_gain_is_the_g_statistic() {
        let gain = Count { frames: 100, mistakes: 30 }.gain_over(Count { frames: 200, mistakes: 10 });
        assert!((gain - 34.025_722_587).abs() < 1e-8, "{gain}");
    }

    #[test]
    fn one_bad_patient_confirms_nothing_and_the_same_mistakes_in_all_do() {
        let rest = [5, 4, 6, 5];
        assert!(!contrast(&[100, 5, 5, 5], &rest).confirms(0.01));
        assert!(contrast(&[30, 28, 27, 30], &rest).confirms(0.01));
        assert!(!contrast(&[30, 28], &rest).confirms(0.01));
        // It is surely worse, but not markedly.
        assert!(!contrast(&[8; 200], &[5; 200]).confirms(0.01));
    }
}
