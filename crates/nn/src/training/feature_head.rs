//! A head on fixed features by SGD, for what has no convex solution: a hidden layer, or mixup on the features.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor, Var};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::mixup::draw_share;
use super::{Mixup, Recipe, draw_by_weight, without_extra_layers};
use crate::weights::{HEAD_BIAS, HEAD_WEIGHT, HIDDEN};
use crate::{Backend, Weights};

/// What a head learns from.
pub struct HeadExamples<'a> {
    /// Row-major.
    pub features: &'a [f32],
    /// For each row, 1 at each class that it has and 0 at the others.
    pub targets: &'a [f32],
    /// Each class has a sigmoid of its own.
    pub multi_label: bool,
    /// How often each row comes in an epoch, if not once.
    pub sample_weights: Option<&'a [f64]>,
}

type Layer = [Var; 2];

/// `backbone` under a new head with so many `hidden` units, or a linear one. Of the recipe it follows the steps, the
/// optimiser, the seed and vanilla mixup.
pub fn fit_feature_head(
    backbone: &Weights,
    examples: &HeadExamples,
    hidden: Option<usize>,
    batch_size: usize,
    recipe: &Recipe,
) -> Result<Weights> {
    let width = backbone.feature_width();
    let rows = examples.features.len() / width;
    ensure!(rows > 0, "there are no samples to fit a head on");
    let targets = Tensor::from_slice(examples.targets, (rows, ()), &Device::Cpu)?;
    // Backbones differ much in the scale of their features, and one learning rate has to suit them all.
    let features = Tensor::from_slice(examples.features, (rows, width), &Device::Cpu)?;
    let mean = features.mean(0)?;
    let features = features.broadcast_sub(&mean)?;
    let spread = f64::from(features.sqr()?.mean(0)?.mean(0)?.sqrt()?.to_scalar::<f32>()?).max(1e-12);
    let features = (features / spread)?;

    let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed);
    let widths: Vec<usize> = [width].into_iter().chain(hidden).chain([targets.dim(1)?]).collect();
    let layers: Vec<Layer> =
        widths.windows(2).map(|pair| layer(pair[0], pair[1], &mut rng)).collect::<Result<_>>()?;
    let names = [HIDDEN, [HEAD_WEIGHT, HEAD_BIAS]];
    let names = names[names.len() - layers.len()..].as_flattened();
    let parameters =
        names.iter().map(ToString::to_string).zip(layers.as_flattened().iter().cloned()).collect();
    let Recipe { learning_rate, total_steps, .. } = *recipe;
    let mut optimiser = recipe.optimiser(parameters, &Backend::cpu())?;

    let (mut order, mut unseen) = (Vec::from_iter(0..rows as u32), 0);
    for step in 0..total_steps {
        if unseen == 0 {
            match examples.sample_weights {
                Some(weights) => {
                    order = draw_by_weight(weights, &mut rng).into_iter().map(|row| row as u32).collect()
                }
                None => order.shuffle(&mut rng),
            }
            unseen = rows;
        }
        let size = unseen.div_ceil(unseen.div_ceil(batch_size));
        unseen -= size;
        let batch = Tensor::new(&order[unseen..unseen + size], &Device::Cpu)?;
        let share =
            if let Mixup::Vanilla { alpha } = recipe.mixup { draw_share(alpha, &mut rng) } else { 1.0 };
        let mixed = |all: &Tensor| {
            let own = all.index_select(&batch, 0)?;
            (&own * share)? + (own.roll(1, 0)? * (1.0 - share))?
        };
        optimiser
            .set_learning_rate(learning_rate * (1.0 + (PI * step as f64 / total_steps as f64).cos()) / 2.0);
        optimiser.minimise(&loss(
            &logits(&layers, mixed(&features)?)?,
            &mixed(&targets)?,
            examples.multi_label,
        )?)?;
    }

    let mut tensors: Vec<Tensor> = layers.as_flattened().iter().map(Var::as_detached_tensor).collect();
    tensors[0] = (&tensors[0] / spread)?;
    tensors[1] = (&tensors[1] - tensors[0].broadcast_mul(&mean)?.sum(1)?)?;
    let mut weights = without_extra_layers(backbone).headless();
    names.iter().zip(tensors).for_each(|(name, tensor)| weights.insert(*name, tensor));
    ensure!(weights.check_head().is_ok(), "training diverged: lower `learning_rate`");
    Ok(weights)
}

/// Initialised as PyTorch's `Linear` is.
fn layer(inputs: usize, outputs: usize, rng: &mut impl Rng) -> Result<Layer> {
    let bound = (inputs as f32).sqrt().recip();
    let mut draw = |count| Vec::from_iter((0..count).map(|_| rng.random_range(-bound..bound)));
    let weight = Var::from_vec(draw(outputs * inputs), (outputs, inputs), &Device::Cpu)?;
    Ok([weight, Var::from_vec(draw(outputs), outputs, &Device::Cpu)?])
}

fn logits(layers: &[Layer], mut x: Tensor) -> Result<Tensor> {
    for (index, [weight, bias]) in layers.iter().enumerate() {
        x = if index > 0 { x.relu()? } else { x }.matmul(&weight.t()?)?.broadcast_add(bias)?;
    }
    Ok(x)
}

/// The mean cross-entropy with targets that may be mixed.
fn loss(logits: &Tensor, targets: &Tensor, multi_label: bool) -> Result<Tensor> {
    let normalisers = match multi_label {
        true => Tensor::stack(&[logits, &logits.zeros_like()?], 2)?.log_sum_exp(2)?.sum(1)?,
        false => logits.log_sum_exp(1)?,
    };
    Ok((normalisers - (logits * targets)?.sum(1)?)?.mean(0)?)
}
