//! A linear classifier on fixed features: multinomial logistic regression by L-BFGS.

mod algebra;

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use rayon::prelude::*;

use self::algebra::{Curvature, Thin, dot, moved, narrowed};
use crate::cpu::{Engine, InstructionSet};

/// Sums run over blocks of a fixed size, so the result is the same on any number of threads.
const BLOCK_ROWS: usize = 512;
const HISTORY: usize = 30;
const MAX_ITERATIONS: usize = 2000;
/// Stop once a step promises less than this share of the objective.
const TOLERANCE: f64 = 1e-9;

/// Minimises summed log-loss + `l2`/2·‖W‖², as scikit-learn does with `C = 1/l2`.
///
/// `features` is row-major. Returns the row-major `classes` × `width` weight and the bias.
pub fn fit_linear_head(
    features: &[f32],
    width: usize,
    labels: &[u32],
    classes: usize,
    l2: f64,
) -> Result<(Vec<f32>, Vec<f32>)> {
    fit_weighted_linear_head(features, width, labels, &vec![1.0; labels.len()], classes, l2)
}

/// The same with each sample's loss times its weight, as under scikit-learn's `sample_weight`.
pub fn fit_weighted_linear_head(
    features: &[f32],
    width: usize,
    labels: &[u32],
    sample_weights: &[f64],
    classes: usize,
    l2: f64,
) -> Result<(Vec<f32>, Vec<f32>)> {
    ensure!(!labels.is_empty(), "there are no samples to fit a head on");
    ensure!(classes >= 2, "a head needs two classes or more");
    ensure!(
        width > 0 && Some(features.len()) == labels.len().checked_mul(width),
        "{} feature values are not {} rows of width {width}",
        features.len(),
        labels.len()
    );
    ensure!(l2 > 0.0 && l2.is_finite(), "l2 must be a positive number, not {l2}");
    ensure!(
        labels.iter().all(|&label| (label as usize) < classes),
        "a label is not one of the {classes} classes"
    );
    ensure!(features.iter().all(|value| value.is_finite()), "the features hold NaN or infinity");

    let mut mean = vec![0.0; width];
    for row in features.chunks(width) {
        for (sum, &value) in mean.iter_mut().zip(row) {
            *sum += f64::from(value) / labels.len() as f64;
        }
    }
    let blocks = features
        .par_chunks(BLOCK_ROWS * width)
        .zip(labels.par_chunks(BLOCK_ROWS))
        .zip(sample_weights.par_chunks(BLOCK_ROWS))
        .map(|((features, labels), weights)| Block::new(features, &mean, labels, weights, classes))
        .collect();
    let problem =
        Problem { engine: Engine::new(InstructionSet::best())?, blocks, columns: width + 1, classes, l2 };

    let (mut weight, mut bias) = (Vec::new(), Vec::new());
    for row in problem.minimise()?.chunks(width + 1) {
        weight.extend(row[..width].iter().map(|&value| value as f32));
        bias.push((row[width] - dot(&row[..width], &mean)) as f32);
    }
    Ok((weight, bias))
}

struct Block<'a> {
    /// Centred features, and a column of ones for the bias.
    design: Vec<f32>,
    labels: &'a [u32],
    sample_weights: &'a [f64],
    /// Updated by each step rather than recomputed, which keeps f32 noise out of the line search.
    logits: Vec<f64>,
    /// How the logits move along the search direction.
    slope: Vec<f32>,
    probabilities: Vec<f64>,
}

impl<'a> Block<'a> {
    fn new(
        features: &[f32],
        mean: &[f64],
        labels: &'a [u32],
        sample_weights: &'a [f64],
        classes: usize,
    ) -> Self {
        let mut design = Vec::with_capacity(features.len() + labels.len());
        for row in features.chunks(mean.len()) {
            design.extend(row.iter().zip(mean).map(|(&x, m)| (x as f64 - m) as f32));
            design.push(1.0);
        }
        let size = labels.len() * classes;
        Self {
            design,
            labels,
            sample_weights,
            logits: vec![0.0; size],
            slope: vec![0.0; size],
            probabilities: vec![0.0; size],
        }
    }

