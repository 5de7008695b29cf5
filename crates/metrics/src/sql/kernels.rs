//! The casts and bounds that every frame goes through, as plain loops that the compiler vectorises.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, PrimitiveArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int64Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::{CastExpr, Literal};
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

/// Only for a plan that is finished, since the new projection no longer knows what a cast does to an order.
pub fn in_projections(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let Some(projection) =
        plan.downcast_ref::<ProjectionExec>().filter(|plan| plan.properties().output_ordering().is_none())
    else {
        return Ok(Transformed::no(plan));
    };
    let quicker = |column: &ProjectionExpr| {
        Ok((with_quick_kernels(column.expr.clone(), &projection.input().schema())?, column.alias.clone()))
    };
    let columns: Vec<_> = projection.expr().iter().map(quicker).collect::<Result<_>>()?;
    Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(columns, projection.input().clone())?)))
}

type Kernel = Box<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

pub fn with_quick_kernels(
    expression: Arc<dyn PhysicalExpr>,
    schema: &Schema,
) -> Result<Arc<dyn PhysicalExpr>> {
    let quicker = |expression: Arc<dyn PhysicalExpr>| {
        let Some(kernel) = kernel_of(expression.as_ref(), schema) else {
            return Ok(Transformed::no(expression));
        };
        let (argument, field) = (expression.children()[0].clone(), expression.return_field(schema)?);
        let call = move |arguments: &[ColumnarValue]| {
            Ok(kernel(&ColumnarValue::values_to_arrays(arguments)?[0])?.into())
        };
        let function = create_udf(
            "kernel",
            vec![argument.data_type(schema)?],
            field.data_type().clone(),
            Volatility::Immutable,
            Arc::new(call),
        );
        Ok(Transformed::yes(Arc::new(ScalarFunctionExpr::new(
            "kernel",
            function.into(),
            vec![argument],
            field,
            Arc::<ConfigOptions>::default(),
        )) as _))
    };
    Ok(expression.transform_up(quicker)?.data)
}

/// It takes the expression's first argument.
fn kernel_of(expression: &dyn PhysicalExpr, schema: &Schema) -> Option<Kernel> {
    if let Some(cast) = expression.downcast_ref::<CastExpr>().filter(|cast| !cast.cast_options().safe) {
        return match (cast.expr().data_type(schema).ok()?, cast.cast_type()) {
            (DataType::Boolean, DataType::Float64) => Some(Box::new(flags_to_floats)),
            (DataType::Float64, DataType::Int64) => Some(Box::new(floats_to_integers)),
            _ => None,
        };
    }
    let call = expression.downcast_ref::<ScalarFunctionExpr>()?;
    let [_, bound] = call.args() else { return None };
    match (call.name(), bound.downcast_ref::<Literal>()?.value()) {
        ("least", &ScalarValue::Int64(Some(most))) => {
            Some(bounded::<Int64Type>(most, move |value| value.min(most)))
        }
        // A NaN is the greatest float in SQL, and stays.
        ("greatest", &ScalarValue::Float64(Some(least))) if !least.is_nan() => {
            Some(bounded::<Float64Type>(least, move |value| if value < least { least } else { value }))
        }
        _ => None,
    }
}

/// `least` and `greatest` pass over a NULL.
fn bounded<T: ArrowPrimitiveType>(
    bound: T::Native,
    apply: impl Fn(T::Native) -> T::Native + Send + Sync + 'static,
) -> Kernel {
    Box::new(move |column| {
        let values = column.as_primitive::<T>();
        Ok(Arc::new(match values.null_count() {
            0 => values.unary::<_, T>(&apply),
            _ => PrimitiveArray::from_iter_values(values.iter().map(|value| value.map_or(bound, &apply))),
        }))
    })
}

fn flags_to_floats(flags: &ArrayRef) -> Result<ArrayRef> {
    let mut floats = vec![0.0; flags.len()];
    flags.as_boolean().values().set_indices().for_each(|row| floats[row] = 1.0);
    Ok(Arc::new(Float64Array::new(floats.into(), flags.nulls().cloned())))
}

fn floats_to_integers(column: &ArrayRef) -> Result<ArrayRef> {
    let floats = column.as_primitive::<Float64Type>();
    if floats.values().iter().fold(true, |all_fit, float| all_fit & (float.abs() < 2e9)) {
        // SAFETY: every value is finite and fits.
        return Ok(Arc::new(
            floats.unary::<_, Int64Type>(|float| unsafe { float.to_int_unchecked::<i32>() }.into()),
        ));
    }
    Ok(cast_with_options(column, &DataType::Int64, &CastOptions { safe: false, ..CastOptions::default() })?)
}
