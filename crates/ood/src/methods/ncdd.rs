//! Nearest centroid distance deficit: the nearest class centroid weighed against all the others.

use std::f64::consts::LN_10;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::{LENGTH_FLOOR, Method, score_as_grid};
use crate::linalg::{add_scaled, make_unit, squared_distance, widened};
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;
use crate::{Matrix, Samples};

pub struct Ncdd;

impl Method for Ncdd {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        let exponents = || (-2..=4).map(f64::from);
        vec![
            Parameter::new("a1", Domain::Number, 4.0).grid(exponents()),
            Parameter::new("a2", Domain::Number, 1.0).grid(exponents()),
        ]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let means = training.means()?;
        ensure!(means.by_class.len() >= 2, "it needs training samples of two classes or more");
        means.warn_of_absent_classes(training.classes, state);
        let mut centroids = means.by_class.values().to_vec();
        for centroid in centroids.chunks_mut(means.overall.len()) {
            add_scaled(centroid, -1.0, &means.overall);
            make_unit(centroid);
        }
        state.put("centroids", Matrix::computed(centroids, means.overall.len()));
        state.put_row("mean", &means.overall);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        score_as_grid(self, state, samples)
    }

    fn score_grid(&self, states: &[State], samples: Samples) -> Result<Vec<Vec<f64>>> {
        let features = samples.features()?;
        let mean = states[0].row("mean", features.width())?;
        let centroids = states[0].matrix("centroids", features.width())?;
        let measure = |row: &[f32]| {
            let mut offset = widened(row);
            add_scaled(&mut offset, -1.0, mean);
            let length: f64 = offset.iter().map(|value| value.abs()).sum();
            make_unit(&mut offset);
            let (nearest, all) = (centroids.rows().map(|c| squared_distance(&offset, c)))
                .fold((f64::MAX, 0.0), |(nearest, all), e| (e.min(nearest), all + e));
            (nearest, all - nearest, length.max(LENGTH_FLOOR).ln())
        };
        let rows: Vec<_> = (features.values().par_chunks(features.width()).map(measure)).collect();
        let score = |state: &State| {
            let (a1, a2) = (state.settings.number("a1")?, state.settings.number("a2")?);
            let deficits = rows.iter().map(|(nearest, others, log_length)| {
                nearest * (log_length - a2 * LN_10) - others * (log_length - a1 * LN_10)
            });
            Ok(deficits.collect())
        };
        states.iter().map(score).collect()
    }
}