    /// The summed log-loss a `step` along the direction; leaves the probabilities there.
    fn try_step(&mut self, step: f64, classes: usize) -> f64 {
        let mut loss = 0.0;
        for (row, p) in self.probabilities.chunks_mut(classes).enumerate() {
            for (class, z) in p.iter_mut().enumerate() {
                let at = row * classes + class;
                *z = self.logits[at] + step * f64::from(self.slope[at]);
            }
            let top = p.iter().copied().fold(f64::MIN, f64::max);
            loss += self.sample_weights[row] * (top - p[self.labels[row] as usize]);
            p.iter_mut().for_each(|z| *z = (*z - top).exp());
            let total: f64 = p.iter().sum();
            p.iter_mut().for_each(|z| *z /= total);
            loss += self.sample_weights[row] * total.ln();
        }
        loss
    }

    /// One row a column of the design, with one value a class.
    fn gradient(&self, engine: &Engine, classes: usize) -> Vec<f32> {
        let mut errors = self.probabilities.clone();
        for ((row, &label), weight) in errors.chunks_mut(classes).zip(self.labels).zip(self.sample_weights) {
            row[label as usize] -= 1.0;
            row.iter_mut().for_each(|error| *error *= weight);
        }
        let columns = self.design.len() / self.labels.len();
        Thin::new(&errors, classes).after(engine, &self.design, columns, [1, columns])
    }

    /// The Hessian of one class's weights, averaged over the classes.
    fn curvature(&self, classes: usize) -> Result<Tensor> {
        let spreads: Vec<f32> = (self.probabilities.chunks(classes))
            .zip(self.sample_weights)
            .map(|(p, weight)| narrowed(weight * (1.0 - dot(p, p)).max(0.0) / (classes - 1) as f64).sqrt())
            .collect();
        let rows = self.design.chunks(self.design.len() / spreads.len()).zip(&spreads);
        let weighted = rows.flat_map(|(row, &spread)| row.iter().map(move |x| x * spread));
        let weighted = Tensor::from_iter(weighted, &Device::Cpu)?.reshape((spreads.len(), ()))?;
        Ok(weighted.t()?.matmul(&weighted)?)
    }
}

struct Problem<'a> {
    engine: Engine,
    blocks: Vec<Block<'a>>,
    columns: usize,
    classes: usize,
    l2: f64,
}

/// One step and the change of gradient that it caused.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    overlap: f64,
}

