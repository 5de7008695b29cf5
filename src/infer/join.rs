//! Puts a dataset's labels beside a model's predictions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use endolake_frames::classes::is_among;
use endolake_frames::{ABSENT, ClassScores, DictionaryBuilder, Frame, Scored};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};

use crate::dataset::Dataset;
use crate::model::Model;

const COLUMNS: [&str; 6] = ["frame_key", "p_lesion", "lesion_logit", "probabilities", "ood_score", "is_ood"];

/// The scored frames of one split, or of the whole dataset.
pub fn labelled_scores(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    predictions: &Artifact,
    split: Option<&str>,
) -> Result<Scored> {
    let classes = &model.card.usage.classes;
    ensure!(
        model.normal_mask().is_some(),
        "the model gives no lesion probability: it needs normal and lesion classes, and has {}; name them with `classes` and `normal`",
        text::list(classes)
    );
    let mut rows = ScoredBuilder::default();
    // Both tables are stored in one order, so they are read side by side.
    let mut frames = dataset.frames_with_pixels(lake);
    for batch in lake.read_batches(predictions, "predictions", &COLUMNS) {
        let batch = batch?;
        for (row, key) in batch["frame_key"].as_string::<i32>().iter().enumerate() {
            let frame = frames.next().transpose()?.filter(|frame| Some(&*frame.frame_key) == key);
            let frame = frame.context("the stored predictions are not those of this dataset")?;
            if split.is_none() || frame.split.as_deref() == split {
                rows.push_scores(&batch, row);
                rows.push_frame(frame);
            }
        }
    }
    if let Some(split) = split.filter(|_| rows.p_lesion.is_empty()) {
        let advice = text::suggest(split, dataset.summary.splits.keys().filter(|name| *name != split));
        bail!("the dataset `{}` has no frame with pixels in the split `{split}`. {advice}", dataset.name);
    }
    Ok(rows.finish(classes))
}

#[derive(Default)]
struct ScoredBuilder {
    video: DictionaryBuilder<String>,
    frame_number: Vec<i64>,
    still_keys: Vec<String>,
    patient: DictionaryBuilder<String>,
    labels: DictionaryBuilder<Vec<String>>,
    attributes: BTreeMap<String, DictionaryBuilder<String>>,
    p_lesion: Vec<f64>,
    lesion_logit: Vec<f64>,
    probabilities: Vec<f64>,
    ood_score: Vec<f64>,
    is_ood: Vec<bool>,
}

impl ScoredBuilder {
    fn push_scores(&mut self, batch: &RecordBatch, row: usize) {
        let number = |column: &str| batch[column].as_primitive::<Float64Type>().value(row);
        self.p_lesion.push(number("p_lesion"));
        self.lesion_logit.push(number("lesion_logit"));
        let probabilities = batch["probabilities"].as_list::<i32>().value(row);
        self.probabilities.extend_from_slice(probabilities.as_primitive::<Float64Type>().values());
        if batch["ood_score"].is_valid(row) {
            self.ood_score.push(number("ood_score"));
            self.is_ood.push(batch["is_ood"].as_boolean().value(row));
        }
    }

    fn push_frame(&mut self, mut frame: Frame) {
        frame.attributes.extend(frame.split.map(|split| ("split".to_owned(), split)));
        for name in frame.attributes.keys() {
            if !self.attributes.contains_key(name) {
                let mut column = DictionaryBuilder::default();
                column.codes.resize(self.frame_number.len(), ABSENT);
                self.attributes.insert(name.clone(), column);
            }
        }
        for (name, column) in &mut self.attributes {
            column.push(frame.attributes.get(name));
        }
        self.video.push(frame.video_id.as_ref());
        self.frame_number.push(frame.frame_number.unwrap_or(0));
        self.patient.push(frame.patient_id.as_ref());
        self.labels.push(Some(&frame.labels).filter(|labels| !labels.is_empty()));
        if frame.video_id.is_none() {
            self.still_keys.push(frame.frame_key);
        }
    }

    fn finish(self, classes: &[String]) -> Scored {
        let labels = self.labels.finish();
        // Metrics by class need the model to speak of the classes that the labels do.
        let knows_labels = labels.values().iter().flatten().all(|label| is_among(label, classes));
        let has_ood = !self.ood_score.is_empty();
        Scored {
            video: self.video.finish(),
            frame_number: self.frame_number,
            still_keys: self.still_keys,
            patient: self.patient.finish(),
            labels,
            p_lesion: self.p_lesion,
            lesion_logit: Some(self.lesion_logit),
            class_scores: knows_labels
                .then(|| ClassScores { classes: classes.to_vec(), probabilities: self.probabilities }),
            ood_score: has_ood.then_some(self.ood_score),
            is_ood: has_ood.then_some(self.is_ood),
            attributes: self.attributes.into_iter().map(|(name, column)| (name, column.finish())).collect(),
            warnings: Vec::new(),
        }
    }
}
