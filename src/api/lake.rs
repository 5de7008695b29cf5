//! The stages, on a lake.

use std::path::Path;

use anyhow::Context;
use endolake_frames::kind;
use endolake_ingest::{DatasetSettings, ingest};
use endolake_lake::check_name;
use endolake_metrics::compare::{Gate, Outcome};
use endolake_metrics::sql::QueryResult;
use endolake_metrics::{Engine, Settings, Summary, TABLES};
use serde_json::{Value, json};

use super::{Metrics, Result, call, location, parse, take_selection};
use crate::compare::{NamedPair, comparison_json};
use crate::dataset::Dataset;
use crate::evaluate::ModelPredictions;
use crate::formats::{Format, write_batches};
use crate::infer::{Compute, Scorer};
use crate::model::{Fit, ModelReference, ModelSource};
use crate::pipeline::Pipeline;
use crate::query::QueryOptions;
use crate::report::{Report, mark_outdated};
use crate::{audit, fit, infer, leakage, pipeline, query, train, verdicts};

/// A lake, with a method for each stage. Settings are JSON objects with the keys of a pipeline file. Each call blocks
/// until it is done, reuses what the lake already has, and reports progress and warnings through `tracing`.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("predictions.csv");
/// std::fs::write(&file, "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.9\nv,3,1,0.4\nv,4,1,0.8\n")?;
///
/// let lake = endolake::Lake::create(folder.path().join("lake"))?;
/// endolake::Evaluation::new(&file).store(&lake, "v1")?;
/// let lesions = lake.sql("SELECT alerts FROM recut($name, 0.3, 1) WHERE is_lesion", &[("name", "v1")])?;
/// assert_eq!(lesions[0]["alerts"], 3);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Lake {
    pub(super) store: endolake_lake::Lake,
    compute: Compute,
}

impl Lake {
    /// Opens the lake at a folder or an `s3://` prefix, and starts one there if need be.
    pub fn create(place: impl AsRef<Path>) -> Result<Self> {
        let place = place.as_ref();
        call(|| {
            let place = place.to_str().context("a lake's path must be UTF-8")?;
            Ok(Self { store: endolake_lake::Lake::create(place, &TABLES)?, compute: Compute::default() })
        })
    }

    /// Chooses where networks run, with the keys of `[compute]`.
    pub fn with_compute(self, settings: Value) -> Result<Self> {
        call(|| {
            let compute: Compute = parse(settings)?;
            compute.check()?;
            Ok(Self { compute, ..self })
        })
    }

    /// Stores a dataset from the keys of `[datasets.NAME]`, and returns its counts and warnings.
    pub fn ingest(&self, name: &str, settings: Value) -> Result<Value> {
        call(|| {
            let settings: DatasetSettings = parse(settings)?;
            settings.check()?;
            Ok(ingest(&self.store, name, &settings)?.artifact.details)
        })
    }

    /// Returns what `endolake audit` prints as JSON.
    pub fn audit(&self, dataset: &str) -> Result<Value> {
        call(|| audit::of_stored(&self.store, dataset).map(|(summary, findings)| summary.to_json(&findings)))
    }

    /// Stores a model from the keys of `[models.NAME]` that describe it, and those of its `train` table.
    pub fn train(&self, name: &str, dataset: &str, model: Value, settings: Value) -> Result<()> {
        call(|| {
            train::train_named(&self.store, name, dataset, &parse(model)?, &parse(settings)?, &self.compute)
                .map(drop)
        })
    }

    /// Fits a model with the keys of a `fit` table, and returns its row of `fits`.
    pub fn fit(&self, model: &str, dataset: &str, settings: Value) -> Result<Value> {
        call(|| {
            Ok(fit::fit_named(&self.store, dataset, &reference(model), &parse(settings)?, &self.compute)?
                .details
                .to_json())
        })
    }

