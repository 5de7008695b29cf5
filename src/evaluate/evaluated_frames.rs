//! The `evaluated_frames` table, which holds all that is needed to evaluate again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, ListBuilder, MapBuilder,
    RecordBatch, StringArray, StringBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, ToByteSlice};
use sha2::{Digest, Sha256};

use super::judged_frames::{batch_ranges, codes_array};
use super::measured::Measured;
use super::queries::column;
use super::settings::Settings;
use super::summary::Summary;
use crate::lake::{Artifact, Draft, Lake};
use crate::progress::Progress;
use crate::scored::{ABSENT, ClassScores, Coded, Coder, Scored};

const TABLE: &str = "evaluated_frames";

pub(super) fn write(measured: &Measured, draft: &mut Draft) -> Result<()> {
    let scored = measured.scored;
    let videos = StringArray::from_iter_values(&scored.video.values);
    let mut labels = ListBuilder::new(StringBuilder::new());
    for classes in scored.labels.values.iter().chain([&Vec::new()]) {
        labels.append_value(classes.iter().map(Some));
    }
    let labels = labels.finish();
    let no_label = scored.labels.values.len() as u32;

    let progress = Progress::new("Storing the evaluation", scored.len() as u64, "frames");
    let mut table = draft.table(TABLE)?;
    for rows in batch_ranges(0..scored.len()) {
        let decode = |values: &dyn Array, codes: &[u32]| take(values, &codes_array(codes.to_vec()), None);
        let floats = |values: &[f64]| Arc::new(Float64Array::from(values[rows.clone()].to_vec()));
        let flags = |values: &[bool]| Arc::new(BooleanArray::from(values[rows.clone()].to_vec()));
        let keys = rows.clone().map(|row| scored.frame_key(row));
        let numbers = rows.clone().map(|row| (row < scored.video_frames()).then(|| scored.frame_number[row]));
        let label_codes: Vec<u32> =
            scored.labels.codes[rows.clone()].iter().map(|&code| code.min(no_label)).collect();

        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("frame_key", Arc::new(StringArray::from_iter_values(keys))),
            ("video_id", decode(&videos, &scored.video.codes[rows.clone()])?),
            ("frame_number", Arc::new(Int64Array::from_iter(numbers))),
            ("patient_id", Arc::new(StringArray::from_iter(rows.clone().map(|row| scored.patient.get(row))))),
            ("labels", decode(&labels, &label_codes)?),
            ("is_lesion", Arc::new(BooleanArray::from_iter(&measured.cells.truths[rows.clone()]))),
            ("p_lesion", floats(&scored.p_lesion)),
            ("alert", flags(&measured.alerts)),
            ("attributes", attributes(scored, rows.clone())?),
        ];
        for (name, values) in [("lesion_logit", &scored.lesion_logit), ("ood_score", &scored.ood_score)] {
            columns.extend(values.as_ref().map(|values| (name, floats(values) as ArrayRef)));
        }
        columns.extend(scored.is_ood.as_ref().map(|values| ("is_ood", flags(values) as ArrayRef)));
        columns.extend(
            scored.class_scores.as_ref().map(|scores| ("probabilities", probabilities(scores, rows.clone()))),
        );
        table.write(&RecordBatch::try_from_iter(columns)?)?;
        progress.advance(rows.len() as u64);
    }
    table.finish()
}

fn attributes(scored: &Scored, rows: Range<usize>) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for row in rows {
        for (name, column) in &scored.attributes {
            if let Some(value) = column.get(row) {
                maps.keys().append_value(name);
                maps.values().append_value(value);
            }
        }
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}

fn probabilities(scores: &ClassScores, rows: Range<usize>) -> ArrayRef {
    let width = scores.classes.len();
    let values = Float64Array::from(scores.probabilities[rows.start * width..rows.end * width].to_vec());
    let offsets = OffsetBuffer::from_lengths(rows.map(|_| width));
    let item = Arc::new(Field::new_list_field(DataType::Float64, true));
    Arc::new(ListArray::new(item, offsets, Arc::new(values), None))
}

/// The frames of a stored evaluation, and the settings that it used.
pub fn load(lake: &Lake, artifact: &Artifact) -> Result<(Scored, Settings)> {
    let summary: Summary = artifact.details()?;
    let mut loader = Loader::default();
    for batch in lake.read_batches(artifact, TABLE, &[]) {
        let batch = batch?;
        loader.add(&batch).with_context(|| format!("evaluation {} is damaged", artifact.id))?;
    }
    Ok((loader.finish(summary.class_names), summary.settings))
}

#[derive(Default)]
struct Loader {
    scored: Scored,
    video: Coder<String>,
    patient: Coder<String>,
    labels: Coder<Vec<String>>,
    probabilities: Vec<f64>,
    /// With the count of rows that each has reached.
    attributes: BTreeMap<String, (usize, Coder<String>)>,
}

