//! Turns stored features into the `predictions` table.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Float32Array, Float64Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use endolake_nn::training::Readout;

use super::LOGIC;
use super::features::feature_values;
use crate::classes::{lesion_logit, sigmoid, softmax};
use crate::fit::Fit;
use crate::lake::{Artifact, Kind, Lake, Recipe};
use crate::model::Model;

/// A model's head, with what has been fitted for it.
pub struct Scorer<'a> {
    pub model: &'a Model,
    /// Read when a unit first needs scoring.
    head: OnceCell<Readout>,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &'a Model, _fit: Option<&'a Fit>) -> Self {
        Self { model, head: OnceCell::new() }
    }

    /// What the scores depend on, apart from the features. The lesion threshold is no part of it.
    pub fn recipe(&self) -> Recipe {
        Recipe::new(Kind::Scores, LOGIC).input("model", &self.model.artifact.id)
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

    fn head(&self, lake: &Lake) -> Result<&Readout> {
        if let Some(head) = self.head.get() {
            return Ok(head);
        }
        let head = Readout::new(&self.model.weights(lake)?)?;
        Ok(self.head.get_or_init(|| head))
    }

    fn score(&self, lake: &Lake, features: &RecordBatch) -> Result<RecordBatch> {
        let classes = self.model.card.usage.classes.len();
        let logits = self.head(lake)?.logits(feature_values(features))?;
        let exact: Vec<f64> = logits.iter().map(|&logit| logit.into()).collect();
        let probabilities = Float64Array::from_iter_values(exact.chunks(classes).flat_map(softmax));
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("probabilities", lists(Arc::new(probabilities), classes)),
            ("logits", lists(Arc::new(Float32Array::from(logits)), classes)),
        ];
        columns.extend(["frame_key", "video_id", "frame_number"].map(|name| (name, features[name].clone())));
        if let Some(is_normal) = self.model.normal_mask() {
            let odds = Float64Array::from_iter_values(
                exact.chunks(classes).map(|row| lesion_logit(row, &is_normal)),
            );
            columns.push(("p_lesion", Arc::new(Float64Array::from_unary(&odds, sigmoid))));
            columns.push(("lesion_logit", Arc::new(odds)));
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
