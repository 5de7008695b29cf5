//! The negated output of a confidence head that was trained with the network.

use anyhow::{Context, Result};

use super::Method;
use crate::Samples;
use crate::linalg::widened;
use crate::state::State;
use crate::training::Training;

pub struct ConfBranch;

impl Method for ConfBranch {
    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let head = training.model.confidence.as_ref();
        state.put_head(head.context("there is no confidence head")?);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let features = samples.features()?;
        let head = state.head(features.width())?;
        let doubt = |row| -head.apply(&widened(row))[0];
        Ok(features.rows().map(doubt).collect())
    }
}
