//! The `boxes` table: both sides of each frame, with what each box matched.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array,
};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{Float64Type, Int64Type};
use endolake_frames::{BoxKind, Boxes, BoxesBuilder, FrameBox, Rectangle, Scored};
use endolake_lake::{Artifact, Draft, Lake};
use itertools::Itertools;

use super::evaluated_frames::key_columns;
use crate::boxes::Matcher;
use crate::judged::JudgedFrames;

const TABLE: &str = "boxes";
const BOXES_PER_ROW_GROUP: usize = 1 << 16;
const SIDES: [&str; 4] = ["x_min", "y_min", "x_max", "y_max"];
const SIZE: [&str; 2] = ["picture_width", "picture_height"];

struct Row {
    frame: usize,
    place: usize,
    own: FrameBox,
    partner: Option<usize>,
    iou: Option<f64>,
}

/// What a picture needs to show a box.
pub struct StoredBox {
    pub frame_key: String,
    pub own: FrameBox,
    pub reaches_threshold: bool,
}

/// `frames` are judged for any lesion.
pub fn write(frames: &JudgedFrames, draft: &mut Draft) -> Result<()> {
    let Some(matcher) = Matcher::new(frames.scored, frames.study, frames.problem) else { return Ok(()) };
    let (mut groups, mut start) = (Vec::new(), 0);
    for end in 1..=frames.scored.len() {
        let count = matcher.boxes.in_rows(start..end).len();
        if count >= BOXES_PER_ROW_GROUP || (count > 0 && end == frames.scored.len()) {
            groups.push(start..end);
            start = end;
        }
    }
    draft.write_in_parallel(TABLE, &groups, |rows| [batch(frames, &matcher, rows.clone())].into_iter())
}

fn rows_of_frame(matcher: &Matcher, frame: usize) -> Vec<Row> {
    let mut rows = matcher
        .boxes
        .of(frame)
        .enumerate()
        .map(|(place, own)| Row { frame, place, own, partner: None, iou: None })
        .collect_vec();
    for found in matcher.matches(frame) {
        (rows[found.place].partner, rows[found.place].iou) = (found.partner, Some(found.iou));
        if let Some(truth) =
            found.partner.map(|truth| &mut rows[truth]).filter(|truth| truth.partner.is_none())
        {
            (truth.partner, truth.iou) = (Some(found.place), Some(found.iou));
        }
    }
    for peak in rows.iter_mut().filter(|row| row.own.kind == BoxKind::Peak) {
        let is_own =
            |truth: &FrameBox| truth.class == peak.own.class || matcher.peak(frame) == Some(peak.own);
        let mut around = matcher
            .truths(frame)
            .filter(|(.., truth)| is_own(truth) && truth.rectangle.contains(&peak.own.rectangle));
        peak.partner = around.next().map(|(place, ..)| place);
    }
    rows
}

