//! `similar_frames('EVALUATION', 'FRAME_KEY', count)` in SQL.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::{
    ArrayRef, Float32Array, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder,
};
use arrow::datatypes::SchemaRef;
use endolake_frames::{Frame, kind};
use endolake_lake::Lake;

use super::similar::{SimilarFrame, TrainingFrames};

const USUAL_COUNT: usize = 10;
const MOST_FRAMES: usize = 1000;
const USAGE: &str = "similar_frames takes an evaluation's name, a frame's key and perhaps a count up to 1000, \
                     as in similar_frames('test', 'video7_120', 5)";

pub fn similar_frames(lake: &Lake, arguments: &[Option<String>]) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let (evaluation, key, count) = match arguments {
        [Some(evaluation), Some(key)] => (evaluation, key, Some(USUAL_COUNT)),
        [Some(evaluation), Some(key), Some(count)] => (evaluation, key, count.parse().ok()),
        _ => bail!(USAGE),
    };
    let count = count.filter(|count| (1..=MOST_FRAMES).contains(count)).context(USAGE)?;
    let training = TrainingFrames::of(lake, &lake.resolve(kind::EVALUATION, evaluation)?)?;
    let similar = training.most_similar(&[key], count)?.remove(0);

    let frames = || similar.iter().map(|SimilarFrame { frame, .. }| frame);
    let texts = |of: fn(&Frame) -> Option<&String>| Arc::new(StringArray::from_iter(frames().map(of)));
    let mut labels = ListBuilder::new(StringBuilder::new());
    labels.extend(frames().map(|frame| Some(frame.labels.iter().map(Some))));
    let columns: [(&str, ArrayRef); _] = [
        ("rank", Arc::new(Int64Array::from_iter_values(1..=similar.len() as i64))),
        ("similarity", Arc::new(Float32Array::from_iter_values(similar.iter().map(|own| own.similarity)))),
        ("frame_key", texts(|frame| Some(&frame.frame_key))),
        ("labels", Arc::new(labels.finish())),
        ("video_id", texts(|frame| frame.video_id.as_ref())),
        ("frame_number", Arc::new(Int64Array::from_iter(frames().map(|frame| frame.frame_number)))),
        ("patient_id", texts(|frame| frame.patient_id.as_ref())),
    ];
    let batch = RecordBatch::try_from_iter(columns)?;
    Ok((batch.schema(), vec![batch]))
}
