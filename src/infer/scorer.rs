//! Turns stored features into the `predictions` table.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, BooleanArray, Float32Array, Float64Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use endolake_frames::classes::{sigmoid, softmax};
use endolake_frames::{Descriptor, kind};
use endolake_io::hash::sha256;
use endolake_io::progress::Progress;
use endolake_lake::{Artifact, Lake, Recipe};
use endolake_ood::{Detector, Matrix, Samples};
use rayon::prelude::*;

use super::features::feature_values;
use super::{Compute, LOGIC, tasks};
use crate::model::{Fit, Model};

/// A model's head, with what has been fitted for it.
pub struct Scorer<'a> {
    pub model: &'a Model,
    temperature: Option<f64>,
    /// Holds the OOD detector.
    fit: Option<&'a Fit>,
    /// Read when a unit first needs scoring.
    detector: OnceLock<Option<Detector>>,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &'a Model, fit: Option<&'a Fit>) -> Self {
        Self { fit, ..Self::calibrated(model, fit.and_then(|fit| fit.details.temperature)) }
    }

    /// Gives probabilities at this temperature, and no OOD scores.
    pub fn calibrated(model: &'a Model, temperature: Option<f64>) -> Self {
        Self { model, temperature, fit: None, detector: OnceLock::new() }
    }

    /// What the scores depend on, apart from the features. The lesion threshold is no part of it.
    pub fn recipe(&self) -> Recipe {
        let mut recipe = Recipe::new(kind::SCORES, LOGIC).input("model", &self.model.artifact.id);
        if let Some(temperature) = self.temperature {
            recipe = recipe.input("temperature", temperature.to_string());
        }
        if let Some(checksums) = self.fit.and_then(Fit::detector_checksums) {
            recipe = recipe.input("detector", sha256(checksums));
        }
        recipe
    }

    /// The scores of each unit, from its features. A model with no head has none.
    pub(super) fn score_units(
        &self,
        lake: &Lake,
        units: &[Artifact],
        compute: &Compute,
    ) -> Result<Vec<Artifact>> {
        if self.model.card.usage.classes.is_empty() {
            return Ok(Vec::new());
        }
        let recipe = self.recipe();
        let find = |unit: &Artifact| lake.find(&recipe.clone().input("features", &unit.id));
        let find_all = || lake.in_parallel(|| units.par_iter().map(find).collect::<Result<Vec<_>>>());
        let mut stored = find_all()?;
        let pending: Vec<_> =
            units.iter().zip(&stored).filter(|(_, stored)| stored.is_none()).map(|(unit, _)| unit).collect();
        let progress = Progress::new("scoring", pending.len() as u64, "videos");
        if let Some(address) = compute.cluster.as_ref().filter(|_| !pending.is_empty()) {
            tasks::score(lake, address, self.model, self.temperature, self.fit, &pending, &progress)?;
            stored = find_all()?;
        }
        if stored.iter().any(Option::is_none) {
            lake.ensure_writable()?;
            // Read here, so that the threads below do not each read them.
            self.model.readout(lake)?;
            self.detector(lake)?;
        }
        let scores = |(unit, stored): (&Artifact, Option<Artifact>)| {
            stored.map_or_else(|| self.score_unit(lake, unit).inspect(|_| progress.advance(1)), Ok)
        };
        lake.in_parallel(|| units.par_iter().zip(stored).map(scores).collect())
    }

    pub(super) fn score_unit(&self, lake: &Lake, features: &Artifact) -> Result<Artifact> {
        let built = lake.build(self.recipe().input("features", &features.id), |draft| {
            let mut table = draft.table("predictions")?;
            for batch in lake.read_batches(features, "features", &[]) {
                table.write(&self.score(lake, &batch?)?)?;
            }
            table.finish()
        })?;
        Ok(built.artifact)
    }

    fn detector(&self, lake: &Lake) -> Result<Option<&Detector>> {
        if let Some(detector) = self.detector.get() {
            return Ok(detector.as_ref());
        }
        let detector = self.fit.map(|fit| fit.detector(lake)).transpose()?.flatten();
        Ok(self.detector.get_or_init(|| detector).as_ref())
    }

    /// A batch of `predictions` from one of `features`.
    pub fn score(&self, lake: &Lake, features: &RecordBatch) -> Result<RecordBatch> {
        let (classes, head) = (self.model.card.usage.classes.len(), self.model.readout(lake)?);
        let logits = Matrix::new(head.logits(feature_values(features))?, classes)?;
        let temperature = self.temperature.unwrap_or(1.0);
        let exact: Vec<f64> = logits.values().iter().map(|&logit| f64::from(logit) / temperature).collect();
        let probabilities = match self.model.card.usage.multi_label {
            true => Float64Array::from_iter_values(exact.iter().copied().map(sigmoid)),
            false => Float64Array::from_iter_values(exact.chunks(classes).flat_map(softmax)),
        };
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("probabilities", lists(Arc::new(probabilities), classes)),
            ("logits", lists(Arc::new(Float32Array::from(logits.values().to_vec())), classes)),
        ];
        columns.extend(["frame_key", "video_id", "frame_number"].map(|name| (name, features[name].clone())));
        let of_quality = Descriptor::OF_QUALITY.map(Descriptor::name).into_iter();
        columns.extend(of_quality.filter_map(|name| Some((name, features.column_by_name(name)?.clone()))));
        if let Some(odds) = self.model.card.usage.lesion_odds() {
            let odds = Float64Array::from_iter_values(exact.chunks(classes).map(|row| odds.of(row)));
            columns.push(("p_lesion", Arc::new(Float64Array::from_unary(&odds, sigmoid))));
            columns.push(("lesion_logit", Arc::new(odds)));
        }
        if let Some(detector) = self.detector(lake)? {
            let features =
                Matrix::new(head.last_inputs(feature_values(features))?.into_owned(), head.last_width())?;
            let scores = Float64Array::from(detector.score(Samples::new(&features, &logits))?);
            let threshold = detector.threshold().context("the stored detector has no threshold")?;
            columns.push(("is_ood", Arc::new(BooleanArray::from_unary(&scores, |score| score > threshold))));
            columns.push(("ood_score", Arc::new(scores)));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

fn lists(values: ArrayRef, length: usize) -> ArrayRef {
    let offsets = OffsetBuffer::from_repeated_length(length, values.len() / length);
    Arc::new(ListArray::new(
        Arc::new(Field::new_list_field(values.data_type().clone(), true)),
        offsets,
        values,
        None,
    ))
}
