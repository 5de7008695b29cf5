//! The one method behind the intervals. It takes any metric for a ratio of sums over patients.
//!
//! Each end adds to every draw the one patient who pulls it furthest that way (after Fay and Feuer, 1997), and is read
//! at the tail that Student's t asks for (Hesterberg, 2015). Every step rises with each patient's results, so fewer
//! errors never give a worse end.

use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::bootstrap::Draws;

/// Student's t has no usable quantile with fewer degrees of freedom.
const FEWEST_DEGREES: f64 = 1.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spread {
    /// The chance outside each end.
    pub tail: f64,
    /// The least and the most that the metric can be.
    pub range: [f64; 2],
    /// By cluster, without those that have no part in the metric.
    pub patients: Vec<Patient>,
    /// A patient with a single error has this share, and one of these values.
    pub one_error: Option<(f64, [f64; 2])>,
    /// For a sensitivity, the share of an average patient, in whom nothing may be found.
    pub blind_share: Option<f64>,
    /// Empty where there is no interval.
    pub draws: Vec<Draw>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Patient {
    pub cluster: usize,
    /// Of the denominator.
    pub share: f64,
    /// The patient's numerator less what the value expects of that share, over the whole denominator.
    pub pull: f64,
}

/// The metric, which is NaN where it is undefined; the denominator over that of the frames as they are; and the weight
/// of the added patient.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Draw(pub f64, pub f32, pub f32);

/// The quantile of Student's t that leaves `tail` above it.
pub fn student_reach(tail: f64, degrees: f64) -> f64 {
    StudentsT::new(0.0, 1.0, degrees).map_or(f64::INFINITY, |student| student.inverse_cdf(1.0 - tail))
}

impl Spread {
    pub fn ends(&self, value: f64) -> Option<[f64; 2]> {
        self.draws.first()?;
        let effective_patients = 1.0 / self.patients.iter().map(|patient| patient.share.powi(2)).sum::<f64>();
        let reach = student_reach(self.tail, (effective_patients - 1.0).clamp(FEWEST_DEGREES, 1e4));
        let tail = Normal::standard().cdf(-reach);
        let [low, high] = [-1.0, 1.0].map(|side| self.end(value, side, &self.furthest(value, side), tail));
        let blind =
            self.blind_share.and_then(|share| self.end(value, -1.0, &[(share, -value * share)], self.tail));
        Some([
            low?.min(blind.unwrap_or(value)).min(value).max(self.range[0]),
            high?.max(value).min(self.range[1]),
        ])
    }

    /// The share and pull of those who may pull a draw furthest to one side: each pulls further than all smaller ones.
    fn furthest(&self, value: f64, side: f64) -> Vec<(f64, f64)> {
        let errors = self
            .one_error
            .iter()
            .flat_map(|&(share, values)| values.map(|own| (share, (own - value) * share)));
        let all = self.patients.iter().map(|patient| (patient.share, patient.pull)).chain(errors);
        let by_size =
            all.sorted_unstable_by(|a, b| a.0.total_cmp(&b.0).then((side * b.1).total_cmp(&(side * a.1))));
        let mut record = f64::NEG_INFINITY;
        by_size
            .filter(|(_, pull)| {
                side * pull > record && {
                    record = side * pull;
                    true
                }
            })
            .collect()
    }

    fn end(&self, value: f64, side: f64, added: &[(f64, f64)], tail: f64) -> Option<f64> {
        let reach = |&Draw(drawn, size, weight): &Draw| {
            let (size, weight) = (f64::from(size), f64::from(weight));
            let with = |&(share, pull): &(f64, f64)| {
                side * (size * (drawn - value) + weight * pull) / (size + weight * share)
            };
            added.iter().map(with).reduce(f64::max).filter(|reach| reach.is_finite())
        };
        let mut reaches = self.draws.iter().filter_map(reach).collect_vec();
        let position = (1.0 - tail) * reaches.len().checked_sub(1)? as f64;
        let (_, &mut below, rest) = reaches.select_nth_unstable_by(position as usize, f64::total_cmp);
        let above = rest.iter().copied().reduce(f64::min).unwrap_or(below);
        Some(value + side * (below + (above - below) * position.fract()))
    }

    /// Of a weighted sum of metrics that have the same draws. Its range and its single error are those of the first.
    pub fn of_sum(terms: &[(f64, &Self)]) -> Self {
        let count = terms.len() as f64;
        let patients = terms.iter().flat_map(|(factor, term)| {
            term.patients.iter().map(move |own| Patient {
                share: own.share / count,
                pull: factor * own.pull,
                ..*own
            })
        });
        let patients =
            patients.sorted_by_key(|patient| patient.cluster).coalesce(|a, b| match a.cluster == b.cluster {
                true => Ok(Patient { share: a.share + b.share, pull: a.pull + b.pull, ..a }),
                false => Err((a, b)),
            });
        let draw = |index: usize| {
            let drawn = terms.iter().map(|(factor, term)| (factor, term.draws[index]));
            drawn.fold(Draw(0.0, 0.0, 0.0), |sum, (factor, Draw(value, size, weight))| {
                Draw(sum.0 + factor * value, sum.1 + size / count as f32, weight)
            })
        };
        let draws = terms.iter().map(|(_, term)| term.draws.len()).min().unwrap_or(0);
        Self {
            patients: patients.collect(),
            blind_share: terms.iter().map(|(_, term)| term.blind_share.map(|share| share / count)).sum(),
            draws: (0..draws).map(draw).collect(),
            ..*terms[0].1
        }
    }

    /// The value and the spread in a study of these clusters, and its denominator over this one's. A cluster that is
    /// picked twice is two patients.
    pub fn among(&self, value: f64, picks: &[usize], draws: Option<&Draws>) -> Option<(f64, Self, f64)> {
        let sums = |cluster: &usize| {
            let found = self.patients.binary_search_by_key(cluster, |patient| patient.cluster);
            found.map_or([0.0; 2], |at| {
                [self.patients[at].pull + value * self.patients[at].share, self.patients[at].share]
            })
        };
        let sums = picks.iter().map(sums).collect_vec();
        let [above, size] = [0, 1].map(|side| sums.iter().map(|own| own[side]).sum::<f64>());
        let value = (size > 0.0).then(|| (above / size).clamp(self.range[0], self.range[1]))?;
        let patients = sums.iter().enumerate().filter(|(_, own)| **own != [0.0; 2]);
        let drawn = draws.into_iter().flat_map(|draws| {
            let samples = draws.resample_rows(sums.as_flattened(), |row| [row[0] / row[1], row[1] / size]);
            izip!(samples, &draws.added_weights)
                .map(|([value, size], weight)| Draw(value, size as f32, *weight))
        });
        let spread = Self {
            patients: patients
                .map(|(cluster, [above, own])| Patient {
                    cluster,
                    share: own / size,
                    pull: (above - value * own) / size,
                })
                .collect(),
            one_error: self.one_error.map(|(share, values)| (share / size, values)),
            blind_share: self.blind_share.map(|share| share / size),
            draws: drawn.collect(),
            ..*self
        };
        Some((value, spread, size))
    }
}
