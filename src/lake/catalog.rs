//! The lake as read-only SQL tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt, stream};

use super::artifact::StoredFile;
use super::names::Pointer;
use super::scan::{Scan, ScannedFile, Stores};
use super::schema::{ColumnType, TABLES, Table};
use super::{Lake, NAMES};
use crate::runtime::{CONCURRENT_REQUESTS, block_on};
use crate::{progress, text};

/// Ends the name of the twin that shows every version of a table.
pub const HISTORY: &str = "_history";

type NamedFiles = Vec<(Pointer, StoredFile)>;

/// A SQL session. Each query sees the names as they are when it starts.
pub struct Catalog {
    lake: Lake,
    session: SessionContext,
    is_distributed: bool,
}

impl Catalog {
    /// `cluster` is a session whose queries run elsewhere.
    pub fn new(lake: &Lake, cluster: Option<SessionState>) -> Result<Self> {
        let is_distributed = cluster.is_some();
        let session = match cluster {
            Some(state) => SessionContext::new_with_state(state),
            None => SessionContext::new_with_config_rt(
                SessionConfig::new().with_information_schema(true),
                Stores::runtime()?,
            ),
        };
        let catalog = Self { lake: lake.clone(), session, is_distributed };
        // Files are looked up when a query names their table.
        for table in TABLES.values() {
            [false, true]
                .into_iter()
                .try_for_each(|with_history| catalog.register(table, with_history, Vec::new()))?;
        }
        Ok(catalog)
    }

    pub fn query(&self, sql: &str) -> Result<SendableRecordBatchStream> {
        let read_only =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        block_on(async {
            let state = self.session.state();
            let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
            let references = state.resolve_table_references(&statement)?;
            self.look_up(references.iter().map(|table| table.table()).collect()).await?;
            let plan = match state.statement_to_plan(statement).await {
                Ok(plan) => plan,
                Err(error) => {
                    let missing = references
                        .iter()
                        .find(|table| error.to_string().contains(&format!("{table}' not found")));
                    match missing.map(|table| table.table()) {
                        Some(name) => {
                            bail!("there is no table `{name}`. {}", text::suggest(name, TABLES.keys()))
                        }
                        None => bail!("{}", error.strip_backtrace()),
                    }
                }
            };
            if read_only.verify_plan(&plan).is_err() {
                bail!("the lake is read-only in SQL: only queries are allowed");
            }
            if let LogicalPlan::DescribeTable(_) = plan {
                // A cluster cannot be sent this one.
                let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan, &state).await?;
                return Ok(plan.execute(0, state.task_ctx())?);
            }
            Ok(self.session.execute_logical_plan(plan).await?.execute_stream().await?)
        })
    }

    /// The names are read once, so that a join sees one state of the lake.
    async fn look_up(&self, names: BTreeSet<&str>) -> Result<()> {
        for (suffix, with_history) in [("", false), (HISTORY, true)] {
            let tables: Vec<_> =
                names.iter().filter_map(|name| TABLES.get(name.strip_suffix(suffix)?)).collect();
            if !tables.is_empty() {
                let pointers = self.lake.pointers(NAMES, with_history).await?;
                for table in tables {
                    self.register(table, with_history, self.lake.files_of_table(table, &pointers).await?)?;
                }
            }
        }
        Ok(())
    }

    fn register(&self, table: &Table, with_history: bool, files: NamedFiles) -> Result<()> {
        let mut fields: Vec<_> =
            table.named_by.iter().map(|name| Field::new(name, DataType::Utf8, false)).collect();
        if with_history {
            fields.push(Field::new("name_version", DataType::Int64, false));
            fields.push(Field::new("artifact_id", DataType::Utf8, false));
            fields.push(Field::new("named_at", ColumnType::Timestamp.data_type(), false));
        }
        fields.extend(table.arrow_schema().fields().iter().map(|field| Field::clone(field)));
        let scanned = |(pointer, file): (Pointer, StoredFile)| {
            let mut constants: Vec<_> =
                table.named_by.iter().map(|name| pointer.column(name).to_owned()).collect();
            if with_history {
                constants.extend([pointer.version.to_string(), pointer.artifact, pointer.named_at]);
            }
            ScannedFile { path: file.path, bytes: file.bytes, constants }
        };
        let scan = Scan {
            root: self.lake.root().to_owned(),
            files: files.into_iter().map(scanned).collect(),
            schema: Arc::new(Schema::new(fields)),
            is_split: self.is_distributed,
        };
        let name = format!("{}{}", table.name, if with_history { HISTORY } else { "" });
        self.session.deregister_table(&name)?;
        self.session.register_table(name, Arc::new(scan))?;
        Ok(())
    }
}

impl Lake {
    /// The files that hold each table's current rows, with the names that they stand under.
    pub fn current_files(&self) -> Result<Vec<(&'static Table, NamedFiles)>> {
        block_on(async {
            let pointers = self.pointers(NAMES, false).await?;
            let mut tables = Vec::new();
            for table in TABLES.values() {
                tables.push((table, self.files_of_table(table, &pointers).await?));
            }
            Ok(tables)
        })
    }

    async fn files_of_table(&self, table: &Table, pointers: &[Pointer]) -> Result<NamedFiles> {
        let holders = pointers.iter().filter(|pointer| pointer.tables.contains(table.name));
        let reads = holders.map(|pointer| async move {
            let Pointer { kind, name, artifact: id, .. } = pointer;
            let artifact: Option<super::Artifact> = self.store.get_record(&super::manifest_path(id)).await?;
            match artifact {
                Some(artifact) => {
                    Ok(artifact.files_of(table.name).map(|file| (pointer.clone(), file.clone())).collect())
                }
                None if self.is_set_aside(id).await? => {
                    progress::warn(format!(
                        "`{}` lacks the rows of the damaged {kind} `{name}@{id}`",
                        table.name
                    ));
                    Ok(Vec::new())
                }
                None => bail!(self.missing(id)),
            }
        });
        stream::iter(reads).buffered(CONCURRENT_REQUESTS).try_concat().await
    }
}
