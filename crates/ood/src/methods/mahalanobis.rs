//! Mahalanobis distance to the nearest class mean, under a covariance that all classes share.

use anyhow::{Result, ensure};

use super::Method;
use crate::linalg::{
    Prepare, add_scaled, argmax, make_unit, project, score_projected, squared_distance, whitening,
};
use crate::moments::Moments;
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;
use crate::{Matrix, Samples};

/// The ridge added to the covariance's diagonal.
pub(super) fn delta_parameter() -> Parameter {
    Parameter::derived("delta", Domain::Positive)
}

/// Stores the class Gaussians under `name`, and returns the ridge that they were given.
pub(super) fn fit_classes(
    name: &str,
    moments: &Moments,
    training: &Training,
    state: &mut State,
) -> Result<f64> {
    let (width, samples) = (moments.means.overall.len(), moments.samples);
    let freedom = samples - moments.means.by_class.len();
    ensure!(freedom > 0, "every class has one training sample, which gives no covariance");
    moments.means.warn_of_absent_classes(training.classes, state);
    let delta = state.settings.optional("delta").unwrap_or_else(|| {
        let trace: f64 = moments.within.values().iter().step_by(width + 1).sum();
        let mut share = 1e-6;
        if freedom < width {
            share = 0.1;
            state.warn(format!(
                "{samples} training samples are too few for a covariance of width {width}, \
                 so it is strongly regularised"
            ));
        }
        (share * trace / width as f64).max(1e-12)
    });
    store(name, &moments.means.by_class, &moments.within, delta, state)?;
    Ok(delta)
}

fn store(
    name: &str,
    means: &Matrix<f64>,
    covariance: &Matrix<f64>,
    delta: f64,
    state: &mut State,
) -> Result<()> {
    state.put(&format!("{name}.means"), means.clone());
    state.put(&format!("{name}.whitening"), whitening(covariance, delta)?);
    Ok(())
}

pub(super) struct Gaussians<'a> {
    whitening: &'a Matrix<f64>,
    whitened_means: Matrix<f64>,
}

impl<'a> Gaussians<'a> {
    pub fn read(name: &str, state: &'a State, width: usize) -> Result<Self> {
        let whitening = state.matrix(&format!("{name}.whitening"), width)?;
        let means = state.matrix(&format!("{name}.means"), width)?;
        Ok(Self { whitening, whitened_means: project(means, whitening) })
    }

    /// The nearest mean to a whitened row, and the squared distance to it.
    fn nearest(&self, whitened: &[f64]) -> (&[f64], f64) {
        let nearness: Vec<f64> =
            (self.whitened_means.rows()).map(|mean| -squared_distance(whitened, mean)).collect();
        let class = argmax(&nearness);
        (self.whitened_means.row(class), -nearness[class])
    }

    pub fn distances(&self, features: &Matrix, prepare: Prepare) -> Vec<f64> {
        let distance = |_: &[f64], whitened: &mut [f64]| self.nearest(whitened).1;
        score_projected(features, prepare, self.whitening, &distance)
    }

    /// The direction in which the distance of `row` grows fastest, its class held fixed.
    pub fn ascent(&self, row: &[f64]) -> Vec<f64> {
        let whitened = project(&Matrix::computed(row.to_vec(), row.len()), self.whitening);
        let (whitened, mut ascent) = (whitened.values(), vec![0.0; row.len()]);
        let mean = self.nearest(whitened).0;
        for ((axis, value), mean) in self.whitening.rows().zip(whitened).zip(mean) {
            add_scaled(&mut ascent, value - mean, axis);
        }
        ascent
    }
}

fn distances(name: &str, state: &State, samples: Samples, prepare: Prepare) -> Result<Vec<f64>> {
    let features = samples.features()?;
    Ok(Gaussians::read(name, state, features.width())?.distances(features, prepare))
}

pub struct Mds;

impl Method for Mds {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![delta_parameter()]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let delta = fit_classes("classes", training.moments()?, training, state)?;
        state.settings.set("delta", delta);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        distances("classes", state, samples, &|_| {})
    }
}

/// MDS on features of unit length.
pub struct MahalanobisPlusPlus;

impl Method for MahalanobisPlusPlus {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![delta_parameter()]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let moments = Moments::of(training.train.features()?, training.labels, &make_unit);
        let delta = fit_classes("classes", &moments, training, state)?;
        state.settings.set("delta", delta);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        distances("classes", state, samples, &make_unit)
    }
}

/// MDS less the distance under one Gaussian fitted to all classes together.
pub struct Rmds;

impl Method for Rmds {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![delta_parameter()]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        Mds.fit(training, state)?;
        // With the same ridge in both, directions in which no feature varies cancel.
        let (moments, delta) = (training.moments()?, state.settings.number("delta")?);
        let mean = &moments.means.overall;
        store("background", &Matrix::computed(mean.clone(), mean.len()), &moments.about(mean), delta, state)
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let mut scores = Mds.score(state, samples)?;
        let background = distances("background", state, samples, &|_| {})?;
        add_scaled(&mut scores, -1.0, &background);
        Ok(scores)
    }
}
