//! Holds a backend to the tuned CPU route, on a seeded random ResNet-18 or transformer.

use std::fmt;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor, Var};
use endolake_image::Rgb;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::{Backend, Precision, Size};
use crate::classifier::NotFinite;
use crate::{
    Classifier, Optimiser, Preprocessing, ResNet, STAGES, SgdSettings, Trainable, Transformer, Weights,
};

const CLASSES: usize = 10;

/// A larger batch repeats this many images, which are all that the CPU has to run.
const DISTINCT_IMAGES: usize = 8;

/// What a backend is opened for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Work {
    /// With a ResNet.
    Inference(Precision),
    /// Inference with a transformer.
    Transformer(Precision),
    /// Gradients of parameters or of the input, and inference too.
    Training(Precision),
    /// Gradients of a transformer, and inference too.
    TransformerTraining(Precision),
}

impl Work {
    pub(super) fn all_in(precision: Precision) -> impl Iterator<Item = Self> {
        let trains = precision.for_training() == precision;
        let training = [Self::Training(precision), Self::TransformerTraining(precision)]
            .into_iter()
            .filter(move |_| trains);
        [Self::Inference(precision), Self::Transformer(precision)].into_iter().chain(training)
    }

    pub fn precision(self) -> Precision {
        let (Self::Inference(precision)
        | Self::Transformer(precision)
        | Self::Training(precision)
        | Self::TransformerTraining(precision)) = self;
        precision
    }
}

impl fmt::Display for Work {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Inference(precision) => write!(out, "{precision} inference"),
            Self::Transformer(precision) => write!(out, "a transformer in {precision}"),
            Self::Training(precision) => write!(out, "{precision} training"),
            Self::TransformerTraining(precision) => write!(out, "training a transformer in {precision}"),
        }
    }
}

/// How far one result is from the CPU's.
#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    pub precision: Precision,
    pub size: Size,
    pub quantity: &'static str,
    pub error: f32,
    pub limit: f32,
}

impl Agreement {
    pub fn subject(&self) -> String {
        let size = if self.size == Size::Full { " of a full batch" } else { "" };
        format!("{} {}{size}", self.precision, self.quantity)
    }

    /// False for an error that is NaN.
    pub fn holds(&self) -> bool {
        self.error <= self.limit
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} are off by {:.1e}, and the limit is {:.0e}", self.subject(), self.error, self.limit)
    }
}

