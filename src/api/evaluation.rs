//! Evaluations of predictions files.

use std::path::Path;

use endolake_ingest::PredictionInput;
use endolake_io::Location;
use endolake_lake::check_name;
use endolake_metrics::{Engine, Selection, Settings};
use serde_json::{Map, Value};

use super::metrics::Metrics;
use super::{Lake, Result, call, location, parse, take_keys, take_selection};
use crate::evaluate::{Destination, FilePredictions};
use crate::fit::{FileFit, Validation};
use crate::model::Fit;

/// An evaluation of a predictions file, as `endolake eval` makes it.
#[derive(Clone, Debug)]
pub struct Evaluation {
    predictions: Location,
    labels: Vec<Location>,
    settings: Map<String, Value>,
    fit: Option<(Lake, String)>,
}

impl Evaluation {
    /// `predictions` is CSV, xlsx, Parquet, JSON or NumPy, by path, `s3://` or `https://`.
    pub fn new(predictions: impl AsRef<Path>) -> Self {
        let predictions = location(predictions.as_ref());
        Self { predictions, labels: Vec::new(), settings: Map::new(), fit: None }
    }

    /// Adds a table of labels, for predictions that have none.
    pub fn labels(mut self, labels: impl AsRef<Path>) -> Self {
        self.labels.push(location(labels.as_ref()));
        self
    }

    /// Sets a key of `[evaluations.NAME]`, such as `threshold`, `min_segment`, `normal` or `classes`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.to_owned(), value.into());
        self
    }

    /// Applies what [`Self::fit`] stored under `name`, which must have been learnt on other videos.
    pub fn with_fit(self, lake: &Lake, name: &str) -> Self {
        Self { fit: Some((lake.clone(), name.to_owned())), ..self }
    }

    /// Takes these predictions for validation videos, and learns from them with the keys of a `fit` table, such as
    /// `json!({"smooth": true})`. It stores the fit under `name`, and returns its row of `fits`.
    pub fn fit(&self, lake: &Lake, name: &str, goals: Value) -> Result<Value> {
        call(|| {
            check_name(name)?;
            let (input, selection, settings) = self.divide()?;
            let artifact =
                Validation::read(&input, &selection, &settings, &parse(goals)?)?.fit(&lake.store)?.artifact;
            lake.store.set_name(name, &artifact)?;
            Ok(Fit::open(artifact)?.details.to_json())
        })
    }

    /// Reads the files and measures. It blocks until it is done, and stores nothing.
    pub fn run(&self) -> Result<Metrics> {
        call(|| self.evaluate(Destination::Nowhere, None))
    }

    /// Like [`Self::run`], and stores the evaluation in the lake under `name`, as `endolake eval --name` does.
    pub fn store(&self, lake: &Lake, name: &str) -> Result<Metrics> {
        call(|| {
            check_name(name)?;
            let destination = Destination::Lake { location: lake.store.root(), allow_unlabelled: true };
            self.evaluate(destination, Some(name))
        })
    }

    fn evaluate(&self, destination: Destination, name: Option<&str>) -> anyhow::Result<Metrics> {
        let (input, selection, settings) = self.divide()?;
        let fit = self.fit.as_ref().map(|(lake, name)| FileFit::resolve(&lake.store, name)).transpose()?;
        let pictures = Default::default();
        let evaluated =
            FilePredictions::read(&input, &pictures, &selection, &settings, fit.as_ref(), &Engine::Local)?
                .evaluate(destination)?;
        evaluated
            .stored
            .iter()
            .zip(name)
            .try_for_each(|((lake, artifact), name)| lake.set_name(name, artifact))?;
        Ok(Metrics::new(evaluated.summary, settings))
    }

    /// The keys that say how to read the files, those that choose among their frames, and the others.
    fn divide(&self) -> anyhow::Result<(PredictionInput, Selection, Settings)> {
        let mut settings = self.settings.clone();
        let mut input: PredictionInput = parse(take_keys(&mut settings, &PredictionInput::KEYS))?;
        input.files.insert(0, self.predictions.clone());
        input.labels.extend(self.labels.iter().cloned());
        Ok((input, take_selection(&mut settings)?, parse(settings.into())?))
    }
}
