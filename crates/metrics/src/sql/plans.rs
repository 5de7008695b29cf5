//! Plans each file of `sql/` once, so that it can run on any number of parts.
//!
//! A file reads three inputs, which an evaluation makes from its frames, and the results of other files.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, col};
use endolake_io::runtime::{block_on, on_own_thread};
use endolake_io::text;
use futures::stream;

use super::inputs::input_schema;
use super::statement::{Parameters, ParsedQuery, only_query};
use super::windows::over_whole_columns;
use super::{kernels, sums};

pub const ROWS_PER_BATCH: usize = 8192;
/// A result with these columns is sorted by them, which spares the files that read it a sort.
const ORDER: [&str; 2] = ["video_id", "first_frame"];
/// A long-lived executor meets ever new settings.
const MOST_PLANS_KEPT: usize = 256;

/// A file's name and text.
pub type File = (&'static str, &'static str);
/// The rows of each table that a plan reads.
pub type Tables = HashMap<String, Vec<RecordBatch>>;

pub struct Plan {
    /// The inputs and files that it reads.
    pub reads: Vec<String>,
    /// Those of the parameters that it uses, with their values.
    parameters: Parameters,
    physical: Arc<dyn ExecutionPlan>,
}

/// Planning takes longer than running does on a short video, and each finding and part needs the same plans.
pub fn plan(files: &[File], name: &str, parameters: &Parameters) -> Result<Arc<Plan>> {
    type Planned = Arc<Mutex<Vec<Arc<Plan>>>>;
    static PLANS: LazyLock<Mutex<HashMap<File, Planned>>> = LazyLock::new(Mutex::default);
    let file = *files
        .iter()
        .find(|(other, _)| *other == name)
        .with_context(|| format!("there is no sql/{name}.sql"))?;
    let planned = PLANS.lock().unwrap_or_else(PoisonError::into_inner).entry(file).or_default().clone();
    // Held while planning, so that two threads do not plan the same file.
    let mut planned = planned.lock().unwrap_or_else(PoisonError::into_inner);
    let fits =
        |plan: &&Arc<Plan>| plan.parameters.iter().all(|(name, value)| parameters.get(name) == Some(value));
    if let Some(plan) = planned.iter().find(fits) {
        return Ok(plan.clone());
    }
    let plan = on_own_thread(|| Plan::new(files, file, parameters))
        .with_context(|| format!("cannot plan sql/{name}.sql"))?;
    planned.truncate(MOST_PLANS_KEPT);
    planned.insert(0, Arc::new(plan));
    Ok(planned[0].clone())
}

/// One partition keeps the rows in order and the sums the same from run to run. Parts run side by side instead.
fn config() -> SessionConfig {
    let mut config = SessionConfig::new().with_target_partitions(1).with_batch_size(ROWS_PER_BATCH);
    config.options_mut().optimizer.max_passes = 1;
    config
}

impl Plan {
    fn new(files: &[File], (name, text): File, parameters: &Parameters) -> Result<Self> {
        let session = SessionContext::new_with_config(config());
        let mut query = ParsedQuery::new(&session.state(), text, &|_| true)?;
        let reads: Vec<String> = query.tables.iter().map(|table| table.table().to_owned()).collect();
        for name in &reads {
            let schema = input_schema(name)
                .map_or_else(|| plan(files, name, parameters).map(|plan| plan.schema()), Ok)?;
            let order = ORDER
                .iter()
                .filter(|_| is_sorted(&schema))
                .map(|column| col(*column).sort(true, false))
                .collect();
            let rows = Arc::new(CurrentRows { name: name.clone(), schema: schema.clone() });
            session.register_table(
                name,
                Arc::new(StreamingTable::try_new(schema, vec![rows])?.with_sort_order(order)),
            )?;
        }
        let used = query.parameter_names();
        query.bind(parameters)?;
        let logical = block_on(query.plan(&session))?;
        let physical = block_on(Self::finish(name, session.state(), logical))?;
        let parameters = parameters.iter().filter(|(name, _)| used.contains(*name));
        Ok(Self {
            reads,
            parameters: parameters.map(|(name, value)| (name.clone(), value.clone())).collect(),
            physical,
        })
    }

