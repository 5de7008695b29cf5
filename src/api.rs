//! What a Rust program can call.

use std::error::Error;
use std::path::Path;

use serde_json::{Map, Value};

use crate::compare::Gate;
use crate::evaluate::{self, Engine, Settings, Summary};
use crate::ingest::{Location, PredictionInput, read_predictions};
use crate::{progress, runtime};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// An evaluation of a predictions file, as `endolake eval` makes it. Nothing is stored.
#[derive(Clone, Debug)]
pub struct Evaluation {
    input: PredictionInput,
    settings: Map<String, Value>,
}

/// What an [`Evaluation`] found.
#[derive(Clone, Debug)]
pub struct Metrics(Summary);

fn location(file: &Path) -> Location {
    file.to_str().map_or_else(|| Location::Local(file.to_owned()), Location::parse)
}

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

    /// Reads the files and measures. It blocks until it is done.
    pub fn run(&self) -> Result<Metrics> {
        let summary = runtime::apart(|| {
            let settings: Settings = serde_path_to_error::deserialize(Value::Object(self.settings.clone()))?;
            let scored = read_predictions(&self.input, &settings.normal)?;
            let summary = evaluate::evaluate(&scored, &settings, &Engine::Local)?.summary;
            anyhow::ensure!(!summary.metrics.is_empty(), "no frame has a label");
            Ok(summary)
        });
        Ok(Metrics(summary.map_err(|error| progress::describe(&error))?))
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
    pub fn passes(&self, gate: &str) -> Result<bool> {
        Ok(gate.parse::<Gate>()?.judge(&self.0, None).passed)
    }

    /// What a reader of these metrics should know about the input.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }
}
