//! The lake as read-only SQL tables.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, context::SQLOptions};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::{ExecutionPlan, empty::EmptyExec};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use tokio::sync::OnceCell;

use super::artifact::StoredFile;
use super::names::Pointer;
use super::schema::{ColumnType, TABLES, Table};
use super::{CONCURRENT_REQUESTS, Lake};
use crate::runtime::block_on;
use crate::text;

const STORE_URL: &str = "lake://root";

type NamedFiles = Vec<(Pointer, StoredFile)>;

/// A SQL session. It sees the names as they are when its first query reads them.
pub struct Catalog {
    session: SessionContext,
}

impl Catalog {
    pub fn new(lake: &Lake) -> Result<Self> {
        let session = SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
        session.register_object_store(ObjectStoreUrl::parse(STORE_URL)?.as_ref(), lake.store.objects.clone());
        for (suffix, with_history) in [("", false), ("_history", true)] {
            let pointers = Arc::new(OnceCell::new());
            for table in TABLES.values() {
                let provider =
                    LakeTable { lake: lake.clone(), table, with_history, pointers: pointers.clone() };
                session.register_table(format!("{}{suffix}", table.name), Arc::new(provider))?;
            }
        }
        Ok(Self { session })
    }

    pub fn query(&self, sql: &str) -> Result<SendableRecordBatchStream> {
        let read_only =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        block_on(async {
            let state = self.session.state();
            let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
            let references = state.resolve_table_references(&statement)?;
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
            Ok(self.session.execute_logical_plan(plan).await?.execute_stream().await?)
        })
    }
}

impl Lake {
    /// The files that hold each table's current rows, with the names that they stand under.
    pub fn current_files(&self) -> Result<Vec<(&'static Table, NamedFiles)>> {
        block_on(async {
            let pointers = self.pointers("names", false).await?;
            let mut tables = Vec::new();
            for table in TABLES.values() {
                tables.push((table, self.files_of_table(table, &pointers).await?));
            }
            Ok(tables)
        })
    }

    async fn files_of_table(&self, table: &Table, pointers: &[Pointer]) -> Result<NamedFiles> {
        let holders: Vec<Pointer> =
            pointers.iter().filter(|pointer| pointer.tables.contains(table.name)).cloned().collect();
        let reads = holders.into_iter().map(|pointer| async move {
            let artifact = self.read_manifest(&pointer.artifact).await?;
            anyhow::Ok(
                artifact.files_of(table.name).map(|file| (pointer.clone(), file.clone())).collect::<Vec<_>>(),
            )
        });
        stream::iter(reads).buffered(CONCURRENT_REQUESTS).try_concat().await
    }
}

#[derive(Debug)]
struct LakeTable {
    lake: Lake,
    table: &'static Table,
    with_history: bool,
    /// Shared by the tables, so that a join sees one state of the lake.
    pointers: Arc<OnceCell<Vec<Pointer>>>,
}

impl LakeTable {
    fn name_fields(&self) -> Vec<Field> {
        let mut fields: Vec<_> =
            self.table.named_by.iter().map(|name| Field::new(name, DataType::Utf8, false)).collect();
        if self.with_history {
            fields.push(Field::new("name_version", DataType::Int64, false));
            fields.push(Field::new("artifact_id", DataType::Utf8, false));
            fields.push(Field::new("named_at", ColumnType::Timestamp.data_type(), false));
        }
        fields
    }

    fn name_values(&self, pointer: &Pointer) -> Result<Vec<ScalarValue>> {
        let mut values: Vec<ScalarValue> =
            self.table.named_by.iter().map(|name| pointer.column(name).into()).collect();
        if self.with_history {
            values.push((pointer.version as i64).into());
            values.push(pointer.artifact.as_str().into());
            values.push(ScalarValue::try_from_string(
                pointer.named_at.clone(),
                &ColumnType::Timestamp.data_type(),
            )?);
        }
        Ok(values)
    }

    async fn files(&self) -> Result<Vec<PartitionedFile>> {
        let pointers =
            self.pointers.get_or_try_init(|| self.lake.pointers("names", self.with_history)).await?;
        let files = self.lake.files_of_table(self.table, pointers).await?;
        let partitioned = files.iter().map(|(pointer, file)| {
            let location = Path::parse(&file.path)?;
            let object = ObjectMeta {
                location,
                last_modified: Default::default(),
                size: file.bytes,
                e_tag: None,
                version: None,
            };
            Ok(PartitionedFile::new_from_meta(object).with_partition_values(self.name_values(pointer)?))
        });
        partitioned.collect()
    }
}

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        let names = self.name_fields().into_iter().map(Arc::new);
        let fields: Vec<_> = names.chain(self.table.arrow_schema().fields().iter().cloned()).collect();
        Arc::new(Schema::new(fields))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let schema = self.schema();
        let projection = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let files = self.files().await.map_err(|error| DataFusionError::External(error.into()))?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(Arc::new(schema.project(&projection)?))));
        }
        // Readers see the names first, while a scan puts such columns after the file's own.
        let names: Vec<_> = self.name_fields().into_iter().map(Arc::new).collect();
        let stored = self.table.columns.len();
        let scanned = projection
            .iter()
            .map(|&index| index.checked_sub(names.len()).unwrap_or(stored + index))
            .collect();
        let table = TableSchema::builder(self.table.arrow_schema()).with_table_partition_cols(names).build();
        let scan = FileScanConfigBuilder::new(
            ObjectStoreUrl::parse(STORE_URL)?,
            Arc::new(ParquetSource::new(table)),
        )
        .with_file_group(FileGroup::new(files))
        .with_projection_indices(Some(scanned))?
        .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
