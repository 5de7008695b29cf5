//! Parquet files of the lake as a table that DataFusion can scan, in this process or in another.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use endolake_lake::CheckedFiles;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};
use url::Url;

/// It holds no keys, so it can be sent to a cluster.
#[derive(Debug, Serialize, Deserialize)]
pub struct Scan {
    pub(super) root: String,
    pub(super) files: Vec<ScannedFile>,
    /// The columns that have one value a file come first.
    #[serde(skip, default = "no_columns")]
    pub schema: SchemaRef,
    /// Whether to share the files among tasks, which gives up their order.
    pub(super) is_split: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ScannedFile {
    /// As [`CheckedFiles`] takes it.
    pub path: String,
    pub bytes: u64,
    /// The values of the first columns, as text.
    pub constants: Vec<String>,
}

fn no_columns() -> SchemaRef {
    Arc::new(Schema::new(Vec::<Field>::new()))
}

#[async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let Some(first) = self.files.first() else {
            return Ok(Arc::new(EmptyExec::new(Arc::new(self.schema.project(&projection)?))));
        };
        let (constant, stored) = self.schema.fields().split_at(first.constants.len());
        let partitioned = |file: &ScannedFile| {
            let value = |(text, field): (&String, &Arc<Field>)| match field.data_type() {
                DataType::Utf8 => Ok(text.as_str().into()),
                kind => ScalarValue::try_from_string(text.clone(), kind),
            };
            let values = file.constants.iter().zip(constant).map(value).collect::<Result<_, _>>()?;
            Ok(PartitionedFile::new(&file.path, file.bytes).with_partition_values(values))
        };
        let files =
            FileGroup::new(self.files.iter().map(partitioned).collect::<Result<_, DataFusionError>>()?);
        // A scan puts the constant columns after the file's own.
        let scanned =
            projection.iter().map(|&at| at.checked_sub(constant.len()).unwrap_or(stored.len() + at));
        let table = TableSchema::builder(Arc::new(Schema::new(stored.to_vec())))
            .with_table_partition_cols(constant.to_vec())
            .build();
        let store = ObjectStoreUrl::parse(format!("lake://{}", BASE64.encode(&self.root)))?;
        let scan = FileScanConfigBuilder::new(store, Arc::new(ParquetSource::new(table)))
            .with_file_groups(files.split_files(if self.is_split {
                session.config().target_partitions()
            } else {
                1
            }))
            .with_projection_indices(Some(scanned.collect()))?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}

/// Opens the lake that a [`Scan`]'s URL spells, with this process's own keys.
#[derive(Debug)]
pub struct Stores;

impl Stores {
    pub fn runtime() -> datafusion::error::Result<Arc<RuntimeEnv>> {
        Self::runtime_builder().build_arc()
    }

    pub fn runtime_builder() -> RuntimeEnvBuilder {
        RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(Self))
    }

    fn open(url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let root = url.host_str().filter(|_| url.scheme() == "lake").context("only a lake can be read")?;
        let root = String::from_utf8(BASE64.decode(root)?)?;
        let files = CheckedFiles::open(&root)?;
        Ok(Arc::new(files.with_context(|| format!("there is no lake at `{root}` on this machine"))?))
    }
}

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, url: &Url) -> datafusion::error::Result<Arc<dyn ObjectStore>> {
        Self::open(url).map_err(|error| DataFusionError::Execution(format!("{error:#}")))
    }
}
