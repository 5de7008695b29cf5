//! Differentiable batch norm, with the residual and the ReLU fused in.

use rayon::prelude::*;

use super::engine::{Engine, Maps};
use super::kernels::PANEL;
use super::vectorised;
use crate::architecture::NORM_EPSILON;

/// Floats in a task: a whole number of pixels at any width, few enough to stay in cache and to sum well in f32.
const CHUNK: usize = 1 << 14;

type Run = [f32; PANEL];

fn runs(values: &[f32]) -> &[Run] {
    values.as_chunks().0
}

/// A run of channels, `panel`, of each pixel.
#[inline(always)]
fn column(values: &[f32], channels: usize, panel: usize) -> impl Iterator<Item = &Run> {
    values.chunks_exact(channels).map(move |pixel| &runs(pixel)[panel])
}

/// The mean and the biased variance of each channel.
pub fn statistics(engine: &Engine, x: &Maps) -> (Vec<f32>, Vec<f32>) {
    let channels = x.dims().channels;
    let summarise = |chunk: &[f32]| {
        vectorised(
            engine,
            #[inline(always)]
            || {
                let count = (chunk.len() / channels) as f32;
                let (mut means, mut squares) = (Vec::with_capacity(channels), Vec::with_capacity(channels));
                for panel in 0..channels / PANEL {
                    let (mut mean, mut square) = ([0.0; PANEL], [0.0; PANEL]);
                    for run in column(chunk, channels, panel) {
                        (0..PANEL).for_each(|c| mean[c] += run[c]);
                    }
                    mean.iter_mut().for_each(|sum| *sum /= count);
                    for run in column(chunk, channels, panel) {
                        (0..PANEL).for_each(|c| square[c] += (run[c] - mean[c]) * (run[c] - mean[c]));
                    }
                    means.extend(mean);
                    squares.extend(square);
                }
                (f64::from(count), means, squares)
            },
        )
    };
    let chunks: Vec<_> = x.par_chunks(CHUNK).map(summarise).collect();

    let total = x.dims().pixels() as f64;
    let (mut mean, mut variance) = (vec![0.0; channels], vec![0.0; channels]);
    for (count, means, _) in &chunks {
        mean.iter_mut().zip(means).for_each(|(mean, own)| *mean += f64::from(*own) * (count / total));
    }
    for (count, means, squares) in &chunks {
        for c in 0..channels {
            variance[c] += f64::from(squares[c]) + count * (f64::from(means[c]) - mean[c]).powi(2);
        }
    }
    (
        mean.iter().map(|&mean| mean as f32).collect(),
        variance.iter().map(|sum| (sum / total) as f32).collect(),
    )
}

/// `(x - mean) * scale + beta` for each channel.
pub struct Norm {
    mean: Vec<f32>,
    inverse_deviation: Vec<f32>,
    scale: Vec<f32>,
    /// Whether the statistics are the batch's own, so that the gradient also flows through them.
    from_batch: bool,
}

pub struct NormGradients {
    pub input: Maps,
    pub gamma: Vec<f32>,
    pub beta: Vec<f32>,
}

impl Norm {
    pub fn new(mean: Vec<f32>, variance: &[f32], gamma: &[f32], from_batch: bool) -> Self {
        let inverse_deviation: Vec<_> = variance
            .iter()
            .map(|&variance| (f64::from(variance) + NORM_EPSILON).sqrt().recip() as f32)
            .collect();
        let scale = inverse_deviation.iter().zip(gamma).map(|(inverse, gamma)| inverse * gamma).collect();
        Self { mean, inverse_deviation, scale, from_batch }
    }

