//! The settings of a training run.

use anyhow::{Result, ensure};

use super::Augment;
use crate::Precision;

const FINAL_LEARNING_RATE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mixup {
    None,
    /// Mixes pairs of images and their labels.
    Vanilla {
        alpha: f64,
    },
    /// Mixes each pair twice before every stage and solves the outputs apart after it, so labels are never mixed.
    UncertaintyAware {
        alpha: f64,
        margin: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadKind {
    Linear,
    /// A second head learns a confidence (DeVries and Taylor).
    ConfBranch,
    /// Logits are class cosines over a learnt divisor (Hsu et al.).
    GOdin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptimiserKind {
    /// With Nesterov momentum.
    Sgd,
    /// Its weight decay spares biases and the scales of norms.
    AdamW,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub mixup: Mixup,
    pub head: HeadKind,
    /// How many of the last stages, or a transformer's blocks, learn; by default all.
    pub last_stages: Option<usize>,
    pub optimiser: OptimiserKind,
    /// The highest rate. It rises to this in a line over `warmup_steps`, and then falls along half a cosine.
    pub learning_rate: f64,
    pub warmup_steps: u64,
    /// Each stage has this share of the rate of the one above it.
    pub layer_decay: f64,
    /// The model is a mean over the steps, in which each counts this share of the next. At 0 it is the last alone.
    pub average: f64,
    pub momentum: f64,
    pub weight_decay: f64,
    pub augment: Option<Augment>,
    /// Batch norm keeps the statistics that it starts with.
    pub freeze_norm: bool,
    /// Of the activations: f32 or bf16. The weights and their updates are always f32.
    pub precision: Precision,
    pub total_steps: u64,
    pub seed: u64,
}

impl Recipe {
    /// The EndoOOD paper's optimiser with plain cross-entropy.
    pub fn plain(total_steps: u64, seed: u64) -> Self {
        Self {
            mixup: Mixup::None,
            head: HeadKind::Linear,
            last_stages: None,
            optimiser: OptimiserKind::Sgd,
            learning_rate: 0.1,
            warmup_steps: 0,
            layer_decay: 1.0,
            average: 0.0,
            momentum: 0.9,
            weight_decay: 1e-5,
            augment: Some(Augment::default()),
            freeze_norm: false,
            precision: Precision::F32,
            total_steps,
            seed,
        }
    }

    pub fn check(&self) -> Result<()> {
        let Self { learning_rate, momentum, weight_decay, layer_decay, average, .. } = *self;
        ensure!(self.total_steps > 0, "training needs at least one step");
        ensure!(
            learning_rate > 0.0 && learning_rate.is_finite(),
            "learning_rate must be above 0, not {learning_rate}"
        );
        ensure!((0.0..1.0).contains(&momentum), "momentum must be at least 0 and under 1, not {momentum}");
        ensure!(
            (0.0..f64::INFINITY).contains(&weight_decay),
            "weight_decay must be 0 or more, not {weight_decay}"
        );
        ensure!(
            layer_decay > 0.0 && layer_decay <= 1.0,
            "layer_decay must be above 0 and at most 1, not {layer_decay}"
        );
        ensure!((0.0..1.0).contains(&average), "average must be at least 0 and under 1, not {average}");
        self.augment.iter().try_for_each(Augment::check)?;
        match self.mixup {
            Mixup::None => return Ok(()),
            Mixup::Vanilla { alpha } => {
                ensure!(
                    (0.0..f64::INFINITY).contains(&alpha),
                    "mixup's alpha must be 0 or more, not {alpha}"
                );
            }
            Mixup::UncertaintyAware { alpha, margin } => {
                ensure!(alpha > 0.0 && alpha.is_finite(), "mixup's alpha must be above 0, not {alpha}");
                ensure!(
                    (0.0..1.0).contains(&margin),
                    "mixup's margin must be at least 0 and under 1, not {margin}"
                );
            }
        }
        ensure!(
            self.head == HeadKind::Linear,
            "the ConfBranch and G-ODIN heads have losses of their own and train without mixup"
        );
        Ok(())
    }

    /// The learning rate of a step, counted from 0.
    pub fn learning_rate_at(&self, step: u64) -> f64 {
        let Some(since_warmup) = step.checked_sub(self.warmup_steps) else {
            return self.learning_rate * (step + 1) as f64 / self.warmup_steps as f64;
        };
        let last = FINAL_LEARNING_RATE.min(self.learning_rate);
        let angle = std::f64::consts::PI * since_warmup as f64
            / self.total_steps.saturating_sub(self.warmup_steps) as f64;
        last + (self.learning_rate - last) * (1.0 + angle.cos()) / 2.0
    }
}
