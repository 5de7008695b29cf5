//! Sums by small whole numbers, such as a cell and a bin, with all the columns of a row added in one step.
//! DataFusion hashes each row and adds a column at a time, where each addition waits for the one before.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};
use itertools::Itertools;

use super::group_numbers::GroupNumbers;
use super::kernels::with_quick_kernels;

type Expression = Arc<dyn PhysicalExpr>;

/// Takes the place of an aggregation that has only such keys, and only counts, sums, means and variances of floats.
pub fn in_one_step(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let sums = plan.downcast_ref().and_then(SumsExec::of);
    Ok(sums.map_or(Transformed::no(plan), |sums| Transformed::yes(Arc::new(sums))))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Count,
    Sum,
    Mean,
    Variance,
}

#[derive(Clone, Debug)]
struct SumsExec {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<Expression>,
    aggregates: Vec<(Function, Expression)>,
    /// Those of the aggregation. Groups come out in the order in which they came in, so any order that it has holds.
    properties: Arc<PlanProperties>,
}

impl SumsExec {
    fn of(plan: &AggregateExec) -> Option<Self> {
        let (schema, groups) = (plan.input().schema(), plan.group_expr());
        let of_types = |expression: Expression, types: &[DataType]| {
            types
                .contains(&expression.data_type(&schema).ok()?)
                .then(|| with_quick_kernels(expression, &schema).ok())?
        };
        let aggregates = plan.aggr_expr().iter().map(|aggregate| {
            let argument = aggregate
                .expressions()
                .into_iter()
                .exactly_one()
                .ok()
                .filter(|_| !aggregate.is_distinct())?;
            let function = match aggregate.fun().name() {
                "count" => return Some((Function::Count, argument)),
                "sum" => Function::Sum,
                "avg" => Function::Mean,
                "var_pop" => Function::Variance,
                _ => return None,
            };
            Some((function, of_types(argument, &[DataType::Float64])?))
        });
        let keys =
            groups.input_exprs().into_iter().map(|key| of_types(key, &[DataType::UInt32, DataType::Int64]));
        let is_plain = *plan.mode() == AggregateMode::Single
            && groups.is_single()
            && !groups.is_empty()
            && plan.limit_options().is_none()
            && plan.filter_expr().iter().all(Option::is_none);
        is_plain.then_some(Self {
            input: plan.input().clone(),
            keys: keys.collect::<Option<_>>()?,
            aggregates: aggregates.collect::<Option<_>>()?,
            properties: plan.properties().clone(),
        })
    }

    async fn sum(self, mut batches: SendableRecordBatchStream) -> Result<RecordBatch> {
        let (mut groups, mut totals) =
            (GroupNumbers::default(), Totals::new(self.aggregates.iter().map(|(function, _)| *function)));
        while let Some(batch) = batches.try_next().await? {
            let evaluate =
                |expression: &Expression| expression.evaluate(&batch)?.into_array(batch.num_rows());
            let group_of_row = groups.of_rows(&self.keys.iter().map(evaluate).collect::<Result<Vec<_>>>()?);
            let arguments =
                self.aggregates.iter().map(|(_, argument)| evaluate(argument)).collect::<Result<Vec<_>>>()?;
            totals.add(&group_of_row, groups.count(), &arguments);
        }
        let schema = self.schema();
        let keys =
            (0..self.keys.len()).map(|key| Ok(cast(&groups.column(key), schema.field(key).data_type())?));
        Ok(RecordBatch::try_new(schema.clone(), keys.chain(totals.finish().map(Ok)).collect::<Result<_>>()?)?)
    }
}

struct Totals {
    aggregates: Vec<Aggregate>,
    /// For each group: its rows, and then the terms of each aggregate.
    sums: Vec<f64>,
    width: usize,
}

struct Aggregate {
    function: Function,
    /// Where its terms start among a group's sums.
    place: usize,
    /// These two are by group.
    nulls: Vec<f64>,
    /// A variance is summed about the group's first value, so that it is exactly 0 where nothing varies.
    origins: Vec<Option<f64>>,
}

