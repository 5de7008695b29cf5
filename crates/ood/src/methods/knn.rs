//! The distance from a unit feature to the k-th nearest of the training set.

use anyhow::{Result, ensure};

use super::{Method, score_as_grid};
use crate::Samples;
use crate::neighbours::{distances, unit_rows};
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;

pub struct Knn;

impl Method for Knn {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![Parameter::new("k", Domain::Count, 50).grid([50, 100, 200, 500, 1000])]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let bank = training.unit_features()?;
        let (k, samples) = (state.settings.count("k")?, bank.len());
        if k > samples {
            state.warn(format!("there are {samples} training samples, so k is {samples} and not {k}"));
            state.settings.set("k", samples);
        }
        state.put_shared("unit_features", bank);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        score_as_grid(self, state, samples)
    }

    fn score_grid(&self, states: &[State], samples: Samples) -> Result<Vec<Vec<f64>>> {
        let features = samples.features()?;
        let bank = states[0].shared("unit_features", features.width())?;
        let ranks = states.iter().map(|state| state.settings.count("k"));
        let ranks: Vec<usize> = ranks.collect::<Result<_>>()?;
        ensure!(ranks.iter().all(|&k| k <= bank.len()), "k is more than the {} stored features", bank.len());
        Ok(distances(bank, &unit_rows(features), &ranks))
    }
}
