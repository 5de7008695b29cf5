//! Detectors that read the logits alone.

use std::f64::consts::LOG2_E;

use anyhow::Result;
use rayon::prelude::*;

use super::Method;
use crate::Samples;
use crate::linalg::{argmax, max, softmax, vectorised, widen_into, widened};
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;

const BLOCK_ROWS: usize = 256;
/// 1/n!, as many as f64 needs for the series of eˣ within ±ln 2 / 2.
const INVERSE_FACTORIALS: [f64; 14] = {
    let (mut terms, mut n) = ([1.0; 14], 1);
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

fn score_logits(samples: Samples, score: impl Fn(&[f64]) -> f64 + Sync) -> Result<Vec<f64>> {
    let logits = samples.logits()?;
    let rows = logits.values().par_chunks(logits.width()).with_min_len(BLOCK_ROWS);
    let scores = rows.map_with(vec![0.0; logits.width()], |z, row| {
        widen_into(z, row);
        score(z)
    });
    Ok(scores.collect())
}

/// eˣ for x ≤ 0, or about 1e-308 if it is less. Unlike `f64::exp` it is plain arithmetic, which vectorises.
#[inline(always)]
fn exp_of_negative(x: f64) -> f64 {
    // Adding this rounds to a whole number, which is left in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    // ln 2 in two parts, the first so short that its products are exact.
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let x = if x < -708.0 { -708.0 } else { x };
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2[0] - (rounded - ROUNDER) * LN_2[1];
    let series = INVERSE_FACTORIALS.iter().rev().fold(0.0, |sum, term| sum * rest + term);
    series * f64::from_bits((rounded.to_bits() + 1023) << 52)
}

/// Gives `score` each row's max z and Σ exp((z − max z)/T).
fn score_odds(
    samples: Samples,
    temperature: f64,
    score: impl Fn(f64, f64) -> f64 + Sync,
) -> Result<Vec<f64>> {
    let logits = samples.logits()?;
    let mut scores = vec![0.0; logits.len()];
    let blocks = logits.values().par_chunks(BLOCK_ROWS * logits.width());
    blocks.zip(scores.par_chunks_mut(BLOCK_ROWS)).for_each(|(block, tops)| {
        let mut odds = widened(block);
        for (z, top) in odds.chunks_mut(logits.width()).zip(tops.iter_mut()) {
            *top = max(z);
            z.iter_mut().for_each(|z| *z -= *top);
        }
        vectorised(
            #[inline(always)]
            || odds.iter_mut().for_each(|z| *z = exp_of_negative(*z / temperature)),
        );
        for (odds, top) in odds.chunks(logits.width()).zip(tops) {
            *top = score(*top, odds.iter().sum());
        }
    });
    Ok(scores)
}

/// Maximum softmax probability: −max p.
pub struct Msp;

impl Method for Msp {
    fn score(&self, _: &State, samples: Samples) -> Result<Vec<f64>> {
        score_odds(samples, 1.0, |_, odds| -1.0 / odds)
    }
}

/// −max z.
pub struct MaxLogit;

impl Method for MaxLogit {
    fn score(&self, _: &State, samples: Samples) -> Result<Vec<f64>> {
        score_logits(samples, |z| -max(z))
    }
}

/// −T·ln Σ exp(z/T).
pub struct Energy;

impl Method for Energy {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![Parameter::new("temperature", Domain::Positive, 1.0)]
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let temperature = state.settings.number("temperature")?;
        score_odds(samples, temperature, |top, odds| -top - temperature * odds.ln())
    }
}

/// Generalised entropy: Σ (p(1 − p))^γ over the m largest probabilities.
pub struct Gen;

impl Method for Gen {
    fn parameters(&self, shape: Shape) -> Vec<Parameter> {
        let gammas = [0.01, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0];
        vec![
            Parameter::new("gamma", Domain::Positive, 0.1).grid(gammas),
            Parameter::new("m", Domain::Count, shape.classes.min(100)),
        ]
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let (gamma, m) = (state.settings.number("gamma")?, state.settings.count("m")?);
        score_logits(samples, |z| {
            let mut p = softmax(z, 1.0);
            // When all are taken, only the top need come first.
            if m < p.len() {
                p.sort_unstable_by(|a, b| b.total_cmp(a));
            } else {
                p.swap(0, argmax(z));
            }
            // 1 − max p would round to zero for a confident sample.
            let first = p[0] * p[1..].iter().sum::<f64>();
            let variances = std::iter::once(first).chain(p[1..].iter().map(|p| p * (1.0 - p)));
            variances.take(m).map(|v| v.powf(gamma)).sum()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vectorised_exponential_is_the_standard_one_to_the_last_bits() {
        for x in (0..100_000).map(|step| f64::from(step) * -0.007_079) {
            assert!((exp_of_negative(x) / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
        }
        assert_eq!(exp_of_negative(0.0), 1.0);
        for x in [-709.0, -1e300, f64::NEG_INFINITY] {
            assert!((0.0..1e-307).contains(&exp_of_negative(x)), "{x}");
        }
    }
}