impl Totals {
    fn new(functions: impl Iterator<Item = Function>) -> Self {
        let (mut aggregates, mut width) = (Vec::new(), 1);
        for function in functions {
            aggregates.push(Aggregate { function, place: width, nulls: Vec::new(), origins: Vec::new() });
            width += usize::from(function != Function::Count) + usize::from(function == Function::Variance);
        }
        Self { aggregates, sums: Vec::new(), width }
    }

    fn add(&mut self, group_of_row: &[u32], groups: usize, arguments: &[ArrayRef]) {
        self.sums.resize(groups * self.width, 0.0);
        let terms = self
            .aggregates
            .iter_mut()
            .zip(arguments)
            .flat_map(|(aggregate, argument)| aggregate.terms(argument, group_of_row, groups))
            .collect_vec();
        let mut place = 1;
        // With a fixed count of columns, the compiler unrolls the loop over them.
        for columns in terms.chunks(ADD_ROWS.len() - 1).pad_using(1, |_| &[]) {
            let add = ADD_ROWS[columns.len()];
            add(&mut self.sums, self.width, place, group_of_row, columns);
            place += columns.len();
        }
    }

    fn finish(&self) -> impl Iterator<Item = ArrayRef> {
        self.aggregates.iter().map(|Aggregate { function, place, nulls, .. }| -> ArrayRef {
            let groups = self
                .sums
                .chunks(self.width)
                .zip(nulls)
                .map(|(sums, nulls)| (sums[0] - nulls, &sums[*place..]));
            let value = |(count, sums): (f64, &[f64])| match function {
                _ if count == 0.0 => None,
                Function::Mean => Some(sums[0] / count),
                Function::Variance => Some(((sums[1] - sums[0] * sums[0] / count) / count).max(0.0)),
                Function::Sum | Function::Count => Some(sums[0]),
            };
            match function {
                Function::Count => {
                    Arc::new(Int64Array::from_iter_values(groups.map(|(count, _)| count as i64)))
                }
                _ => Arc::new(Float64Array::from_iter(groups.map(value))),
            }
        })
    }
}

type AddRows = fn(&mut [f64], usize, usize, &[u32], &[ScalarBuffer<f64>]);
const ADD_ROWS: [AddRows; 10] = [
    add_rows::<0>,
    add_rows::<1>,
    add_rows::<2>,
    add_rows::<3>,
    add_rows::<4>,
    add_rows::<5>,
    add_rows::<6>,
    add_rows::<7>,
    add_rows::<8>,
    add_rows::<9>,
];

/// Adds `N` columns to each group's sums from `place` on. The first columns also count the rows.
fn add_rows<const N: usize>(
    sums: &mut [f64],
    width: usize,
    place: usize,
    group_of_row: &[u32],
    columns: &[ScalarBuffer<f64>],
) {
    let columns: [&[f64]; N] = std::array::from_fn(|column| &columns[column][..group_of_row.len()]);
    for (row, &group) in group_of_row.iter().enumerate() {
        let sums = &mut sums[group as usize * width..][..place + N];
        if place == 1 {
            sums[0] += 1.0;
        }
        (0..N).for_each(|column| sums[place + column] += columns[column][row]);
    }
}

