//! Makes a plan's windows work on whole columns. DataFusion's own go a row at a time, which is many times slower.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{
    PartitionEvaluator, Volatility, WindowFrame, WindowFrameBound, WindowFrameUnits, create_udwf,
};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, create_udwf_window_expr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

/// A part's rows are in memory anyway, so the window that waits for all of them serves as well as the streaming one.
pub fn over_whole_columns(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let windows = match (plan.downcast_ref::<BoundedWindowAggExec>(), plan.downcast_ref::<WindowAggExec>()) {
        (Some(streaming), _) if streaming.input_order_mode == InputOrderMode::Sorted => {
            streaming.window_expr()
        }
        (_, Some(whole)) => whole.window_expr(),
        _ => return Ok(Transformed::no(plan)),
    };
    let input = plan.children()[0].clone();
    let faster = |window: &Arc<dyn WindowExpr>| -> Result<Arc<dyn WindowExpr>> {
        let Some(running) = Running::of(window) else { return Ok(window.clone()) };
        let function = create_udwf(
            "running",
            DataType::Int64,
            DataType::Int64.into(),
            Volatility::Immutable,
            Arc::new(move || Ok(Box::new(running))),
        );
        let call = create_udwf_window_expr(
            &function.into(),
            &window.expressions(),
            &input.schema(),
            window.name().to_owned(),
            false,
        )?;
        Ok(Arc::new(StandardWindowExpr::new(
            call,
            window.partition_by(),
            window.order_by(),
            window.get_window_frame().clone(),
        )))
    };
    let whole =
        WindowAggExec::try_new(windows.iter().map(faster).collect::<Result<_>>()?, input.clone(), false)?;
    Ok(Transformed::yes(Arc::new(whole)))
}

/// A sum, minimum or maximum of whole numbers, over the rows up to this one or from this one on.
#[derive(Clone, Copy, Debug)]
struct Running {
    combine: fn(i64, i64) -> i64,
    runs_backwards: bool,
    leaves_out_own_row: bool,
}

impl Running {
    fn of(window: &Arc<dyn WindowExpr>) -> Option<Self> {
        let plain = window.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let aggregate =
            plain.or(window.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))?;
        let combine = match aggregate.fun().name() {
            "sum" => i64::wrapping_add,
            "min" => i64::min,
            "max" => i64::max,
            _ => return None,
        };
        let WindowFrame { units, start_bound, end_bound, .. } = &**window.get_window_frame();
        let (runs_backwards, leaves_out_own_row) = match end_bound {
            WindowFrameBound::CurrentRow if start_bound.is_unbounded() => (false, false),
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(1))) if start_bound.is_unbounded() => {
                (false, true)
            }
            _ if *start_bound == WindowFrameBound::CurrentRow && end_bound.is_unbounded() => (true, false),
            _ => return None,
        };
        let is_plain = !aggregate.is_distinct() && !aggregate.name().contains(" FILTER ");
        (is_plain && *units == WindowFrameUnits::Rows && *aggregate.field().data_type() == DataType::Int64)
            .then_some(Self { combine, runs_backwards, leaves_out_own_row })
    }
}

impl PartitionEvaluator for Running {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let values = arguments[0].as_primitive::<Int64Type>();
        let (mut results, mut total) = (vec![None; rows], None);
        for step in 0..rows {
            let (row, before) = (if self.runs_backwards { rows - 1 - step } else { step }, total);
            if values.is_valid(row) {
                total = Some(
                    before.map_or(values.value(row), |before| (self.combine)(before, values.value(row))),
                );
            }
            results[row] = if self.leaves_out_own_row { before } else { total };
        }
        Ok(Arc::new(Int64Array::from(results)))
    }
}
