//! The arithmetic of each detector. f is a feature vector, z = Wf + b its logits, p = softmax(z).

pub mod conf_branch;
pub mod fdbd;
pub mod g_odin;
pub mod knn;
pub mod logit;
pub mod mahalanobis;
pub mod mds_ensemble;
pub mod ncdd;
pub mod odin;
pub mod shaping;
pub mod vim;

use anyhow::Result;

use crate::Samples;
use crate::parameters::{Parameter, Shape};
use crate::state::State;
use crate::training::Training;

/// The smallest length that is divided by, or whose logarithm is taken.
const LENGTH_FLOOR: f64 = 1e-8;

pub(crate) trait Method {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        Vec::new()
    }

    /// Adds what scoring needs to `state`, which arrives holding the settings.
    fn fit(&self, _: &Training, _: &mut State) -> Result<()> {
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>>;

    /// The scores at each point of a tuning grid, for methods that can share work between them.
    fn score_grid(&self, states: &[State], samples: Samples) -> Result<Vec<Vec<f64>>> {
        let score = |state| self.score(state, samples);
        states.iter().map(score).collect()
    }
}

/// `score` for a method that implements `score_grid`.
fn score_as_grid(method: &dyn Method, state: &State, samples: Samples) -> Result<Vec<f64>> {
    let mut grid = method.score_grid(std::slice::from_ref(state), samples)?;
    Ok(grid.swap_remove(0))
}
