//! Streams images through the network for the detectors that need inner layers or input gradients.

use anyhow::{Context, Result};
use candle_core::{Tensor, Var};
use endolake_image::Rgb;
use endolake_nn::{Backend, Preprocessing, STAGES, Staged, Weights, load_staged};

use crate::Matrix;
use crate::linalg::{make_unit, widened};

pub(crate) const LAST_STAGE: usize = STAGES - 1;

/// A gradient holds every activation of its batch, so larger batches are split.
const MAX_BATCH_PIXELS: usize = 16 * 224 * 224;

/// Hands every image of a set, in order and at the network's size, to its argument in batches.
/// It may be called more than once.
pub type Batches<'a> = &'a dyn Fn(&mut dyn FnMut(&[Rgb]) -> Result<()>) -> Result<()>;

/// A frozen network in evaluation mode.
pub struct GradientNetwork {
    stages: Box<dyn Staged>,
    preprocessing: Preprocessing,
}

impl GradientNetwork {
    pub fn new(weights: &Weights, preprocessing: &Preprocessing, backend: &Backend) -> Result<Self> {
        preprocessing.check()?;
        Ok(Self { stages: load_staged(weights, backend)?, preprocessing: preprocessing.clone() })
    }

    fn pooled_after(&self, stage: usize, input: &Tensor) -> Result<Tensor> {
        let run = |x, stage| self.stages.run_stage(stage, &x);
        self.stages.pool(&(0..=stage).try_fold(input.clone(), run)?)
    }
}

/// A set of images and the network to run them through.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub network: &'a GradientNetwork,
    pub batches: Batches<'a>,
}

impl Images<'_> {
    fn for_each(&self, visit: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let network = self.network;
        let Preprocessing { width, height, .. } = network.preprocessing;
        (self.batches)(&mut |images| {
            for images in images.chunks(MAX_BATCH_PIXELS.div_ceil(width * height)) {
                let input = network.stages.input(images, &network.preprocessing)?;
                visit(&Batch { network, input })?;
            }
            Ok(())
        })
    }

    /// Joins the `lists` of scores that `score` gives for each batch.
    pub(crate) fn score(
        &self,
        lists: usize,
        score: &mut dyn FnMut(&Batch) -> Result<Vec<Vec<f64>>>,
    ) -> Result<Vec<Vec<f64>>> {
        let mut joined = vec![Vec::new(); lists];
        self.for_each(&mut |batch| {
            for (all, part) in joined.iter_mut().zip(score(batch)?) {
                all.extend(part);
            }
            Ok(())
        })?;
        Ok(joined)
    }

    /// The outputs of the first `stages`, averaged over space.
    pub(crate) fn pooled(&self, stages: usize) -> Result<Vec<Matrix>> {
        let mut joined = vec![(Vec::new(), 1); stages];
        self.for_each(&mut |batch| {
            for ((values, width), part) in joined.iter_mut().zip(batch.pooled(stages)?) {
                values.extend_from_slice(part.values());
                *width = part.width();
            }
            Ok(())
        })?;
        let matrix = |(values, width)| Matrix::computed(values, width);
        Ok(joined.into_iter().map(matrix).collect())
    }
}

pub(crate) struct Batch<'a> {
    network: &'a GradientNetwork,
    input: Tensor,
}

impl Batch<'_> {
    pub fn pooled(&self, stages: usize) -> Result<Vec<Matrix>> {
        let network = &self.network.stages;
        let (mut x, mut pooled) = (self.input.clone(), Vec::new());
        for stage in 0..stages {
            x = network.run_stage(stage, &x)?;
            pooled.push(to_matrix(&network.pool(&x)?)?);
        }
        Ok(pooled)
    }

    /// Runs up to `stage`, keeping what a gradient needs.
    pub fn probe(&self, stage: usize) -> Result<Probe<'_>> {
        let input = Var::from_tensor(&self.input)?;
        let output = self.network.pooled_after(stage, &input)?;
        Ok(Probe {
            batch: self,
            stage,
            pooled: to_matrix(&output)?,
            sigma: self.network.preprocessing.std,
            input,
            output,
        })
    }
}

pub(crate) struct Probe<'a> {
    pub pooled: Matrix,
    /// What a nudge is divided by in each channel, so that its size is in pixel values of 0 to 1.
    pub sigma: [f32; 3],
    batch: &'a Batch<'a>,
    stage: usize,
    input: Var,
    output: Tensor,
}

impl Probe<'_> {
    /// The sign of the input gradient that moves each image's pooled output along `direction` of it.
    pub fn nudge(&self, direction: &dyn Fn(&[f64]) -> Vec<f64>) -> Result<Nudge<'_>> {
        let mut seeds = Vec::new();
        for row in self.pooled.rows() {
            let mut seed = direction(&widened(row));
            make_unit(&mut seed);
            seeds.extend(seed.iter().map(|&value| value as f32));
        }
        let device = self.output.device();
        let seeds = Tensor::from_vec(seeds, self.output.shape(), device)?;
        let gradients = (&self.output * seeds)?.sum_all()?.backward()?;
        let gradient = (gradients.get(&self.input)).context("the input has no gradient")?;
        let sigma = Tensor::new(&self.sigma, device)?;
        Ok(Nudge { probe: self, step: gradient.detach().sign()?.broadcast_div(&sigma)? })
    }
}

pub(crate) struct Nudge<'a> {
    probe: &'a Probe<'a>,
    step: Tensor,
}

impl Nudge<'_> {
    /// The pooled output of the images after a step of `epsilon`.
    pub fn pooled(&self, epsilon: f64) -> Result<Matrix> {
        let Probe { batch, stage, .. } = self.probe;
        if epsilon == 0.0 {
            return Ok(self.probe.pooled.clone());
        }
        let nudged = (&batch.input + (&self.step * epsilon)?)?;
        to_matrix(&batch.network.pooled_after(*stage, &nudged)?)
    }
}

fn to_matrix(rows: &Tensor) -> Result<Matrix> {
    Matrix::new(rows.flatten_all()?.to_vec1()?, rows.dim(1)?).context("in the network's output")
}
