//! One optimiser step a batch, and the checkpoint between steps.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{Device, Tensor, Var};
use rand::Rng;
use rand::seq::SliceRandom;

use super::average::Average;
use super::frozen_outputs::FrozenOutputs;
use super::heads::{ExtraLayers, with_fresh_layers};
use super::loader::{Batch, Loader, stream};
use super::long_tail::ClassTargets;
use super::losses::{Targets, confidence_losses, select_rows};
use super::mixup::{Shares, blend, draw_share, through_stages};
use super::readout::unit_rows;
use super::steadiness::ramp;
use super::{Clips, HeadKind, LongTail, Mixup, Recipe};
use crate::optimiser::{copy_in, copy_out};
use crate::weights::HEAD_WEIGHT;
use crate::{Backend, Classifier, Optimiser, Preprocessing, Trainable, Weights, to_safetensors};

/// ConfBranch steers the price of a hint so that the mean cost of hints stays near this.
const HINT_BUDGET: f64 = 0.3;
const FIRST_HINT_PRICE: f64 = 0.1;

// A checkpoint is a safetensors file of these, of the optimiser's state, and of any averages.
const SAVED_WEIGHTS: &str = "checkpoint.weights";
const SAVED_STEPS: &str = "checkpoint.steps";
const SAVED_HINT_PRICE: &str = "checkpoint.hint_price";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub loss: f64,
    pub learning_rate: f64,
}

/// Trains a network, or its last stages. The same weights, recipe and batches give the same result.
pub struct Trainer {
    network: Box<dyn Trainable>,
    head_weight: Var,
    extra: ExtraLayers,
    optimiser: Optimiser,
    average: Option<Average>,
    frozen_outputs: Option<FrozenOutputs>,
    teacher: Option<(Classifier, ClassTargets)>,
    label_sets: Option<Vec<Vec<f64>>>,
    preprocessing: Preprocessing,
    recipe: Recipe,
    steps: u64,
    hint_price: f64,
}

impl Trainer {
    /// Starts from `weights`, whose head must have one row a class.
    pub fn new(
        weights: &Weights,
        preprocessing: &Preprocessing,
        recipe: &Recipe,
        backend: &Backend,
    ) -> Result<Self> {
        let weights = with_fresh_layers(weights, recipe.head, &mut stream(recipe.seed, u64::MAX))?;
        Self::build(&weights, preprocessing, recipe, backend)
    }

    /// Continues from [`Trainer::checkpoint`] to the weights that an unbroken run gives.
    pub fn resume(
        checkpoint: &[u8],
        preprocessing: &Preprocessing,
        recipe: &Recipe,
        backend: &Backend,
    ) -> Result<Self> {
        let restore = |saved: HashMap<String, Tensor>| {
            let get = |name| saved.get(name).with_context(|| format!("it lacks `{name}`"));
            let weights = Weights::from_stored(&get(SAVED_WEIGHTS)?.to_vec1::<u8>()?)?;
            let mut trainer = Self::build(&weights, preprocessing, recipe, backend)?;
            trainer.steps = get(SAVED_STEPS)?.to_scalar::<i64>()?.try_into()?;
            trainer.optimiser.restore(&saved, trainer.steps)?;
            copy_in(trainer.average.iter().flat_map(Average::means), &saved)?;
            trainer.hint_price = get(SAVED_HINT_PRICE)?.to_scalar()?;
            anyhow::Ok(trainer)
        };
        let saved = candle_core::safetensors::load_buffer(checkpoint, &Device::Cpu);
        saved.map_err(Into::into).and_then(restore).context("cannot resume from the training checkpoint")
    }

    fn build(
        weights: &Weights,
        preprocessing: &Preprocessing,
        recipe: &Recipe,
        backend: &Backend,
    ) -> Result<Self> {
        recipe.check()?;
        preprocessing.check()?;
        ensure!(weights.classes() >= 2, "training needs two classes or more");
        let network = recipe.network(weights, preprocessing, backend)?;
        let extra = ExtraLayers::new(weights, backend.device())?;
        let parameters: Vec<_> = network.parameters().into_iter().chain(extra.parameters()).collect();
        let head_weight = parameters
            .iter()
            .find(|(name, _)| name == HEAD_WEIGHT)
            .context("the network has no head")?
            .1
            .clone();
        let averaged =
            || parameters.iter().cloned().chain(network.statistics()).chain(extra.statistics()).collect();
        let average = (recipe.average > 0.0).then(|| Average::new(averaged(), recipe.average)).transpose()?;
        let mut optimiser = recipe.optimiser(parameters, backend)?;
        let stages = network.trained();
        optimiser.scale_rates(|name| {
            recipe.layer_decay.powi(network.stage_of(name).map_or(0, |stage| stages.end - stage) as i32)
        });
        let frames_repeat = stages.start > 0 && recipe.augment.is_none();
        optimiser.exempt_from_decay(|name, _| recipe.head == HeadKind::GOdin && name == HEAD_WEIGHT);
        Ok(Self {
            network,
            head_weight,
            extra,
            optimiser,
            average,
            frozen_outputs: frames_repeat.then(FrozenOutputs::new).transpose()?,
            teacher: None,
            label_sets: None,
            preprocessing: preprocessing.clone(),
            recipe: recipe.clone(),
            steps: 0,
            hint_price: FIRST_HINT_PRICE,
        })
    }

