//! Scored frames as one Arrow batch. Only this file lists their columns: taking, spilling and hashing them name none.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray,
    UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type, Int64Type};
use serde::{Deserialize, Serialize};

use crate::{BoxFacts, Boxes, Checks, ClassScores, Descriptor, Dictionary, ScoreSet, Scored, Unscored};

const CLASS: &str = "class:";
const RAW_CLASS: &str = "raw_class:";
const SHOWN_CLASS: &str = "shown_class:";
const ATTRIBUTE: &str = "attribute:";

/// What scored frames have besides their columns.
#[derive(Clone, Serialize, Deserialize)]
pub struct Metadata {
    is_multi_label: bool,
    has_hard_labels: bool,
    were_float32: bool,
    box_facts: BoxFacts,
    unscored: Unscored,
    checks: Checks,
}

/// A column that frames can be ranked by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScoreColumn {
    Probability,
    Logit,
    Ood,
    Class(String),
}

impl ScoreColumn {
    /// Its name in the batch.
    pub fn name(&self) -> String {
        match self {
            Self::Probability => "p_lesion".to_owned(),
            Self::Logit => "lesion_logit".to_owned(),
            Self::Ood => "ood_score".to_owned(),
            Self::Class(class) => format!("{CLASS}{class}"),
        }
    }

    pub fn of<'a>(&self, scored: &'a Scored) -> Option<&'a [f64]> {
        match self {
            Self::Probability => Some(&scored.p_lesion),
            Self::Logit => scored.lesion_logit.as_deref(),
            Self::Ood => scored.ood_score.as_deref(),
            Self::Class(class) => scored.class_scores.as_ref()?.column(class),
        }
    }
}

/// Whether a column of the batch holds one class's scores. Those are most of its bytes.
pub fn is_class_column(name: &str) -> bool {
    [CLASS, RAW_CLASS, SHOWN_CLASS].iter().any(|prefix| name.starts_with(prefix))
}

impl Scored {
    /// The numbers are moved, not copied.
    pub fn into_batch(self) -> (RecordBatch, Metadata) {
        let video_frames = self.video_frames();
        // With no `..`, a new field cannot be forgotten.
        let Self {
            video,
            frame_number,
            still_keys,
            patient,
            labels,
            p_lesion,
            lesion_logit,
            class_scores,
            raw,
            shown,
            boxes,
            has_hard_labels,
            were_float32,
            ood_score,
            is_ood,
            descriptors,
            attributes,
            unscored,
            checks,
        } = self;
        let is_multi_label = class_scores.as_ref().is_some_and(|scores| scores.is_multi_label);
        let floats = |values: Vec<f64>| Arc::new(Float64Array::from(values)) as ArrayRef;
        let names = |column: Dictionary<String>| Arc::new(column.array().clone()) as ArrayRef;
        let keys =
            || StringArray::from_iter((0..video_frames).map(|_| None).chain(still_keys.iter().map(Some)));
        let (raw_p_lesion, raw_class_scores) = raw.map(|raw| (raw.p_lesion, raw.class_scores)).unzip();
        let (shown_p_lesion, shown_class_scores) =
            shown.map(|shown| (shown.p_lesion, shown.class_scores)).unzip();
        let (boxes, box_facts) = boxes.map(Boxes::into_column).unzip();
        let fixed = [
            ("video_id", Some(names(video))),
            ("frame_number", Some(Arc::new(Int64Array::from(frame_number)))),
            ("still_key", (!still_keys.is_empty()).then(|| Arc::new(keys()) as ArrayRef)),
            ("patient_id", Some(patient).filter(Dictionary::has_values).map(names)),
            ("labels", Some(Arc::new(labels.array().clone()))),
            ("p_lesion", Some(floats(p_lesion))),
            ("lesion_logit", lesion_logit.map(floats)),
            ("raw_p_lesion", raw_p_lesion.map(floats)),
            ("shown_p_lesion", shown_p_lesion.map(floats)),
            ("boxes", boxes),
            ("ood_score", ood_score.map(floats)),
            ("is_ood", is_ood.map(|flags| Arc::new(BooleanArray::from(flags)) as ArrayRef)),
        ];
        let mut columns: Vec<_> =
            fixed.into_iter().filter_map(|(name, column)| Some((name.to_owned(), column?))).collect();
        for (prefix, scores) in [
            (CLASS, class_scores),
            (RAW_CLASS, raw_class_scores.flatten()),
            (SHOWN_CLASS, shown_class_scores.flatten()),
        ] {
            let by_class =
                scores.into_iter().flat_map(|scores| scores.classes.into_iter().zip(scores.columns));
            columns.extend(by_class.map(|(class, column)| (format!("{prefix}{class}"), floats(column))));
        }
        for (descriptor, values) in descriptors {
            columns.push((descriptor.name().to_owned(), Arc::new(Float32Array::from(values))));
        }
        columns.extend(
            attributes.into_iter().map(|(name, column)| (format!("{ATTRIBUTE}{name}"), names(column))),
        );
        let batch = RecordBatch::try_from_iter(columns).expect("every column has one entry a row");
        let box_facts = box_facts.unwrap_or_default();
        (batch, Metadata { is_multi_label, has_hard_labels, were_float32, box_facts, unscored, checks })
    }