    /// A user's query, which may read only these tables.
    pub fn of_user(text: &str, tables: &[(&str, SchemaRef)], parameters: &Parameters) -> Result<Self> {
        on_own_thread(|| {
            let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
            let mut query = ParsedQuery::new(&session.state(), text, &|_| true)?;
            let reads: Vec<String> = query.tables.iter().map(|table| table.table().to_owned()).collect();
            for name in &reads {
                let (_, schema) = tables.iter().find(|(other, _)| other == name).with_context(|| {
                    format!(
                        "it cannot read `{name}`; the tables are {}",
                        text::list(tables.iter().map(|(name, _)| name))
                    )
                })?;
                let rows = Arc::new(CurrentRows { name: name.clone(), schema: schema.clone() });
                session
                    .register_table(name, Arc::new(StreamingTable::try_new(schema.clone(), vec![rows])?))?;
            }
            query.bind(parameters)?;
            let logical = only_query(block_on(query.plan(&session))?)?;
            let physical = block_on(DataFrame::new(session.state(), logical).create_physical_plan())?;
            Ok(Self { reads, parameters: Parameters::new(), physical })
        })
    }

    async fn finish(name: &str, state: SessionState, logical: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let mut query = DataFrame::new(state, logical);
        if ["frame_sums", "top_class_sums"].contains(&name) {
            // An evaluation knows the video and the labels of each cell, and these would cost it a tenth of its time.
            query = query.drop_columns(&["video_id", "labels"])?;
        }
        if is_sorted(query.schema().inner()) && !matches!(query.logical_plan(), LogicalPlan::Sort(_)) {
            query = query.sort(ORDER.iter().map(|column| col(*column).sort(true, false)).collect())?;
        }
        let mut plan = query.create_physical_plan().await?;
        for quicker in [over_whole_columns, sums::in_one_step, kernels::in_projections] {
            plan = plan.transform_up(quicker)?.data;
        }
        Ok(plan)
    }

    pub fn schema(&self) -> SchemaRef {
        self.physical.schema()
    }

    pub fn run(&self, tables: Tables) -> Result<Vec<RecordBatch>> {
        let context = TaskContext::default().with_session_config(config().with_extension(Arc::new(tables)));
        // A join would otherwise keep the rows of the part before.
        Ok(block_on(collect(reset_plan_states(self.physical.clone())?, Arc::new(context)))?)
    }
}

fn is_sorted(schema: &SchemaRef) -> bool {
    ORDER.iter().all(|column| schema.index_of(column).is_ok())
}

/// A table whose rows come with the context of each run.
#[derive(Debug)]
struct CurrentRows {
    name: String,
    schema: SchemaRef,
}

impl PartitionStream for CurrentRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let tables = context.session_config().get_extension::<Tables>().expect("each run brings its tables");
        let batches = stream::iter(tables[&self.name].clone().into_iter().map(Ok));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::displayable;

    use super::*;
    use crate::Settings;
    use crate::sql::FILES;
    use crate::sql::statement::of_settings;

    #[test]
    fn the_windows_over_every_run_neither_sort_nor_go_row_by_row() {
        for name in ["labelled_runs", "reading_sums", "alert_events"] {
            let plan = plan(FILES, name, &of_settings(&Settings::default()).unwrap()).unwrap();
            let plan = displayable(plan.physical.as_ref()).indent(false).to_string();
            let (_, below_last_window) = plan.split_once("WindowAggExec").unwrap();
            assert!(!below_last_window.contains("SortExec") && !plan.contains("Bounded"), "{plan}");
        }
    }
}
