//! Runs the user's own metrics on one part, over tables that have the names and the main columns of the lake's.
//!
//! A query sees one video at a time, so that its result cannot depend on which videos share a part.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{concat_batches, filter_record_batch};
use endolake_frames::named_columns;
use itertools::Itertools;

use super::evaluated_frames::{self, of_problem};
use super::of_parts::{events, lesions, named};
use crate::judged::JudgedFrames;
use crate::measure::{Measurements, Total, parameters};
use crate::sql::columns::{floats, texts};
use crate::sql::{Plan, Results};

/// By video, a total for each metric.
pub fn own_totals(
    frames: &JudgedFrames,
    measurements: &Measurements,
    results: &mut Results,
) -> Result<Vec<Vec<Total>>> {
    if frames.settings.metrics.is_empty() {
        return Ok(Vec::new());
    }
    let tables = [
        (evaluated_frames::TABLE, of_problem(frames, 0..0)?),
        ("lesions", lesions(frames, &measurements.lesions)?),
        ("events", events(frames, measurements, results)?),
        ("segments", named(&results.of("segment_metrics")?, frames)?),
    ];
    let schemas: Vec<_> = tables
        .iter()
        .map(|(name, rows)| anyhow::Ok((*name, with_evaluation(rows.clone())?.schema())))
        .try_collect()?;
    let mut totals = vec![Vec::new(); frames.timeline.videos.len()];
    for (name, query) in &frames.settings.metrics {
        let in_metric = || format!("in the query of the metric `{name}`");
        let plan = Plan::of_user(query, &schemas, &parameters(frames)?).with_context(in_metric)?;
        for (index, video) in frames.timeline.videos.iter().enumerate() {
            let id = frames.timeline.video_id(index);
            let rows_of = |(table, rows): &(&str, RecordBatch)| {
                let rows = match *table == evaluated_frames::TABLE {
                    true => of_problem(frames, video.rows.clone())?,
                    false => filter_record_batch(
                        rows,
                        &eq(rows["video_id"].as_string::<i32>(), &StringArray::new_scalar(id))?,
                    )?,
                };
                anyhow::Ok((table.to_string(), vec![with_evaluation(rows)?]))
            };
            let read = tables.iter().filter(|(table, _)| plan.reads.iter().any(|read| read == table));
            let result = plan.run(read.map(rows_of).try_collect()?).with_context(in_metric)?;
            totals[index].push(total(&concat_batches(&plan.schema(), &result)?, id).with_context(in_metric)?);
        }
    }
    Ok(totals)
}

/// It equals `$evaluation`, so that the same text runs in `endolake sql`.
fn with_evaluation(rows: RecordBatch) -> Result<RecordBatch> {
    let name: ArrayRef = Arc::new(StringArray::from(vec![""; rows.num_rows()]));
    let columns = named_columns(rows).chain([("evaluation".to_owned(), name)]);
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
}

fn total(result: &RecordBatch, video: &str) -> Result<Total> {
    let (videos, [above, below]) =
        (texts(result, "video_id")?, floats(result, ["numerator", "denominator"])?);
    let mut total = Total::default();
    for row in 0..result.num_rows() {
        ensure!(
            videos.is_valid(row) && videos.value(row) == video,
            "a row for the video `{video}` has another `video_id`"
        );
        let [sum, count] =
            [&above, &below].map(|column| if column.is_valid(row) { column.value(row) } else { f64::NAN });
        ensure!(
            sum.is_finite() && count.is_finite() && count >= 0.0,
            "the video `{video}` needs a number for `numerator`, and 0 or more for `denominator`; for a NULL, use coalesce"
        );
        total.sum += sum;
        total.count += count;
    }
    Ok(total)
}