    /// Makes this the student of long-tailed calibration. `temperature` is the teacher's on validation data, and
    /// `class_counts` are those of the training set. A checkpoint does not hold the teacher.
    pub fn with_teacher(
        mut self,
        teacher: &Weights,
        temperature: f64,
        class_counts: &[usize],
        long_tail: LongTail,
    ) -> Result<Self> {
        ensure!(
            self.recipe.head == HeadKind::Linear,
            "the ConfBranch and G-ODIN heads train without long-tailed calibration"
        );
        let classes = self.head_weight.dim(0)?;
        ensure!(
            teacher.classes() == classes && class_counts.len() == classes,
            "the student has {classes} classes, the teacher {} and the counts {}",
            teacher.classes(),
            class_counts.len()
        );
        let classifier =
            Classifier::new(teacher, &self.preprocessing, self.network.backend(), self.recipe.precision)?;
        self.teacher = Some((classifier, long_tail.targets(class_counts, temperature)?));
        Ok(self)
    }

    /// Gives each class a sigmoid of its own, trained by binary cross-entropy. A label is then an index into `sets`,
    /// each of which tells for every class whether it is there. A checkpoint does not hold them.
    pub fn with_label_sets(mut self, sets: &[Vec<bool>]) -> Result<Self> {
        let classes = self.head_weight.dim(0)?;
        ensure!(
            sets.iter().all(|set| set.len() == classes),
            "a set of labels does not have {classes} classes"
        );
        ensure!(
            self.recipe.head == HeadKind::Linear && self.teacher.is_none(),
            "sigmoids need a plain linear head"
        );
        self.label_sets =
            Some(sets.iter().map(|set| set.iter().map(|&has| f64::from(has)).collect()).collect());
        Ok(self)
    }

    /// Makes the batches of the steps that follow.
    pub fn loader(&self) -> Loader {
        Loader {
            backend: self.network.backend().clone(),
            preprocessing: self.preprocessing.clone(),
            classes: self.label_sets.as_ref().map_or(self.head_weight.dims()[0], Vec::len),
            augment: self.recipe.augment,
            seed: self.recipe.seed,
            next_step: self.steps,
        }
    }

    /// Learns from a batch. `clips` adds the losses on neighbours. After an error the weights may be unusable.
    pub fn step(&mut self, batch: Batch, clips: Option<Clips>) -> Result<Step> {
        let Batch { step, images, labels, mut rng, frames } = batch;
        ensure!(
            self.steps < self.recipe.total_steps,
            "the schedule of {} steps is over",
            self.recipe.total_steps
        );
        ensure!(step == self.steps, "the batch of step {} came at step {}", step + 1, self.steps + 1);
        let (labels, count) = (&labels[..], labels.len());
        let teacher = match &mut self.teacher {
            Some((teacher, targets)) => {
                let logits = teacher.run_uploaded(&images)?.logits;
                Some((Tensor::from_vec(logits, (count, ()), self.network.backend().device())?, &*targets))
            }
            None => None,
        };
        let targets = Targets { labels: labels.to_vec(), label_sets: self.label_sets.as_deref(), teacher };
        let (network, train) = (&*self.network, !self.recipe.freeze_norm);
        let compute = || network.through_frozen(&images, &self.preprocessing);
        let input = match self.frozen_outputs.as_mut().zip(frames) {
            Some((kept, frames)) => kept.get(&frames, network.backend().device(), compute)?,
            None => compute()?,
        };

        let (mut loss, logits) = match self.recipe.head {
            HeadKind::Linear => linear_loss(network, &input, &targets, self.recipe.mixup, train, &mut rng)?,
            HeadKind::GOdin => {
                let logits =
                    self.extra.cosine_logits(&network.features(&input, train)?, &self.head_weight)?;
                (targets.loss(&logits)?, Some(logits))
            }
            HeadKind::ConfBranch => {
                let features = network.features(&input, train)?;
                let may_ask: Vec<bool> = (0..count).map(|_| rng.random()).collect();
                let logits = network.head(&features)?;
                let [task, hints] =
                    confidence_losses(&logits, &self.extra.confidence(&features)?, labels, &may_ask)?;
                let loss = (task + (&hints * self.hint_price)?)?;
                self.hint_price /= if hints.to_scalar::<f64>()? < HINT_BUDGET { 1.01 } else { 0.99 };
                (loss, Some(logits))
            }
        };
        let share = ramp(self.steps as f64 / self.recipe.total_steps as f64);
        if let Some(clips) = clips.filter(|_| share > 0.0) {
            let logits = logits.map_or_else(|| network.head(&network.features(&input, train)?), Ok)?;
            loss = (loss + (clips.loss(&logits, labels)? * share)?)?;
        }

        let learning_rate = self.recipe.learning_rate_at(self.steps);
        self.optimiser.set_learning_rate(learning_rate);
        self.optimiser.minimise(&loss)?;
        self.average.iter().try_for_each(|average| average.follow(self.steps + 1))?;
        // Reading the loss waits for the device, so it comes after all the step's work is queued.
        let step = Step { loss: loss.to_scalar()?, learning_rate };
        if !step.loss.is_finite() {
            bail!("the loss is {} at step {}: {}", step.loss, self.steps + 1, self.advice());
        }
        self.steps += 1;
        Ok(step)
    }

