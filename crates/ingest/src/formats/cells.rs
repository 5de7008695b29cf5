//! The cells of a column as text or numbers, whatever type its file gave it.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, PrimitiveArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int64Type, UInt32Type};
use endolake_frames::{ABSENT, Dictionary, DictionaryBuilder};
use itertools::Itertools;
use rayon::prelude::*;

use super::lists;

/// Marks an empty cell among integers, as NaN does among floats.
pub const NO_INTEGER: i64 = i64::MIN;

/// For the columns of a table, which hold `Int64`, `Float64`, `LargeUtf8`, a dictionary of text, a `LargeList` of one
/// of the first three, or `Null`.
pub trait Cells {
    /// Empty for a NULL or NaN.
    fn text(&self, row: usize) -> Cow<'_, str>;
    fn texts(&self) -> StringViewArray;
    /// NULL where a cell is empty.
    fn dictionary(&self) -> Dictionary<String>;
    /// NaN where a cell holds no number.
    fn numbers(&self) -> Vec<f64>;
    /// [`NO_INTEGER`] where a cell holds no whole number.
    fn integers(&self) -> Vec<i64>;
    /// By the first cell that is filled.
    fn holds_lists(&self) -> bool;
    /// The numbers of a cell that holds a list, with NaN for any other item.
    fn vector(&self, row: usize) -> Option<Vec<f64>>;
}

impl Cells for ArrayRef {
    fn text(&self, row: usize) -> Cow<'_, str> {
        match self.data_type() {
            _ if self.is_null(row) => "".into(),
            DataType::LargeUtf8 => self.as_string::<i64>().value(row).into(),
            DataType::Utf8 => self.as_string::<i32>().value(row).into(),
            DataType::Dictionary(..) => {
                let dictionary = self.as_dictionary::<UInt32Type>();
                dictionary.values().text(dictionary.keys().value(row) as usize)
            }
            DataType::Int64 => self.as_primitive::<Int64Type>().value(row).to_string().into(),
            // Not Arrow's cast, which would spell the id 7 as `7.0`.
            DataType::Float64 => match self.as_primitive::<Float64Type>().value(row) {
                number if number.is_nan() => "".into(),
                number => (number + 0.0).to_string().into(),
            },
            DataType::LargeList(_) => {
                let items = self.as_list::<i64>().value(row);
                serde_json::Value::from_iter((0..items.len()).map(|item| items.text(item))).to_string().into()
            }
            _ => "".into(),
        }
    }

    fn holds_lists(&self) -> bool {
        let first = || (0..self.len()).map(|row| self.text(row)).find(|text| !text.is_empty());
        !self.data_type().is_numeric() && first().is_some_and(|text| lists::items(&text).is_some())
    }

    fn vector(&self, row: usize) -> Option<Vec<f64>> {
        if let Some(lists) = self.as_list_opt::<i64>() {
            return lists.is_valid(row).then(|| lists.value(row).numbers());
        }
        let text = self.text(row);
        Some(lists::items(&text)?.iter().map(|item| item.parse().unwrap_or(f64::NAN)).collect())
    }

    fn texts(&self) -> StringViewArray {
        match self.as_string_opt::<i64>() {
            Some(texts) if texts.null_count() == 0 => texts.into(),
            _ => StringViewArray::from_iter_values((0..self.len()).map(|row| self.text(row))),
        }
    }

    fn dictionary(&self) -> Dictionary<String> {
        let values = match self.data_type() {
            DataType::Null => return Dictionary::absent(self.len()),
            DataType::LargeList(_) => {
                let texts = self.texts();
                return texts.iter().map(|text| text.filter(|text| !text.is_empty())).collect();
            }
            DataType::Dictionary(_, values) => {
                let spellings = self.as_any_dictionary().values().as_string_opt::<i32>();
                let is_tidy =
                    |text: Option<&str>| text.is_some_and(|text| !text.is_empty() && trim(text) == text);
                if spellings.is_some_and(|texts| texts.iter().all(is_tidy) && texts.iter().all_unique()) {
                    return Dictionary::from_array(self);
                }
                values.clone()
            }
            plain => plain.clone().into(),
        };
        let encoded = cast(self, &DataType::Dictionary(DataType::UInt32.into(), values));
        let encoded = encoded.expect("a table has fewer rows than there are keys");
        let encoded = encoded.as_dictionary::<UInt32Type>();
        let mut builder = DictionaryBuilder::default();
        append_dictionary(&mut builder, encoded);
        builder.finish()
    }

    fn numbers(&self) -> Vec<f64> {
        match self.data_type() {
            DataType::Float64 => with_nulls_as(self.as_primitive::<Float64Type>(), f64::NAN),
            DataType::Int64 => self
                .as_primitive::<Int64Type>()
                .iter()
                .map(|cell| cell.map_or(f64::NAN, |number| number as f64))
                .collect(),
            _ => (0..self.len())
                .into_par_iter()
                .map(|row| parse_number(&self.text(row)).unwrap_or(f64::NAN))
                .collect(),
        }
    }

    fn integers(&self) -> Vec<i64> {
        match self.data_type() {
            DataType::Int64 => with_nulls_as(self.as_primitive::<Int64Type>(), NO_INTEGER),
            DataType::Float64 => {
                self.numbers().into_iter().map(|number| whole(number).unwrap_or(NO_INTEGER)).collect()
            }
            _ => (0..self.len())
                .into_par_iter()
                .map(|row| parse_integer(&self.text(row)).unwrap_or(NO_INTEGER))
                .collect(),
        }
    }
}