    pub fn apply(
        &self,
        engine: &Engine,
        x: &Maps,
        beta: &[f32],
        residual: Option<&Maps>,
        relu: bool,
    ) -> Maps {
        let channels = x.dims().channels;
        let floor = if relu { 0.0 } else { f32::NEG_INFINITY };
        let zeros = vec![0.0; channels];
        let mut output = engine.maps(x.dims());
        engine.map_chunks(&mut output, CHUNK, |range, chunk| {
            vectorised(
                engine,
                #[inline(always)]
                || {
                    let (mean, scale, beta) =
                        (&self.mean[..channels], &self.scale[..channels], &beta[..channels]);
                    for (start, output) in range.step_by(channels).zip(chunk.chunks_exact_mut(channels)) {
                        let x = &x[start..][..channels];
                        let residual =
                            &residual.map_or(&zeros[..], |residual| &residual[start..])[..channels];
                        for c in 0..channels {
                            let value = (x[c] - mean[c]) * scale[c] + beta[c] + residual[c];
                            output[c] = if value < floor { floor } else { value };
                        }
                    }
                },
            );
        });
        output
    }

    /// Given the output of a ReLU as `rectified`, first takes `gradient` back through it in place, which leaves there the
    /// residual's gradient.
    pub fn backward(
        &self,
        engine: &Engine,
        x: &Maps,
        rectified: Option<&Maps>,
        gradient: &mut Maps,
    ) -> NormGradients {
        let channels = x.dims().channels;
        let chunks = engine.map_chunks(gradient, CHUNK, |range, chunk| {
            vectorised(
                engine,
                #[inline(always)]
                || {
                    if let Some(rectified) = rectified {
                        for (gradient, output) in chunk.iter_mut().zip(&rectified[range.clone()]) {
                            *gradient = if *output <= 0.0 { 0.0 } else { *gradient };
                        }
                    }
                    let (mut sums, mut moments) =
                        (Vec::with_capacity(channels), Vec::with_capacity(channels));
                    for (panel, mean) in runs(&self.mean).iter().enumerate() {
                        let (mut sum, mut moment) = ([0.0; PANEL], [0.0; PANEL]);
                        for (gradient, x) in
                            column(chunk, channels, panel).zip(column(&x[range.clone()], channels, panel))
                        {
                            (0..PANEL).for_each(|c| sum[c] += gradient[c]);
                            (0..PANEL).for_each(|c| moment[c] += gradient[c] * (x[c] - mean[c]));
                        }
                        sums.extend(sum);
                        moments.extend(moment);
                    }
                    [sums, moments]
                },
            )
        });
        let [beta, moments] = [0, 1].map(|which| {
            let mut totals = vec![0.0; channels];
            for chunk in &chunks {
                totals.iter_mut().zip(&chunk[which]).for_each(|(total, sum)| *total += f64::from(*sum));
            }
            totals.into_iter().map(|total| total as f32).collect::<Vec<_>>()
        });
        let gamma: Vec<_> =
            moments.iter().zip(&self.inverse_deviation).map(|(moment, inverse)| moment * inverse).collect();

        let share = if self.from_batch { (x.dims().pixels() as f32).recip() } else { 0.0 };
        let offset: Vec<_> = beta.iter().map(|sum| sum * share).collect();
        let slope: Vec<_> =
            gamma.iter().zip(&self.inverse_deviation).map(|(sum, inverse)| sum * inverse * share).collect();
        let mut input = engine.maps(x.dims());
        engine.map_chunks(&mut input, CHUNK, |range, chunk| {
            vectorised(
                engine,
                #[inline(always)]
                || {
                    let (mean, scale) = (&self.mean[..channels], &self.scale[..channels]);
                    let (offset, slope) = (&offset[..channels], &slope[..channels]);
                    for (start, input) in range.step_by(channels).zip(chunk.chunks_exact_mut(channels)) {
                        let (x, gradient) = (&x[start..][..channels], &gradient[start..][..channels]);
                        for c in 0..channels {
                            input[c] = (gradient[c] - offset[c] - (x[c] - mean[c]) * slope[c]) * scale[c];
                        }
                    }
                },
            );
        });
        NormGradients { input, gamma, beta }
    }
}
