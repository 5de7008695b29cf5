//! The `evaluated_frames` table, which holds all that is needed to evaluate again.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, ListBuilder, RecordBatch, StringBuilder,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use endolake_frames::{ClassScores, Dictionary, Scored, descriptor_array};
use endolake_lake::Draft;

use crate::judged::{JudgedFrames, attribute_maps, batch_ranges, bits, label_lists};

pub const TABLE: &str = "evaluated_frames";
/// Bounds the memory of writers and readers, however many classes a frame has probabilities for.
const VALUES_PER_ROW_GROUP: usize = 1 << 20;
const USUAL_VALUES_PER_ROW: usize = 8;

pub fn write(frames: &JudgedFrames, draft: &mut Draft) -> Result<()> {
    let scored = frames.scored;
    let classes = scored.class_scores.as_ref().map_or(0, |scores| scores.classes.len());
    let group_rows = VALUES_PER_ROW_GROUP.div_ceil(USUAL_VALUES_PER_ROW + classes);
    let row_groups: Vec<_> = (0..scored.len())
        .step_by(group_rows)
        .map(|start| start..scored.len().min(start + group_rows))
        .collect();

    let mut finding_alerts = [("alerting_findings", Vec::new()), ("shown_findings", Vec::new())];
    for finding in &frames.study.findings {
        let own = frames.alerts_for(finding);
        let both = [Some(own.alerts), own.placement.map(|placement| placement.shown_alerts)];
        for ((_, column), alerts) in finding_alerts.iter_mut().zip(both) {
            column.extend(alerts.map(|alerts| (finding.class.clone(), bits(&alerts, |alert| *alert))));
        }
    }
    draft.write_in_parallel(TABLE, &row_groups, |rows| {
        batch_ranges(rows.clone()).map(|rows| batch(frames, &finding_alerts, rows))
    })
}

/// Some rows with the truth, the score and the alert of the problem that is judged.
pub fn of_problem(frames: &JudgedFrames, rows: Range<usize>) -> Result<RecordBatch> {
    batch(frames, &[], rows)
}

pub fn key_columns(scored: &Scored, rows: Range<usize>) -> Result<[(&'static str, ArrayRef); 3]> {
    let numbers = rows.clone().map(|row| (row < scored.video_frames()).then(|| scored.frame_number[row]));
    Ok([
        ("frame_key", frame_keys(scored, rows.clone())?),
        ("video_id", names(&scored.video, &rows)?),
        ("frame_number", Arc::new(Int64Array::from_iter(numbers))),
    ])
}

/// `finding_alerts` has, for each column of them, the alerts of each finding.
fn batch(
    frames: &JudgedFrames,
    finding_alerts: &[(&str, Vec<(String, BooleanBuffer)>)],
    rows: Range<usize>,
) -> Result<RecordBatch> {
    let scored = frames.scored;
    let floats = |values: &[f64]| Arc::new(Float64Array::from(values[rows.clone()].to_vec()));
    let flags = |values: &[bool]| Arc::new(BooleanArray::from(values[rows.clone()].to_vec()));
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("patient_id", names(&scored.patient, &rows)?),
        ("labels", label_lists(scored, rows.clone())?),
        ("is_lesion", Arc::new(BooleanArray::from_iter(&frames.cells.truths[rows.clone()]))),
        ("p_lesion", floats(&frames.scores)),
        ("alert", flags(&frames.alerts)),
        ("attributes", attribute_maps(scored, rows.clone())?),
    ];
    columns.extend(key_columns(scored, rows.clone())?);
    for (name, values) in [("lesion_logit", &scored.lesion_logit), ("ood_score", &scored.ood_score)] {
        columns.extend(values.as_ref().map(|values| (name, floats(values) as ArrayRef)));
    }
    columns.extend(scored.is_ood.as_ref().map(|values| ("is_ood", flags(values) as ArrayRef)));
    columns.extend(
        scored.class_scores.as_ref().map(|scores| ("probabilities", probabilities(scores, rows.clone()))),
    );
    for (descriptor, values) in &scored.descriptors {
        columns.push((descriptor.name(), Arc::new(descriptor_array(&values[rows.clone()]))));
    }
    if let Some(raw) = &scored.raw {
        columns.push(("raw_p_lesion", floats(&raw.p_lesion)));
        columns.extend(
            raw.class_scores
                .as_ref()
                .map(|scores| ("raw_probabilities", probabilities(scores, rows.clone()))),
        );
    }
    if let Some(shown) = &scored.shown {
        columns.push(("shown_p_lesion", floats(frames.shown_scores())));
        columns.push(("shown_alert", flags(frames.shown_alerts())));
        columns.extend(
            shown
                .class_scores
                .as_ref()
                .map(|scores| ("shown_probabilities", probabilities(scores, rows.clone()))),
        );
    }
    for (name, alerts) in finding_alerts.iter().filter(|(_, alerts)| !alerts.is_empty()) {
        columns.push((name, alerting_findings(alerts, rows.clone())));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn alerting_findings(finding_alerts: &[(String, BooleanBuffer)], rows: Range<usize>) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in rows {
        lists.append_value(
            finding_alerts.iter().filter(|(_, alerts)| alerts.value(row)).map(|(class, _)| Some(class)),
        );
    }
    Arc::new(lists.finish())
}

fn frame_keys(scored: &Scored, rows: Range<usize>) -> Result<ArrayRef> {
    let mut keys = StringBuilder::new();
    for row in rows {
        scored.write_frame_key(row, &mut keys)?;
        keys.append_value("");
    }
    Ok(Arc::new(keys.finish()))
}

fn names(column: &Dictionary<String>, rows: &Range<usize>) -> Result<ArrayRef> {
    if !column.has_values() {
        return Ok(new_null_array(&DataType::Utf8, rows.len()));
    }
    Ok(take(column.array().values(), &column.array().keys().slice(rows.start, rows.len()), None)?)
}

fn probabilities(scores: &ClassScores, rows: Range<usize>) -> ArrayRef {
    let width = scores.classes.len();
    let values = rows.clone().flat_map(|row| scores.columns.iter().map(move |column| column[row]));
    let values = Float64Array::from(values.collect::<Vec<_>>());
    let offsets = OffsetBuffer::from_lengths(rows.map(|_| width));
    let item = Arc::new(Field::new_list_field(DataType::Float64, true));
    Arc::new(ListArray::new(item, offsets, Arc::new(values), None))
}
