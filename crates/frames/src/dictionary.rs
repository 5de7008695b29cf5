//! Arrow dictionary arrays of names and of sets of names, with work done once for each distinct value.

use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, ListBuilder, StringArray, StringBuilder, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::UInt32Type;
use indexmap::{Equivalent, IndexSet};

/// The code in the place of a NULL key, so that a loop over codes needs no look at the validity bits.
pub const ABSENT: u32 = u32::MAX;

/// What a dictionary can hold.
pub trait DictionaryValue: Clone + Eq + Hash + Ord {
    type Borrowed<'a>;

    fn to_array(values: &[Self]) -> ArrayRef;
    fn borrow_from(values: &dyn Array, index: usize) -> Self::Borrowed<'_>;
    fn own(value: Self::Borrowed<'_>) -> Self;
}

impl DictionaryValue for String {
    type Borrowed<'a> = &'a str;

    fn to_array(values: &[Self]) -> ArrayRef {
        Arc::new(StringArray::from_iter_values(values))
    }

    fn borrow_from(values: &dyn Array, index: usize) -> &str {
        values.as_string::<i32>().value(index)
    }

    fn own(value: &str) -> Self {
        value.to_owned()
    }
}

impl DictionaryValue for Vec<String> {
    type Borrowed<'a> = Vec<&'a str>;

    fn to_array(values: &[Self]) -> ArrayRef {
        let mut lists = ListBuilder::new(StringBuilder::new());
        values.iter().for_each(|names| lists.append_value(names.iter().map(Some)));
        Arc::new(lists.finish())
    }

    fn borrow_from(values: &dyn Array, index: usize) -> Vec<&str> {
        let lists = values.as_list::<i32>();
        let (names, offsets) = (lists.values().as_string::<i32>(), lists.value_offsets());
        (offsets[index]..offsets[index + 1]).map(|at| names.value(at as usize)).collect()
    }

    fn own(value: Vec<&str>) -> Self {
        value.into_iter().map(str::to_owned).collect()
    }
}

/// A [`DictionaryArray`] whose values are distinct and of a known type. Rows past its end count as NULL,
/// so a column that a table lacks takes no memory.
#[derive(Clone, Debug)]
pub struct Dictionary<T> {
    array: DictionaryArray<UInt32Type>,
    value_type: PhantomData<T>,
}

impl<T: DictionaryValue> Default for Dictionary<T> {
    fn default() -> Self {
        Self::absent(0)
    }
}

impl<T: DictionaryValue> PartialEq for Dictionary<T> {
    fn eq(&self, other: &Self) -> bool {
        self.values() == other.values() && (self.codes() == other.codes() || !self.has_values())
    }
}

impl<T: DictionaryValue> Dictionary<T> {
    /// Each of `codes` is an index into `values`, or [`ABSENT`].
    pub fn new(values: &[T], codes: Vec<u32>) -> Self {
        // One pass that the compiler vectorises. Arrow's own check of the keys takes several times as long.
        let (mut lowest, mut highest) = (u32::MAX, 0);
        for from_one in codes.iter().map(|code| code.wrapping_add(1)) {
            (lowest, highest) = (lowest.min(from_one), highest.max(from_one));
        }
        assert!(highest as usize <= values.len(), "a code has no value");
        let has_absent = lowest == 0;
        let nulls = has_absent
            .then(|| NullBuffer::new(BooleanBuffer::collect_bool(codes.len(), |row| codes[row] != ABSENT)));
        // SAFETY: every code that is not NULL is an index into the values.
        Self::of(unsafe {
            DictionaryArray::new_unchecked(UInt32Array::new(codes.into(), nulls), T::to_array(values))
        })
    }

    fn of(array: DictionaryArray<UInt32Type>) -> Self {
        Self { array, value_type: PhantomData }
    }

    /// From a dictionary array that came of [`Self::array`].
    pub fn from_array(array: &dyn Array) -> Self {
        let own = Self::of(array.as_dictionary().clone());
        if array.null_count() == 0 {
            return own;
        }
        // Arrow leaves the code behind a NULL undefined.
        Self::new(&own.values(), own.array.keys().iter().map(|code| code.unwrap_or(ABSENT)).collect())
    }

