//! Evaluations of predictions files.

use std::path::Path;

use endolake_ingest::PredictionInput;
use endolake_io::Location;
use endolake_lake::check_name;
use endolake_metrics::compare::Gate;
use endolake_metrics::{Engine, Settings, Summary};
use serde_json::{Map, Value, json};

use super::{Lake, Result, call, location, parse};
use crate::evaluate::{Destination, Evaluated, FilePredictions};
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

/// What an [`Evaluation`] found.
#[derive(Clone, Debug)]
pub struct Metrics(pub(super) Summary);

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
            let (input, settings) = self.divide()?;
            let artifact = Validation::read(&input, &settings, &parse(goals)?)?.fit(&lake.store)?.artifact;
            lake.store.set_name(name, &artifact)?;
            Ok(json!(Fit::open(artifact)?.details))
        })
    }

    /// Reads the files and measures. It blocks until it is done, and stores nothing.
    pub fn run(&self) -> Result<Metrics> {
        call(|| Ok(Metrics(self.evaluate(Destination::Nowhere)?.summary)))
    }

    /// Like [`Self::run`], and stores the evaluation in the lake under `name`, as `endolake eval --name` does.
    pub fn store(&self, lake: &Lake, name: &str) -> Result<Metrics> {
        call(|| {
            check_name(name)?;
            let destination = Destination::Lake { location: lake.store.root(), allow_unlabelled: true };
            let evaluated = self.evaluate(destination)?;
            evaluated.stored.iter().try_for_each(|(lake, artifact)| lake.set_name(name, artifact))?;
            Ok(Metrics(evaluated.summary))
        })
    }

    fn evaluate(&self, destination: Destination) -> anyhow::Result<Evaluated> {
        let (input, settings) = self.divide()?;
        let fit = self.fit.as_ref().map(|(lake, name)| FileFit::resolve(&lake.store, name)).transpose()?;
        FilePredictions::read(&input, &settings, fit.as_ref())?.evaluate(&Engine::Local, destination)
    }

    /// The keys that say how to read the files, and the others.
    fn divide(&self) -> anyhow::Result<(PredictionInput, Settings)> {
        let is_of_input = |(key, _): &(String, Value)| PredictionInput::KEYS.contains(&key.as_str());
        let (input, settings): (Map<_, _>, Map<_, _>) =
            self.settings.clone().into_iter().partition(is_of_input);
        let mut input: PredictionInput = parse(input.into())?;
        input.files.insert(0, self.predictions.clone());
        input.labels.extend(self.labels.iter().cloned());
        Ok((input, parse(settings.into())?))
    }
}

impl Metrics {
    /// `None` when the metric is undefined on these frames, or has another name.
    pub fn value(&self, metric: &str) -> Option<f64> {
        self.0.metric(metric)?.value
    }

    /// The ends of the 95% interval, where there is one.
    pub fn interval(&self, metric: &str) -> Option<[f64; 2]> {
        self.0.metric(metric)?.interval()
    }

    /// Whether a gate such as `recall.low>=0.9` holds. One on an undefined value does not.
    /// A gate on a group, such as `recall[site=*]>=0.8`, needs its column in the key `by`.
    pub fn passes(&self, gate: &str) -> Result<bool> {
        Ok(gate.parse::<Gate>()?.judge(&self.0, None).passed)
    }

    /// What a reader of these metrics should know about the input.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }
}
