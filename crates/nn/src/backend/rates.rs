//! How fast a backend runs ResNet-18 and ViT-S/14 at 224×224, on random weights and images.

use std::iter::repeat_with;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use super::check::noise_images;
use super::{Backend, Precision, Size, Work};
use crate::training::{OptimiserKind, Recipe, Trainer};
use crate::{Classifier, Preprocessing, Weights, prefetch};

const CLASSES: usize = 8;
const TRAINED_BLOCKS: usize = 4;
const TIMED_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub precision: Precision,
    pub work: &'static str,
    pub batch: usize,
    pub frames_per_second: f64,
}

impl Backend {
    pub fn rates(&self, work: Work) -> Result<Vec<Rate>> {
        let (weights, size) = (Weights::random(18, CLASSES, 1)?, Size::Full.preprocessing());
        let recipe =
            Recipe { precision: work.precision(), learning_rate: 1e-3, ..Recipe::plain(u64::MAX, 1) };
        match work {
            Work::Inference(precision) => {
                self.inference_rates(&weights, &size, precision, ["inference", "inference with uploads"])
            }
            Work::Transformer(precision) => self.inference_rates(
                &Size::Full.transformer().random(1)?,
                &size,
                precision,
                ["ViT-S/14", "ViT-S/14 with uploads"],
            ),
            Work::Training(_) => Ok(vec![self.training_rate(&weights, &size, recipe, "training")?]),
            Work::TransformerTraining(_) => {
                let weights = Size::Full.transformer().random(1)?.with_random_head(CLASSES, 1)?;
                let recipe =
                    Recipe { optimiser: OptimiserKind::AdamW, last_stages: Some(TRAINED_BLOCKS), ..recipe };
                Ok(vec![self.training_rate(&weights, &size, recipe, "ViT-S/14 training, 4 blocks")?])
            }
        }
    }

    fn inference_rates(
        &self,
        weights: &Weights,
        size: &Preprocessing,
        precision: Precision,
        [alone, with_uploads]: [&'static str; 2],
    ) -> Result<Vec<Rate>> {
        let images = noise_images(self.inference_batch(size), size);
        let upload = || self.upload(images.clone(), size);
        let mut classifier = Classifier::new(weights, size, self, precision)?;
        let resident = upload()?;
        let mut rates = vec![time(precision, alone, images.len(), || classifier.run_uploaded(&resident))?];
        if !self.device().is_cpu() {
            rates.push(thread::scope(|scope| {
                let batches = prefetch(scope, repeat_with(upload));
                time(precision, with_uploads, images.len(), || classifier.run_uploaded(&batches.recv()??))
            })?);
        }
        Ok(rates)
    }

    /// Whole steps, as `train` takes them: the next batch is augmented and uploaded meanwhile.
    fn training_rate(
        &self,
        weights: &Weights,
        size: &Preprocessing,
        recipe: Recipe,
        work: &'static str,
    ) -> Result<Rate> {
        let images = noise_images(Size::Full.training_batch(self), size);
        let labels: Vec<u32> = (0..images.len()).map(|image| (image % CLASSES) as u32).collect();

        let mut trainer = Trainer::new(weights, size, &recipe, self)?;
        let mut loader = trainer.loader();
        thread::scope(|scope| {
            let batches = prefetch(scope, repeat_with(|| loader.load(images.clone(), labels.clone())));
            time(recipe.precision, work, images.len(), || trainer.step(batches.recv()??, None))
        })
    }
}

/// Each `pass` must wait for the device. The first is not timed, because it compiles and plans.
fn time<T>(
    precision: Precision,
    work: &'static str,
    batch: usize,
    mut pass: impl FnMut() -> Result<T>,
) -> Result<Rate> {
    pass().with_context(|| format!("cannot time {precision} {work}"))?;
    let (start, mut frames) = (Instant::now(), 0);
    while start.elapsed() < TIMED_FOR {
        pass()?;
        frames += batch;
    }
    Ok(Rate { precision, work, batch, frames_per_second: frames as f64 / start.elapsed().as_secs_f64() })
}
