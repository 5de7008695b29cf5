//! The mean distance to the decision boundaries, relative to the distance from the training mean.

use anyhow::{Result, ensure};

use super::{LENGTH_FLOOR, Method};
use crate::linalg::{add_scaled, argmax, score_projected, squared_distance};
use crate::state::State;
use crate::training::Training;
use crate::{Matrix, Samples};

pub struct Fdbd;

fn distance(a: &[f64], b: &[f64]) -> f64 {
    squared_distance(a, b).sqrt().max(LENGTH_FLOOR)
}

impl Method for Fdbd {
    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let head = training.head()?;
        ensure!(head.classes() >= 2, "it needs two classes or more");
        state.put_head(head);
        state.put_row("mean", &training.means()?.overall);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let features = samples.features()?;
        let head = state.head(features.width())?;
        let mean = state.row("mean", features.width())?;
        let rows = || head.weight.rows();
        let gaps = rows().flat_map(|a| rows().map(|b| distance(a, b)));
        let gaps = Matrix::computed(gaps.collect(), head.classes());
        Ok(score_projected(features, &|_| {}, &head.weight, &|f, z| {
            add_scaled(z, 1.0, &head.bias);
            let top = argmax(z);
            let margins = z.iter().zip(gaps.row(top));
            let total: f64 = margins.map(|(other, gap)| (z[top] - other) / gap).sum();
            -total / (z.len() - 1) as f64 / distance(f, mean)
        }))
    }
}
