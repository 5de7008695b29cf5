//! Functions in a query's `FROM` that Rust code answers with rows in memory.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::Expr;
use endolake_io::describe_error;
use endolake_io::runtime::on_own_thread;
use endolake_lake::Lake;

/// Takes each argument as text, or `None` for one that is NULL or no constant.
pub type MakeTable = fn(&Lake, &[Option<String>]) -> Result<(SchemaRef, Vec<RecordBatch>)>;

#[derive(Debug)]
pub struct TableFunction {
    pub lake: Lake,
    pub table: MakeTable,
}

impl TableFunctionImpl for TableFunction {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let text =
            |argument: &Expr| Some(argument.as_literal().filter(|value| !value.is_null())?.to_string());
        let arguments: Vec<_> = arguments.exprs().iter().map(text).collect();
        // A query is planned inside a future, which must not wait for the lake.
        let table = on_own_thread(|| (self.table)(&self.lake, &arguments));
        let (schema, batches) = table.map_err(|error| DataFusionError::Plan(describe_error(&error)))?;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }
}