    pub fn absent(rows: usize) -> Self {
        Self::new(&[], vec![ABSENT; rows])
    }

    pub fn repeated(value: T, rows: usize) -> Self {
        Self::new(&[value], vec![0; rows])
    }

    pub fn array(&self) -> &DictionaryArray<UInt32Type> {
        &self.array
    }

    /// For each row, the index of its value or [`ABSENT`].
    pub fn codes(&self) -> &[u32] {
        self.array.keys().values()
    }

    pub fn value_count(&self) -> usize {
        self.array.values().len()
    }

    pub fn has_values(&self) -> bool {
        self.value_count() > 0
    }

    /// A copy of the distinct values, in the order of their codes.
    pub fn values(&self) -> Vec<T> {
        (0..self.value_count()).map(|index| T::own(T::borrow_from(self.array.values(), index))).collect()
    }

    pub fn value(&self, code: u32) -> Option<T::Borrowed<'_>> {
        (code != ABSENT).then(|| T::borrow_from(self.array.values(), code as usize))
    }

    pub fn get(&self, row: usize) -> Option<T::Borrowed<'_>> {
        self.value(*self.codes().get(row)?)
    }

    /// Values that `convert` makes equal become one, and those that it turns down become NULL.
    pub fn map<U: DictionaryValue>(&self, mut convert: impl FnMut(&T) -> Option<U>) -> Dictionary<U> {
        let mut builder = DictionaryBuilder::default();
        let recode = |value| convert(value).map_or(ABSENT, |value| builder.code(&value));
        let new_codes: Vec<u32> = self.values().iter().map(recode).collect();
        self.recoded(&Vec::from_iter(builder.values), &new_codes)
    }

    /// Sorts the values, and drops those that no row has.
    pub fn sorted(&self) -> Self {
        self.sorted_keeping(|_| false)
    }

    /// The same, but some values stay though no row has them.
    pub fn sorted_keeping(&self, is_kept: impl Fn(&T) -> bool) -> Self {
        let counts = self.counts();
        let mut used: Vec<(T, usize)> = self
            .values()
            .into_iter()
            .zip(0..)
            .filter(|(value, old)| counts[*old] > 0 || is_kept(value))
            .collect();
        used.sort();
        let mut new_codes = vec![ABSENT; counts.len()];
        for (new, (_, old)) in used.iter().enumerate() {
            new_codes[*old] = new as u32;
        }
        self.recoded(&used.into_iter().map(|(value, _)| value).collect::<Vec<_>>(), &new_codes)
    }

    fn recoded<U: DictionaryValue>(&self, values: &[U], new_codes: &[u32]) -> Dictionary<U> {
        if new_codes.iter().copied().eq(0..new_codes.len() as u32) {
            return Dictionary::of(self.array.with_values(U::to_array(values)));
        }
        Dictionary::new(values, recode(self.codes(), new_codes).collect())
    }

    pub fn concat(mut parts: Vec<Self>) -> Self {
        parts.retain(|part| !part.codes().is_empty());
        if let [only] = &parts[..] {
            return only.clone();
        }
        let mut builder = DictionaryBuilder::default();
        parts.into_iter().for_each(|part| builder.append(&part));
        builder.finish()
    }

    pub fn take(&self, rows: &UInt32Array) -> Self {
        if self.codes().is_empty() {
            return self.clone();
        }
        let taken = arrow::compute::take(&self.array, rows, None).expect("a dictionary's rows can be taken");
        Self::of(taken.as_dictionary().clone())
    }

    /// How many rows have each value.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.value_count()];
        let mut add =
            |run: &[u32]| counts.get_mut(run[0] as usize).into_iter().for_each(|count| *count += run.len());
        for block in self.codes().chunks(64) {
            // Most blocks hold one value, which the compiler finds for many rows at once.
            match block.iter().fold(0, |bits, code| bits | (code ^ block[0])) {
                0 => add(block),
                _ => block.chunk_by(|a, b| a == b).for_each(&mut add),
            }
        }
        counts
    }

    /// The first row with a value of which `is_wanted` holds.
    pub fn position(&self, is_wanted: impl Fn(&T) -> bool) -> Option<usize> {
        let wanted: Vec<bool> = self.values().iter().map(is_wanted).collect();
        if !wanted.contains(&true) {
            return None;
        }
        self.codes().iter().position(|code| wanted.get(*code as usize) == Some(&true))
    }

    /// A copy whose rows can be changed.
    pub fn to_builder(&self) -> DictionaryBuilder<T> {
        DictionaryBuilder { values: self.values().into_iter().collect(), codes: self.codes().to_vec() }
    }
}

