//! Runs the queries in `sql/` over one part of the frames at a time, here or on a cluster.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type, Int64Type, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, collect};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, col};
use futures::future::try_join_all;
use futures::stream;
use parquet::arrow::ArrowWriter;

use super::settings::{Settings, TjiDenominator};
use crate::cluster::{Address, Cluster};
use crate::lake::Lake;
use crate::runtime::{block_on, spawn};

const CHANGE_POINTS: &str = include_str!("../../sql/change_points.sql");
pub const SEGMENTS: &str = include_str!("../../sql/segments.sql");
pub const FRAME_SUMS: &str = include_str!("../../sql/frame_sums.sql");
pub const TOP_CLASS_SUMS: &str = include_str!("../../sql/top_class_sums.sql");
pub const UNCERTAINTY_BINS: &str = include_str!("../../sql/uncertainty_bins.sql");
pub const ALERT_EVENTS: &str = include_str!("../../sql/alert_events.sql");
pub const ALL: [&str; 6] =
    [CHANGE_POINTS, SEGMENTS, FRAME_SUMS, TOP_CLASS_SUMS, UNCERTAINTY_BINS, ALERT_EVENTS];

pub const ROWS_PER_BATCH: usize = 16_384;

/// Where the queries run.
#[derive(Clone, Default)]
pub enum Engine {
    #[default]
    Local,
    /// The rows reach the executors through the lake.
    Cluster(Cluster, Lake),
}

impl Engine {
    pub fn new(lake: &Lake, cluster: Option<&Address>) -> Result<Self> {
        cluster.map_or(Ok(Self::Local), |address| Ok(Self::Cluster(Cluster::connect(address)?, lake.clone())))
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self, Self::Cluster(..))
    }
}

/// The table that queries start from.
#[derive(Clone, Copy)]
pub enum Input {
    JudgedFrames,
    ChangePoints,
}

/// Queries that are planned once, and then run on any number of parts.
pub struct Prepared<const N: usize> {
    engine: Engine,
    input: Input,
    texts: [String; N],
    /// For the local engine.
    plans: Vec<Arc<dyn ExecutionPlan>>,
}

impl<const N: usize> Prepared<N> {
    pub fn new(
        engine: &Engine,
        settings: &Settings,
        input: Input,
        schema: SchemaRef,
        queries: [&str; N],
    ) -> Result<Self> {
        let texts = queries.map(|query| with_parameters(query, settings));
        let order = match input {
            Input::JudgedFrames => ["video", "frame_number"],
            Input::ChangePoints => ["video", "position"],
        };
        let table = StreamingTable::try_new(schema.clone(), vec![Arc::new(CurrentPart(schema))])?;
        let table =
            Arc::new(table.with_sort_order(order.map(|column| col(column).sort(true, false)).to_vec()));
        let plan = |text: &String| {
            let (table, text) = (table.clone(), text.clone());
            spawn(async move {
                let query =
                    logical_plan(SessionContext::new_with_config(config()), input, table, text).await?;
                anyhow::Ok(query.create_physical_plan().await?.transform_up(window_over_whole_columns)?.data)
            })
        };
        let plans = block_on(try_join_all(texts.iter().filter(|_| !engine.is_remote()).map(plan)))?;
        Ok(Self { engine: engine.clone(), input, texts, plans: plans.into_iter().collect::<Result<_>>()? })
    }

    /// Each query's result on rows that hold whole videos, in order. There is at least one batch.
    pub fn run(&self, rows: Vec<RecordBatch>) -> Result<[RecordBatch; N]> {
        let results = match &self.engine {
            Engine::Local => {
                let config = config().with_extension(Arc::new(Part(rows)));
                let context = Arc::new(TaskContext::default().with_session_config(config));
                let run = |plan: &Arc<dyn ExecutionPlan>| {
                    Ok(concat_batches(&plan.schema(), &block_on(collect(plan.clone(), context.clone()))?)?)
                };
                self.plans.iter().map(run).collect::<Result<Vec<_>>>()?
            }
            Engine::Cluster(cluster, lake) => self.run_on(cluster, lake, &rows)?,
        };
        results.try_into().ok().context("each query has one result")
    }

    fn run_on(&self, cluster: &Cluster, lake: &Lake, rows: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        let mut file = ArrowWriter::try_new(Vec::new(), rows[0].schema(), None)?;
        rows.iter().try_for_each(|batch| file.write(batch))?;
        let parcel = lake.leave_parcel("rows.parquet", file.into_inner()?)?;
        let table = Arc::new(lake.scan_parcel(&parcel, rows[0].schema()));
        let run = |text: &String| {
            let (cluster, input, table, text) = (cluster.clone(), self.input, table.clone(), text.clone());
            spawn(async move {
                let query =
                    logical_plan(SessionContext::new_with_state(cluster.session(1)?), input, table, text)
                        .await?;
                let schema = query.schema().inner().clone();
                let batches = cluster.collect(query).await?;
                anyhow::Ok(concat_batches(&batches.first().map_or(schema, RecordBatch::schema), &batches)?)
            })
        };
        block_on(try_join_all(self.texts.iter().map(run)))?.into_iter().collect()
    }
}

/// One partition keeps the rows in order and the sums the same from run to run. Parts run side by side instead.
fn config() -> SessionConfig {
    SessionConfig::new().with_target_partitions(1).with_batch_size(ROWS_PER_BATCH)
}

/// The parameters are numbers alone, so they can stand in the text of a query.
fn with_parameters(query: &str, settings: &Settings) -> String {
    query
        .replace("$min_segment", &settings.min_segment.to_string())
        .replace("$tji_offset", &u8::from(settings.tji_denominator == TjiDenominator::Pairs).to_string())
        .replace("$bins", &settings.bins.to_string())
        .replace("$threshold", &format!("{:?}", settings.rule().threshold))
}

async fn logical_plan(
    context: SessionContext,
    input: Input,
    table: Arc<dyn TableProvider>,
    query: String,
) -> Result<DataFrame> {
    match input {
        Input::ChangePoints => _ = context.register_table("change_points", table)?,
        Input::JudgedFrames => {
            context.register_table("judged_frames", table)?;
            if query.contains("FROM change_points") {
                context.register_table("change_points", context.sql(CHANGE_POINTS).await?.into_view())?;
            }
        }
    }
    Ok(context.sql(&query).await?)
}

/// The rows that one run of a plan reads. They come with its context.
struct Part(Vec<RecordBatch>);

#[derive(Debug)]
struct CurrentPart(SchemaRef);

impl PartitionStream for CurrentPart {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let part = context.session_config().get_extension::<Part>().expect("each run brings its part");
        Box::pin(RecordBatchStreamAdapter::new(
            self.0.clone(),
            stream::iter(part.0.clone().into_iter().map(Ok)),
        ))
    }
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

    use super::super::judged_frames::schema;
    use super::*;

    #[test]
    fn the_windows_over_every_frame_neither_sort_nor_go_row_by_row() {
        let queries = [CHANGE_POINTS, ALERT_EVENTS];
        let prepared =
            Prepared::new(&Engine::Local, &Settings::default(), Input::JudgedFrames, schema(), queries);
        for plan in prepared.unwrap().plans {
            let plan = displayable(plan.as_ref()).indent(false).to_string();
            let (_, below_first_window) = plan.rsplit_once("WindowAggExec").unwrap();
            assert!(!below_first_window.contains("SortExec") && !plan.contains("Bounded"), "{plan}");
        }
    }
}
