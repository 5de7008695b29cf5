//! Runs the queries in `sql/` over columns in memory.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, collect};
use datafusion::prelude::{SessionConfig, SessionContext, col};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::settings::{Settings, TjiDenominator};
use crate::runtime::block_on;

pub const CHANGE_POINTS: &str = include_str!("../../sql/change_points.sql");
pub const SEGMENTS: &str = include_str!("../../sql/segments.sql");
pub const FRAME_SUMS: &str = include_str!("../../sql/frame_sums.sql");
pub const TOP_CLASS_SUMS: &str = include_str!("../../sql/top_class_sums.sql");
pub const UNCERTAINTY_BINS: &str = include_str!("../../sql/uncertainty_bins.sql");
pub const ALERT_EVENTS: &str = include_str!("../../sql/alert_events.sql");
pub const ALL: [&str; 6] =
    [CHANGE_POINTS, SEGMENTS, FRAME_SUMS, TOP_CLASS_SUMS, UNCERTAINTY_BINS, ALERT_EVENTS];

pub const ROWS_PER_BATCH: usize = 16_384;

pub struct Session {
    context: SessionContext,
    /// Numbers alone, so they can stand in the text of a query.
    parameters: [(&'static str, String); 4],
}

impl Session {
    pub fn new(settings: &Settings) -> Self {
        // One partition keeps the rows in order and the sums the same from run to run.
        // The queries run side by side instead.
        let config = SessionConfig::new().with_target_partitions(1).with_batch_size(ROWS_PER_BATCH);
        let tji_offset = u8::from(settings.tji_denominator == TjiDenominator::Pairs);
        Self {
            context: SessionContext::new_with_config(config),
            parameters: [
                ("$min_segment", settings.min_segment.to_string()),
                ("$tji_offset", tji_offset.to_string()),
                ("$bins", settings.bins.to_string()),
                ("$threshold", format!("{:?}", settings.rule().threshold)),
            ],
        }
    }

    /// Adds or replaces a table whose rows are in the order of the columns `sorted_by`.
    pub fn set_table(&self, name: &str, batches: Vec<RecordBatch>, sorted_by: &[&str]) -> Result<()> {
        let schema = batches.first().context("a table needs a batch")?.schema();
        let mut table = MemTable::try_new(schema, vec![batches])?;
        if !sorted_by.is_empty() {
            let order = sorted_by.iter().map(|column| col(*column).sort(true, false));
            table = table.with_sort_order(vec![order.collect()]);
        }
        self.context.deregister_table(name)?;
        self.context.register_table(name, Arc::new(table))?;
        Ok(())
    }

    /// Starts a query, which may read the result of each of `views` by its name.
    pub fn start(&self, query: &str, views: &[(&'static str, &str)]) -> Running {
        let context = self.context.clone();
        let query = self.with_parameters(query);
        let views: Vec<_> = views.iter().map(|(name, view)| (*name, self.with_parameters(view))).collect();
        let runtime = block_on(async { Handle::current() });
        Running(runtime.spawn(async move {
            for (name, view) in views {
                let view = context.sql(&view).await?.into_view();
                context.register_table(name, view)?;
            }
            let plan = plan(&context, &query).await?;
            let schema = plan.schema();
            let batches = collect(plan, context.task_ctx()).await?;
            Ok(concat_batches(&schema, &batches)?)
        }))
    }

    fn with_parameters(&self, query: &str) -> String {
        let fill = |query: String, (name, value): &(&str, String)| query.replace(name, value);
        self.parameters.iter().fold(query.to_owned(), fill)
    }
}

async fn plan(context: &SessionContext, query: &str) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = context.sql(query).await?.create_physical_plan().await?;
    Ok(plan.transform_up(window_over_whole_columns)?.data)
}

/// DataFusion's streaming window computes `lag` and `lead` a row at a time. These rows are in
/// memory anyway, so its other window, which shifts whole columns, does the job much faster.
fn window_over_whole_columns(
    plan: Arc<dyn ExecutionPlan>,
) -> datafusion::error::Result<Transformed<Arc<dyn ExecutionPlan>>> {
    match plan.downcast_ref::<BoundedWindowAggExec>() {
        Some(window) if window.input_order_mode == InputOrderMode::Sorted => {
            let whole = WindowAggExec::try_new(window.window_expr().to_vec(), window.input().clone(), false)?;
            Ok(Transformed::yes(Arc::new(whole)))
        }
        _ => Ok(Transformed::no(plan)),
    }
}

pub struct Running(JoinHandle<Result<RecordBatch>>);

impl Running {
    pub fn finish(self) -> Result<RecordBatch> {
        block_on(self.0)?
    }
}

pub fn column<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    batch.column_by_name(name).with_context(|| format!("the column `{name}` is missing"))
}

/// Columns of a result as floats.
pub fn floats<const N: usize>(batch: &RecordBatch, names: [&str; N]) -> Result<[Float64Array; N]> {
    each(names, |name| {
        Ok(cast(column(batch, name)?, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
    })
}

/// Columns of counts, indices or flags, none of them NULL.
pub fn counts<const N: usize>(batch: &RecordBatch, names: [&str; N]) -> Result<[Vec<usize>; N]> {
    each(names, |name| {
        let integers = cast(column(batch, name)?, &DataType::Int64)?;
        let integers = integers.as_primitive::<Int64Type>().values();
        Ok(integers.iter().map(|&integer| integer as usize).collect())
    })
}

pub fn optional(floats: &Float64Array, row: usize) -> Option<f64> {
    floats.is_valid(row).then(|| floats.value(row))
}

fn each<T, const N: usize>(names: [&str; N], read: impl Fn(&str) -> Result<T>) -> Result<[T; N]> {
    let columns = names.into_iter().map(read).collect::<Result<Vec<T>>>()?;
    columns.try_into().ok().context("one column is read for each name")
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::displayable;

    use super::super::measured::Measured;
    use super::super::tests::video;
    use super::*;

    #[test]
    fn the_windows_over_every_frame_neither_sort_nor_go_row_by_row() {
        let scored = video("0110", "1991");
        let measured = Measured::new(&scored, &Settings::default()).unwrap();
        for query in [CHANGE_POINTS, ALERT_EVENTS] {
            let plan = block_on(plan(&measured.session.context, query)).unwrap();
            let plan = displayable(plan.as_ref()).indent(false).to_string();
            let (_, below_first_window) = plan.rsplit_once("WindowAggExec").unwrap();
            assert!(!below_first_window.contains("SortExec") && !plan.contains("Bounded"), "{plan}");
        }
    }
}
