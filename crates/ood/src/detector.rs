//! A fitted detector: scoring, saving and loading.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::parameters::{Shape, Values};
use crate::state::State;
use crate::{Kind, Samples};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Detector {
    pub(crate) kind: Kind,
    pub(crate) state: State,
    pub(crate) width: Option<usize>,
    pub(crate) classes: Option<usize>,
    pub(crate) tuned: Vec<String>,
    pub(crate) threshold: Option<f64>,
}

/// The two files of a stored detector.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedDetector {
    pub json: Vec<u8>,
    pub safetensors: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    detector: String,
    feature_width: Option<usize>,
    classes: Option<usize>,
    settings: BTreeMap<String, Value>,
    tuned: Vec<String>,
    threshold: Option<f64>,
    warnings: Vec<String>,
}

impl Detector {
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The settings in force, whether fixed, tuned or default.
    pub fn settings(&self) -> &BTreeMap<String, Value> {
        &self.state.settings.0
    }

    /// The names of the settings that validation data chose.
    pub fn tuned(&self) -> &[String] {
        &self.tuned
    }

    /// A sample is rejected when its score is above this, which accepts 95% of ID validation.
    /// There is none without validation samples.
    pub fn threshold(&self) -> Option<f64> {
        self.threshold
    }

    /// What fitting had to work around.
    pub fn warnings(&self) -> &[String] {
        &self.state.warnings
    }

    /// One score a sample, higher for more OOD, and independent of the other samples.
    pub fn score(&self, samples: Samples) -> Result<Vec<f64>> {
        let scored = || {
            samples.check(self.width, self.classes)?;
            let scores = self.kind.method().score(&self.state, samples)?;
            check_scores(&scores, samples)?;
            anyhow::Ok(scores)
        };
        scored().with_context(|| format!("cannot score with {}", self.kind))
    }

    pub fn save(&self) -> Result<SavedDetector> {
        let description = Description {
            format_version: FORMAT_VERSION,
            detector: self.kind.name(),
            feature_width: self.width,
            classes: self.classes,
            settings: self.settings().clone(),
            tuned: self.tuned.clone(),
            threshold: self.threshold,
            warnings: self.state.warnings.clone(),
        };
        Ok(SavedDetector {
            json: serde_json::to_vec_pretty(&description)?,
            safetensors: self.state.to_safetensors()?,
        })
    }

    pub fn load(json: &[u8], safetensors: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "the detector's description is damaged";
        let description: Value = serde_json::from_slice(json).context(DAMAGED)?;
        let version = description["format_version"].as_u64().context(DAMAGED)?;
        ensure!(
            version <= FORMAT_VERSION.into(),
            "the detector has format version {version}; upgrade endolake to read it"
        );
        let description: Description = serde_json::from_value(description).context(DAMAGED)?;
        let kind: Kind = description.detector.parse()?;
        for parameter in kind.method().parameters(Shape::TYPICAL) {
            if let Some(value) = description.settings.get(parameter.name) {
                (parameter.domain.parse(value.to_string().trim_matches('"')))
                    .with_context(|| format!("{DAMAGED}: `{}` is {value}", parameter.name))?;
            }
        }
        let mut state = State::new(Values(description.settings));
        state.warnings = description.warnings;
        (state.read_safetensors(safetensors)).context("the detector's arrays are damaged")?;
        Ok(Self {
            kind,
            state,
            width: description.feature_width,
            classes: description.classes,
            tuned: description.tuned,
            threshold: description.threshold,
        })
    }
}

pub(crate) fn check_scores(scores: &[f64], samples: Samples) -> Result<()> {
    let expected = samples.count().unwrap_or(scores.len());
    ensure!(scores.len() == expected, "{} images came for {expected} rows of features", scores.len());
    if let Some(row) = scores.iter().position(|score| !score.is_finite()) {
        bail!("the score of row {} is {}: its values or the settings are too extreme", row + 1, scores[row]);
    }
    Ok(())
}
