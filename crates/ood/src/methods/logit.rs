//! Detectors that read the logits alone.

use anyhow::Result;

use super::Method;
use crate::Samples;
use crate::linalg::{log_sum_exp, max, softmax, widened};
use crate::settings::{Domain, Parameter, Shape};
use crate::state::State;

fn score_logits(samples: Samples, score: impl Fn(Vec<f64>) -> f64) -> Result<Vec<f64>> {
    Ok(samples.logits()?.rows().map(widened).map(score).collect())
}

/// Maximum softmax probability: −max p.
pub struct Msp;

impl Method for Msp {
    fn score(&self, _: &State, samples: Samples) -> Result<Vec<f64>> {
        score_logits(samples, |z| -max(&softmax(&z, 1.0)))
    }
}

/// −max z.
pub struct MaxLogit;

impl Method for MaxLogit {
    fn score(&self, _: &State, samples: Samples) -> Result<Vec<f64>> {
        score_logits(samples, |z| -max(&z))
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
        score_logits(samples, |mut z| {
            z.iter_mut().for_each(|z| *z /= temperature);
            -temperature * log_sum_exp(&z)
        })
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
            let mut p = softmax(&z, 1.0);
            p.sort_unstable_by(|a, b| b.total_cmp(a));
            // 1 − max p would round to zero for a confident sample.
            let first = p[0] * p[1..].iter().sum::<f64>();
            let variances = std::iter::once(first).chain(p[1..].iter().map(|p| p * (1.0 - p)));
            variances.take(m).map(|v| v.powf(gamma)).sum()
        })
    }
}
