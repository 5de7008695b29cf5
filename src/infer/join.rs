//! Puts a dataset's labels beside a model's predictions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use endolake_frames::classes::is_among;
use endolake_frames::{
    ABSENT, ClassScores, Descriptor, DescriptorsBuilder, DictionaryBuilder, Frame, MissingLabels, SPLIT,
    Scored, coalesce_ranges, part_frames,
};
use endolake_ingest::LeftOutLabel;
use endolake_io::text;
use endolake_lake::{Artifact, Lake, Scratch};
use endolake_metrics::parts::{Change, Contents, NewPart, Task};
use endolake_metrics::{Engine, Parts, TABLES};
use itertools::Itertools;

use serde::{Deserialize, Serialize};

use super::Neighbourhoods;
use crate::dataset::Dataset;
use crate::model::Model;

const OTHER_FRAMES: &str = "the stored predictions are not those of this dataset";
const COLUMNS: [&str; 6] = ["frame_key", "p_lesion", "lesion_logit", "probabilities", "ood_score", "is_ood"];

/// The scored frames of one split, or of the whole dataset. With them come its labels that have no score.
pub fn labelled_scores(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    predictions: &Artifact,
    neighbourhoods: Option<&Neighbourhoods>,
    split: Option<&str>,
    engine: &Engine,
) -> Result<Parts> {
    model.check_has_head()?;
    let classes = &model.card.usage.classes;
    ensure!(
        model.card.usage.lesion_odds().is_some(),
        "the model gives no lesion probability: it needs normal and lesion classes, and has {}; name them with `classes` and `normal`",
        text::list(classes)
    );
    let stored = Stored {
        lake: lake.root().to_owned(),
        dataset: dataset.artifact.id.clone(),
        predictions: predictions.id.clone(),
        neighbourhoods: neighbourhoods.map(|stored| stored.0.id.clone()),
        split: split.map(str::to_owned),
        classes: classes.clone(),
        is_multi_label: model.card.usage.multi_label,
        labelled_classes: dataset.summary.classes.keys().cloned().collect(),
    };
    let workspace = engine.workspace()?;
    let rows = workspace.run_one(FindUnits(stored.clone(), part_frames()))?;
    let parts = workspace.run(rows.into_iter().map(|rows| ReadUnits(stored.clone(), rows)).collect())?;
    let parts = Parts::new(workspace, parts);
    if let Some(split) = split.filter(|_| parts.overview.frames == 0) {
        let advice = text::suggest(split, dataset.summary.splits.keys().filter(|name| *name != split));
        bail!("the dataset `{}` has no frame with pixels in the split `{split}`. {advice}", dataset.name);
    }
    Ok(parts)
}

/// A dataset and a model's predictions on it, as an executor finds them.
#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    lake: String,
    dataset: String,
    predictions: String,
    neighbourhoods: Option<String>,
    split: Option<String>,
    classes: Vec<String>,
    is_multi_label: bool,
    labelled_classes: BTreeSet<String>,
}

/// Where one part's videos lie in the tables `frames`, `predictions` and `left_out_labels`.
#[derive(Default, Serialize, Deserialize)]
pub struct UnitRows {
    frames: Range<u64>,
    predictions: Range<u64>,
    left_out: Vec<Range<u64>>,
}

impl Stored {
    fn open(&self) -> Result<(Lake, Artifact, Artifact)> {
        let lake = Lake::open(&self.lake, &TABLES)?;
        let (dataset, predictions) = (lake.artifact(&self.dataset)?, lake.artifact(&self.predictions)?);
        Ok((lake, dataset, predictions))
    }
}

/// Cuts a dataset into parts of about this many frames. Its stills, which come last, lie in one.
#[derive(Serialize, Deserialize)]
pub struct FindUnits(Stored, usize);

impl Task for FindUnits {
    const NAME: &str = "Finding the videos in the lake";
    type Output = Vec<UnitRows>;

    fn run(self, _: &Scratch) -> Result<Vec<UnitRows>> {
        let (lake, dataset, predictions) = self.0.open()?;
        let mut scored = rows_by_video(&lake, &predictions, "predictions")?.into_iter().peekable();
        let (mut parts, mut open, mut part_of_video) = (Vec::new(), UnitRows::default(), HashMap::new());
        for (video, rows) in rows_by_video(&lake, &dataset, "frames")? {
            if open.frames.end - open.frames.start >= self.1 as u64 {
                let [frames, predictions] = [open.frames.end, open.predictions.end].map(|end| end..end);
                parts.push(mem::replace(&mut open, UnitRows { frames, predictions, left_out: Vec::new() }));
            }
            open.frames.end = rows.end;
            open.predictions.end = scored
                .next_if(|(other, _)| *other == video)
                .map_or(open.predictions.end, |(_, rows)| rows.end);
            part_of_video.insert(video, parts.len());
        }
        ensure!(scored.next().is_none(), OTHER_FRAMES);
        parts.push(open);
        for (video, rows) in rows_by_video(&lake, &dataset, "left_out_labels")? {
            let part = part_of_video.get(&video).copied().unwrap_or(parts.len() - 1);
            parts[part].left_out.push(rows);
        }
        for part in &mut parts {
            part.left_out = coalesce_ranges(part.left_out.drain(..)).collect();
        }
        Ok(parts)
    }
}