    /// From the columns of [`Self::into_batch`], with their names. Numbers that nothing else holds are not copied.
    pub fn from_columns(columns: impl IntoIterator<Item = (String, ArrayRef)>, metadata: Metadata) -> Self {
        let Metadata { is_multi_label, has_hard_labels, were_float32, box_facts, unscored, checks } =
            metadata;
        let mut scored = Self { has_hard_labels, were_float32, unscored, checks, ..Self::default() };
        let (floats, mut raw_class_scores, mut shown_class_scores) = (numbers::<Float64Type>, None, None);
        for (name, column) in columns {
            let add_class = |scores: &mut Option<ClassScores>, class: &str, column| {
                let scores = scores.get_or_insert_with(|| ClassScores::new(Vec::new(), is_multi_label));
                scores.classes.push(class.to_owned());
                scores.columns.push(floats(column));
            };
            match name.split_at(name.find(':').map_or(name.len(), |colon| colon + 1)) {
                ("video_id", _) => scored.video = Dictionary::from_array(&column),
                ("frame_number", _) => scored.frame_number = numbers::<Int64Type>(column),
                ("still_key", _) => {
                    scored.still_keys =
                        column.as_string::<i32>().iter().flatten().map(str::to_owned).collect();
                }
                ("patient_id", _) => scored.patient = Dictionary::from_array(&column),
                ("labels", _) => scored.labels = Dictionary::from_array(&column),
                ("p_lesion", _) => scored.p_lesion = floats(column),
                ("lesion_logit", _) => scored.lesion_logit = Some(floats(column)),
                ("raw_p_lesion", _) => {
                    scored.raw = Some(ScoreSet { p_lesion: floats(column), class_scores: None })
                }
                ("shown_p_lesion", _) => {
                    scored.shown = Some(ScoreSet { p_lesion: floats(column), class_scores: None })
                }
                ("boxes", _) => scored.boxes = Some(Boxes::from_column(&column, box_facts.clone())),
                ("ood_score", _) => scored.ood_score = Some(floats(column)),
                ("is_ood", _) => scored.is_ood = Some(column.as_boolean().values().iter().collect()),
                (name, _) if let Some(descriptor) = Descriptor::named(name) => {
                    scored.descriptors.insert(descriptor, numbers::<Float32Type>(column));
                }
                (CLASS, class) => add_class(&mut scored.class_scores, class, column),
                (RAW_CLASS, class) => add_class(&mut raw_class_scores, class, column),
                (SHOWN_CLASS, class) => add_class(&mut shown_class_scores, class, column),
                (_, attribute) => {
                    scored.attributes.push((attribute.to_owned(), Dictionary::from_array(&column)))
                }
            }
        }
        if let Some(raw) = &mut scored.raw {
            raw.class_scores = raw_class_scores;
        }
        if let Some(shown) = &mut scored.shown {
            shown.class_scores = shown_class_scores;
        }
        scored
    }

    /// Some of the rows, with the videos' before the stills. The label runs of videos that are gone go too.
    pub fn take(self, rows: &[usize]) -> Self {
        self.take_or_blank(&UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32)))
    }

    /// A NULL gives a row of zeros that has no names.
    pub(crate) fn take_or_blank(self, rows: &UInt32Array) -> Self {
        let (batch, metadata) = self.into_batch();
        // A column at a time, so that the frames are never in memory twice.
        let taken = named_columns(batch)
            .map(|(name, column)| (name, take(&column, rows, None).expect("the rows exist")));
        Self::from_columns(taken, metadata).without_unused_names()
    }

    /// A copy of some rows of a batch, which hold whole videos.
    pub fn from_rows(batch: &RecordBatch, metadata: &Metadata, rows: Range<usize>) -> Self {
        let columns = named_columns(batch.slice(rows.start, rows.len()));
        Self::from_columns(columns, metadata.clone()).without_unused_names()
    }

    fn without_unused_names(mut self) -> Self {
        for column in
            self.attributes.iter_mut().map(|(_, column)| column).chain([&mut self.video, &mut self.patient])
        {
            *column = column.sorted();
        }
        self.labels = self.labels.sorted();
        let videos = self.video.values();
        self.unscored.label_runs.retain(|run| videos.binary_search(&run.video_id).is_ok());
        self
    }

    /// About what its columns take in memory.
    pub fn bytes(&self) -> usize {
        let classes = self.class_scores.as_ref().map_or(0, |scores| scores.classes.len());
        let floats = (1 + classes) * (1 + self.raw.iter().chain(&self.shown).count())
            + self.lesion_logit.iter().chain(&self.ood_score).count();
        self.len() * (8 * (1 + floats) + 4 * (2 + self.descriptors.len() + self.attributes.len()))
            + 64 * self.still_keys.len()
            + self.boxes.as_ref().map_or(0, Boxes::bytes)
    }
}

pub fn named_columns(batch: RecordBatch) -> impl Iterator<Item = (String, ArrayRef)> {
    let (schema, columns, _) = batch.into_parts();
    columns.into_iter().enumerate().map(move |(index, column)| (schema.field(index).name().clone(), column))
}

fn numbers<T: ArrowPrimitiveType>(column: ArrayRef) -> Vec<T::Native> {
    let values = column.as_primitive::<T>().values().clone();
    // The buffer can be reused only once the array has let go of it.
    drop(column);
    values.into()
}
