//! Sends the lake's tables from a client to the scheduler.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use endolake_metrics::sql::Scan;

#[derive(Debug)]
pub struct Codec;

impl LogicalExtensionCodec for Codec {
    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        table: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(scan) = table.downcast_ref::<Scan>() else {
            return not_impl_err!("a cluster cannot read `{name}`, which is no table of the lake");
        };
        serde_json::to_writer(bytes, scan).map_err(|error| DataFusionError::External(error.into()))
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        _: &TableReference,
        schema: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let mut scan: Scan =
            serde_json::from_slice(bytes).map_err(|error| DataFusionError::External(error.into()))?;
        scan.schema = schema;
        Ok(Arc::new(scan))
    }

    fn try_encode(&self, extension: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("a cluster cannot run {}", extension.node.name())
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("endolake's plans have no extension nodes")
    }
}
