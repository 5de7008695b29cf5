//! One hidden Markov chain: how it is counted from labelled frames, and its forward–backward posterior.

use std::ops::Range;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Neighbouring frames err together, so each counts for less than a frame of its own would.
const POWERS: [f64; 12] = [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9];
/// A score of 0 must not rule a state out for good.
const LEAST_PROBABILITY: f64 = 1e-9;

/// For each state, the model's probability of it in every row.
pub type Scores<'a> = [&'a [f64]];

/// What a chain learns from.
pub struct Labelled<'a> {
    pub scores: &'a Scores<'a>,

    /// Each row's true state, where it has one.
    pub states: &'a [Option<u8>],
    /// The stretches of each video.
    pub videos: &'a [&'a [Range<usize>]],
}

/// Frames to learn from, a part at a time.
pub trait LabelledParts {
    fn map<T: Send>(&self, work: impl Fn(&Labelled) -> T + Sync) -> Result<Vec<T>>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// Where a stretch starts: each state's share of the frames.
    start: Vec<f64>,
    /// From each state to each.
    transitions: Vec<Vec<f64>>,
    evidence: Evidence,
    pub power: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Evidence {
    /// Each state's mean score. A score over that is a likelihood, free of how common the model takes the state to be.
    MeanScores(Vec<f64>),
    /// For hard labels: in each state, the share of frames that are predicted as each.
    Confusion(Vec<Vec<f64>>),
}

/// Each count gets one more, so that nothing is impossible.
fn shares(counts: &[f64]) -> Vec<f64> {
    let mut shares: Vec<f64> = counts.iter().map(|count| count + 1.0).collect();
    normalise(&mut shares);
    shares
}

fn normalise(values: &mut [f64]) {
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
}

/// By true state.
struct Counts {
    frames: Vec<f64>,
    /// To each state.
    steps: Vec<Vec<f64>>,
    /// Of each state's scores.
    score_sums: Vec<Vec<f64>>,
}

impl Counts {
    fn of(Labelled { scores, states, .. }: &Labelled, stretches: &[Range<usize>]) -> Self {
        let table = || vec![vec![0.0; scores.len()]; scores.len()];
        let (mut frames, mut steps, mut score_sums) = (vec![0.0; scores.len()], table(), table());
        for stretch in stretches {
            for row in stretch.clone() {
                let Some(state) = states[row].map(usize::from) else { continue };
                frames[state] += 1.0;
                score_sums[state].iter_mut().zip(*scores).for_each(|(sum, column)| *sum += column[row]);
                if row > stretch.start
                    && let Some(previous) = states[row - 1]
                {
                    steps[usize::from(previous)][state] += 1.0;
                }
            }
        }
        Self { frames, steps, score_sums }
    }

    /// With `sign` times another's counts added.
    fn plus(&self, sign: f64, other: &Self) -> Self {
        let plus = |(own, other): (&Vec<f64>, &Vec<f64>)| {
            own.iter().zip(other).map(|(own, other)| own + sign * other).collect()
        };
        Self {
            frames: plus((&self.frames, &other.frames)),
            steps: self.steps.iter().zip(&other.steps).map(plus).collect(),
            score_sums: self.score_sums.iter().zip(&other.score_sums).map(plus).collect(),
        }
    }

    fn chain(&self, are_hard: bool, power: f64) -> Chain {
        let of_rows = |table: &[Vec<f64>]| table.iter().map(|counts| shares(counts)).collect();
        let total_score = |state: usize| self.score_sums.iter().map(|sums| sums[state]).sum();
        let evidence = match are_hard {
            true => Evidence::Confusion(of_rows(&self.score_sums)),
            false => Evidence::MeanScores(shares(&Vec::from_iter((0..self.frames.len()).map(total_score)))),
        };
        Chain { start: shares(&self.frames), transitions: of_rows(&self.steps), evidence, power }
    }
}

impl Chain {
    /// It takes the power with the least Brier score, each video being smoothed with the counts of the others.
    /// With its own counts, a video's mistakes would look foreseeable.
    pub fn fit(parts: &impl LabelledParts, are_hard: bool) -> Result<Self> {
        let by_part = parts.map(|frames| Counts::of(frames, &frames.videos.concat()))?;
        let all =
            by_part.into_iter().reduce(|all, more| all.plus(1.0, &more)).context("there are no frames")?;
        let errors_of = |frames: &Labelled, stretches: &[Range<usize>]| {
            let others = all.plus(-1.0, &Counts::of(frames, stretches));
            let counts = if others.frames.iter().sum::<f64>() > 0.0 { &others } else { &all };
            POWERS.map(|power| counts.chain(are_hard, power).squared_error(frames, stretches))
        };
        let by_video = parts
            .map(|frames| frames.videos.par_iter().map(|video| errors_of(frames, video)).collect::<Vec<_>>())?
            .concat();
        let error = |power: &usize| by_video.iter().map(|errors| errors[*power]).sum::<f64>();
        let best = (0..POWERS.len()).min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or_default();
        Ok(all.chain(are_hard, POWERS[best]))
    }