impl Backend {
    pub fn check(&self, work: Work, size: Size) -> Result<Vec<Agreement>> {
        if let Work::Transformer(precision) | Work::TransformerTraining(precision) = work {
            let weights = size.transformer().random(1)?.with_random_head(CLASSES, 1)?;
            let quantities = ["transformer features", "transformer logits", "transformer probabilities"];
            let mut agreements = check_inference(self, &weights, precision, size, quantities)?;
            if let Work::TransformerTraining(_) = work {
                agreements.push(check_transformer_gradients(self, &weights, precision, size)?);
            }
            return Ok(agreements);
        }
        let weights = Weights::random(18, CLASSES, 1)?;
        let uneven = with_norms(&weights, |channel| {
            let wave = (channel as f32).sin();
            [0.9 + 0.2 * wave, 0.2 * wave, -0.1 * wave, 1.0 - 0.2 * wave]
        })?;
        let mut agreements =
            check_inference(self, &uneven, work.precision(), size, ["features", "logits", "probabilities"])?;
        if let Work::Training(precision) = work {
            agreements.extend(check_training(self, &weights, precision, size)?);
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

/// Each value with the one that is expected of it. Those repeat as the images do.
fn pairs(actual: &[f32], expected: &[f32]) -> impl Iterator<Item = (f32, f32)> {
    actual.iter().copied().zip(expected.iter().copied().cycle())
}

fn largest_difference(actual: &[f32], expected: &[f32]) -> f32 {
    pairs(actual, expected).map(|(actual, expected)| (actual - expected).abs()).fold(0.0, worse)
}

/// The length of the difference, over that of what is expected.
fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    let square = |value: f32| f64::from(value).powi(2);
    let (off, whole) = pairs(actual, expected).fold((0.0, 0.0), |(off, whole), (actual, expected)| {
        (off + square(actual - expected), whole + square(expected))
    });
    (off / whole).sqrt() as f32
}

fn worst_relative_error(actual: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    actual.iter().zip(expected).map(|(actual, expected)| relative_error(actual, expected)).fold(0.0, worse)
}

fn probabilities(logits: &[f32]) -> Vec<f32> {
    let share = |row: &[f32], own: f32| row.iter().map(|logit| (logit - own).exp()).sum::<f32>().recip();
    logits.chunks(CLASSES).flat_map(|row| row.iter().map(move |&own| share(row, own))).collect()
}

fn check_inference(
    backend: &Backend,
    weights: &Weights,
    precision: Precision,
    size: Size,
    [of_features, of_logits, of_probabilities]: [&'static str; 3],
) -> Result<Vec<Agreement>> {
    let (preprocessing, batch) = (size.preprocessing(), size.inference_batch(backend));
    let distinct = noise_images(batch.min(DISTINCT_IMAGES), &preprocessing);
    let expected =
        Classifier::new(weights, &preprocessing, &Backend::cpu(), Precision::F32)?.run(&distinct)?;
    let mut classifier = Classifier::new(weights, &preprocessing, backend, precision)?;
    let actual = classifier.run(&Vec::from_iter(distinct.iter().cycle().take(batch).cloned()))?;

    let Preprocessing { width, height, .. } = preprocessing;
    let mut poisoned = vec![0.0; batch * height * width * 3];
    poisoned[1000] = f32::NAN;
    let poisoned = Tensor::from_vec(poisoned, (batch, height, width, 3), &Device::Cpu)?;
    match classifier.run_normalised(&poisoned) {
        Err(error) if !error.is::<NotFinite>() => return Err(error),
        outputs => ensure!(outputs.is_err(), "it turns NaN into a number"),
    }

    let agreement = |quantity, error, limit| Agreement { precision, size, quantity, error, limit };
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
/// The batch holds `copies` of the same `images`, and its loss is their mean.
fn train_stages(
    backend: &Backend,
    weights: &Weights,
    precision: Precision,
    size: Size,
    [images, copies]: [usize; 2],
) -> Result<Trained> {
    let network = ResNet::new(weights, backend, precision)?;
    let settings = SgdSettings { learning_rate: 1e-2, momentum: 0.9, nesterov: true, weight_decay: 1e-2 };
    let mut optimiser = Optimiser::sgd(network.parameters(), settings, backend)?;
    let upload = |once: Tensor| Tensor::cat(&vec![once.to_device(backend.device())?; copies], 0);
    let mut trained = Trained::default();
    let mut steps = Vec::new();
    for (stage, train) in
        [false, true].into_iter().flat_map(|train| (0..STAGES).map(move |stage| (stage, train)))
    {
        let scale = if stage == 0 { 20.0 } else { 1.0 };
        let x = Var::from_tensor(&upload((noise(&size.stage_input(stage, images), 3)? * scale)?)?)?;
        let output = network.stage(stage, &x, train)?;
        let direction = upload(noise(&[&[images], &output.dims()[1..]].concat(), 4)?)?;
        let probe = (output.to_dtype(DType::F32)? * direction)?.sum_all()?;
        // The pool gives each pixel of a full image so little gradient that bf16 would lose it beside the probe's.
        let loss = if size == Size::Tiny { (probe + network.pool(&output)?.sum_all()?)? } else { probe };
        let gradients = (loss / copies as f64)?.backward()?;
        trained.outputs.push(values(&output)?);
        let list = if stage == 0 { &mut trained.behind_max_pool } else { &mut trained.input_gradients };
        list.push(values(&(gradients.get(&x).context("an input has no gradient")? * copies as f64)?)?);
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

fn check_training(
    backend: &Backend,
    weights: &Weights,
    precision: Precision,
    size: Size,
) -> Result<Vec<Agreement>> {
    // A ReLU within rounding of zero may open on one device and not on another, and both are right. So these batch
    // norms hold each channel well to one side.
    let weights = with_norms(weights, |channel| [0.2, if channel % 3 == 0 { -4.0 } else { 1.5 }, 0.1, 16.0])?;
    let batch = size.training_batch(backend);
    let images = batch.min(DISTINCT_IMAGES);
    let expected = train_stages(&Backend::cpu(), &weights, Precision::F32, size, [images, 1])?;
    let actual = train_stages(backend, &weights, precision, size, [images, batch / images])?;
    // Where near values become equal, the max-pool sends a gradient to another pixel. That is common in bf16, and
    // happens in f32 to a few of a full batch's many windows. A wrong gradient is off by 1.
    let [limit, stem_limit] = match (precision, size) {
        (Precision::F32, Size::Tiny) => [1e-3, 1e-3],
        (Precision::F32, Size::Full) => [1e-3, 1e-2],
        _ => [0.1, 0.5],
    };
    let agreement = |quantity, actual: &[Vec<f32>], expected: &[Vec<f32>], limit| Agreement {
        precision,
        size,
        quantity,
        error: worst_relative_error(actual, expected),
        limit,
    };
    Ok(vec![
        agreement("activations in training", &actual.outputs, &expected.outputs, limit),
        agreement("input gradients", &actual.input_gradients, &expected.input_gradients, limit),
        agreement("weight updates", &actual.updates, &expected.updates, limit),
        agreement("gradients of the stem", &actual.behind_max_pool, &expected.behind_max_pool, stem_limit),
    ])
}

/// The gradient of each parameter of the last block, the last norm and the head, on `copies` of the same `images`.
fn transformer_gradients(
    backend: &Backend,
    weights: &Weights,
    precision: Precision,
    size: Size,
    [images, copies]: [usize; 2],
) -> Result<Vec<Vec<f32>>> {
    let preprocessing = size.preprocessing();
    let network =
        Transformer::from_block(size.transformer().blocks - 1, weights, &preprocessing, backend, precision)?;
    let batch = vec![noise_images(images, &preprocessing); copies].concat();
    let input = network.through_frozen(&backend.upload(batch, &preprocessing)?, &preprocessing)?;
    let direction =
        Tensor::cat(&vec![noise(&[images, CLASSES], 4)?; copies], 0)?.to_device(backend.device())?;
    let loss = (network.head(&network.features(&input, true)?)? * direction)?.sum_all()?;
    let gradients = (loss / copies as f64)?.backward()?;
    let of = |(name, value): (String, Var)| {
        values(gradients.get(&value).with_context(|| format!("`{name}` has no gradient"))?)
    };
    network.parameters().into_iter().map(of).collect()
}

fn check_transformer_gradients(
    backend: &Backend,
    weights: &Weights,
    precision: Precision,
    size: Size,
) -> Result<Agreement> {
    let batch = size.training_batch(backend);
    let images = batch.min(DISTINCT_IMAGES);
    let expected = transformer_gradients(&Backend::cpu(), weights, Precision::F32, size, [images, 1])?;
    let actual = transformer_gradients(backend, weights, precision, size, [images, batch / images])?;
    let error = worst_relative_error(&actual, &expected);
    let limit = if precision == Precision::F32 { 1e-3 } else { 0.1 };
    Ok(Agreement { precision, size, quantity: "transformer gradients", error, limit })
}
