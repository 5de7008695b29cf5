//! Runs the queries in `sql/` over one part of the frames at a time, here or on a cluster.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, collect};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, col};
use endolake_io::runtime::{block_on, spawn, with_many_requests};
use endolake_lake::Lake;
use futures::future::try_join_all;
use futures::stream;
use parquet::arrow::ArrowWriter;
use rayon::prelude::*;

use super::statement::{Parameters, ParsedQuery, of_settings};
use super::{Remote, Scan, file};
use crate::judged::{self, JudgedFrames};

const INPUT_TABLE: &str = "judged_frames";
const ROWS_PER_BATCH: usize = 16_384;

type Plans = Vec<Arc<dyn ExecutionPlan>>;

/// Where the queries run.
#[derive(Clone, Default)]
pub enum Engine {
    #[default]
    Local,
    /// The rows reach the executors through the lake.
    Cluster(Arc<dyn Remote>, Lake),
}

/// A file of `sql/`, and the columns of its result that need not be computed.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    file: &'static str,
    unused_columns: &'static [&'static str],
}

impl Query {
    pub fn of_file(file: &'static str) -> Self {
        Self { file, unused_columns: &[] }
    }

    pub fn without(self, unused_columns: &'static [&'static str]) -> Self {
        Self { unused_columns, ..self }
    }

    async fn plan(
        self,
        session: SessionContext,
        input: Arc<dyn TableProvider>,
        parameters: Parameters,
    ) -> Result<DataFrame> {
        session.register_table(INPUT_TABLE, input)?;
        let text = file(self.file).with_context(|| format!("there is no sql/{}.sql", self.file))?;
        let mut query = ParsedQuery::new(&session.state(), text, &|name| name == INPUT_TABLE)?;
        query.bind(&parameters)?;
        let plan = query.plan(&session).await?;
        Ok(DataFrame::new(session.state(), plan).drop_columns(self.unused_columns)?)
    }
}

impl Engine {
    /// For each query, its result on each part of the frames in turn.
    pub(crate) fn run<const N: usize>(
        &self,
        frames: &JudgedFrames,
        queries: [Query; N],
    ) -> Result<[Vec<RecordBatch>; N]> {
        let parameters = of_settings(&frames.settings)?;
        let parts = frames.timeline.parts().into_par_iter().with_max_len(1).map(|rows| frames.batches(rows));
        let by_part: Vec<Vec<RecordBatch>> = match self {
            Self::Local => {
                let plans = recent_plans(&queries, &parameters)?;
                parts.map(|rows| run_locally(&plans, rows?)).collect::<Result<_>>()?
            }
            Self::Cluster(cluster, lake) => with_many_requests(true, || {
                parts.map(|rows| run_on(cluster, lake, &queries, &parameters, &rows?)).collect::<Result<_>>()
            })?,
        };
        Ok(std::array::from_fn(|query| by_part.iter().map(|results| results[query].clone()).collect()))
    }
}

/// Each finding runs the same queries, and planning them takes longer than a short video does.
fn recent_plans(queries: &[Query], parameters: &Parameters) -> Result<Plans> {
    const MOST_KEPT: usize = 32;
    static KEPT: LazyLock<Mutex<HashMap<String, Plans>>> = LazyLock::new(Mutex::default);
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let key = format!("{queries:?} {parameters:?}");
    if let Some(plans) = kept().get(&key) {
        return Ok(plans.clone());
    }
    let plans = plan_locally(queries, parameters)?;
    let mut kept = kept();
    if kept.len() == MOST_KEPT {
        kept.clear();
    }
    kept.insert(key, plans.clone());
    Ok(plans)
}

/// Plans that run on any number of parts.
fn plan_locally(queries: &[Query], parameters: &Parameters) -> Result<Plans> {
    let order = ["video_id", "frame_number"].map(|column| col(column).sort(true, false));
    let input = StreamingTable::try_new(judged::schema(), vec![Arc::new(CurrentPart(judged::schema()))])?;
    let input = Arc::new(input.with_sort_order(order.to_vec()));
    let plan = |query: &Query| {
        let planned =
            query.plan(SessionContext::new_with_config(config()), input.clone(), parameters.clone());
        spawn(async {
            anyhow::Ok(
                planned.await?.create_physical_plan().await?.transform_up(window_over_whole_columns)?.data,
            )
        })
    };
    block_on(try_join_all(queries.iter().map(plan)))?.into_iter().collect()
}

fn run_locally(plans: &[Arc<dyn ExecutionPlan>], rows: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let context =
        Arc::new(TaskContext::default().with_session_config(config().with_extension(Arc::new(Part(rows)))));
    let run = |plan: &Arc<dyn ExecutionPlan>| {
        // A join would otherwise keep the rows of the part before.
        let batches = block_on(collect(reset_plan_states(plan.clone())?, context.clone()))?;
        Ok(concat_batches(&plan.schema(), &batches)?)
    };
    plans.iter().map(run).collect()
}

fn run_on(
    cluster: &Arc<dyn Remote>,
    lake: &Lake,
    queries: &[Query],
    parameters: &Parameters,
    rows: &[RecordBatch],
) -> Result<Vec<RecordBatch>> {
    let mut file = ArrowWriter::try_new(Vec::new(), judged::schema(), None)?;
    rows.iter().try_for_each(|batch| file.write(batch))?;
    let object = lake.put_temp_object("rows.parquet", file.into_inner()?)?;
    let input = Arc::new(Scan::of_temp_object(lake, &object, judged::schema()));
    let run = |&query: &Query| {
        let (cluster, input, parameters) = (cluster.clone(), input.clone(), parameters.clone());
        spawn(async move {
            let query =
                query.plan(SessionContext::new_with_state(cluster.session(1)?), input, parameters).await?;
            let schema = query.schema().inner().clone();
            let batches = cluster.collect(query).await?;
            anyhow::Ok(concat_batches(&batches.first().map_or(schema, RecordBatch::schema), &batches)?)
        })
    };
    block_on(try_join_all(queries.iter().map(run)))?.into_iter().collect()
}

/// One partition keeps the rows in order and the sums the same from run to run. Parts run side by side instead.
fn config() -> SessionConfig {
    SessionConfig::new().with_target_partitions(1).with_batch_size(ROWS_PER_BATCH)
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

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::displayable;

    use super::*;
    use crate::Settings;
    use crate::measure::{Event, MeasuredSegment};

    #[test]
    fn the_windows_over_every_frame_neither_sort_nor_go_row_by_row() {
        let queries = [MeasuredSegment::query(), Event::query(), Query::of_file("alert_events")];
        for plan in plan_locally(&queries, &of_settings(&Settings::default()).unwrap()).unwrap() {
            let plan = displayable(plan.as_ref()).indent(false).to_string();
            let (_, below_first_window) = plan.rsplit_once("WindowAggExec").unwrap();
            assert!(!below_first_window.contains("SortExec") && !plan.contains("Bounded"), "{plan}");
        }
    }
}