/// Each run of rows with one `video_id`.
fn rows_by_video(lake: &Lake, artifact: &Artifact, table: &str) -> Result<Vec<(Option<String>, Range<u64>)>> {
    let mut runs = Vec::<(Option<String>, Range<u64>)>::new();
    for batch in lake.read_batches(artifact, table, &["video_id"]) {
        for (length, video) in batch?["video_id"].as_string::<i32>().iter().dedup_with_count() {
            let start = runs.last().map_or(0, |(_, rows)| rows.end);
            match runs.last_mut() {
                Some((last, rows)) if last.as_deref() == video => rows.end += length as u64,
                _ => runs.push((video.map(str::to_owned), start..start + length as u64)),
            }
        }
    }
    Ok(runs)
}

#[derive(Serialize, Deserialize)]
pub struct ReadUnits(Stored, UnitRows);

impl Task for ReadUnits {
    const NAME: &str = "Reading the stored predictions";
    type Output = NewPart;

    fn run(self, scratch: &Scratch) -> Result<NewPart> {
        NewPart::new(read_units(self.0, self.1)?, scratch)
    }
}

fn read_units(stored: Stored, units: UnitRows) -> Result<Contents> {
    let ((lake, dataset, predictions), split) = (stored.open()?, stored.split.as_deref());
    let mut rows = ScoredBuilder {
        class_scores: ClassScores::new(stored.classes, stored.is_multi_label),
        ..ScoredBuilder::default()
    };
    // A part with no rows has the columns of the others.
    let first_row =
        lake.read_batches_in(&predictions, "predictions", &["ood_score"], 0..1).next().transpose()?;
    let has_ood = first_row.is_some_and(|row| row["ood_score"].is_valid(0));
    let mut missing =
        MissingLabels { are_apart: true, classes: stored.labelled_classes, ..MissingLabels::default() };
    let is_wanted = |frame: &Frame| split.is_none() || frame.split.as_deref() == split;
    // Both tables are stored in one order, so they are read side by side.
    let frames = lake.rows_in::<Frame>(&dataset, "frames", units.frames);
    let frames = frames.inspect(|frame| {
        let unscored =
            frame.iter().filter(|frame| is_wanted(frame) && !frame.has_pixels() && !frame.labels.is_empty());
        unscored.for_each(|frame| missing.push(frame.clone(), None))
    });
    let mut frames = frames.filter_ok(Frame::has_pixels);
    let columns = [&COLUMNS[..], &Descriptor::OF_QUALITY.map(Descriptor::name)].concat();
    let (mut quality, mut is_taken) = (DescriptorsBuilder::default(), Vec::new());
    for batch in lake.read_batches_in(&predictions, "predictions", &columns, units.predictions.clone()) {
        let batch = batch?;
        quality.append(&batch)?;
        for (row, key) in batch["frame_key"].as_string::<i32>().iter().enumerate() {
            let frame = frames.next().transpose()?.filter(|frame| Some(&*frame.frame_key) == key);
            let frame = frame.context(OTHER_FRAMES)?;
            is_taken.push(is_wanted(&frame));
            if is_wanted(&frame) {
                rows.push_scores(&batch, row);
                rows.push_frame(frame);
            }
        }
    }
    ensure!(frames.next().transpose()?.is_none(), OTHER_FRAMES);
    drop(frames);
    for label in units.left_out.into_iter().flat_map(|rows| lake.rows_in(&dataset, "left_out_labels", rows)) {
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
    let mut descriptors = quality.finish();
    if let Some(id) = &stored.neighbourhoods {
        descriptors.extend(Neighbourhoods(lake.artifact(id)?).read(&lake, units.predictions)?);
    }
    for values in descriptors.values_mut() {
        *values = values
            .iter()
            .zip(&is_taken)
            .filter(|(_, is_taken)| **is_taken)
            .map(|(value, _)| *value)
            .collect();
    }
    Ok((Scored { descriptors, ..rows.finish(has_ood) }, missing))
}

/// Metrics by class need the model to speak of the classes that the labels do.
pub fn drop_other_classes(parts: Parts, model: &Model) -> Result<Parts> {
    let usage = &model.card.usage;
    let are_alike = usage.multi_label
        || parts.overview.label_sets.keys().flatten().all(|label| is_among(label, &usage.classes));
    if are_alike { Ok(parts) } else { Ok(parts.change(DropClassScores)?.0) }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DropClassScores;

impl Change for DropClassScores {
    const NAME: &str = "Dropping the scores by class";
    type Output = ();

    fn apply(&self, (mut scored, missing): Contents) -> Result<(Contents, ())> {
        scored.class_scores = None;
        scored.raw.iter_mut().for_each(|raw| raw.class_scores = None);
        Ok(((scored, missing), ()))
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

    fn finish(self, has_ood: bool) -> Scored {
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