/// Appends an array whose values may repeat, be blank or be numbers.
pub fn append_dictionary(builder: &mut DictionaryBuilder<String>, array: &DictionaryArray<UInt32Type>) {
    let code = |index| match trim(&array.values().text(index)) {
        "" => ABSENT,
        text => builder.code(text),
    };
    let codes: Vec<u32> = (0..array.values().len()).map(code).collect();
    let recode = |key: u32| codes.get(key as usize).copied().unwrap_or(ABSENT);
    match array.keys() {
        keys if keys.null_count() > 0 => {
            builder.codes.extend(keys.iter().map(|key| recode(key.unwrap_or(ABSENT))))
        }
        keys if codes.iter().copied().eq(0..codes.len() as u32) => {
            builder.codes.extend_from_slice(keys.values())
        }
        keys => builder.codes.extend(keys.values().iter().copied().map(recode)),
    }
}

fn with_nulls_as<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, null: T::Native) -> Vec<T::Native> {
    if array.null_count() == 0 {
        return array.values().to_vec();
    }
    array.iter().map(|cell| cell.unwrap_or(null)).collect()
}

/// Without the spaces and invisible characters around it.
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] | [] => text,
        _ => text.trim_matches(|letter: char| {
            letter.is_whitespace() || matches!(letter, '\0' | '\u{1a}' | '\u{200b}' | '\u{feff}')
        }),
    }
}

/// Without the apostrophe by which endolake's own CSV keeps a spreadsheet from running a cell.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(cell)
}

/// Takes a decimal point or a decimal comma, and a percentage as a spreadsheet writes it.
pub fn parse_number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| {
        let text = text.replacen(',', ".", 1).replace('\u{2212}', "-");
        match text.strip_suffix('%') {
            Some(percent) => format!("{}e-2", percent.trim_end()).parse().ok(),
            None => text.parse().ok(),
        }
    })
}

pub fn parse_integer(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| {
        let is_grouped_by = |separators: &[char]| {
            let mut groups = text.split(separators);
            let first = groups.next().unwrap_or_default();
            (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(|group| group.len() == 3)
        };
        const SPACES: &[char] = &[' ', '\u{a0}', '\u{202f}', '\''];
        if text.contains(SPACES) && is_grouped_by(SPACES) {
            return text.replace(SPACES, "").parse().ok();
        }
        // "2.000" is two or two thousand.
        if text.ends_with('%') || (text.ends_with("000") && is_grouped_by(&['.', ','])) {
            return None;
        }
        whole(parse_number(text)?)
    })
}

fn whole(value: f64) -> Option<i64> {
    (value.fract() == 0.0 && value.abs() < 2f64.powi(53)).then_some(value as i64)
}