fn recode(codes: &[u32], new_codes: &[u32]) -> impl Iterator<Item = u32> {
    codes.iter().map(|code| new_codes.get(*code as usize).copied().unwrap_or(ABSENT))
}

/// Unlike Arrow's own builders, it takes lists, and lets rows be changed. Values are numbered as they first come.
pub struct DictionaryBuilder<T> {
    values: IndexSet<T>,
    pub codes: Vec<u32>,
}

impl<T> Default for DictionaryBuilder<T> {
    fn default() -> Self {
        Self { values: IndexSet::new(), codes: Vec::new() }
    }
}

impl<T: DictionaryValue> DictionaryBuilder<T> {
    /// Adds the value if it is new, and no row.
    pub fn code<Q: ?Sized + Hash + Equivalent<T> + ToOwned<Owned = T>>(&mut self, value: &Q) -> u32 {
        self.values.get_index_of(value).unwrap_or_else(|| self.values.insert_full(value.to_owned()).0) as u32
    }

    pub fn value(&self, code: u32) -> Option<&T> {
        self.values.get_index(code as usize)
    }

    pub fn push<Q: ?Sized + Hash + Equivalent<T> + ToOwned<Owned = T>>(&mut self, value: Option<&Q>) {
        let code = match (value, self.codes.last()) {
            (None, _) => ABSENT,
            // Neighbours are mostly equal, which spares the hash.
            (Some(value), Some(&last)) if self.value(last).is_some_and(|last| value.equivalent(last)) => last,
            (Some(value), _) => self.code(value),
        };
        self.codes.push(code);
    }

    pub fn append(&mut self, column: &Dictionary<T>) {
        let new_codes: Vec<u32> = column.values().iter().map(|value| self.code(value)).collect();
        self.codes.extend(recode(column.codes(), &new_codes));
    }

    pub fn finish(self) -> Dictionary<T> {
        Dictionary::new(&Vec::from_iter(self.values), self.codes)
    }
}

impl<'a, T, Q> FromIterator<Option<&'a Q>> for Dictionary<T>
where
    T: DictionaryValue,
    Q: ?Sized + Hash + Equivalent<T> + ToOwned<Owned = T> + 'a,
{
    fn from_iter<I: IntoIterator<Item = Option<&'a Q>>>(values: I) -> Self {
        let mut builder = DictionaryBuilder::default();
        values.into_iter().for_each(|value| builder.push(value));
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::cast;
    use arrow::datatypes::DataType;

    use super::*;

    #[test]
    fn a_null_stays_null_and_absent_through_every_operation() {
        let column = |cells: &[Option<&str>]| cells.iter().copied().collect::<Dictionary<String>>();
        let whole =
            Dictionary::concat(vec![column(&[Some("b"), None]), column(&[Some("c"), Some("a"), Some("b")])]);
        let taken = whole.take(&UInt32Array::from(vec![4, 1, 3, 0])).sorted();
        assert_eq!(taken.values(), ["a", "b"]);
        assert_eq!((taken.codes(), taken.counts()), (&[1, ABSENT, 0, 1][..], vec![1, 2]));

        let texts = cast(taken.array(), &DataType::Utf8).unwrap();
        assert_eq!(Vec::from_iter(texts.as_string::<i32>()), [Some("b"), None, Some("a"), Some("b")]);
        let sets = taken.map(|name| (name == "b").then(|| vec![name.clone(), "x".to_owned()]));
        assert_eq!([0, 2, 9].map(|row| sets.get(row)), [Some(vec!["b", "x"]), None, None]);
    }
}
