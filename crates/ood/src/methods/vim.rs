//! The part of a feature outside the principal subspace of the training set: Residual and ViM.

use anyhow::{Result, ensure};

use super::Method;
use crate::linalg::{dot, log_sum_exp, map_projected_in_f32, max, sum_pairs, widened};
use crate::parameters::{Domain, Parameter, Shape};
use crate::spectrum::Spectrum;
use crate::state::State;
use crate::training::Training;
use crate::{Matrix, Samples};

/// The training rows that the mean residual is estimated from, where there are over twice as many.
const SAMPLED_ROWS: usize = 4096;
/// How far their mean square may be from that of all rows.
const SAMPLE_TOLERANCE: f64 = 0.02;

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

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let Spectrum { origin, axes, rank, .. } = training.spectrum()?;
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
        let offsets: Vec<f64> = axes.rows().map(|axis| -dot(axis, origin)).collect();
        map_projected_in_f32(features, axes, &offsets, 1, |residual, length| {
            length[0] = sum_pairs(residual, residual, |a, b| f64::from(a) * f64::from(b)).sqrt();
        })
    }
}

/// Over the training rows. The mean square is known from the eigenvalues, so it both tests a sample and corrects it.
fn mean_residual(training: &Training, state: &State) -> Result<f64> {
    let features = training.train.features()?;
    let mean_of = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    if features.len() > 2 * SAMPLED_ROWS {
        let rows =
            Vec::from_iter((0..SAMPLED_ROWS).map(|at| features.row(at * features.len() / SAMPLED_ROWS)));
        let sample = Residual
            .score(state, Samples::of_features(&Matrix::computed(rows.concat(), features.width())))?;
        let minor = &training.spectrum()?.eigenvalues[..subspace(state, features.width())?.1.len()];
        let ratio = minor.iter().sum::<f64>() / (dot(&sample, &sample) / SAMPLED_ROWS as f64);
        if (ratio - 1.0).abs() <= SAMPLE_TOLERANCE {
            return Ok(mean_of(&sample) * ratio.sqrt());
        }
    }
    Ok(mean_of(&Residual.score(state, training.train)?))
}

/// κ·r(f) − ln Σ exp z, where κ brings the residual to the scale of the top logit.
pub struct Vim;

impl Method for Vim {
    fn parameters(&self, shape: Shape) -> Vec<Parameter> {
        Residual.parameters(shape)
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        Residual.fit(training, state)?;
        let residuals = mean_residual(training, state)? * training.train.features()?.len() as f64;
        let top_logits = training.train.logits()?.rows().map(|z| max(&widened(z)));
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

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::{Fitter, Head, Kind, Model, Settings};

    #[test]
    fn on_many_rows_the_residuals_scale_to_the_top_logits_within_a_thousandth_with_or_without_outliers()
    -> Result<()> {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let head = Head::new(&Matrix::new(vec![1.0; 32], 32)?, None)?;
        for outlier in [1.0, 1.2, 10.0] {
            // No row that is sampled is an outlier.
            let scale = |at: usize| if at / 32 % 48 == 1 { outlier } else { 1.0 };
            let values =
                (0..3 * SAMPLED_ROWS * 32).map(|at| 50.0 + scale(at) * random.random_range(-1.0..1.0));
            let features = Matrix::new(values.collect(), 32)?;
            let (logits, model) =
                (head.logits(&features)?, Model { head: Some(head.clone()), ..Model::default() });
            let zeros = Matrix::new(vec![0.0; features.len()], 1)?;
            let vim = Fitter::new(&model, Samples::new(&features, &logits), None)?
                .fit(Kind::Vim, &Settings::default())?;
            // With one logit of 0, the score is the scaled residual alone.
            let scaled: f64 = vim.score(Samples::new(&features, &zeros))?.iter().sum();
            let ratio = scaled / widened(logits.values()).iter().sum::<f64>();
            assert!((ratio - 1.0).abs() < 1e-3, "{outlier}: {ratio}");
        }
        Ok(())
    }
}
