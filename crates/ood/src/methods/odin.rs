//! The softened maximum probability of an image nudged towards its predicted class.

use anyhow::Result;

use super::{Method, score_as_grid};
use crate::linalg::{add_scaled, argmax, max, softmax, widened};
use crate::network::LAST_STAGE;
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;
use crate::{Head, Samples};

pub struct Odin;

/// The direction in feature space that lowers the cross-entropy of the predicted class.
fn descent(head: &Head, features: &[f64], temperature: f64) -> Vec<f64> {
    let mut logits = head.apply(features);
    let top = argmax(&logits);
    // The gradient is Σ p·(W_top − W) over the other classes. Only its direction counts, so their
    // probabilities are taken among themselves, which cannot underflow for a confident sample.
    logits[top] = f64::MIN;
    let mut descent = head.weight.row(top).to_vec();
    for (row, p) in head.weight.rows().zip(softmax(&logits, temperature)) {
        add_scaled(&mut descent, -p, row);
    }
    descent
}

impl Method for Odin {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        let temperatures = [1.0, 10.0, 100.0, 1000.0];
        vec![
            Parameter::new("temperature", Domain::Positive, 1000.0).grid(temperatures),
            Parameter::new("epsilon", Domain::NonNegative, 0.0014).grid([0.0014, 0.0028]),
        ]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        state.put_head(training.head()?);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        score_as_grid(self, state, samples)
    }

    fn score_grid(&self, states: &[State], samples: Samples) -> Result<Vec<Vec<f64>>> {
        let temperature_of = |state: &State| state.settings.optional("temperature");
        samples.images()?.score(states.len(), &mut |batch| {
            let probe = batch.probe(LAST_STAGE)?;
            let head = states[0].head(probe.pooled.width())?;
            let mut grid = Vec::new();
            for group in states.chunk_by(|a, b| temperature_of(a) == temperature_of(b)) {
                let temperature = group[0].settings.number("temperature")?;
                let nudge = probe.nudge(&|f| descent(&head, f, temperature))?;
                let score = |f: &[f32]| -max(&softmax(&head.apply(&widened(f)), temperature));
                for state in group {
                    let features = nudge.pooled(state.settings.number("epsilon")?)?;
                    grid.push(features.rows().map(score).collect());
                }
            }
            Ok(grid)
        })
    }
}