    /// Stores a model's features and predictions for a dataset, and returns the counts of frames.
    pub fn infer(&self, model: &str, dataset: &str) -> Result<Value> {
        call(|| {
            Ok(json!(infer::infer_named(&self.store, dataset, &reference(model), None, None, &self.compute)?))
        })
    }

    /// Stores an evaluation of a model on a split of a dataset, and infers first if need be. No split means `test`
    /// where there is one, and `all` means every frame.
    pub fn evaluate(
        &self,
        name: &str,
        model: &str,
        dataset: &str,
        split: Option<&str>,
        settings: Value,
    ) -> Result<Metrics> {
        let Self { store: lake, compute } = self;
        call(|| {
            check_name(name)?;
            let mut settings = parse(settings)?;
            let mut selection = take_selection(&mut settings)?;
            selection.split = split.map(str::to_owned).or(selection.split);
            let settings: Settings = parse(settings.into())?;
            settings.check()?;
            let data = leakage::check(lake, Dataset::resolve(lake, dataset)?)?;
            let (model_name, model) = reference(model).resolve(lake)?;
            let fit = Fit::of_model(lake, &model_name, &model)?;
            let predictions =
                infer::predict(lake, &data.dataset, &Scorer::new(&model, fit.as_ref()), compute)?
                    .built
                    .artifact;
            let predictions = ModelPredictions {
                data: &data,
                model: &model,
                fit: fit.as_ref(),
                predictions: &predictions,
                selection: &selection,
                compute,
            };
            let evaluation = predictions.evaluate(lake, &settings, &Engine::Local)?.artifact;
            lake.set_name(name, &evaluation)?;
            Ok(Metrics::new(Summary::read(lake, &evaluation)?, settings))
        })
    }

    /// Returns what `endolake compare` prints as JSON, with the `verdict` of the gates, which it stores.
    pub fn compare(&self, baseline: &str, candidate: &str, gates: &[&str]) -> Result<Value> {
        call(|| {
            let gates = &gates.iter().map(|gate| gate.parse()).collect::<anyhow::Result<Vec<Gate>>>()?;
            let compared = NamedPair::new(baseline, candidate, gates).compare(&self.store)?;
            compared.record().store(&self.store)?;
            Ok(comparison_json(&compared.comparison, &compared.verdict))
        })
    }

    /// Writes an evaluation and its latest verdict as one HTML file.
    pub fn report(&self, name: &str, file: impl AsRef<Path>) -> Result<()> {
        let file = location(file.as_ref());
        call(|| {
            mark_outdated(&file);
            let evaluation = &self.store.resolve(kind::EVALUATION, name)?;
            let verdict = &verdicts::on_stored(&self.store, name, evaluation, &[], &[])?;
            Report { name, evaluation, verdict, comparison: None, history: &[] }.write(&self.store, &file)
        })
    }

    /// The rows of a query, as objects. Each of `parameters` gives a `$name` its value.
    pub fn sql(&self, query: &str, parameters: &[(&str, &str)]) -> Result<Vec<Value>> {
        call(|| {
            let parameters =
                parameters.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            let options =
                QueryOptions { parameters, cluster: self.compute.cluster.clone(), tables: Vec::new() };
            let QueryResult { schema, batches } = query::catalog(&self.store, &options)?.query(query)?;
            let mut json = Vec::new();
            write_batches(&mut json, Format::Json, &schema, batches)?;
            Ok(serde_json::from_slice(&json)?)
        })
    }

    /// Runs a pipeline file, OOD benchmarks included, with its own `[compute]`. Returns whether its verdict is
    /// `pass`, which takes at least one gate.
    pub fn run(&self, file: impl AsRef<Path>) -> Result<bool> {
        let file = location(file.as_ref());
        call(|| Ok(pipeline::run(&self.store, Pipeline::load(&file, &[])?)?.outcome() == Outcome::Pass))
    }
}

fn reference(model: &str) -> ModelReference {
    ModelReference { model: model.to_owned(), name: None, source: ModelSource::default() }
}
