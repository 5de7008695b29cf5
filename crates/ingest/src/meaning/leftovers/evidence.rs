//! What a column's values and name suggest that it holds.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use endolake_frames::{ABSENT, Check, Code, Dictionary};
use endolake_io::file_types::{IMAGES, OTHER_IMAGES, VIDEOS, has_extension};
use endolake_io::text::{shell_word, simplified};
use itertools::Itertools;

use crate::formats::{Cells, parse_number};
use crate::meaning::class_names::parse_flag;
use crate::meaning::readers;

/// What people group frames by, as the start of a word.
const HARMLESS: &str = "age batch blur camera capsule categor cent class clean clinic comment config dataset date device \
    elapsed epoch firmware fold gender gpu grade hosp icd inference institut label latency loss model note phase pred \
    quality resolution run scanner section seed segment sex shard site source vendor version ward year zip";

/// Whether a word of `name` starts with one of `starts`.
pub fn has_word(name: &str, starts: &str) -> bool {
    let words = name.split(|letter: char| !letter.is_alphabetic()).map(simplified);
    words.cartesian_product(starts.split(' ')).any(|(word, start)| word.starts_with(start))
}

pub fn is_of_patients(name: &str) -> bool {
    has_word(name, "case mrn participant pat person pid subj") && !has_word(name, "patch path pattern")
}

/// A reader's column has a check of its own.
pub fn is_harmless(name: &str) -> bool {
    readers::is_usual_name(name)
        || (has_word(name, HARMLESS) && !is_of_patients(name) && !has_word(name, "vid tru gt"))
}

/// The column's different values, if each is a flag.
pub fn flags_in(column: &Dictionary<String>) -> Option<Vec<bool>> {
    column.values().iter().map(|value| parse_flag(value)).collect()
}

pub fn holds_images(column: &ArrayRef) -> bool {
    !column.is_empty()
        && [0, column.len() - 1]
            .iter()
            .all(|row| [IMAGES, OTHER_IMAGES].iter().any(|kinds| has_extension(&column.text(*row), kinds)))
}

/// For different values in the order of their rows. `P01`, `0017`, `88213` and `1, 2, 3` are ids, but ages and dates are not.
pub fn are_ids(values: &[String]) -> bool {
    let is_code = |value: &String| {
        let has = |kind: fn(char) -> bool| value.contains(kind);
        let is_word = has(char::is_alphabetic) && has(char::is_numeric) && value.split(' ').count() <= 2;
        has_extension(value, VIDEOS)
            || (is_word
                && !value.contains([':', '<', '>'])
                && !is_measure(value)
                && !has_word(value, HARMLESS))
    };
    let numbers: Option<Vec<u64>> = values.iter().map(|value| value.parse().ok()).collect();
    let Some(numbers) = numbers else { return values.len() > 1 && values.iter().all(is_code) };
    let is_padded = values.iter().any(|value| value.len() > 1 && value.starts_with('0'));
    let is_serial = numbers.first().is_some_and(|first| !(2..=100).contains(first))
        && numbers.iter().tuple_windows().all(|(a, b)| b.checked_sub(*a) == Some(1));
    let is_year = |number: &u64| (1900..2100).contains(number);
    let are_long = numbers.iter().all(|number| *number >= 1000);
    let are_telling = (are_long && values.len() > 1) || (is_serial && values.len() > 2);
    is_padded || (are_telling && !numbers.iter().all(is_year))
}

/// As `5 mm`, `1e-3` and `336x336` are.
fn is_measure(value: &str) -> bool {
    let unit = value.trim_start_matches(|letter: char| !letter.is_alphabetic());
    value.split(['x', '×']).all(|side| parse_number(side).is_some())
        || (unit != value && unit.chars().all(char::is_alphabetic) && value.len() < 8)
}

/// The values of `column` for the units in their order, if no unit has two. A row with no unit is one of its own.
pub fn value_of_each(units: &[u32], column: &Dictionary<String>) -> Option<Vec<u32>> {
    let (mut known, mut values) = (HashMap::new(), Vec::new());
    let filled = units.iter().zip(column.codes()).filter(|(_, value)| **value != ABSENT);
    for (unit, value) in filled.dedup_by(|a, b| a == b && *a.0 != ABSENT) {
        match known.insert(*unit, *value).filter(|_| *unit != ABSENT) {
            None => values.push(*value),
            Some(earlier) if earlier != *value => return None,
            Some(_) => {}
        }
    }
    Some(values)
}

/// `roles` are those that the column may have.
pub fn refusal(seen: String, name: &str, roles: &[&str]) -> Check {
    let flags =
        roles.iter().map(|role| format!("--column {}", shell_word(&format!("{role}={name}")))).join(" or ");
    refusal_until(&format!("give {flags}, or"), seen, name)
}

/// For a column that no role would settle, but only a `change` to the file.
pub fn by_hand(seen: String, change: &str, name: &str) -> Check {
    refusal_until(&format!("{change}, or give"), seen, name)
}

fn refusal_until(remedy: &str, seen: String, name: &str) -> Check {
    Check::refusal(
        Code::Columns,
        seen,
        format!("{remedy} --attribute {} if it only groups frames", shell_word(name)),
    )
}
