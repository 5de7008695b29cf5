//! The lake as read-only SQL tables.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, TableFunctionImpl};
use datafusion::common::TableReference;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use endolake_frames::kind;
use endolake_io::runtime::{block_on, on_own_thread};
use endolake_io::text;
use endolake_lake::schema::{ColumnType, Table};
use endolake_lake::{CheckedFiles, Lake, NamedFiles, Pointer, StoredFile, split_reference};
use futures::StreamExt;

use super::functions::{MakeTable, TableFunction};
use super::parameters::{self, EVALUATION};
use super::scan::{Scan, ScannedFile, Stores};
use super::statement::{Parameters, ParsedQuery, only_query};
use super::{FILES, Remote, file, recut};
use crate::TABLES;
use crate::schemas::name_fields;

/// Ends the name of the twin that shows every version of a table.
pub const HISTORY: &str = "_history";

/// Runs queries on a lake. Each sees the names as they are when it starts.
pub struct Catalog {
    lake: Lake,
    cluster: Option<Arc<dyn Remote>>,
    own_tables: BTreeMap<String, RecordBatch>,
    functions: BTreeMap<&'static str, Arc<dyn TableFunctionImpl>>,
    parameters: Parameters,
}

pub struct QueryResult {
    pub schema: SchemaRef,
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Catalog {
    pub fn new(lake: &Lake, cluster: Option<Arc<dyn Remote>>) -> Self {
        let (own_tables, functions) = Default::default();
        let mut catalog =
            Self { lake: lake.clone(), cluster, own_tables, functions, parameters: Parameters::new() };
        catalog.add_function(recut::NAME, recut::table);
        catalog
    }

    /// Adds a function that makes a table on this machine, from the lake and from its arguments as text.
    pub fn add_function(&mut self, name: &'static str, table: MakeTable) {
        self.functions.insert(name, Arc::new(TableFunction { lake: self.lake.clone(), table }));
    }

    /// Adds a table that is not the lake's. As in SQL, its name has no letter case.
    pub fn add_table(&mut self, name: &str, rows: RecordBatch) -> Result<()> {
        let name = name.to_lowercase();
        let is_taken = lake_table(&name).is_some() || file(&name).is_some() || self.is_in_memory(&name);
        ensure!(!is_taken, "there is a table `{name}` already; give yours another name");
        self.own_tables.insert(name, rows);
        Ok(())
    }

    pub fn set_parameter(&mut self, name: &str, value: &str) -> Result<()> {
        let earlier = self.parameters.insert(name.to_owned(), value.into());
        ensure!(earlier.is_none(), "the parameter `{name}` is given twice");
        Ok(())
    }

    pub fn query(&self, sql: &str) -> Result<QueryResult> {
        let mut stream = on_own_thread(|| self.start(sql))?;
        let schema = stream.schema();
        let batches = iter::from_fn(move || Some(block_on(stream.next())?.map_err(Into::into)));
        Ok(QueryResult { schema, batches: Box::new(batches) })
    }

    fn start(&self, sql: &str) -> Result<SendableRecordBatchStream> {
        let local = SessionContext::new_with_config_rt(
            SessionConfig::new().with_information_schema(true),
            Stores::runtime()?,
        );
        let mut query = ParsedQuery::new(&local.state(), sql, &|name| lake_table(name).is_some())?;
        // A misspelt table is the likelier cause of any error in planning.
        let is_unknown =
            |table: &&TableReference| table.schema().is_none() && !self.has_table(&local, table.table());
        let unknown = query.tables.iter().find(is_unknown).map(|table| table.table().to_owned());
        let explain = |error| match &unknown {
            Some(name) => anyhow!("there is no table `{name}`. {}", self.suggest_table(name)),
            None => error,
        };
        let parameters = parameters::for_query(&self.lake, &self.parameters, &query.parameter_names());
        query.bind(&parameters.map_err(explain)?)?;

        let names: BTreeSet<&str> = query.tables.iter().map(TableReference::table).collect();
        let cluster = self.cluster_for(&query);
        let session = match cluster {
            Some(cluster) => SessionContext::new_with_state(cluster.session(cluster.capacity()?)?),
            None => local,
        };
        self.register_lake_tables(&session, &names, cluster.is_some())?;
        self.functions.iter().for_each(|(name, function)| session.register_udtf(name, function.clone()));
        for (name, rows) in &self.own_tables {
            session.register_table(
                TableReference::bare(name.as_str()),
                Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows.clone()]])?),
            )?;
        }
        let plan = only_query(block_on(query.plan(&session)).map_err(explain)?)?;
        let stream = block_on(execute(&session, plan))?;
        match cluster {
            Some(cluster) => cluster.started(stream),
            None => Ok(stream),
        }
    }

    /// A cluster reads only the lake's files, and refuses plans as deep as those of `sql/`.
    fn cluster_for(&self, query: &ParsedQuery) -> Option<&Arc<dyn Remote>> {
        let cluster = self.cluster.as_ref()?;

        let in_memory = query.tables.iter().map(TableReference::table).find(|name| self.is_in_memory(name));
        match in_memory.or(query.last_file()) {
            Some(name) => {
                tracing::info!("The query runs on this machine, since a cluster cannot read `{name}`.");
                None
            }
            None => Some(cluster),
        }
    }

    fn is_in_memory(&self, name: &str) -> bool {
        self.functions.contains_key(name) || self.own_tables.contains_key(name)
    }

    fn has_table(&self, session: &SessionContext, name: &str) -> bool {
        lake_table(name).is_some() || self.is_in_memory(name) || session.table_function(name).is_ok()
    }

    fn suggest_table(&self, name: &str) -> String {
        let files = FILES.iter().map(|(name, _)| *name).filter(|name| lake_table(name).is_none());
        text::suggest(
            name,
            TABLES
                .iter()
                .map(|table| table.name)
                .chain(files)
                .chain(self.own_tables.keys().map(String::as_str)),
        )
    }

    /// Only the tables in `wanted` get their files. The names are read once, so that a join sees one state of the lake.
    fn register_lake_tables(
        &self,
        session: &SessionContext,
        wanted: &BTreeSet<&str>,
        is_split: bool,
    ) -> Result<()> {
        for (suffix, with_history) in [("", false), (HISTORY, true)] {
            let name_of = |table: &Table| format!("{}{suffix}", table.name);
            let is_wanted = |table: &Table| wanted.contains(name_of(table).as_str());
            let pointers = match TABLES.iter().any(is_wanted) {
                false => Vec::new(),
                true if with_history => self.lake.all_pointers()?,
                true => self.current_pointers()?,
            };
            for table in TABLES.iter() {
                let files =
                    if is_wanted(table) { self.lake.files_of_table(table, &pointers)? } else { Vec::new() };
                session.register_table(
                    name_of(table),
                    Arc::new(self.scan(table, files, with_history, is_split)),
                )?;
            }
        }
        Ok(())
    }

    /// With an older evaluation that `$evaluation` names as `NAME@ID`, under just that name.
    fn current_pointers(&self) -> Result<Vec<Pointer>> {
        let mut pointers = self.lake.current_pointers()?;
        if let Some(reference) = self.parameters.get(EVALUATION).and_then(|value| value.as_str())
            && let (name, Some(_)) = split_reference(reference)
        {
            let id = self.lake.resolve(kind::EVALUATION, reference)?.id;
            let older =
                self.lake.history(kind::EVALUATION, name)?.into_iter().find(|pointer| pointer.artifact == id);
            pointers.extend(older.map(|pointer| Pointer { name: reference.to_owned(), ..pointer }));
        }
        Ok(pointers)
    }

    fn scan(&self, table: &Table, files: NamedFiles, with_history: bool, is_split: bool) -> Scan {
        let mut fields = name_fields(table);
        if with_history {
            fields.push(Field::new("name_version", DataType::Int64, false).into());
            fields.push(Field::new("artifact_id", DataType::Utf8, false).into());
            fields.push(Field::new("named_at", ColumnType::Timestamp.data_type(), false).into());
        }
        fields.extend_from_slice(table.arrow_schema().fields());
        let scanned = |(pointer, file): (Pointer, StoredFile)| {
            let mut constants: Vec<_> =
                table.named_by.iter().map(|name| pointer.column(name).to_owned()).collect();
            if with_history {
                constants.extend([pointer.version.to_string(), pointer.artifact, pointer.named_at]);
            }
            ScannedFile {
                path: CheckedFiles::path_of(&file.path, &file.sha256),
                bytes: file.bytes,
                constants,
            }
        };
        Scan {
            root: self.lake.root().to_owned(),
            files: files.into_iter().map(scanned).collect(),
            schema: Arc::new(Schema::new(fields)),
            is_split,
        }
    }
}

fn lake_table(name: &str) -> Option<&'static Table> {
    TABLES.iter().find(|table| table.name == name || Some(table.name) == name.strip_suffix(HISTORY))
}

async fn execute(session: &SessionContext, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
    if let LogicalPlan::DescribeTable(_) = plan {
        // A cluster cannot be sent this one.
        let state = session.state();
        return Ok(DefaultPhysicalPlanner::default()
            .create_physical_plan(&plan, &state)
            .await?
            .execute(0, state.task_ctx())?);
    }
    Ok(session.execute_logical_plan(plan).await?.execute_stream().await?)
}
