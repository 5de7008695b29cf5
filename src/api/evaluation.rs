//! Evaluations of predictions files.

use std::path::Path;

use endolake_ingest::PredictionInput;
use endolake_lake::check_name;
use endolake_metrics::compare::Gate;
use endolake_metrics::{Engine, Settings, Summary};
use serde_json::{Map, Value};

use super::{Lake, Result, call, location};
use crate::evaluate::{Destination, FilePredictions};

/// An evaluation of a predictions file, as `endolake eval` makes it.
#[derive(Clone, Debug)]
pub struct Evaluation {
    input: PredictionInput,
    settings: Map<String, Value>,
}

/// What an [`Evaluation`] found.
#[derive(Clone, Debug)]
pub struct Metrics(pub(super) Summary);

impl Evaluation {
    /// `predictions` is CSV, xlsx, Parquet or JSON, by path, `s3://` or `https://`.
    pub fn new(predictions: impl AsRef<Path>) -> Self {
        let input =
            PredictionInput { files: vec![location(predictions.as_ref())], ..PredictionInput::default() };
        Self { input, settings: Map::new() }
    }

    /// Adds a table of labels, for predictions that have none.
    pub fn labels(mut self, labels: impl AsRef<Path>) -> Self {
        self.input.labels.push(location(labels.as_ref()));
        self
    }

    /// Sets a key of `[evaluations.NAME]`, such as `threshold`, `min_segment` or `normal`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.to_owned(), value.into());
        self
    }

    /// Reads the files and measures. It blocks until it is done, and stores nothing.
    pub fn run(&self) -> Result<Metrics> {
        call(|| Ok(Metrics(self.read()?.evaluate(&Engine::Local, Destination::Nowhere)?.summary)))
    }

    /// Like [`Self::run`], and stores the evaluation in the lake under `name`, as `endolake eval --name` does.
    pub fn store(&self, lake: &Lake, name: &str) -> Result<Metrics> {
        call(|| {
            check_name(name)?;
            let destination = Destination::Lake { location: lake.store.root(), allow_unlabelled: true };
            let evaluated = self.read()?.evaluate(&Engine::Local, destination)?;
            evaluated.stored.iter().try_for_each(|(lake, artifact)| lake.set_name(name, artifact))?;
            Ok(Metrics(evaluated.summary))
        })
    }

    fn read(&self) -> anyhow::Result<FilePredictions<'_>> {
        let settings: Settings = serde_path_to_error::deserialize(Value::Object(self.settings.clone()))?;
        FilePredictions::read(&self.input, &settings, None)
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