impl Aggregate {
    /// The columns that it needs summed, with 0 for a NULL.
    fn terms(&mut self, argument: &ArrayRef, group_of_row: &[u32], groups: usize) -> Vec<ScalarBuffer<f64>> {
        self.nulls.resize(groups, 0.0);
        let nulls = argument.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        for (_, &group) in nulls.iter().flatten().zip(group_of_row).filter(|(is_valid, _)| !is_valid) {
            self.nulls[group as usize] += 1.0;
        }
        let Some(values) = argument.as_primitive_opt::<Float64Type>() else { return Vec::new() };
        match self.function {
            Function::Count => Vec::new(),
            Function::Variance => {
                self.origins.resize(groups, None);
                let mut deviation =
                    |value: f64, group: u32| value - *self.origins[group as usize].get_or_insert(value);
                let deviations = match nulls {
                    None => values
                        .values()
                        .iter()
                        .zip(group_of_row)
                        .map(|(value, group)| deviation(*value, *group))
                        .collect_vec(),
                    Some(_) => values
                        .iter()
                        .zip(group_of_row)
                        .map(|(value, group)| value.map_or(0.0, |value| deviation(value, *group)))
                        .collect(),
                };
                let squares = deviations.iter().map(|deviation| deviation * deviation).collect_vec();
                vec![deviations.into(), squares.into()]
            }
            _ if nulls.is_none() => vec![values.values().clone()],
            _ => vec![values.iter().map(Option::unwrap_or_default).collect()],
        }
    }
}

impl DisplayAs for SumsExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for SumsExec {
    fn name(&self) -> &str {
        "SumsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let sums = self.clone().sum(self.input.execute(partition, context)?);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(sums))))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, UInt32Array};
    use arrow::compute::concat_batches;
    use datafusion::common::tree_node::TreeNode;
    use datafusion::physical_plan::{collect, displayable};
    use datafusion::prelude::{SessionConfig, SessionContext};
    use endolake_io::runtime::block_on;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_gives_what_datafusions_own_aggregation_gives() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for (null_share, spread) in [(0.0, 1), (0.4, 1), (0.0, i64::MAX / 4)] {
            let mut numbers = |below: i64| {
                (0..300)
                    .map(|_| Some(random.random_range(0..below)).filter(|_| !random.random_bool(null_share)))
                    .collect_vec()
            };
            let columns: [(&str, ArrayRef); 4] = [
                (
                    "a",
                    Arc::new(UInt32Array::from_iter(numbers(9).iter().map(|key| key.map(|key| key as u32)))),
                ),
                (
                    "b",
                    Arc::new(Int64Array::from_iter(
                        numbers(7).iter().map(|key| key.map(|key| (key - 3) * spread)),
                    )),
                ),
                (
                    "x",
                    Arc::new(Float64Array::from_iter(
                        numbers(100).iter().map(|x| x.map(|x| x as f64 / 7.0 - 5.0)),
                    )),
                ),
                (
                    "flag",
                    Arc::new(BooleanArray::from_iter(
                        numbers(2).iter().map(|flag| flag.map(|flag| flag == 1)),
                    )),
                ),
            ];
            let session = SessionContext::new_with_config(
                SessionConfig::new().with_target_partitions(1).with_batch_size(64),
            );
            session.register_batch("t", RecordBatch::try_from_iter(columns).unwrap()).unwrap();
            let query =
                "SELECT a, b, count(*), count(x), sum(x), avg(x), var_pop(x), sum(CAST(flag AS DOUBLE)),
                sum(CAST(least(CAST(x AS BIGINT), 3) AS DOUBLE)), sum(greatest(x, 0.5)) FROM t GROUP BY a, b ORDER BY a, b";
            let plan = || block_on(async { session.sql(query).await?.create_physical_plan().await }).unwrap();
            let ours = plan().transform_up(in_one_step).unwrap().data;
            assert!(displayable(ours.as_ref()).indent(false).to_string().contains("SumsExec"));
            let [ours, theirs] = [ours, plan()].map(|plan| {
                concat_batches(&plan.schema(), &block_on(collect(plan, session.task_ctx())).unwrap()).unwrap()
            });
            for (ours, theirs) in ours.columns().iter().zip(theirs.columns()) {
                let [ours, theirs] = [ours, theirs].map(|column| cast(column, &DataType::Float64).unwrap());
                for pair in
                    ours.as_primitive::<Float64Type>().iter().zip_eq(theirs.as_primitive::<Float64Type>())
                {
                    assert!(
                        pair.0.zip(pair.1).map_or(pair.0 == pair.1, |(a, b)| (a - b).abs() < 1e-12),
                        "{pair:?}"
                    );
                }
            }
        }
    }
}
