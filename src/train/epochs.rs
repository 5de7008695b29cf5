//! The loop over epochs: batches, validation, the choice of an epoch, and checkpoints.

use std::thread;
use std::time::Instant;

use anyhow::Result;
use endolake_io::progress::Progress;
use endolake_nn::training::{Clips, Readout, Steadiness, Trainer, draw_by_weight, mean_cross_entropy};
use endolake_nn::{Backend, Classifier, Precision, Preprocessing, Weights, prefetch};
use endolake_ood::{Accuracy, Matrix};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::checkpoint::{Checkpoints, Epoch, Saved};
use super::clips;
use super::selection::Judge;
use super::settings::BestEpoch;
use super::spool::Spool;
use crate::examples::Examples;

/// The frames of a training run at the network's size.
pub struct Pixels<'a> {
    preprocessing: &'a Preprocessing,
    backend: Backend,
    precision: Precision,
    train: (Spool, &'a [u32]),
    validation: (Spool, &'a Examples),
}

impl<'a> Pixels<'a> {
    pub fn new(
        train: &'a Examples,
        validation: &'a Examples,
        preprocessing: &'a Preprocessing,
        backend: Backend,
        precision: Precision,
    ) -> Result<Self> {
        let train = (Spool::new(&train.frames, preprocessing)?, &train.labels[..]);
        let validation = (Spool::new(&validation.frames, preprocessing)?, validation);
        Ok(Self { preprocessing, backend, precision, train, validation })
    }

    pub fn validation_logits(&self, weights: &Weights) -> Result<Vec<f32>> {
        let Self { preprocessing, backend, precision, validation: (spool, examples), .. } = self;
        let mut classifier = Classifier::new(weights, preprocessing, backend, *precision)?;
        let (readout, rows) = (Readout::new(weights)?, Vec::from_iter(0..examples.frames.len()));
        let upload = |rows| backend.upload(spool.read(rows)?, preprocessing);
        thread::scope(|scope| {
            let mut logits = Vec::new();
            for images in prefetch(scope, rows.chunks(backend.inference_batch(preprocessing)).map(upload)) {
                logits.extend(readout.logits(&classifier.run_uploaded(&images?)?.features)?);
            }
            Ok(logits)
        })
    }

    /// Accuracy, balanced accuracy and loss, then what the judge finds, where there are validation frames.
    fn validate(&self, weights: &Weights, judge: Option<&mut Judge>) -> Result<[Option<f64>; 5]> {
        let examples = self.validation.1;
        if examples.frames.is_empty() {
            return Ok([None; 5]);
        }
        let logits = self.validation_logits(weights)?;
        let [sensitivity, metric] = judge.map_or(Ok([None; 2]), |judge| judge.rate(&logits))?;
        let (softmax_logits, labels) = examples.for_softmax(&logits);
        let loss = mean_cross_entropy(&softmax_logits, &labels, 1.0)?;
        let logits = Matrix::new(logits, weights.classes())?;
        let [accuracy, balanced] = match &examples.label_sets {
            Some(sets) => {
                let truths = Vec::from_iter(examples.labels.iter().map(|&label| &sets[label as usize][..]));
                accuracies_of_sigmoids(&logits, &truths)
            }
            None => Accuracy::of(&logits, &labels).map(|found| [found.id_accuracy, found.id_mean_recall])?,
        };
        Ok([Some(accuracy), Some(balanced), Some(loss), sensitivity, metric])
    }
}

/// The share of frames with every label right; and the mean over labels of the recall of frames with it, and without.
fn accuracies_of_sigmoids(logits: &Matrix, truths: &[&[bool]]) -> [f64; 2] {
    let share = |is_right: Vec<bool>| {
        (!is_right.is_empty())
            .then(|| is_right.iter().filter(|right| **right).count() as f64 / is_right.len() as f64)
    };
    let is_right = |row: usize, class: usize| (logits.row(row)[class] > 0.0) == truths[row][class];
    let (rows, classes) = (0..truths.len(), 0..logits.width());
    let all_right =
        share(rows.clone().map(|row| classes.clone().all(|class| is_right(row, class))).collect());
    let recall = |class: usize, has: bool| {
        share(rows.clone().filter(|&row| truths[row][class] == has).map(|row| is_right(row, class)).collect())
    };
    let recalls: Vec<f64> =
        classes.clone().flat_map(|class| [true, false].map(|has| recall(class, has))).flatten().collect();
    [all_right.unwrap_or_default(), recalls.iter().sum::<f64>() / recalls.len() as f64]
}

pub struct Schedule<'a> {
    pub phase: &'static str,
    pub epochs: usize,
    pub steps_per_epoch: usize,
    pub seed: u64,
    pub steady: Option<Steady<'a>>,
    /// How often each training frame comes in an epoch, if not once.
    pub sample_weights: Option<Vec<f64>>,
    pub best_epoch: BestEpoch,
    /// Chooses the epoch to keep, in place of `best_epoch`.
    pub judge: Option<Judge<'a>>,
}

/// Training on clips.
pub struct Steady<'a> {
    pub weights: Steadiness,
    pub clip: usize,
    /// By training frame; see [`clips::follows`].
    pub follows: Vec<bool>,
    /// By class.
    pub is_normal: &'a [bool],
}

/// The frames are shared evenly among the steps, because a last batch of a few would upset batch norm.
pub fn steps_per_epoch(frames: usize, batch_size: usize) -> usize {
    frames.div_ceil(batch_size).min(frames / 2)
}

