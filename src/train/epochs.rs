//! The loop over epochs: batches, validation, the choice of an epoch, and checkpoints.

use std::time::Instant;

use anyhow::Result;
use endolake_nn::candle_core::Device;
use endolake_nn::training::{Readout, Trainer, mean_cross_entropy};
use endolake_nn::{Classifier, Precision, Preprocessing, Weights};
use endolake_ood::{Accuracy, Matrix};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::checkpoint::{Checkpoints, Epoch, Saved};
use super::examples::Examples;
use super::spool::Spool;
use crate::progress::{self, Progress};

const VALIDATED_AT_ONCE: usize = 256;

/// The frames of a training run at the network's size.
pub struct Pixels<'a> {
    pub preprocessing: &'a Preprocessing,
    pub device: Device,
    train: (Spool, &'a [u32]),
    validation: (Spool, &'a [u32]),
}

impl<'a> Pixels<'a> {
    pub fn new(
        train: &'a Examples,
        validation: &'a Examples,
        preprocessing: &'a Preprocessing,
        device: Device,
    ) -> Result<Self> {
        let spool = |examples: &'a Examples| {
            Spool::new(&examples.frames, preprocessing).map(|spool| (spool, &examples.labels[..]))
        };
        Ok(Self { preprocessing, device, train: spool(train)?, validation: spool(validation)? })
    }

    pub fn validation_logits(&mut self, weights: &Weights) -> Result<Vec<f32>> {
        let (spool, labels) = &mut self.validation;
        let mut classifier = Classifier::new(weights, self.preprocessing, &self.device, Precision::F32)?;
        let (readout, mut logits) = (Readout::new(weights)?, Vec::new());
        for rows in Vec::from_iter(0..labels.len()).chunks(VALIDATED_AT_ONCE) {
            logits.extend(readout.logits(&classifier.run(&spool.read(rows)?)?.features)?);
        }
        Ok(logits)
    }

    /// Accuracy and loss, if there are validation frames.
    fn validate(&mut self, weights: &Weights) -> Result<Option<(f64, f64)>> {
        let labels = self.validation.1;
        if labels.is_empty() {
            return Ok(None);
        }
        let logits = Matrix::new(self.validation_logits(weights)?, weights.classes())?;
        let loss = mean_cross_entropy(logits.values(), labels, 1.0)?;
        Ok(Some((Accuracy::of(&logits, labels)?.id_accuracy, loss)))
    }
}

pub struct Schedule {
    pub phase: &'static str,
    pub epochs: usize,
    pub steps_per_epoch: usize,
    pub seed: u64,
}

/// The frames are shared evenly among the steps, because a last batch of a few would upset batch norm.
pub fn steps_per_epoch(frames: usize, batch_size: usize) -> usize {
    frames.div_ceil(batch_size).min(frames / 2)
}

impl Schedule {
    /// Runs the epochs that follow `done`, and returns the kept weights and every epoch.
    pub fn run(
        &self,
        mut trainer: Trainer,
        (mut done, mut best): (Vec<Epoch>, Weights),
        pixels: &mut Pixels,
        checkpoints: &mut Checkpoints,
    ) -> Result<(Weights, Vec<Epoch>)> {
        let frames = pixels.train.1.len();
        let progress = Progress::new("training", ((self.epochs - done.len()) * frames) as u64, "frames");
        for number in done.len() + 1..=self.epochs {
            let clock = Instant::now();
            let (loss, learning_rate) = self.learn(&mut trainer, number, pixels, &progress)?;
            let weights = trainer.weights()?;
            let (validation_accuracy, validation_loss) = pixels.validate(&weights)?.unzip();
            let kept = done.iter().all(|earlier| earlier.validation_accuracy <= validation_accuracy);
            if kept {
                done.iter_mut().for_each(|earlier| earlier.kept = false);
                best = weights;
            }
            done.push(Epoch {
                phase: self.phase.to_owned(),
                epoch: number,
                loss,
                learning_rate,
                validation_accuracy,
                validation_loss,
                seconds: clock.elapsed().as_secs_f64(),
                kept,
            });
            if number < self.epochs {
                let earlier_best = (!kept).then(|| best.clone());
                checkpoints.save(&Saved {
                    trainer: trainer.checkpoint()?.into(),
                    epochs: done.clone(),
                    earlier_best,
                })?;
            }
            let accuracy = validation_accuracy.map(|accuracy| format!(", validation accuracy {accuracy:.3}"));
            progress::note(format!(
                "epoch {number} of {}: loss {loss:.4}{}",
                self.epochs,
                accuracy.unwrap_or_default()
            ));
        }
        Ok((best, done))
    }

    /// One pass over the frames. Returns its mean loss and its last learning rate.
    fn learn(
        &self,
        trainer: &mut Trainer,
        epoch: usize,
        pixels: &mut Pixels,
        progress: &Progress,
    ) -> Result<(f64, f64)> {
        let (spool, labels) = &mut pixels.train;
        // The trainer's own streams come from the seed itself.
        let mut random = ChaCha8Rng::seed_from_u64(!self.seed);
        random.set_stream(epoch as u64);
        let mut order = Vec::from_iter(0..labels.len());
        order.shuffle(&mut random);
        let edge = |step: usize| step * order.len() / self.steps_per_epoch;
        let (mut loss, mut learning_rate) = (0.0, 0.0);
        for rows in (0..self.steps_per_epoch).map(|step| &order[edge(step)..edge(step + 1)]) {
            let batch_labels: Vec<u32> = rows.iter().map(|&row| labels[row]).collect();
            let step = trainer.step(&spool.read(rows)?, &batch_labels)?;
            loss += step.loss / self.steps_per_epoch as f64;
            learning_rate = step.learning_rate;
            progress.advance(rows.len() as u64);
        }
        Ok((loss, learning_rate))
    }
}
