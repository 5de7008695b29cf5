//! The table that the queries read. It is made a few videos at a time, so that memory does not grow with it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use rayon::prelude::*;

use super::measured::Measured;
use super::queries::{Input, Prepared, ROWS_PER_BATCH};
use crate::runtime::with_many_requests;
use crate::scored::ABSENT;

const ROWS_PER_PART: usize = 1 << 17;

pub fn schema() -> SchemaRef {
    let columns = [
        ("video", DataType::UInt32, true),
        ("frame_number", DataType::Int64, false),
        ("max_gap", DataType::Int64, false),
        ("is_lesion", DataType::Boolean, true),
        ("cell", DataType::UInt32, true),
        ("alert", DataType::Boolean, false),
        ("p_lesion", DataType::Float64, false),
        ("top_class", DataType::UInt32, false),
        ("confidence", DataType::Float64, false),
    ];
    Arc::new(Schema::new(
        columns.map(|(name, kind, is_optional)| Field::new(name, kind, is_optional)).to_vec(),
    ))
}

impl Measured<'_> {
    /// For each query, its result on each part in turn.
    pub fn query<const N: usize>(&self, queries: [&str; N]) -> Result<[Vec<RecordBatch>; N]> {
        let schema = schema();
        let prepared =
            Prepared::new(&self.engine, &self.settings, Input::JudgedFrames, schema.clone(), queries)?;
        let run = |part| {
            prepared.run(batch_ranges(part).map(|rows| self.batch(&schema, rows)).collect::<Result<_>>()?)
        };
        let run_all = || self.parts().into_par_iter().with_max_len(1).map(run).collect::<Result<Vec<_>>>();
        let results = with_many_requests(self.engine.is_remote(), run_all)?;
        Ok(std::array::from_fn(|query| results.iter().map(|results| results[query].clone()).collect()))
    }

    /// No window reaches across videos, so any set of whole ones can be queried alone.
    fn parts(&self) -> Vec<Range<usize>> {
        let still_ends = batch_ranges(self.scored.video_frames()..self.scored.len()).map(|rows| rows.end);
        let (mut parts, mut start) = (Vec::new(), 0);
        for end in self.timeline.videos.iter().map(|video| video.rows.end).chain(still_ends) {
            if end - start >= ROWS_PER_PART || end == self.scored.len() {
                parts.push(start..end);
                start = end;
            }
        }
        parts
    }

    fn batch(&self, schema: &SchemaRef, rows: Range<usize>) -> Result<RecordBatch> {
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

        let p_lesion = &scored.p_lesion[rows.clone()];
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
            Arc::new(BooleanArray::new(is_lesion, cell.nulls().cloned())),
            cell,
            Arc::new(BooleanArray::new(BooleanBuffer::from(&self.alerts[rows]), None)),
            Arc::new(Float64Array::from(p_lesion.to_vec())),
            Arc::new(UInt32Array::from(top_classes)),
            Arc::new(Float64Array::from(confidences)),
        ];
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}

/// Rows in pieces the size of a batch.
pub fn batch_ranges(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(ROWS_PER_BATCH).map(move |start| start..end.min(start + ROWS_PER_BATCH))
}

/// Codes with NULL for [`ABSENT`].
pub fn codes_array(codes: Vec<u32>) -> ArrayRef {
    let is_present = || BooleanBuffer::collect_bool(codes.len(), |row| codes[row] != ABSENT);
    let nulls = codes.contains(&ABSENT).then(|| NullBuffer::new(is_present()));
    Arc::new(UInt32Array::new(codes.into(), nulls))
}
