//! The energy of logits from reshaped features or weights. All presume non-negative features.

use anyhow::Result;
use rayon::prelude::*;

use super::Method;
use crate::linalg::{Prepare, add_scaled, log_sum_exp, percentile, score_projected};
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;
use crate::{Matrix, Samples};

const PRUNING_GRID: [f64; 7] = [65.0, 70.0, 75.0, 80.0, 85.0, 90.0, 95.0];

fn percentile_parameter(default: f64) -> Parameter {
    Parameter::new("percentile", Domain::Percentile, default)
}

fn store_head(training: &Training, state: &mut State) -> Result<()> {
    let features = training.train.features()?;
    // With no early exit from a row, its comparisons are vectorised.
    let has_negative = |row: &[f32]| row.iter().fold(false, |found, &value| found | (value < 0.0));
    if features.values().par_chunks(features.width()).any(has_negative) {
        state.warn("some features are negative, but it is meant for those after a ReLU".into());
    }
    state.put_head(training.head()?);
    Ok(())
}

fn energies(state: &State, samples: Samples, reshape: Prepare) -> Result<Vec<f64>> {
    let features = samples.features()?;
    let head = state.head(features.width())?;
    Ok(score_projected(features, reshape, &head.weight, &|_, z| {
        add_scaled(z, 1.0, &head.bias);
        -log_sum_exp(z)
    }))
}

/// Caps activations at a percentile of those of the training set.
pub struct React;

impl Method for React {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![percentile_parameter(90.0).grid([85.0, 90.0, 95.0, 99.0])]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let mut activations = training.train.features()?.values().to_vec();
        let cap = percentile(&mut activations, state.settings.number("percentile")?);
        state.put_row("cap", &[cap]);
        store_head(training, state)
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let cap = state.row("cap", 1)?[0];
        energies(state, samples, &|row| {
            row.iter_mut().for_each(|value| *value = value.min(cap));
        })
    }
}

/// Keeps only the weights that contribute most to the mean training logits.
pub struct Dice;

impl Method for Dice {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![percentile_parameter(90.0)]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        store_head(training, state)?;
        let (weight, mean) = (&training.head()?.weight, &training.means()?.overall);
        let pairs = weight.values().iter().zip(mean.iter().cycle());
        let mut contributions: Vec<f64> = pairs.clone().map(|(w, mean)| w * mean).collect();
        let floor = percentile(&mut contributions, state.settings.number("percentile")?);
        let kept = pairs.map(|(&w, mean)| if w * mean > floor { w } else { 0.0 });
        state.put("weight", Matrix::computed(kept.collect(), weight.width()));
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        energies(state, samples, &|_| {})
    }
}

/// The activations of one sample that lie above a percentile of them.
struct TopSet {
    indices: Vec<usize>,
    /// The sum of all activations.
    total: f64,
    /// exp(total / the sum of those in the set).
    factor: f64,
}

impl TopSet {
    fn of(row: &[f64], percent: f64) -> Self {
        let pruned = (row.len() as f64 * percent / 100.0).round_ties_even() as usize;
        let size = (row.len() - pruned).max(1);
        let mut indices: Vec<usize> = (0..row.len()).collect();
        // Adding zero makes −0 and +0 a tie.
        indices.select_nth_unstable_by(size - 1, |&a, &b| {
            (row[b] + 0.0).total_cmp(&(row[a] + 0.0)).then(a.cmp(&b))
        });
        indices.truncate(size);
        let total: f64 = row.iter().sum();
        let top: f64 = indices.iter().map(|&index| row[index]).sum();
        Self { indices, total, factor: if top > 0.0 { (total / top).exp() } else { 1.0 } }
    }
}

/// Zeroes all but the top activations, and makes those equal (b), leaves (p) or scales (s) them.
pub struct Ash;

impl Method for Ash {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![
            Parameter::new("variant", Domain::Word(&["b", "p", "s"]), "b"),
            percentile_parameter(90.0).grid(PRUNING_GRID),
        ]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        store_head(training, state)
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let percent = state.settings.number("percentile")?;
        let reshape: fn(f64, &TopSet) -> f64 = if state.settings.is("variant", "p") {
            |value, _| value
        } else if state.settings.is("variant", "s") {
            |value, top| value * top.factor
        } else {
            |_, top| top.total / top.indices.len() as f64
        };
        energies(state, samples, &|row| {
            let top = TopSet::of(row, percent);
            let mut shaped = vec![0.0; row.len()];
            for &index in &top.indices {
                shaped[index] = reshape(row[index], &top);
            }
            row.copy_from_slice(&shaped);
        })
    }
}

/// Scales every activation by the factor of ASH-S, and zeroes none.
pub struct Scale;

impl Method for Scale {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![percentile_parameter(85.0).grid(PRUNING_GRID)]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        store_head(training, state)
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let percent = state.settings.number("percentile")?;
        energies(state, samples, &|row| {
            let factor = TopSet::of(row, percent).factor;
            row.iter_mut().for_each(|value| *value *= factor);
        })
    }
}
