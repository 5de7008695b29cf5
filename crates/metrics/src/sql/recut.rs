//! `recut('NAME', threshold, min_segment)`: a stored evaluation's segments under other settings.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{MemTable, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::Expr;
use endolake_frames::kind;
use endolake_io::describe_error;
use endolake_io::runtime::on_own_thread;
use endolake_lake::Lake;

use crate::judged::for_each_part;
use crate::measure::{parameters, with_inputs};
use crate::schemas::name_fields;
use crate::study::{Study, Wanted};
use crate::tables::{load, segments};
use crate::{Settings, TABLES};

pub const NAME: &str = "recut";
const USAGE: &str =
    "recut takes an evaluation's name, a threshold and a least count of frames, as in recut('test', 0.7, 10)";

#[derive(Debug)]
pub struct Recut(pub Lake);

impl TableFunctionImpl for Recut {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        // A query is planned inside a future, which must not wait for the lake.
        let arguments = arguments.exprs();
        let table = on_own_thread(|| self.table(arguments));
        Ok(Arc::new(table.map_err(|error| DataFusionError::Plan(describe_error(&error)))?))
    }
}

impl Recut {
    fn table(&self, arguments: &[Expr]) -> Result<MemTable> {
        let [Expr::Literal(name, _), Expr::Literal(threshold, _), Expr::Literal(min_segment, _)] = arguments
        else {
            bail!(USAGE);
        };
        let name = name.try_as_str().flatten().context(USAGE)?;
        let threshold: f64 = threshold.to_string().parse().ok().context(USAGE)?;
        let min_segment: usize = min_segment.to_string().parse().ok().context(USAGE)?;

        let (parts, stored) = load(&self.0, &self.0.resolve(kind::EVALUATION, name)?)?;
        let has_hysteresis = stored.off_threshold < stored.threshold;
        let off_threshold = stored.off_threshold.filter(|&off| has_hysteresis && off < threshold);
        let settings = Settings { threshold: Some(threshold), off_threshold, min_segment, ..stored };
        let settings = Settings {
            thresholds: Default::default(),
            fold_rules: Default::default(),
            by: Vec::new(),
            ..settings
        };
        let study = Study::new(&parts.overview, &settings, Wanted::Tables)?;

        let table = TABLES.get("segments")?;
        let schema: SchemaRef =
            Arc::new(Schema::new([name_fields(table), table.arrow_schema().fields().to_vec()].concat()));
        let with_name = |batch: &RecordBatch| {
            let mut columns = vec![ScalarValue::from(name).to_array_of_size(batch.num_rows())?];
            columns.extend_from_slice(table.conform(batch)?.columns());
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        let batches = for_each_part(&parts, &study, |frames| {
            segments(frames, &mut with_inputs(frames, &parameters(frames)?)?)
        })?;
        Ok(MemTable::try_new(schema.clone(), vec![batches.iter().map(with_name).collect::<Result<_>>()?])?)
    }
}
