//! Holds a backend to the tuned CPU route, on a seeded random ResNet-18 or small transformer, and a tiny batch.

use std::fmt;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor, Var};
use endolake_image::Rgb;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::{Backend, Precision};
use crate::classifier::NotFinite;
use crate::vit::{Interpolation, VitSpec};
use crate::{Classifier, Pooling, Preprocessing, ResNet, STAGES, Sgd, SgdSettings, Weights};

const CLASSES: usize = 10;

pub(super) const TRANSFORMER: VitSpec = VitSpec {
    patch: 7,
    width: 128,
    mlp_width: 576,
    blocks: 2,
    heads: 2,
    prefix_tokens: 3,
    prefix_positions: 1,
    grid: [4, 4],
    epsilon: 1e-6,
    pooling: Pooling::ClassAndMean,
    interpolation: Interpolation::Bicubic,
};

/// What a backend is opened for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Work {
    /// With a ResNet.
    Inference(Precision),
    /// Inference with a transformer.
    Transformer(Precision),
    /// Gradients of parameters or of the input, and inference too.
    Training(Precision),
}

impl Work {
    pub fn precision(self) -> Precision {
        let (Self::Inference(precision) | Self::Transformer(precision) | Self::Training(precision)) = self;
        precision
    }
}

impl fmt::Display for Work {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Inference(precision) => write!(out, "{precision} inference"),
            Self::Transformer(precision) => write!(out, "a transformer in {precision}"),
            Self::Training(precision) => write!(out, "{precision} training"),
        }
    }
}

/// How far one result is from the CPU's.
#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    pub precision: Precision,
    pub quantity: &'static str,
    pub error: f32,
    pub limit: f32,
}

impl Agreement {
    /// False for an error that is NaN.
    pub fn holds(&self) -> bool {
        self.error <= self.limit
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { precision, quantity, error, limit } = self;
        write!(out, "{precision} {quantity} are off by {error:.1e}, and the limit is {limit:.0e}")
    }
}

impl Backend {
    pub fn check(&self, work: Work) -> Result<Vec<Agreement>> {
        if let Work::Transformer(precision) = work {
            let weights = TRANSFORMER.random(1)?.with_random_head(CLASSES, 1)?;
            let quantities = ["transformer features", "transformer logits", "transformer probabilities"];
            return check_inference(self, &weights, precision, quantities);
        }
        let weights = Weights::random(18, CLASSES, 1)?;
        let uneven = with_norms(&weights, |channel| {
            let wave = (channel as f32).sin();
            [0.9 + 0.2 * wave, 0.2 * wave, -0.1 * wave, 1.0 - 0.2 * wave]
        })?;
        let mut agreements =
            check_inference(self, &uneven, work.precision(), ["features", "logits", "probabilities"])?;
        if let Work::Training(precision) = work {
            agreements.extend(check_training(self, &weights, precision)?);
        }
        Ok(agreements)
    }
}

pub(super) fn noise_images(count: usize, &Preprocessing { width, height, .. }: &Preprocessing) -> Vec<Rgb> {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut image = || {
        let mut pixels = vec![0; width * height * 3];
        rng.fill(&mut pixels[..]);
        Rgb { width, height, pixels }
    };
    (0..count).map(|_| image()).collect()
}

fn noise(shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random_range(-1f32..1.0)).collect();
    Ok(Tensor::from_vec(values, shape, &Device::Cpu)?)
}

/// Gives every batch norm a scale, shift, running mean and running variance, from the index of each channel.
fn with_norms(weights: &Weights, of_channel: impl Fn(usize) -> [f32; 4]) -> Result<Weights> {
    let mut changed = weights.clone();
    for spec in weights.checked_backbone()?.units() {
        for (part, name) in spec.tensor_names().into_iter().skip(1).enumerate() {
            let values = (0..spec.geometry.outputs).map(|channel| of_channel(channel)[part]);
            changed.insert(name, Tensor::from_iter(values, &Device::Cpu)?);
        }
    }
    Ok(changed)
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.detach().to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
}

/// The larger of two errors, where NaN is the largest.
fn worse(a: f32, b: f32) -> f32 {
    if a.is_nan() || a > b { a } else { b }
}

fn largest_difference(actual: &[f32], expected: &[f32]) -> f32 {
    actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs()).fold(0.0, worse)
}

/// The length of the difference, over that of `expected`.
fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    let squares =
        |values: &mut dyn Iterator<Item = f32>| values.map(|value| f64::from(value).powi(2)).sum::<f64>();
    let differences = &mut actual.iter().zip(expected).map(|(actual, expected)| actual - expected);
    (squares(differences) / squares(&mut expected.iter().copied())).sqrt() as f32
}

fn probabilities(logits: &[f32]) -> Vec<f32> {
    let share = |row: &[f32], own: f32| row.iter().map(|logit| (logit - own).exp()).sum::<f32>().recip();
    logits.chunks(CLASSES).flat_map(|row| row.iter().map(move |&own| share(row, own))).collect()
}

