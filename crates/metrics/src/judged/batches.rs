//! The table `judged_frames` that the queries read. It is made a few videos at a time, so memory does not grow with it.
//!
//! Numbers stand for videos, labels, cells and classes, since text would slow every window and group.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use endolake_frames::ABSENT;

use super::JudgedFrames;

const ROWS_PER_BATCH: usize = 16_384;

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("video_id", DataType::UInt32, true),
        Field::new("frame_number", DataType::Int64, false),
        Field::new("max_gap", DataType::Int64, false),
        Field::new("position", DataType::Int64, false),
        Field::new("labels", DataType::UInt32, true),
        Field::new("is_lesion", DataType::Boolean, true),
        Field::new("cell", DataType::UInt32, true),
        Field::new("alert", DataType::Boolean, false),
        Field::new("p_lesion", DataType::Float64, false),
        Field::new("top_class", DataType::UInt32, false),
        Field::new("confidence", DataType::Float64, false),
    ]))
}

impl JudgedFrames<'_> {
    pub fn batches(&self, rows: Range<usize>) -> Result<Vec<RecordBatch>> {
        let positions = self.positions(rows.clone());
        let batch = |of_batch: Range<usize>| {
            self.batch(of_batch.clone(), positions.slice(of_batch.start - rows.start, of_batch.len()))
        };
        batch_ranges(rows.clone()).map(batch).collect()
    }

    /// Counts each video's labelled frames, and skips a number at a gap. `rows` hold whole videos.
    fn positions(&self, rows: Range<usize>) -> Int64Array {
        let (mut positions, numbers) = (vec![0; rows.len()], &self.scored.frame_number);
        for video in self.timeline.videos_in(&rows) {
            let (mut position, mut previous) = (0, i64::MAX);
            for row in self.labelled_among(video.rows.clone()) {
                position += 1 + i64::from(numbers[row].saturating_sub(previous) > video.max_gap);
                (positions[row - rows.start], previous) = (position, numbers[row]);
            }
        }
        positions.into()
    }

    fn batch(&self, rows: Range<usize>, positions: Int64Array) -> Result<RecordBatch> {
        let Self { scored, timeline, cells, .. } = self;
        let (mut videos, mut max_gaps) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        let first = timeline.videos.partition_point(|video| video.rows.end <= rows.start);
        let overlapping = timeline.videos.iter().enumerate().skip(first);
        for (index, video) in overlapping.take_while(|(_, video)| video.rows.start < rows.end) {
            let filled = video.rows.end.min(rows.end) - rows.start;
            videos.resize(filled, index as u32);
            max_gaps.resize(filled, video.max_gap);
        }
        videos.resize(rows.len(), ABSENT);
        max_gaps.resize(rows.len(), 0);

        let p_lesion = &self.scores[rows.clone()];
        // Without class probabilities there are two classes: 0 is normal and 1 is lesion.
        let (top_classes, confidences): (Vec<u32>, Vec<f64>) = match &self.multiclass {
            Some(multiclass) => rows.clone().map(|row| multiclass.top_class(row)).unzip(),
            None => p_lesion.iter().map(|&p| (u32::from(p >= 0.5), p.max(1.0 - p))).unzip(),
        };
        let cell = codes_array(cells.of_rows(rows.clone()));
        let is_lesion =
            BooleanBuffer::collect_bool(rows.len(), |at| cells.truths[rows.start + at] == Some(true));
        let columns: Vec<ArrayRef> = vec![
            codes_array(videos),
            Arc::new(Int64Array::from(scored.frame_number[rows.clone()].to_vec())),
            Arc::new(Int64Array::from(max_gaps)),
            Arc::new(positions),
            Arc::new(scored.labels.array().keys().slice(rows.start, rows.len())),
            Arc::new(BooleanArray::new(is_lesion, cell.nulls().cloned())),
            cell,
            Arc::new(BooleanArray::new(BooleanBuffer::from(&self.alerts[rows]), None)),
            Arc::new(Float64Array::from(p_lesion.to_vec())),
            Arc::new(UInt32Array::from(top_classes)),
            Arc::new(Float64Array::from(confidences)),
        ];
        Ok(RecordBatch::try_new(schema(), columns)?)
    }
}

/// Rows in pieces the size of a batch.
pub fn batch_ranges(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(ROWS_PER_BATCH).map(move |start| start..end.min(start + ROWS_PER_BATCH))
}

/// Codes with NULL for [`ABSENT`].
fn codes_array(codes: Vec<u32>) -> ArrayRef {
    let is_present = || BooleanBuffer::collect_bool(codes.len(), |row| codes[row] != ABSENT);
    let nulls = codes.contains(&ABSENT).then(|| NullBuffer::new(is_present()));
    Arc::new(UInt32Array::new(codes.into(), nulls))
}