    fn squared_error(&self, Labelled { scores, states, .. }: &Labelled, stretches: &[Range<usize>]) -> f64 {
        let mut error = 0.0;
        for stretch in stretches {
            for (row, state) in
                self.posterior(scores, stretch.clone()).chunks(scores.len()).zip(&states[stretch.clone()])
            {
                let Some(state) = *state else { continue };
                error += row.iter().map(|p| p * p).sum::<f64>() - 2.0 * row[usize::from(state)] + 1.0;
            }
        }
        error
    }

    fn likelihood(&self, scores: &Scores, row: usize, state: usize) -> f64 {
        let whole = match &self.evidence {
            Evidence::MeanScores(means) => scores[state][row].max(LEAST_PROBABILITY) / means[state],
            // A class that is no state says nothing of any.
            Evidence::Confusion(confusion) => scores
                .iter()
                .position(|column| column[row] > 0.0)
                .map_or(1.0, |predicted| confusion[state][predicted]),
        };
        whole.powf(self.power)
    }

    /// Each state's probability in each row of one stretch, given all of its rows. Row-major.
    pub fn posterior(&self, scores: &Scores, stretch: Range<usize>) -> Vec<f64> {
        let width = scores.len();
        let likelihoods: Vec<f64> = stretch
            .flat_map(|row| (0..width).map(move |state| self.likelihood(scores, row, state)))
            .collect();
        let mut posterior = likelihoods.clone();

        let mut from_the_past = self.start.clone();
        for row in posterior.chunks_mut(width) {
            row.iter_mut().zip(&from_the_past).for_each(|(value, past)| *value *= past);
            normalise(row);
            from_the_past.fill(0.0);
            for (share, onward) in row.iter().zip(&self.transitions) {
                from_the_past.iter_mut().zip(onward).for_each(|(next, step)| *next += share * step);
            }
        }

        let (mut from_the_future, mut later) = (vec![1.0; width], vec![0.0; width]);
        for (row, likelihoods) in posterior.chunks_mut(width).zip(likelihoods.chunks(width)).rev() {
            for state in 0..width {
                row[state] *= from_the_future[state];
                later[state] = from_the_future[state] * likelihoods[state];
            }
            normalise(row);
            normalise(&mut later);
            for (future, onward) in from_the_future.iter_mut().zip(&self.transitions) {
                *future = onward.iter().zip(&later).map(|(step, later)| step * later).sum();
            }
        }
        posterior
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    impl LabelledParts for Labelled<'_> {
        fn map<T: Send>(&self, work: impl Fn(&Labelled) -> T + Sync) -> Result<Vec<T>> {
            Ok(vec![work(self)])
        }
    }

    #[test]
    fn the_posterior_is_the_sum_over_every_path() {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        for _ in 0..30 {
            let (width, rows, power) =
                (random.random_range(2..4), random.random_range(1..6), random.random());
            let mut draw =
                |count| shares(&Vec::from_iter((0..count).map(|_| random.random_range(0.0..50.0))));
            let (start, means) = (draw(width), draw(width));
            let transitions = Vec::from_iter((0..width).map(|_| draw(width)));
            let scores = Vec::from_iter((0..width).map(|_| draw(rows)));

            let mut expected = vec![0.0; rows * width];
            for path in (0..rows).map(|_| 0..width).multi_cartesian_product() {
                let steps: f64 = path.windows(2).map(|pair| transitions[pair[0]][pair[1]]).product();
                let seen: f64 =
                    path.iter().enumerate().map(|(row, &state)| scores[state][row] / means[state]).product();
                for (row, state) in path.iter().enumerate() {
                    expected[row * width + state] += start[path[0]] * steps * seen.powf(power);
                }
            }
            expected.chunks_mut(width).for_each(normalise);

            let chain = Chain { start, transitions, evidence: Evidence::MeanScores(means), power };
            let found = chain.posterior(&scores.iter().map(Vec::as_slice).collect_vec(), 0..rows);
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12),
                "{found:?}, {expected:?}"
            );
        }
    }

    #[test]
    fn steps_are_counted_only_between_labelled_neighbours() {
        let states = [Some(0), Some(0), Some(1), None, Some(1), Some(0), Some(0), Some(0)];
        let scores: [&[f64]; 2] = [&[1., 0., 0., 0., 0., 1., 1., 1.], &[0., 1., 1., 1., 1., 0., 0., 0.]];
        let chain =
            Chain::fit(&Labelled { scores: &scores, states: &states, videos: &[&[0..5, 5..8]] }, true)
                .unwrap();
        assert_eq!(chain.start, [6.0 / 9.0, 3.0 / 9.0]);
        assert_eq!(chain.transitions, [[4.0 / 6.0, 2.0 / 6.0], [0.5, 0.5]]);
        assert_eq!(chain.evidence, Evidence::Confusion(vec![vec![5.0 / 7.0, 2.0 / 7.0], vec![0.25, 0.75]]));
    }
}
