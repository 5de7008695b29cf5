//! The part of a feature outside the principal subspace of the training set: Residual and ViM.

use anyhow::{Result, ensure};

use super::Method;
use crate::linalg::{
    add_scaled, dot, eigen, log_sum_exp, max, norm, project, score_projected, total_projected_length, widened,
};
use crate::moments::Moments;
use crate::settings::{Domain, Parameter, Shape};
use crate::state::State;
use crate::{Fitter, Head, Matrix, Samples};

/// The training features' second moment about the point where the logits vanish.
pub(crate) struct Spectrum {
    origin: Vec<f64>,
    /// Eigenvectors, by rising eigenvalue.
    axes: Matrix<f64>,
    rank: usize,
}

impl Spectrum {
    pub fn of(moments: &Moments, head: &Head) -> Result<Self> {
        let origin = origin(head)?;
        let (values, axes) = eigen(&moments.about(&origin))?;
        let floor = 1e-10 * max(&values);
        let rank = values.iter().filter(|&&value| value > floor).count();
        Ok(Self { origin, axes, rank })
    }
}

/// −W⁺b = −Wᵀ(WWᵀ)⁺b, without the singular values of W under 1e-6 of the largest.
fn origin(head: &Head) -> Result<Vec<f64>> {
    let (squares, axes) = eigen(&project(&head.weight, &head.weight))?;
    let floor = 1e-12 * max(&squares);
    let mut solution = vec![0.0; head.classes()];
    for (&square, axis) in squares.iter().zip(axes.rows()) {
        if square > floor {
            add_scaled(&mut solution, dot(axis, &head.bias) / square, axis);
        }
    }
    let mut origin = vec![0.0; head.width()];
    for (row, share) in head.weight.rows().zip(solution) {
        add_scaled(&mut origin, -share, row);
    }
    Ok(origin)
}

fn subspace(state: &State, width: usize) -> Result<(&[f64], &Matrix<f64>)> {
    Ok((state.row("origin", width)?, state.matrix("minor_axes", width)?))
}

/// r(f), the length of what the d principal axes leave of f.
pub struct Residual;

impl Method for Residual {
    fn parameters(&self, Shape { width, .. }: Shape) -> Vec<Parameter> {
        let default = match width {
            0..768 => width / 2,
            768..2048 => 512,
            _ => 1000,
        };
        let mut grid = vec![width / 8, width / 4, width / 2, 3 * width / 4];
        grid.retain(|&d| d > 0);
        grid.dedup();
        vec![Parameter::new("d", Domain::Count, default).grid(grid)]
    }

    fn fit(&self, fitter: &Fitter, state: &mut State) -> Result<()> {
        let Spectrum { origin, axes, rank } = fitter.spectrum()?;
        let (width, mut d) = (origin.len(), state.settings.count("d")?);
        ensure!(*rank >= 2, "the training features have rank {rank}, and a residual needs rank 2 or more");
        ensure!(d < width, "d is {d}, but it must be less than the feature width, {width}");
        if d >= *rank {
            state.warn(format!("the training features have rank {rank}, so d is {} and not {d}", rank / 2));
            d = rank / 2;
            state.settings.set("d", d);
        }
        state.put_row("origin", origin);
        let minor_axes = axes.values()[..(width - d) * width].to_vec();
        state.put("minor_axes", Matrix::computed(minor_axes, width));
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let features = samples.features()?;
        let (origin, axes) = subspace(state, features.width())?;
        let centre = |row: &mut [f64]| add_scaled(row, -1.0, origin);
        Ok(score_projected(features, &centre, axes, &|_, r| norm(r)))
    }
}

/// κ·r(f) − ln Σ exp z, where κ brings the residual to the scale of the top logit.
pub struct Vim;

impl Method for Vim {
    fn parameters(&self, shape: Shape) -> Vec<Parameter> {
        Residual.parameters(shape)
    }

    fn fit(&self, fitter: &Fitter, state: &mut State) -> Result<()> {
        Residual.fit(fitter, state)?;
        let features = fitter.train.features()?;
        let (origin, axes) = subspace(state, features.width())?;
        let residuals = total_projected_length(features, origin, axes);
        let top_logits = fitter.train.logits()?.rows().map(|z| max(&widened(z)));
        let kappa = top_logits.sum::<f64>() / residuals;
        ensure!(
            kappa > 0.0 && kappa.is_finite(),
            "the mean top logit of the training set is not positive, so the residual cannot be \
             scaled to it; use the residual detector instead"
        );
        state.put_row("kappa", &[kappa]);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let kappa = state.row("kappa", 1)?[0];
        let residuals = Residual.score(state, samples)?;
        Ok((residuals.iter().zip(samples.logits()?.rows()))
            .map(|(residual, z)| kappa * residual - log_sum_exp(&widened(z)))
            .collect())
    }
}