fn check_inference(
    backend: &Backend,
    weights: &Weights,
    precision: Precision,
    [of_features, of_logits, of_probabilities]: [&'static str; 3],
) -> Result<Vec<Agreement>> {
    let size = Preprocessing { width: 49, height: 38, ..Preprocessing::default() };
    let images = noise_images(3, &size);
    let expected = Classifier::new(weights, &size, &Backend::cpu(), Precision::F32)?.run(&images)?;
    let mut classifier = Classifier::new(weights, &size, backend, precision)?;
    let actual = classifier.run(&images)?;

    let mut poisoned = vec![0.0; images.len() * size.height * size.width * 3];
    poisoned[1000] = f32::NAN;
    let poisoned = Tensor::from_vec(poisoned, (images.len(), size.height, size.width, 3), &Device::Cpu)?;
    match classifier.run_normalised(&poisoned) {
        Err(error) if !error.is::<NotFinite>() => return Err(error),
        outputs => ensure!(outputs.is_err(), "it turns NaN into a number"),
    }

    let agreement = |quantity, error, limit| Agreement { precision, quantity, error, limit };
    let features = relative_error(&actual.features, &expected.features);
    let probabilities = largest_difference(&probabilities(&actual.logits), &probabilities(&expected.logits));
    Ok(match precision {
        // These features are closer than TF32 could make them.
        Precision::F32 => vec![
            agreement(of_features, features, 1e-4),
            agreement(of_logits, largest_difference(&actual.logits, &expected.logits), 1e-3),
        ],
        Precision::F16 => {
            vec![agreement(of_features, features, 5e-3), agreement(of_probabilities, probabilities, 1e-2)]
        }
        Precision::Bf16 => {
            vec![agreement(of_features, features, 3e-2), agreement(of_probabilities, probabilities, 5e-2)]
        }
    })
}

/// Each holds one list of values for each stage, or for each tensor.
#[derive(Default)]
struct Trained {
    outputs: Vec<Vec<f32>>,
    input_gradients: Vec<Vec<f32>>,
    /// How far each parameter and running statistic has moved.
    updates: Vec<Vec<f32>>,
    /// The same two for the stem alone.
    behind_max_pool: Vec<Vec<f32>>,
}

/// Takes a step on each stage alone with frozen batch norm, and another with the batch's statistics.
fn train_stages(backend: &Backend, weights: &Weights, precision: Precision) -> Result<Trained> {
    let network = ResNet::new(weights, backend, precision)?;
    let settings = SgdSettings { learning_rate: 1e-2, momentum: 0.9, nesterov: true, weight_decay: 1e-2 };
    let mut optimiser = Sgd::new(network.parameters(), settings, backend)?;
    let upload = |tensor: Tensor| tensor.to_device(backend.device());
    let mut trained = Trained::default();
    let mut steps = Vec::new();
    for (stage, train) in
        [false, true].into_iter().flat_map(|train| (0..STAGES).map(move |stage| (stage, train)))
    {
        let (channels, scale) = [(3, 20.0), (64, 1.0), (64, 1.0), (128, 1.0), (256, 1.0)][stage];
        let x = Var::from_tensor(&upload((noise(&[3, 5, 8, channels], 3)? * scale)?)?)?;
        let output = network.stage(stage, &x, train)?;
        let probe = (output.to_dtype(DType::F32)? * upload(noise(output.dims(), 4)?)?)?.sum_all()?;
        let gradients = (probe + network.pool(&output)?.sum_all()?)?.backward()?;
        trained.outputs.push(values(&output)?);
        let list = if stage == 0 { &mut trained.behind_max_pool } else { &mut trained.input_gradients };
        list.push(values(gradients.get(&x).context("an input has no gradient")?)?);
        steps.push(gradients);
    }
    // Every gradient is taken at the first weights, so that no error grows from step to step.
    steps.iter().try_for_each(|gradients| optimiser.step(gradients))?;
    let moved = network.weights()?;
    for spec in weights.checked_backbone()?.units() {
        let list = if spec.geometry.is_stem() { &mut trained.behind_max_pool } else { &mut trained.updates };
        for name in spec.tensor_names() {
            list.push(values(&(moved.require(&name)? - weights.require(&name)?)?)?);
        }
    }
    Ok(trained)
}

fn check_training(backend: &Backend, weights: &Weights, precision: Precision) -> Result<Vec<Agreement>> {
    // A ReLU within rounding of zero may open on one device and not on another, and both are right. So these batch
    // norms hold each channel well to one side.
    let weights = with_norms(weights, |channel| [0.2, if channel % 3 == 0 { -4.0 } else { 1.5 }, 0.1, 16.0])?;
    let expected = train_stages(&Backend::cpu(), &weights, Precision::F32)?;
    let actual = train_stages(backend, &weights, precision)?;
    // In bf16 near values become equal, so the max-pool sends some gradients to another pixel. A wrong one is off by 1.
    let [limit, stem_limit] = if precision == Precision::F32 { [1e-3; 2] } else { [0.1, 0.5] };
    let agreement = |quantity, actual: &[Vec<f32>], expected: &[Vec<f32>], limit| {
        let errors = actual.iter().zip(expected).map(|(actual, expected)| relative_error(actual, expected));
        Agreement { precision, quantity, error: errors.fold(0.0, worse), limit }
    };
    Ok(vec![
        agreement("activations in training", &actual.outputs, &expected.outputs, limit),
        agreement("input gradients", &actual.input_gradients, &expected.input_gradients, limit),
        agreement("weight updates", &actual.updates, &expected.updates, limit),
        agreement("gradients of the stem", &actual.behind_max_pool, &expected.behind_max_pool, stem_limit),
    ])
}