impl Problem<'_> {
    fn minimise(mut self) -> Result<Vec<f64>> {
        let mut point = vec![0.0; self.classes * self.columns];
        let mut objective = self.try_step(&point, 0.0);
        let mut gradient = self.gradient(&point);
        let mut history = VecDeque::new();
        let mut curvature = Curvature::default();
        for iteration in 0..MAX_ITERATIONS {
            // The curvature falls quickly at first and then settles.
            if [0, 8, 24, 72, 216].contains(&iteration) {
                curvature = self.curvature()?;
            }
            let direction = Self::direction(&gradient, &history, &curvature);
            let promise = -dot(&gradient, &direction);
            ensure!(promise.is_finite(), "the features are too large to fit a head on");
            if promise <= TOLERANCE * objective.max(1.0) {
                break;
            }
            let Some((next, value)) = self.search(&point, &direction, objective, promise) else {
                break;
            };
            let next_gradient = self.gradient(&next);
            let step = moved(&next, -1.0, &point);
            let change = moved(&next_gradient, -1.0, &gradient);
            let overlap = dot(&step, &change);
            if overlap > 0.0 {
                history.truncate(HISTORY - 1);
                history.push_front(Secant { step, change, overlap });
            }
            (point, objective, gradient) = (next, value, next_gradient);
        }
        Ok(point)
    }

    /// Backtracks until the objective falls enough; `None` when rounding hides any further gain.
    fn search(
        &mut self,
        point: &[f64],
        direction: &[f64],
        objective: f64,
        promise: f64,
    ) -> Option<(Vec<f64>, f64)> {
        let by_column = (0..self.columns).flat_map(|column| direction[column..].iter().step_by(self.columns));
        let by_column = Thin::new(&by_column.copied().collect::<Vec<_>>(), self.classes);
        self.blocks.par_iter_mut().for_each(|block| {
            block.slope = by_column.after(&self.engine, &block.design, block.labels.len(), [self.columns, 1]);
        });
        for step in (0..40).map(|halvings| 0.5f64.powi(halvings)) {
            let next = moved(point, step, direction);
            let value = self.try_step(&next, step);
            if value <= objective - 1e-4 * step * promise {
                for block in &mut self.blocks {
                    for (logit, &slope) in block.logits.iter_mut().zip(&block.slope) {
                        *logit += step * f64::from(slope);
                    }
                }
                return Some((next, value));
            }
        }
        None
    }

    fn try_step(&mut self, point: &[f64], step: f64) -> f64 {
        let losses: Vec<f64> =
            (self.blocks.par_iter_mut()).map(|block| block.try_step(step, self.classes)).collect();
        let weights = point.chunks(self.columns).map(|row| &row[..row.len() - 1]);
        losses.iter().sum::<f64>() + self.l2 / 2.0 * weights.map(|w| dot(w, w)).sum::<f64>()
    }

    fn gradient(&self, point: &[f64]) -> Vec<f64> {
        let mut gradient: Vec<f64> = point.iter().map(|value| self.l2 * value).collect();
        for row in gradient.chunks_mut(self.columns) {
            row[self.columns - 1] = 0.0;
        }
        let parts: Vec<Vec<f32>> =
            (self.blocks.par_iter()).map(|block| block.gradient(&self.engine, self.classes)).collect();
        for part in parts {
            for (column, values) in part.chunks(self.classes).enumerate() {
                for (class, &value) in values.iter().enumerate() {
                    gradient[class * self.columns + column] += f64::from(value);
                }
            }
        }
        gradient
    }

    fn curvature(&self) -> Result<Curvature> {
        let mut matrix = vec![0.0; self.columns * self.columns];
        let mut variances = vec![0.0; self.classes];
        for block in &self.blocks {
            let part: Vec<f32> = block.curvature(self.classes)?.flatten_all()?.to_vec1()?;
            matrix.iter_mut().zip(part).for_each(|(sum, value)| *sum += f64::from(value));
            for (row, weight) in block.probabilities.chunks(self.classes).zip(block.sample_weights) {
                variances.iter_mut().zip(row).for_each(|(sum, p)| *sum += weight * p * (1.0 - p));
            }
        }
        Ok(Curvature::new(matrix, self.columns, &variances, self.l2))
    }

    /// The two-loop recursion; `history` holds the newest secant first.
    fn direction(gradient: &[f64], history: &VecDeque<Secant>, curvature: &Curvature) -> Vec<f64> {
        let mut direction: Vec<f64> = gradient.iter().map(|value| -value).collect();
        let mut shares = Vec::new();
        for secant in history {
            let share = dot(&secant.step, &direction) / secant.overlap;
            direction = moved(&direction, -share, &secant.change);
            shares.push(share);
        }
        direction = curvature.divide(&direction);
        if let Some(last) = history.front() {
            let scale = last.overlap / dot(&last.change, &curvature.divide(&last.change));
            direction.iter_mut().for_each(|value| *value *= scale);
        }
        for (secant, share) in history.iter().zip(shares).rev() {
            let excess = dot(&secant.change, &direction) / secant.overlap;
            direction = moved(&direction, share - excess, &secant.step);
        }
        direction
    }
}