impl Schedule<'_> {
    /// Runs the epochs that follow `done`, and returns the kept weights and every epoch.
    pub fn run(
        mut self,
        mut trainer: Trainer,
        (mut done, mut best): (Vec<Epoch>, Weights),
        pixels: &Pixels,
        checkpoints: &mut Checkpoints,
    ) -> Result<(Weights, Vec<Epoch>)> {
        let frames = pixels.train.1.len();
        let progress = Progress::new("training", ((self.epochs - done.len()) * frames) as u64, "frames");
        for number in done.len() + 1..=self.epochs {
            let clock = Instant::now();
            let (loss, learning_rate) = self.learn(&mut trainer, number, pixels, &progress)?;
            let weights = trainer.weights()?;
            let [
                validation_accuracy,
                validation_balanced_accuracy,
                validation_loss,
                validation_sensitivity,
                validation_metric,
            ] = pixels.validate(&weights, self.judge.as_mut())?;
            let epoch = Epoch {
                phase: self.phase.to_owned(),
                epoch: number,
                loss,
                learning_rate,
                validation_accuracy,
                validation_balanced_accuracy,
                validation_loss,
                validation_sensitivity,
                validation_metric,
                seconds: clock.elapsed().as_secs_f64(),
                kept: false,
            };
            let kept = done.iter().all(|earlier| self.merit(earlier) <= self.merit(&epoch));
            if kept {
                done.iter_mut().for_each(|earlier| earlier.kept = false);
                best = weights;
            }
            done.push(Epoch { kept, ..epoch });
            if number < self.epochs {
                let earlier_best = (!kept).then(|| best.clone());
                checkpoints.save(&Saved {
                    trainer: trainer.checkpoint()?.into(),
                    epochs: done.clone(),
                    earlier_best,
                })?;
            }
            let accuracy = validation_accuracy.zip(validation_balanced_accuracy);
            let accuracy = accuracy
                .map(|(plain, balanced)| format!(", validation accuracy {plain:.3}, balanced {balanced:.3}"));
            let metric = self.judge.as_ref().zip(validation_metric);
            let metric = metric.map(|(judge, value)| format!(", {} {value:.3}", judge.goal.metric));
            tracing::info!(
                "epoch {number} of {}: loss {loss:.4}{}{}",
                self.epochs,
                accuracy.unwrap_or_default(),
                metric.unwrap_or_default()
            );
        }
        if let Some(Judge { goal, .. }) = &self.judge
            && done.iter().all(|epoch| epoch.validation_sensitivity < Some(goal.sensitivity))
        {
            tracing::warn!(
                "no epoch finds {} of the validation lesions, so the one that finds most is kept",
                goal.sensitivity
            );
        }
        Ok((best, done))
    }

    fn merit(&self, epoch: &Epoch) -> (Option<f64>, Option<f64>) {
        match &self.judge {
            Some(judge) => judge.goal.merit(epoch.validation_sensitivity, epoch.validation_metric),
            None => match self.best_epoch {
                BestEpoch::BalancedAccuracy => (epoch.validation_balanced_accuracy, None),
                BestEpoch::Accuracy => (epoch.validation_accuracy, None),
                // A tie goes to the later epoch.
                BestEpoch::Last => (None, None),
            },
        }
    }

    /// One pass over the frames. Returns its mean loss and its last learning rate.
    fn learn(
        &self,
        trainer: &mut Trainer,
        epoch: usize,
        pixels: &Pixels,
        progress: &Progress,
    ) -> Result<(f64, f64)> {
        let (spool, labels) = &pixels.train;
        // The trainer's own streams come from the seed itself.
        let mut random = ChaCha8Rng::seed_from_u64(!self.seed);
        random.set_stream(epoch as u64);
        let mut order = Vec::from_iter(0..labels.len());
        match (&self.steady, &self.sample_weights) {
            (Some(steady), _) => order = clips::shuffled(&steady.follows, steady.clip, &mut random),
            (None, Some(weights)) => order = draw_by_weight(weights, &mut random),
            (None, None) => order.shuffle(&mut random),
        }
        let count = self.steps_per_epoch;
        let edge = |step: usize| step * order.len() / count;
        let steps = (0..self.steps_per_epoch).map(|step| &order[edge(step)..edge(step + 1)]);
        let mut loader = trainer.loader();
        let load =
            |rows: &[usize]| loader.load(spool.read(rows)?, rows.iter().map(|&row| labels[row]).collect());
        thread::scope(|scope| {
            let (mut loss, mut learning_rate) = (0.0, 0.0);
            for (rows, batch) in steps.clone().zip(prefetch(scope, steps.map(load))) {
                let steady = self
                    .steady
                    .as_ref()
                    .map(|steady| (steady, clips::follows_in_batch(&steady.follows, rows)));
                let clips = steady.as_ref().map(|(steady, follows)| Clips {
                    weights: steady.weights,
                    follows,
                    is_normal: steady.is_normal,
                });
                let step = trainer.step(batch?.of_frames(rows), clips)?;
                loss += step.loss / self.steps_per_epoch as f64;
                learning_rate = step.learning_rate;
                progress.advance(rows.len() as u64);
            }
            Ok((loss, learning_rate))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sigmoids_that_never_fire_are_accurate_but_not_balanced() {
        let truths: [&[bool]; 4] = [&[true, true], &[false, true], &[false, false], &[false, false]];
        // The first label is never found, and the second always is.
        let logits = Matrix::new(vec![-1.0, 1.0, -1.0, 1.0, -1.0, -1.0, -1.0, -1.0], 2).unwrap();
        assert_eq!(accuracies_of_sigmoids(&logits, &truths), [0.75, 0.75]);
        assert_eq!(accuracies_of_sigmoids(&Matrix::new(vec![-1.0; 4], 1).unwrap(), &truths), [0.75, 0.5]);
    }
}
