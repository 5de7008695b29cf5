//! Whole-column operations on [`Coded`], which touch each distinct value once.

use std::hash::Hash;

use crate::scored::{ABSENT, Coded, Dictionary};

impl<T: Clone + Eq + Hash> Dictionary<T> {
    /// The column's codes in this dictionary.
    pub fn adopt(&mut self, column: Coded<T>) -> Vec<u32> {
        let new_codes: Vec<u32> = column.values.iter().map(|value| self.code(value)).collect();
        recoded(column.codes, &new_codes)
    }
}

impl Coded<String> {
    /// An empty text is absent.
    pub fn from_texts<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut dictionary = Dictionary::<String>::default();
        let mut last = ("", ABSENT);
        let codes = texts.map(|text| {
            if text != last.0 {
                last = (text, if text.is_empty() { ABSENT } else { dictionary.code(text) });
            }
            last.1
        });
        let codes = codes.collect();
        Self { values: dictionary.values, codes }
    }
}

impl<T: Clone + Default + Eq + Hash> Coded<T> {
    pub fn absent(rows: usize) -> Self {
        Self { values: Vec::new(), codes: vec![ABSENT; rows] }
    }

    /// Values that `convert` makes equal become one, and those it turns down become absent.
    pub fn map<U: Clone + Default + Eq + Hash>(self, mut convert: impl FnMut(&T) -> Option<U>) -> Coded<U> {
        let mut dictionary = Dictionary::<U>::default();
        let recode = |value| convert(value).map_or(ABSENT, |value| dictionary.code(&value));
        let new_codes: Vec<u32> = self.values.iter().map(recode).collect();
        Coded { values: dictionary.values, codes: recoded(self.codes, &new_codes) }
    }

    pub fn concat(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut dictionary = Dictionary::<T>::default();
        let mut codes = Vec::with_capacity(parts.iter().map(|part| part.codes.len()).sum());
        parts.into_iter().for_each(|part| codes.extend_from_slice(&dictionary.adopt(part)));
        Self { values: dictionary.values, codes }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        if self.values.is_empty() {
            return Self::absent(if self.codes.is_empty() { 0 } else { rows.len() });
        }
        Self {
            values: self.values.clone(),
            codes: rows.iter().map(|row| self.codes[*row as usize]).collect(),
        }
    }

    /// How many rows have each value.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        for code in &self.codes {
            if *code != ABSENT {
                counts[*code as usize] += 1;
            }
        }
        counts
    }

    /// Sorts the values, and drops those that no row has.
    pub fn sorted(self) -> Self
    where
        T: Ord,
    {
        let mut new_codes = vec![ABSENT; self.values.len()];
        let counts = self.counts();
        let mut used: Vec<(T, usize)> =
            self.values.into_iter().zip(0..).filter(|(_, old)| counts[*old] > 0).collect();
        used.sort();
        for (new, (_, old)) in used.iter().enumerate() {
            new_codes[*old] = new as u32;
        }
        Self {
            values: used.into_iter().map(|(value, _)| value).collect(),
            codes: recoded(self.codes, &new_codes),
        }
    }

    /// The first row that has a value of which `is_wanted` holds.
    pub fn position(&self, is_wanted: impl Fn(&T) -> bool) -> Option<usize> {
        let wanted: Vec<bool> = self.values.iter().map(is_wanted).collect();
        wanted
            .contains(&true)
            .then(|| self.codes.iter().position(|code| wanted.get(*code as usize) == Some(&true)))?
    }
}

fn recoded(mut codes: Vec<u32>, new_codes: &[u32]) -> Vec<u32> {
    if new_codes.iter().zip(0..).any(|(new, old)| *new != old) {
        for code in &mut codes {
            *code = new_codes.get(*code as usize).copied().unwrap_or(ABSENT);
        }
    }
    codes
}