    fn advice(&self) -> String {
        let lower = format!(
            "training has diverged; lower learning_rate from {} to a tenth of that",
            self.recipe.learning_rate
        );
        match self.recipe.mixup {
            Mixup::UncertaintyAware { margin, .. } if margin < 0.5 => {
                format!("{lower}, or raise mixup's margin to 0.5")
            }
            _ => lower,
        }
    }

    fn raw_weights(&self) -> Result<Weights> {
        let mut weights = self.network.weights()?;
        self.extra.export(&mut weights)?;
        // An update or a running variance can overflow while the loss is still finite.
        weights.check().with_context(|| self.advice())?;
        Ok(weights)
    }

    /// The model as it stands, or its average.
    pub fn weights(&self) -> Result<Weights> {
        let mut weights = match &self.average {
            Some(average) => average.with_means(|| self.raw_weights())?,
            None => self.raw_weights()?,
        };
        if self.recipe.head == HeadKind::GOdin {
            weights.insert(HEAD_WEIGHT, unit_rows(weights.require(HEAD_WEIGHT)?)?);
        }
        Ok(weights)
    }

    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        let weights = self.raw_weights()?.to_safetensors()?;
        let length = weights.len();
        let mut saved = self.optimiser.state()?;
        saved.extend(copy_out(self.average.iter().flat_map(Average::means))?);
        saved.push((SAVED_WEIGHTS.into(), Tensor::from_vec(weights, length, &Device::Cpu)?));
        saved.push((SAVED_STEPS.into(), Tensor::new(self.steps as i64, &Device::Cpu)?));
        saved.push((SAVED_HINT_PRICE.into(), Tensor::new(self.hint_price, &Device::Cpu)?));
        to_safetensors(saved.iter().map(|(name, tensor)| (name.as_str(), tensor)))
    }
}

/// Also gives each image's own logits, unless they are those of mixtures.
fn linear_loss(
    network: &dyn Trainable,
    input: &Tensor,
    targets: &Targets,
    mixup: Mixup,
    train: bool,
    rng: &mut impl Rng,
) -> Result<(Tensor, Option<Tensor>)> {
    let logits = |input: &Tensor| network.head(&network.features(input, train)?);
    let mut order: Vec<u32> = (0..targets.labels.len() as u32).collect();
    order.shuffle(rng);
    let pair = || anyhow::Ok([input.clone(), select_rows(input, &order)?]);
    let (share, [first, second]) = match mixup {
        Mixup::None => {
            let logits = logits(input)?;
            return Ok((targets.loss(&logits)?, Some(logits)));
        }
        Mixup::Vanilla { alpha } => {
            let share = draw_share(alpha, rng);
            let mixed = logits(&blend([share, 1.0 - share], &pair()?)?)?;
            (share, [mixed.clone(), mixed])
        }
        Mixup::UncertaintyAware { alpha, margin } => {
            let stages = network.trained();
            let shares = Vec::from_iter((0..=stages.len()).map(|_| Shares::draw(alpha, margin, rng)));
            let stage = |index, x: &Tensor| match stages.clone().nth(index) {
                Some(index) => network.stage(index, x, train),
                None => network.head(&network.pool(x)?),
            };
            (0.5, through_stages(pair()?, &shares, stage)?)
        }
    };
    let loss =
        blend([share, 1.0 - share], &[targets.loss(&first)?, targets.permuted(&order)?.loss(&second)?])?;
    Ok((loss, matches!(mixup, Mixup::UncertaintyAware { .. }).then_some(first)))
}
