//! Numbers the groups of an aggregation whose keys are whole numbers.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{Int64Type, UInt32Type};
use indexmap::IndexSet;

/// Where a batch's keys have no more combinations than this, each is hashed once and not once a row.
const MOST_COMBINATIONS: u64 = 1 << 14;
const UNKNOWN: u32 = u32::MAX;

/// In the order in which they first come.
#[derive(Default)]
pub struct GroupNumbers(IndexSet<Vec<Option<i64>>>);

impl GroupNumbers {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn column(&self, key: usize) -> Int64Array {
        self.0.iter().map(|keys| keys[key]).collect()
    }

    /// Each of `keys` is `UInt32` or `Int64`.
    pub fn of_rows(&mut self, keys: &[ArrayRef]) -> Vec<u32> {
        let mut group_of = |row: usize| {
            let value = |key: &ArrayRef| match key.as_primitive_opt::<UInt32Type>() {
                Some(narrow) => narrow.value(row).into(),
                None => key.as_primitive::<Int64Type>().value(row),
            };
            self.0.insert_full(keys.iter().map(|key| key.is_valid(row).then(|| value(key))).collect()).0
                as u32
        };
        let (mut of_rows, mut combinations) = (vec![0; keys[0].len()], Some(1));
        for key in keys {
            combinations = combinations.filter(|_| key.null_count() == 0).and_then(|so_far| match key
                .as_primitive_opt::<UInt32Type>(
            ) {
                Some(narrow) => combine(&mut of_rows, so_far, narrow.values()),
                None => combine(&mut of_rows, so_far, key.as_primitive::<Int64Type>().values()),
            });
        }
        let Some(combinations) = combinations else { return (0..of_rows.len()).map(group_of).collect() };
        let mut groups = vec![UNKNOWN; combinations as usize];
        for (row, combination) in of_rows.iter_mut().enumerate() {
            let group = &mut groups[*combination as usize];
            if *group == UNKNOWN {
                *group = group_of(row);
            }
            *combination = *group;
        }
        of_rows
    }
}

/// Takes one more key into each row's combination. Returns how many there can now be, unless that is too many.
fn combine<T: Copy + Ord + Into<i64>>(of_rows: &mut [u32], so_far: u64, values: &[T]) -> Option<u64> {
    let first = *values.first()?;
    let (least, most) =
        values.iter().fold((first, first), |(least, most), &value| (least.min(value), most.max(value)));
    let width = most.into().abs_diff(least.into()).checked_add(1)?;
    let combinations = so_far.checked_mul(width).filter(|all| *all <= MOST_COMBINATIONS)?;
    for (combination, &value) in of_rows.iter_mut().zip(values).filter(|_| width > 1) {
        *combination = *combination * width as u32 + (value.into() - least.into()) as u32;
    }
    Some(combinations)
}