impl Loader {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let text = |name| Ok::<_, anyhow::Error>(column(batch, name)?.as_string::<i32>());
        let floats = |name| Ok::<_, anyhow::Error>(column(batch, name)?.as_primitive::<Float64Type>());
        let first_row = self.scored.len();
        let scored = &mut self.scored;

        let (keys, videos) = (text("frame_key")?, text("video_id")?);
        let stills = (0..batch.num_rows()).filter(|&row| videos.is_null(row));
        scored.still_keys.extend(stills.map(|row| keys.value(row).to_owned()));
        for (coder, values) in [(&mut self.video, videos), (&mut self.patient, text("patient_id")?)] {
            values.iter().for_each(|value| coder.push(value.map(str::to_owned).as_ref()));
        }
        let numbers = column(batch, "frame_number")?.as_primitive::<Int64Type>();
        scored.frame_number.extend(numbers.iter().map(Option::unwrap_or_default));
        scored.p_lesion.extend(floats("p_lesion")?.values().iter());
        for (name, values) in
            [("lesion_logit", &mut scored.lesion_logit), ("ood_score", &mut scored.ood_score)]
        {
            if floats(name)?.null_count() == 0 {
                values.get_or_insert_default().extend(floats(name)?.values().iter());
            }
        }
        let is_ood = column(batch, "is_ood")?.as_boolean();
        if is_ood.null_count() == 0 {
            scored.is_ood.get_or_insert_default().extend(is_ood.values().iter());
        }

        let lists = column(batch, "probabilities")?.as_list::<i32>();
        let values = lists.values().as_primitive::<Float64Type>().values();
        spans(lists.offsets()).for_each(|span| self.probabilities.extend_from_slice(&values[span]));

        let lists = column(batch, "labels")?.as_list::<i32>();
        let names = lists.values().as_string::<i32>();
        for span in spans(lists.offsets()) {
            let classes: Vec<String> = span.map(|at| names.value(at).to_owned()).collect();
            self.labels.push((!classes.is_empty()).then_some(&classes));
        }

        let maps = column(batch, "attributes")?.as_map();
        let (names, values) = (maps.keys().as_string::<i32>(), maps.values().as_string::<i32>());
        for (row, span) in spans(maps.offsets()).enumerate() {
            for at in span {
                let (reached, coder) = self.attributes.entry(names.value(at).to_owned()).or_default();
                (*reached..first_row + row).for_each(|_| coder.push(None));
                coder.push(Some(&values.value(at).to_owned()));
                *reached = first_row + row + 1;
            }
        }
        Ok(())
    }

    fn finish(self, classes: Vec<String>) -> Scored {
        let rows = self.scored.len();
        let attribute = |(name, (_, coder)): (String, (usize, Coder<String>))| {
            let mut column = coder.finish();
            column.codes.resize(rows, ABSENT);
            (name, column)
        };
        Scored {
            video: self.video.finish(),
            patient: self.patient.finish(),
            labels: self.labels.finish(),
            class_scores: (!classes.is_empty())
                .then_some(ClassScores { classes, probabilities: self.probabilities }),
            attributes: self.attributes.into_iter().map(attribute).collect(),
            ..self.scored
        }
    }
}

fn spans(offsets: &[i32]) -> impl Iterator<Item = Range<usize>> {
    offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}

/// Changes whenever anything that an evaluation stores would.
pub fn content_hash(scored: &Scored) -> String {
    fn coded<T: serde::Serialize>(hasher: &mut Sha256, column: &Coded<T>) {
        hasher.update(serde_json::json!(column.values).to_string());
        hasher.update(column.codes.to_byte_slice());
    }

    let Scored {
        video,
        frame_number,
        still_keys,
        patient,
        labels,
        p_lesion,
        lesion_logit,
        class_scores,
        ood_score,
        is_ood,
        attributes,
        warnings,
    } = scored;
    let mut hasher = Sha256::new();
    let classes = class_scores.as_ref().map(|scores| &scores.classes);
    let names: Vec<_> = attributes.iter().map(|(name, _)| name).collect();
    let present = [lesion_logit.is_some(), ood_score.is_some(), is_ood.is_some()];
    hasher
        .update(serde_json::json!([scored.len(), present, classes, names, still_keys, warnings]).to_string());
    for column in [video, patient].into_iter().chain(attributes.iter().map(|(_, column)| column)) {
        coded(&mut hasher, column);
    }
    coded(&mut hasher, labels);
    hasher.update(frame_number.to_byte_slice());
    let probabilities = class_scores.as_ref().map(|scores| &scores.probabilities);
    for floats in
        [Some(p_lesion), lesion_logit.as_ref(), ood_score.as_ref(), probabilities].into_iter().flatten()
    {
        hasher.update(floats.to_byte_slice());
    }
    hasher.update(is_ood.iter().flatten().map(|&flag| u8::from(flag)).collect::<Vec<_>>());
    format!("{:x}", hasher.finalize())
}
