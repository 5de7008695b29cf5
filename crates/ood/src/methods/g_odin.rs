//! Generalised ODIN: the maximum softmax of the class cosines, of an image nudged to raise them.

use anyhow::Result;
use endolake_nn::training::COSINE_EPSILON;

use super::{Method, score_as_grid};
use crate::linalg::{add_scaled, argmax, max, norm, softmax, widened};
use crate::network::LAST_STAGE;
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;
use crate::{Head, Samples};

pub struct GOdin;

/// The rows of a G-ODIN model's head are already divided by their lengths.
fn cosines(head: &Head, features: &[f64]) -> Vec<f64> {
    let length = norm(features) + COSINE_EPSILON;
    head.apply(features).iter().map(|z| z / length).collect()
}

/// The direction in feature space that raises the largest cosine.
fn ascent(head: &Head, features: &[f64]) -> Vec<f64> {
    let cosines = cosines(head, features);
    let top = argmax(&cosines);
    let mut ascent = head.weight.row(top).to_vec();
    let shrink = cosines[top] / norm(features).max(f64::MIN_POSITIVE);
    add_scaled(&mut ascent, -shrink, features);
    ascent
}

impl Method for GOdin {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        let epsilons = [0.0, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.08];
        vec![Parameter::new("epsilon", Domain::NonNegative, 0.0025).grid(epsilons)]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        state.put_head(training.head()?);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        score_as_grid(self, state, samples)
    }

    fn score_grid(&self, states: &[State], samples: Samples) -> Result<Vec<Vec<f64>>> {
        samples.images()?.score(states.len(), &mut |batch| {
            let probe = batch.probe(LAST_STAGE)?;
            let head = states[0].head(probe.pooled.width())?;
            let nudge = probe.nudge(&|f| ascent(&head, f))?;
            let score = |f: &[f32]| -max(&softmax(&cosines(&head, &widened(f)), 1.0));
            let mut grid = Vec::new();
            for state in states {
                let features = nudge.pooled(state.settings.number("epsilon")?)?;
                grid.push(features.rows().map(score).collect());
            }
            Ok(grid)
        })
    }
}
