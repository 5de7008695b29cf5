//! A column as its file stores it, and its cells as text or numbers.

use std::borrow::Cow;
use std::collections::HashMap;

use rayon::prelude::*;

use crate::scored::{ABSENT, Coded, Dictionary};

/// Marks an empty cell among integers, as NaN does among floats.
pub const NO_INTEGER: i64 = i64::MIN;

pub enum Column {
    Text(Texts),
    Coded(Coded<String>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
}

/// A column that is put together from parts of one kind, in room that is taken once.
#[derive(Default)]
pub struct Growing {
    whole: Option<Column>,
    dictionary: Dictionary<String>,
}

impl Growing {
    /// `rows` is the length that the file claims, which may be too much to reserve.
    pub fn append(&mut self, part: Column, rows: usize) {
        fn extend<T: Copy>(whole: &mut Vec<T>, part: &[T], rows: usize) {
            whole.try_reserve_exact(rows.saturating_sub(whole.len())).ok();
            whole.extend_from_slice(part);
        }
        match (&mut self.whole, part) {
            (Some(Column::Text(whole)), Column::Text(part)) => whole.append(&part),
            (Some(Column::Integers(whole)), Column::Integers(part)) => extend(whole, &part, rows),
            (Some(Column::Floats(whole)), Column::Floats(part)) => extend(whole, &part, rows),
            (Some(Column::Coded(whole)), Column::Coded(part)) => {
                extend(&mut whole.codes, &self.dictionary.adopt(part), rows)
            }
            (whole, Column::Coded(part)) => {
                *whole =
                    Some(Column::Coded(Coded { values: Vec::new(), codes: self.dictionary.adopt(part) }));
            }
            (whole, part) => *whole = Some(part),
        }
    }

    pub fn finish(self) -> Column {
        match self.whole.unwrap_or_else(|| Column::Coded(Coded::default())) {
            Column::Coded(Coded { codes, .. }) => {
                Column::Coded(Coded { values: self.dictionary.values, codes })
            }
            whole => whole,
        }
    }
}

/// Many texts in one allocation. Rows past the last are empty.
#[derive(Clone, Default)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, row: usize) -> &str {
        match row {
            _ if row >= self.len() => "",
            0 => &self.joined[..self.ends[0]],
            _ => &self.joined[self.ends[row - 1]..self.ends[row]],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|row| self.get(row))
    }

    pub fn push(&mut self, text: &str) {
        self.joined.push_str(trim(text));
        self.ends.push(self.joined.len());
    }

    /// Adds empty rows up to `rows`.
    pub fn pad(&mut self, rows: usize) {
        self.ends.resize(rows.max(self.len()), self.joined.len());
    }

    pub fn append(&mut self, other: &Self) {
        self.ends.extend(other.ends.iter().map(|end| end + self.joined.len()));
        self.joined.push_str(&other.joined);
    }

    pub fn is_ascii(&self) -> bool {
        self.joined.is_ascii()
    }

    pub fn use_forward_slashes(&mut self) {
        if self.joined.contains('\\') {
            self.joined = self.joined.replace('\\', "/");
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Texts {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> Self {
        let mut texts = Self::default();
        items.into_iter().for_each(|item| texts.push(item.as_ref()));
        texts
    }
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

impl Column {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(texts) => texts.len(),
            Self::Coded(coded) => coded.codes.len(),
            Self::Integers(values) => values.len(),
            Self::Floats(values) => values.len(),
        }
    }

    pub fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Text(texts) => texts.get(row).into(),
            Self::Coded(coded) => coded.get(row).map_or("", String::as_str).into(),
            Self::Integers(values) if values[row] != NO_INTEGER => values[row].to_string().into(),
            Self::Floats(values) if !values[row].is_nan() => values[row].to_string().into(),
            _ => "".into(),
        }
    }

    pub fn texts(&self) -> Texts {
        match self {
            Self::Text(texts) => texts.clone(),
            _ => (0..self.len()).map(|row| self.text(row)).collect(),
        }
    }

    pub fn coded(&self) -> Coded<String> {
        match self {
            Self::Text(texts) => Coded::from_texts(texts.iter()),
            Self::Coded(coded) => coded.clone(),
            Self::Integers(values) => self.code_numbers(values.iter().map(|value| *value as u64)),
            Self::Floats(values) => self.code_numbers(values.iter().map(|value| (value + 0.0).to_bits())),
        }
    }

    fn code_numbers(&self, bits: impl Iterator<Item = u64>) -> Coded<String> {
        let (mut values, mut known) = (Vec::new(), HashMap::new());
        // Columns of a few values, such as 0 and 1, hardly ever reach the hash map.
        let mut recent = [None; 61];
        let codes = bits.enumerate().map(|(row, bits)| match &mut recent[(bits % 61) as usize] {
            Some((seen, code)) if *seen == bits => *code,
            slot => {
                let code = *known.entry(bits).or_insert_with(|| {
                    let text = self.text(row);
                    if text.is_empty() {
                        return ABSENT;
                    }
                    values.push(text.into_owned());
                    values.len() as u32 - 1
                });
                *slot = Some((bits, code));
                code
            }
        });
        let codes = codes.collect();
        Coded { values, codes }
    }

    /// NaN where a cell holds no number.
    pub fn numbers(&self) -> Vec<f64> {
        match self {
            Self::Floats(values) => values.clone(),
            Self::Integers(values) => values
                .iter()
                .map(|value| if *value == NO_INTEGER { f64::NAN } else { *value as f64 })
                .collect(),
            _ => (0..self.len())
                .into_par_iter()
                .map(|row| parse_number(&self.text(row)).unwrap_or(f64::NAN))
                .collect(),
        }
    }

    /// [`NO_INTEGER`] where a cell holds no whole number.
    pub fn integers(&self) -> Vec<i64> {
        match self {
            Self::Integers(values) => values.clone(),
            Self::Floats(values) => values.iter().map(|value| whole(*value).unwrap_or(NO_INTEGER)).collect(),
            _ => (0..self.len())
                .into_par_iter()
                .map(|row| parse_integer(&self.text(row)).unwrap_or(NO_INTEGER))
                .collect(),
        }
    }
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

fn parse_integer(text: &str) -> Option<i64> {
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
