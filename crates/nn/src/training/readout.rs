//! A trained model's logits and confidence, from its features.
//!
//! ConfBranch and G-ODIN keep their extra layers as extra tensors. A G-ODIN model's `fc.weight` holds its class
//! directions at unit length with no bias, so a program that knows only ResNet still predicts the right class.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use rayon::prelude::*;

use crate::Weights;
use crate::architecture::NORM_EPSILON;
use crate::weights::HIDDEN;

/// The prefix of ConfBranch's `weight` and `bias`.
pub const CONFIDENCE_HEAD: &str = "confidence";
/// Added to each length in G-ODIN's cosines.
pub const COSINE_EPSILON: f64 = 1e-4;

pub(super) const CONFIDENCE: [&str; 2] = ["confidence.weight", "confidence.bias"];
pub(super) const DIVISOR: [&str; 2] = ["divisor.linear.weight", "divisor.linear.bias"];
pub(super) const DIVISOR_NORM: [&str; 2] = ["divisor.norm.weight", "divisor.norm.bias"];
pub(super) const DIVISOR_STATISTICS: [&str; 2] = ["divisor.norm.running_mean", "divisor.norm.running_var"];

/// Keeps G-ODIN's logits finite for an image far from the training set.
const MAX_GATE: f64 = 30.0;

#[derive(Debug)]
struct Linear {
    weight: Vec<f32>,
    bias: f64,
}

impl Linear {
    fn apply(&self, features: &[f32]) -> f64 {
        dot(&self.weight, features) + self.bias
    }
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    // Several sums at once, since each addition would otherwise wait for the one before.
    let mut sums = [0.0; 8];
    let ((a_runs, a_rest), (b_runs, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut add = |a: &[f32], b: &[f32]| {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum += f64::from(a) * f64::from(b));
    };
    a_runs.iter().zip(b_runs).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    sums.iter().sum()
}

fn rows_of(weight: &[f32], bias: &[f32]) -> Vec<Linear> {
    let rows = weight.chunks(weight.len() / bias.len()).zip(bias);
    rows.map(|(row, &bias)| Linear { weight: row.to_vec(), bias: bias.into() }).collect()
}

#[derive(Debug)]
pub struct Readout {
    width: usize,
    hidden: Option<Vec<Linear>>,
    classes: Vec<Linear>,
    confidence: Option<Linear>,
    /// G-ODIN's divisor before its sigmoid, with the batch norm folded in.
    gate: Option<Linear>,
}

impl Readout {
    pub fn new(weights: &Weights) -> Result<Self> {
        let width = weights.feature_width();
        let read = |name: &str, count: usize| {
            let values: Vec<f32> =
                weights.require(name)?.flatten_all()?.to_vec1().with_context(|| format!("in `{name}`"))?;
            let usable = values.len() == count && values.iter().all(|value| value.is_finite());
            ensure!(usable, "tensor `{name}` should hold {count} finite numbers");
            Ok(values)
        };
        let scalar = |name| anyhow::Ok(f64::from(read(name, 1)?[0]));
        let linear = |[weight, bias]: [&'static str; 2]| {
            anyhow::Ok(Linear { weight: read(weight, width)?, bias: scalar(bias)? })
        };
        let gate = || {
            let Linear { weight, bias } = linear(DIVISOR)?;
            let scale = scalar(DIVISOR_NORM[0])? / (scalar(DIVISOR_STATISTICS[1])? + NORM_EPSILON).sqrt();
            anyhow::Ok(Linear {
                weight: weight.iter().map(|&value| (f64::from(value) * scale) as f32).collect(),
                bias: (bias - scalar(DIVISOR_STATISTICS[0])?) * scale + scalar(DIVISOR_NORM[1])?,
            })
        };
        ensure!(
            weights.classes() > 0,
            "the model is a backbone with no head: train one on it, with `--layers head`"
        );
        weights.check_head()?;
        let (weight, bias) = weights.head()?;
        let units = weights.head_width();
        let hidden = |_| anyhow::Ok(rows_of(&read(HIDDEN[0], units * width)?, &read(HIDDEN[1], units)?));
        Ok(Self {
            width,
            hidden: weights.get(HIDDEN[0]).map(hidden).transpose()?,
            classes: rows_of(&weight, &bias),
            confidence: weights.get(CONFIDENCE[0]).map(|_| linear(CONFIDENCE)).transpose()?,
            gate: Self::is_cosine(weights).then(gate).transpose()?,
        })
    }

    /// Whether the model was trained with G-ODIN, so that its logits are not those of its linear head.
    pub fn is_cosine(weights: &Weights) -> bool {
        weights.get(DIVISOR[0]).is_some()
    }

    /// The length of a row of [`Readout::last_inputs`].
    pub fn last_width(&self) -> usize {
        self.hidden.as_ref().map_or(self.width, Vec::len)
    }

    /// What the last linear layer takes, and so what OOD detectors call features.
    pub fn last_inputs<'a>(&self, features: &'a [f32]) -> Result<Cow<'a, [f32]>> {
        let rows = self.rows(features)?;
        let Some(hidden) = &self.hidden else { return Ok(features.into()) };
        // Unlike `max`, `clamp` keeps a NaN.
        let units = |row| hidden.iter().map(move |unit| unit.apply(row).clamp(0.0, f64::INFINITY) as f32);
        Ok(rows.flat_map_iter(units).collect::<Vec<_>>().into())
    }

    /// Row-major logits of row-major features, as the model was trained to give them.
    pub fn logits(&self, features: &[f32]) -> Result<Vec<f32>> {
        let of_row = |row: &[f32]| {
            let scale = self.gate.as_ref().map_or(1.0, |gate| {
                (1.0 + (-gate.apply(row)).min(MAX_GATE).exp()) / (dot(row, row).sqrt() + COSINE_EPSILON)
            });
            Vec::from_iter(self.classes.iter().map(|class| (class.apply(row) * scale) as f32))
        };
        Ok(self.last_inputs(features)?.par_chunks(self.last_width()).flat_map_iter(of_row).collect())
    }

    /// ConfBranch's confidence in each row, from 0 to 1. Other models have none.
    pub fn confidence(&self, features: &[f32]) -> Result<Option<Vec<f64>>> {
        let rows = self.rows(features)?;
        Ok(self
            .confidence
            .as_ref()
            .map(|head| rows.map(|row| 1.0 / (1.0 + (-head.apply(row)).exp())).collect()))
    }

    fn rows<'a>(&self, features: &'a [f32]) -> Result<rayon::slice::Chunks<'a, f32>> {
        ensure!(
            features.len().is_multiple_of(self.width),
            "{} values are not rows of {} features",
            features.len(),
            self.width
        );
        Ok(features.par_chunks(self.width))
    }
}

/// Each row over its length. The floor under the root keeps the gradient of a zero row finite.
pub(super) fn unit_rows(rows: &Tensor) -> Result<Tensor> {
    Ok(rows.broadcast_div(&((rows.sqr()?.sum_keepdim(1)? + 1e-24)?.sqrt()? + COSINE_EPSILON)?)?)
}

pub(super) fn on_host(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.detach().force_contiguous()?.to_device(&Device::Cpu)?)
}
