//! Puts a dataset's labels beside a model's predictions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use endolake_frames::classes::is_among;
use endolake_frames::{ABSENT, ClassScores, DictionaryBuilder, Frame, MissingLabels, SPLIT, Scored};
use endolake_ingest::LeftOutLabel;
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;

use crate::dataset::Dataset;
use crate::model::Model;

const COLUMNS: [&str; 6] = ["frame_key", "p_lesion", "lesion_logit", "probabilities", "ood_score", "is_ood"];

/// The scored frames of one split, or of the whole dataset. With them come its labels that have no score.
pub fn labelled_scores(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    predictions: &Artifact,
    split: Option<&str>,
) -> Result<(Scored, MissingLabels)> {
    model.check_has_head()?;
    let classes = &model.card.usage.classes;
    ensure!(
        model.card.usage.lesion_odds().is_some(),
        "the model gives no lesion probability: it needs normal and lesion classes, and has {}; name them with `classes` and `normal`",
        text::list(classes)
    );
    let class_scores = ClassScores::new(classes.clone(), model.card.usage.multi_label);
    let mut rows = ScoredBuilder { class_scores, ..ScoredBuilder::default() };
    let classes = dataset.summary.classes.keys().cloned().collect();
    let mut missing = MissingLabels { are_apart: true, classes, ..MissingLabels::default() };
    let is_wanted = |frame: &Frame| split.is_none() || frame.split.as_deref() == split;
    // Both tables are stored in one order, so they are read side by side.
    let frames = lake.rows::<Frame>(&dataset.artifact, "frames");
    let frames = frames.inspect(|frame| {
        let unscored =
            frame.iter().filter(|frame| is_wanted(frame) && !frame.has_pixels() && !frame.labels.is_empty());
        unscored.for_each(|frame| missing.push(frame.clone(), None))
    });
    let mut frames = frames.filter_ok(Frame::has_pixels);
    for batch in lake.read_batches(predictions, "predictions", &COLUMNS) {
        let batch = batch?;
        for (row, key) in batch["frame_key"].as_string::<i32>().iter().enumerate() {
            let frame = frames.next().transpose()?.filter(|frame| Some(&*frame.frame_key) == key);
            let frame = frame.context("the stored predictions are not those of this dataset")?;
            if is_wanted(&frame) {
                rows.push_scores(&batch, row);
                rows.push_frame(frame);
            }
        }
    }
    ensure!(frames.next().transpose()?.is_none(), "the stored predictions are not those of this dataset");
    drop(frames);
    if let Some(split) = split.filter(|_| rows.p_lesion.is_empty()) {
        let advice = text::suggest(split, dataset.summary.splits.keys().filter(|name| *name != split));
        bail!("the dataset `{}` has no frame with pixels in the split `{split}`. {advice}", dataset.name);
    }
    for label in lake.rows(&dataset.artifact, "left_out_labels") {
        let LeftOutLabel {
            frame_key,
            video_id,
            first_frame,
            last_frame,
            patient_id,
            labels,
            split: own,
            attributes,
        } = label?;
        let split = own.or(split.map(str::to_owned));
        let frame = Frame {
            frame_key,
            video_id,
            frame_number: first_frame,
            patient_id,
            labels,
            split,
            attributes,
            ..Frame::default()
        };
        if is_wanted(&frame) {
            missing.push(frame, last_frame);
        }
    }
    Ok((rows.finish(), missing))
}

/// Metrics by class need the model to speak of the classes that the labels do.
pub fn drop_other_classes(scored: &mut Scored, model: &Model) {
    let usage = &model.card.usage;
    if !usage.multi_label
        && !scored.labels.values().iter().flatten().all(|label| is_among(label, &usage.classes))
    {
        scored.class_scores = None;
        scored.raw.iter_mut().for_each(|raw| raw.class_scores = None);
    }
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
    class_scores: ClassScores,
    ood_score: Vec<f64>,
    is_ood: Vec<bool>,
}

impl ScoredBuilder {
    fn push_scores(&mut self, batch: &RecordBatch, row: usize) {
        let number = |column: &str| batch[column].as_primitive::<Float64Type>().value(row);
        self.p_lesion.push(number("p_lesion"));
        self.lesion_logit.push(number("lesion_logit"));
        let probabilities = batch["probabilities"].as_list::<i32>().value(row);
        self.class_scores.push_row(probabilities.as_primitive::<Float64Type>().values());
        if batch["ood_score"].is_valid(row) {
            self.ood_score.push(number("ood_score"));
            self.is_ood.push(batch["is_ood"].as_boolean().value(row));
        }
    }

    fn push_frame(&mut self, mut frame: Frame) {
        frame.attributes.extend(frame.split.map(|split| (SPLIT.to_owned(), split)));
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

    fn finish(self) -> Scored {
        let has_ood = !self.ood_score.is_empty();
        Scored {
            video: self.video.finish(),
            frame_number: self.frame_number,
            still_keys: self.still_keys,
            patient: self.patient.finish(),
            labels: self.labels.finish(),
            p_lesion: self.p_lesion,
            lesion_logit: Some(self.lesion_logit),
            class_scores: Some(self.class_scores),
            ood_score: has_ood.then_some(self.ood_score),
            is_ood: has_ood.then_some(self.is_ood),
            attributes: self.attributes.into_iter().map(|(name, column)| (name, column.finish())).collect(),
            ..Scored::default()
        }
    }
}
