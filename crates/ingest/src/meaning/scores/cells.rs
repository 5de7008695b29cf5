//! What a column of scores may hold, and what is known about it beforehand.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::formats::{BadRows, Cells, Table};
use crate::meaning::class_names::{ClassNames, is_missing};

const RANGE_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ScoreKind {
    /// Of a lesion, or of each class
    #[default]
    Probability,
    Logit,
    /// The probability of the class that the model chose
    Confidence,
    /// The probability of being normal
    Normal,
    NormalLogit,
}

/// What helps to tell the columns of classes from others.
#[derive(Clone)]
pub struct Hints<'a> {
    pub kind: Option<ScoreKind>,
    pub are_logits: bool,
    pub is_multi_label: bool,
    pub names: &'a ClassNames<'a>,
    /// The identities of the classes in the labels, and in the user's lists.
    pub labelled: &'a HashSet<String>,
    /// The user's, for the items of a vector.
    pub class_names: &'a [String],
    /// Those of a model that gives only its top classes.
    pub ranked_classes: &'a [String],
}

impl Hints<'_> {
    pub fn is_class(&self, header: &str) -> bool {
        self.labelled.contains(&self.names.identity(header))
    }
}

pub fn read_scores(table: &Table, column: usize, are_logits: bool) -> Result<Vec<f64>> {
    let mut scores = table.columns[column].numbers();
    table.check_cells(
        column,
        |row| !scores[row].is_finite(),
        "is not a score; give a finite number or remove the row",
    )?;
    if are_logits {
        return Ok(scores);
    }
    if !scores.iter().all(is_probability) {
        let problem =
            format!("is not a probability from 0 to 1; {}", advice_on_range(&scores, &table.headers[column]));
        let in_range = table.check_cells(column, |row| !is_probability(&scores[row]), &problem);
        in_range.map_err(|error| {
            error.downcast().map_or_else(|error| error, |bad: BadRows| bad.if_few_of(table))
        })?;
    }
    scores.iter_mut().for_each(|score| *score = score.clamp(0.0, 1.0));
    Ok(scores)
}

fn advice_on_range(scores: &[f64], header: &str) -> String {
    let advice = match scores.iter().all(|score| score.fract() == 0.0 && *score >= 0.0) {
        true => {
            format!("if these are classes, give --column prediction={header}; for logits, --scores logit")
        }
        false => "if these are logits, give --scores logit".to_owned(),
    };
    match of_one_sign(scores) {
        Some(other) => format!("{advice}. If they are {other}"),
        None => advice,
    }
}

/// What else than logits such numbers may be, and how to make probabilities of them.
pub fn of_one_sign(scores: &[f64]) -> Option<&'static str> {
    let all_in = |range: RangeInclusive<f64>| scores.iter().all(|score| range.contains(score));
    match (all_in(0.0..=100.0), all_in(-1000.0..=0.0)) {
        (true, false) => Some("percentages, divide them by 100"),
        (false, true) => Some("logarithms of probabilities, take their exponentials"),
        _ => None,
    }
}

pub fn is_probability(score: &f64) -> bool {
    (-RANGE_TOLERANCE..=1.0 + RANGE_TOLERANCE).contains(score)
}

pub fn first_value(table: &Table, column: usize) -> Option<String> {
    (0..table.len()).map(|row| table.columns[column].text(row)).find(|text| !is_missing(text)).map(Into::into)
}
