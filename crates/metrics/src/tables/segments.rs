//! The `segments` table. It equals the result of `sql/segments.sql`, and a property test holds it to that.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, MapBuilder, RecordBatch, StringArray, StringBuilder,
};
use itertools::Itertools;

use crate::definitions::SEGMENT_METRICS;
use crate::judged::{JudgedFrames, batch_ranges};
use crate::measure::MeasuredSegment;

pub fn segment_batches(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Result<Vec<RecordBatch>> {
    batch_ranges(0..segments.len()).map(|range| batch(frames, &segments[range])).collect()
}

fn batch(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Result<RecordBatch> {
    let integers = |value: &dyn Fn(&MeasuredSegment) -> i64| {
        Arc::new(Int64Array::from_iter_values(segments.iter().map(value)))
    };
    let flags = |value: fn(&MeasuredSegment) -> bool| {
        Arc::new(BooleanArray::from(segments.iter().map(value).collect_vec()))
    };
    let videos = segments.iter().map(|segment| frames.timeline.video_id(segment.video));
    let classes = segments.iter().map(|segment| segment.class(frames));
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("video_id", Arc::new(StringArray::from_iter_values(videos))),
        ("first_frame", integers(&|segment| frames.scored.frame_number[segment.rows.start])),
        ("last_frame", integers(&|segment| frames.scored.frame_number[segment.rows.end - 1])),
        ("n_frames", integers(&|segment| segment.n_frames as i64)),
        ("is_lesion", flags(|segment| segment.is_lesion)),
        ("class", Arc::new(StringArray::from_iter_values(classes))),
        ("summarised", flags(|segment| segment.summarised)),
        ("alerts", integers(&|segment| segment.alerts.frames as i64)),
        ("bursts", integers(&|segment| segment.alerts.bursts[0] as i64)),
        ("longest_burst", integers(&|segment| segment.alerts.longest_burst as i64)),
        ("attributes", attributes(frames, segments)?),
    ];
    for (index, metric) in SEGMENT_METRICS.iter().enumerate() {
        let values = segments.iter().map(|segment| segment.alerts.metrics[index]);
        columns.push((metric.name, Arc::new(Float64Array::from_iter(values))));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn attributes(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Result<ArrayRef> {
    let columns = frames.scored.attributes.iter().sorted_by_key(|(name, _)| name).collect_vec();
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for segment in segments {
        let mut has_any = false;
        for (name, column) in &columns {
            if let Some(value) = segment.most_frequent_value(column, frames) {
                maps.keys().append_value(name);
                maps.values().append_value(value);
                has_any = true;
            }
        }
        maps.append(has_any)?;
    }
    Ok(Arc::new(maps.finish()))
}
