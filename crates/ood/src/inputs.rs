//! What detectors are given: a model's heads, and its outputs for a set of samples.

use anyhow::{Context, Result, ensure};
use endolake_nn::Weights;
use endolake_nn::training::{CONFIDENCE_HEAD, Readout};

use crate::linalg::{dot, map_projected_in_f32, widened};
use crate::{Images, Matrix};

/// A linear layer: one row of weights and one bias an output.
#[derive(Clone, Debug)]
pub struct Head {
    pub(crate) weight: Matrix<f64>,
    pub(crate) bias: Vec<f64>,
}

impl Head {
    pub fn new(weight: &Matrix, bias: Option<&[f32]>) -> Result<Self> {
        let bias = bias.map_or_else(|| vec![0.0; weight.len()], widened);
        ensure!(
            !weight.is_empty() && bias.len() == weight.len(),
            "the head has {} rows of weights and {} biases",
            weight.len(),
            bias.len()
        );
        ensure!(bias.iter().all(|value| value.is_finite()), "the head's bias holds NaN or infinity");
        let weight = Matrix::computed(widened(weight.values()), weight.width());
        Ok(Self { weight, bias })
    }

    /// Reads `fc.weight` and, if it is there, `fc.bias`.
    pub fn from_safetensors(bytes: &[u8]) -> Result<Self> {
        let file = candle_core::safetensors::SliceSafetensors::new(bytes)
            .context("the head is not a safetensors file")?;
        let load = |name| file.load(name, &candle_core::Device::Cpu);
        let weight = load("fc.weight").context("the head has no readable tensor `fc.weight`")?;
        let bias = file.get("fc.bias").is_ok().then(|| load("fc.bias"));
        Self::from_tensors(&weight, bias.transpose()?.as_ref())
    }

    fn from_tensors(weight: &candle_core::Tensor, bias: Option<&candle_core::Tensor>) -> Result<Self> {
        let values = |tensor: &candle_core::Tensor| -> candle_core::Result<Vec<f32>> {
            (tensor.to_dtype(candle_core::DType::F32)?.flatten_all()?).to_vec1()
        };
        let (_, width) = (weight.dims2()).context("the head's weight is not a matrix")?;
        let weight = Matrix::new(values(weight)?, width).context("in the head's weight")?;
        Self::new(&weight, bias.map(values).transpose()?.as_deref())
    }

    pub fn classes(&self) -> usize {
        self.bias.len()
    }

    pub fn width(&self) -> usize {
        self.weight.width()
    }

    pub fn logits(&self, features: &Matrix) -> Result<Matrix> {
        ensure!(
            features.width() == self.width(),
            "the features have width {} but the head takes width {}",
            features.width(),
            self.width()
        );
        let keep = |found: &[f32], logits: &mut [f32]| logits.copy_from_slice(found);
        let logits = map_projected_in_f32(features, &self.weight, &self.bias, self.classes(), keep)?;
        Matrix::new(logits, self.classes())
    }

    pub(crate) fn apply(&self, features: &[f64]) -> Vec<f64> {
        let rows = self.weight.rows().zip(&self.bias);
        rows.map(|(row, bias)| dot(row, features) + bias).collect()
    }
}

/// The parts of a model that sit on top of its features.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub head: Option<Head>,
    /// The second head of a model trained with ConfBranch.
    pub confidence: Option<Head>,
    /// Whether `head` holds the class directions of a model trained with G-ODIN.
    pub is_cosine: bool,
}

impl Model {
    pub fn from_weights(weights: &Weights) -> Result<Self> {
        let head = |name: &str| {
            let bias = weights.get(&format!("{name}.bias"));
            (weights.get(&format!("{name}.weight")))
                .map(|weight| Head::from_tensors(weight, bias))
                .transpose()
        };
        Ok(Self {
            head: head("fc")?,
            confidence: head(CONFIDENCE_HEAD)?,
            is_cosine: Readout::is_cosine(weights),
        })
    }
}

/// One set of samples, in whichever forms are at hand. All forms list them in the same order.
#[derive(Clone, Copy, Default)]
pub struct Samples<'a> {
    pub features: Option<&'a Matrix>,
    pub logits: Option<&'a Matrix>,
    pub images: Option<Images<'a>>,
}

impl<'a> Samples<'a> {
    pub fn new(features: &'a Matrix, logits: &'a Matrix) -> Self {
        Self { logits: Some(logits), ..Self::of_features(features) }
    }

    pub fn of_features(features: &'a Matrix) -> Self {
        Self { features: Some(features), ..Self::default() }
    }

    pub(crate) fn features(&self) -> Result<&'a Matrix> {
        self.features.context("there are no features")
    }

    pub(crate) fn logits(&self) -> Result<&'a Matrix> {
        self.logits.context("there are no logits")
    }

    pub(crate) fn images(&self) -> Result<Images<'a>> {
        self.images.context("there are no images")
    }

    /// How many samples there are; unknown when there are only streamed images.
    pub(crate) fn count(&self) -> Option<usize> {
        self.features.or(self.logits).map(Matrix::len)
    }

    pub(crate) fn check(&self, width: Option<usize>, classes: Option<usize>) -> Result<()> {
        for (name, matrix, expected) in [("features", self.features, width), ("logits", self.logits, classes)]
        {
            let Some(matrix) = matrix else { continue };
            let expected = expected.unwrap_or(matrix.width());
            ensure!(
                matrix.width() == expected,
                "the {name} have width {}, but the model's have width {expected}",
                matrix.width()
            );
            ensure!(
                Some(matrix.len()) == self.count(),
                "the features and the logits differ in their number of rows"
            );
        }
        Ok(())
    }
}
