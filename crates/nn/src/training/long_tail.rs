//! Long-tailed calibration: a temperature and a label smoothing for each class, by how common it is.

use anyhow::{Result, ensure};

/// How much more the commonest class is softened than a class with no samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongTail {
    /// Added to the teacher's temperature.
    pub beta: f64,
    /// Added to `smoothing`.
    pub gamma: f64,
    pub smoothing: f64,
}

impl Default for LongTail {
    /// The settings of the EndoOOD paper's best row.
    fn default() -> Self {
        Self { beta: 0.05, gamma: 0.01, smoothing: 0.1 }
    }
}

pub(super) struct ClassTargets {
    pub temperatures: Vec<f64>,
    pub smoothing: Vec<f64>,
}

impl LongTail {
    pub fn check(&self) -> Result<()> {
        let Self { beta, gamma, smoothing } = *self;
        ensure!(beta.is_finite(), "beta must be a number, not {beta}");
        ensure!(
            [smoothing, smoothing + gamma].iter().all(|share| (0.0..1.0).contains(share)),
            "smoothing, and smoothing + gamma, must be at least 0 and under 1, not {smoothing} and {}",
            smoothing + gamma
        );
        Ok(())
    }

    pub(super) fn targets(&self, class_counts: &[usize], temperature: f64) -> Result<ClassTargets> {
        self.check()?;
        let most = class_counts.iter().copied().max().unwrap_or(0).max(1) as f64;
        let by_class = |base: f64, slope: f64| {
            class_counts.iter().map(|&count| base + slope * count as f64 / most).collect()
        };
        let temperatures: Vec<f64> = by_class(temperature, self.beta);
        ensure!(
            temperatures.iter().all(|&value| value > 0.0),
            "beta = {} takes a class's temperature from {temperature} to 0 or below",
            self.beta
        );
        Ok(ClassTargets { temperatures, smoothing: by_class(self.smoothing, self.gamma) })
    }
}

/// The mean cross-entropy of row-major `logits` divided by `temperature`.
pub fn mean_cross_entropy(logits: &[f32], labels: &[u32], temperature: f64) -> Result<f64> {
    ensure!(
        !logits.is_empty() && logits.len().is_multiple_of(labels.len()),
        "{} logits do not make one row for each of {} labels",
        logits.len(),
        labels.len()
    );
    let classes = logits.len() / labels.len();
    let mut total = 0.0;
    for (row, &label) in logits.chunks(classes).zip(labels) {
        ensure!((label as usize) < classes, "label {label} is not one of the {classes} classes");
        let top = f64::from(row.iter().copied().fold(f32::MIN, f32::max));
        let scaled = |logit: f32| (f64::from(logit) - top) / temperature;
        total += row.iter().map(|&logit| scaled(logit).exp()).sum::<f64>().ln() - scaled(row[label as usize]);
    }
    ensure!(total.is_finite(), "the logits hold NaN or infinity");
    Ok(total / labels.len() as f64)
}

/// The temperature from 0.05 to 20 with the least cross-entropy, by golden-section search on its logarithm.
pub fn fit_temperature(logits: &[f32], labels: &[u32]) -> Result<f64> {
    best_temperature(|temperature| mean_cross_entropy(logits, labels, temperature))
}

/// The same search for any loss, such as one over more logits than the memory holds.
pub fn best_temperature(loss_at: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    let loss = |log_temperature: f64| loss_at(log_temperature.exp());
    let golden = (5f64.sqrt() - 1.0) / 2.0;
    let (mut low, mut high) = (0.05f64.ln(), 20f64.ln());
    while high - low > 1e-4 {
        let (left, right) = (high - golden * (high - low), low + golden * (high - low));
        if loss(left)? < loss(right)? { high = right } else { low = left }
    }
    Ok(((low + high) / 2.0).exp())
}
