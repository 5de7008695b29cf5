//! The identity of scored frames that come from outside the lake. It does not depend on how they fall into parts.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, UInt32Type};
use arrow::util::display::array_value_to_string;
use endolake_frames::Scored;
use endolake_io::hash::sha256;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::collection::{Parts, Question};

/// Changes whenever anything that an evaluation stores would.
pub fn content_hash(parts: &Parts) -> Result<String> {
    let by_video: BTreeMap<_, _> = parts.ask(HashVideos)?.into_iter().flatten().collect();
    let (scores, unscored) = (&parts.overview.scores, &parts.overview.unscored);
    let kind = json!([scores.classes, scores.is_multi_label, scores.has_hard_labels]);
    let attributes = parts.overview.attributes.iter().map(|(name, _)| name).collect_vec();
    Ok(sha256(
        json!([
            Vec::from_iter(by_video),
            kind,
            attributes,
            unscored,
            parts.checks.identity(),
            parts.excluded
        ])
        .to_string(),
    ))
}

/// A hash for each video, and under `None` one for the stills.
#[derive(Clone, Serialize, Deserialize)]
pub struct HashVideos;

impl Question for HashVideos {
    const NAME: &str = "Hashing the frames";
    type Answer = Vec<(Option<String>, String)>;

    fn ask(&self, scored: &Scored) -> Self::Answer {
        let (batch, _) = Scored { boxes: None, ..scored.clone() }.into_batch();
        let videos = scored.videos().map(|(video, rows)| (Some(video), rows));
        let units =
            videos.chain([(None, scored.video_frames()..scored.len())]).filter(|(_, rows)| !rows.is_empty());
        let hash = |(video, rows): (Option<&str>, Range<usize>)| {
            let label_runs = video.map(|video| scored.unscored.runs_of(video));
            let columns = batch.slice(rows.start, rows.len());
            let mut columns = of_columns(&columns);
            columns.extend(scored.boxes.as_ref().and_then(|boxes| Some(("boxes", boxes.hash(rows)?.into()))));
            (video.map(str::to_owned), sha256(json!([columns, label_runs]).to_string()))
        };
        units.map(hash).collect()
    }
}

/// A column with no value in these rows counts as none, since another part might not have it.
fn of_columns(rows: &RecordBatch) -> BTreeMap<&str, Value> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns());
    let filled = columns.filter(|(_, column)| column.null_count() < column.len());
    filled.map(|(field, column)| (field.name().as_str(), of_column(column))).collect()
}

fn of_column(column: &dyn Array) -> Value {
    match column.data_type() {
        DataType::Dictionary(..) => {
            let column = column.as_dictionary::<UInt32Type>();
            let value = |code: u32| match column.values().as_list_opt::<i32>() {
                Some(lists) => json!(Vec::from_iter(lists.value(code as usize).as_string::<i32>())),
                None => json!(column.values().as_string::<i32>().value(code as usize)),
            };
            column
                .keys()
                .iter()
                .dedup_with_count()
                .map(|(length, code)| json!([length, code.map(value)]))
                .collect()
        }
        kind if kind.is_primitive() => sha256(column.to_data().buffers()[0].as_slice()).into(),
        DataType::Boolean => sha256(Vec::from_iter(column.as_boolean().values().iter().map(u8::from))).into(),
        _ => (0..column.len()).map(|row| array_value_to_string(column, row).unwrap_or_default()).collect(),
    }
}