fn batch(frames: &JudgedFrames, matcher: &Matcher, of_frames: Range<usize>) -> Result<RecordBatch> {
    let rows = of_frames.clone().flat_map(|frame| rows_of_frame(matcher, frame)).collect_vec();
    let places = UInt32Array::from_iter_values(rows.iter().map(|row| (row.frame - of_frames.start) as u32));
    let keys = key_columns(frames.scored, of_frames)?
        .map(|(name, column)| anyhow::Ok((name, take(&column, &places, None)?)));
    let mut columns: Vec<(&str, ArrayRef)> = keys.into_iter().try_collect()?;
    let floats =
        |of: &dyn Fn(&Row) -> Option<f64>| Arc::new(Float64Array::from_iter(rows.iter().map(of))) as ArrayRef;
    let integers =
        |of: &dyn Fn(&Row) -> Option<i64>| Arc::new(Int64Array::from_iter(rows.iter().map(of))) as ArrayRef;
    let flags = |of: &dyn Fn(&Row) -> Option<bool>| {
        Arc::new(BooleanArray::from_iter(rows.iter().map(of))) as ArrayRef
    };
    let confidence = |row: &Row| (row.own.kind == BoxKind::Predicted).then_some(row.own.confidence);
    let thresholds = matcher
        .boxes
        .facts
        .classes
        .iter()
        .map(|class| frames.settings.rule_of(class).threshold)
        .collect_vec();
    let side = |row: &Row| match row.own.kind {
        BoxKind::True | BoxKind::Crowd => "true",
        BoxKind::Predicted => "predicted",
        BoxKind::Peak => "peak",
    };
    columns.extend([
        ("box", integers(&|row| Some(row.place as i64))),
        ("side", Arc::new(StringArray::from_iter_values(rows.iter().map(side))) as ArrayRef),
        (
            "class",
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| matcher.boxes.class_of(&row.own)))),
        ),
        ("confidence", floats(&confidence)),
        ("is_crowd", flags(&|row| Some(row.own.kind == BoxKind::Crowd))),
        ("tie_order", integers(&|row| (row.own.tie_order > 0).then_some(row.own.tie_order.into()))),
        ("reaches_threshold", flags(&|row| Some(confidence(row)? >= thresholds[row.own.class as usize]))),
        ("matched_box", integers(&|row| Some(row.partner? as i64))),
        ("iou", floats(&|row| row.iou)),
    ]);
    columns.extend((0..4).map(|side| (SIDES[side], floats(&|row| Some(row.own.rectangle.sides[side])))));
    columns.extend(
        (0..2).map(|side| (SIZE[side], integers(&|row| Some(row.own.rectangle.picture?[side].into())))),
    );
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Each row's box, with a class of 0.
fn boxes_in(batch: &RecordBatch) -> impl Iterator<Item = FrameBox> + use<'_> {
    let sides = SIDES.map(|name| batch[name].as_primitive::<Float64Type>());
    let [width, height, tie_orders] =
        [SIZE[0], SIZE[1], "tie_order"].map(|name| batch[name].as_primitive::<Int64Type>());
    let (kinds, is_crowd) = (batch["side"].as_string::<i32>(), batch["is_crowd"].as_boolean());
    let confidences = batch["confidence"].as_primitive::<Float64Type>();
    (0..batch.num_rows()).map(move |row| {
        let number = |column: &Int64Array| column.is_valid(row).then(|| column.value(row) as u32);
        FrameBox {
            kind: match kinds.value(row) {
                "predicted" => BoxKind::Predicted,
                "peak" => BoxKind::Peak,
                _ if is_crowd.value(row) => BoxKind::Crowd,
                _ => BoxKind::True,
            },
            class: 0,
            rectangle: Rectangle {
                sides: sides.map(|side| side.value(row)),
                picture: number(width).zip(number(height)).map(Into::into),
            },
            confidence: if confidences.is_valid(row) { confidences.value(row) } else { 0.0 },
            tie_order: number(tie_orders).unwrap_or(0),
        }
    })
}

/// The boxes of `scored`, which lie in those rows of the table, in the order of its frames.
pub fn read(lake: &Lake, evaluation: &Artifact, scored: &Scored, rows: &[Range<u64>]) -> Result<Boxes> {
    let mut all = BoxesBuilder::with_capacity(rows.iter().map(|rows| (rows.end - rows.start) as usize).sum());
    let mut current = String::new();
    for batch in rows.iter().flat_map(|rows| lake.read_batches_in(evaluation, TABLE, &[], rows.clone())) {
        let batch = batch?;
        let [keys, classes] = ["frame_key", "class"].map(|name| batch[name].as_string::<i32>());
        for (row, own) in boxes_in(&batch).enumerate() {
            while current != keys.value(row) {
                if !current.is_empty() {
                    all.end_frame();
                }
                ensure!(
                    all.frames() < scored.len(),
                    "evaluation {} is damaged: a box has no frame",
                    evaluation.id
                );
                current.clear();
                scored.write_frame_key(all.frames(), &mut current).context("a key is text")?;
            }
            let class = all.class(classes.value(row));
            all.push(FrameBox { class, ..own });
        }
    }
    (all.frames()..scored.len()).for_each(|_| all.end_frame());
    Ok(all.finish())
}

/// Those on some frames of a stored evaluation. Their classes are not read.
pub fn boxes_on(lake: &Lake, evaluation: &Artifact, keys: &HashSet<&str>) -> Result<Vec<StoredBox>> {
    let mut found = Vec::new();
    for batch in lake.read_batches(evaluation, TABLE, &[]) {
        let batch = batch?;
        let is_wanted =
            batch["frame_key"].as_string::<i32>().iter().map(|key| Some(keys.contains(key?))).collect();
        let batch = filter_record_batch(&batch, &is_wanted)?;
        let rest = batch["frame_key"]
            .as_string::<i32>()
            .iter()
            .flatten()
            .zip(batch["reaches_threshold"].as_boolean());
        found.extend(boxes_in(&batch).zip(rest).map(|(own, (key, reaches))| StoredBox {
            frame_key: key.to_owned(),
            own,
            reaches_threshold: reaches == Some(true),
        }));
    }
    Ok(found)
}
