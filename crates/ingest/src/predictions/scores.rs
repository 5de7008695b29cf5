//! A model's scores: one for "lesion", or one for each class.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use arrow::array::UInt32Array;
use endolake_io::text::{self, simplified};

use crate::class_names::{ClassNames, is_missing, parse_flag};
use crate::keys::take;
use crate::roles::{self, Role, Roles};
use crate::table::{Cells, Table, parse_number};

const RANGE_TOLERANCE: f64 = 1e-6;
const SUM_TOLERANCE: f64 = 0.01;

pub struct Scores {
    /// Empty when there is one score a row.
    pub classes: Vec<String>,
    pub are_logits: bool,
    /// A column for each class, or the one score.
    pub columns: Vec<Vec<f64>>,
    pub ood_score: Option<Vec<f64>>,
    pub is_ood: Option<Vec<bool>>,
}

/// What helps to tell the columns of classes from others.
pub struct Hints<'a> {
    pub are_logits: bool,
    pub names: &'a ClassNames<'a>,
    /// The identities of the classes in the labels.
    pub labelled: HashSet<String>,
}

impl Scores {
    pub fn read(table: &mut Table, roles: &mut Roles, hints: &Hints) -> Result<Self> {
        let (classes, are_logits, columns) = match roles.get(Role::Score).filter(|_| !roles.has(Role::Class))
        {
            Some(column) => {
                let are_logits = hints.are_logits || simplified(&table.headers[column]) == "logit";
                let scores = read_scores(table, column, are_logits)?;
                table.release(column);
                (Vec::new(), are_logits, vec![scores])
            }
            None => {
                let (positions, columns) = read_classes(table, roles, hints)?;
                roles.claim(&positions);
                positions.iter().for_each(|column| table.release(*column));
                (
                    positions.iter().map(|column| table.headers[*column].clone()).collect(),
                    hints.are_logits,
                    columns,
                )
            }
        };
        let filled = |role| roles.get(role).filter(|column| first_value(table, *column).is_some());
        Ok(Self {
            classes,
            are_logits,
            columns,
            ood_score: filled(Role::OodScore).map(|column| read_scores(table, column, true)).transpose()?,
            is_ood: filled(Role::Unknown).map(|column| read_flags(table, column)).transpose()?,
        })
    }

    /// Adds the rows of another file, whose classes may come in another order.
    pub fn append(&mut self, other: Self, names: &ClassNames) -> Result<()> {
        ensure!(self.are_logits == other.are_logits, "one has probabilities and the other logits");
        let position = |class: &String| {
            other.classes.iter().position(|other| names.identity(other) == names.identity(class))
        };
        let positions: Option<Vec<usize>> = self.classes.iter().map(position).collect();
        let Some(positions) = positions.filter(|positions| positions.len() == other.classes.len()) else {
            bail!(
                "the columns of classes are {} in one and {} in the other",
                text::list(&self.classes),
                text::list(&other.classes)
            );
        };
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.extend(&other.columns[positions.get(index).copied().unwrap_or(0)]);
        }
        ensure!(self.is_ood.is_some() == other.is_ood.is_some(), "only one has `is_ood`");
        ensure!(self.ood_score.is_some() == other.ood_score.is_some(), "only one has `ood_score`");
        self.is_ood.iter_mut().zip(other.is_ood).for_each(|(ours, theirs)| ours.extend(theirs));
        self.ood_score.iter_mut().zip(other.ood_score).for_each(|(ours, theirs)| ours.extend(theirs));
        Ok(())
    }

    pub fn take(&self, rows: &UInt32Array) -> Self {
        Self {
            classes: self.classes.clone(),
            are_logits: self.are_logits,
            columns: self.columns.iter().map(|column| take(column, rows)).collect(),
            ood_score: self.ood_score.as_ref().map(|column| take(column, rows)),
            is_ood: self.is_ood.as_ref().map(|column| take(column, rows)),
        }
    }

    /// The first values in which two rows differ.
    pub fn difference(&self, a: usize, b: usize) -> Option<String> {
        let column = self.columns.iter().chain(&self.ood_score).find(|column| column[a] != column[b]);
        let flags = self.is_ood.as_ref().filter(|flags| flags[a] != flags[b]);
        column
            .map(|column| format!("{} and {}", column[a], column[b]))
            .or(flags.map(|_| "in `is_ood`".to_owned()))
    }
}

fn read_scores(table: &Table, column: usize, are_logits: bool) -> Result<Vec<f64>> {
    let mut scores = table.columns[column].numbers();
    let is_valid = |score: &f64| if are_logits { score.is_finite() } else { is_probability(score) };
    match scores.iter().position(|score| !is_valid(score)) {
        Some(row) if scores[row].is_finite() => {
            return Err(table.error(
                row,
                column,
                "is not a probability from 0 to 1; if these are logits, give --scores logit",
            ));
        }
        Some(row) => {
            return Err(table.error(row, column, "is not a score; give a finite number or remove the row"));
        }
        None if !are_logits => scores.iter_mut().for_each(|score| *score = score.clamp(0.0, 1.0)),
        None => {}
    }
    Ok(scores)
}

fn is_probability(score: &f64) -> bool {
    (-RANGE_TOLERANCE..=1.0 + RANGE_TOLERANCE).contains(score)
}

fn read_flags(table: &Table, column: usize) -> Result<Vec<bool>> {
    let cells = table.columns[column].dictionary();
    let flags: Vec<Option<bool>> = cells.values().iter().map(|value| parse_flag(value)).collect();
    let flag = |(row, code): (usize, &u32)| {
        let flag = flags.get(*code as usize).copied().flatten();
        flag.ok_or_else(|| table.error(row, column, "is neither true nor false; write 1 or 0"))
    };
    cells.codes().iter().enumerate().map(flag).collect()
}

fn first_value(table: &Table, column: usize) -> Option<String> {
    (0..table.len()).map(|row| table.columns[column].text(row)).find(|text| !is_missing(text)).map(Into::into)
}

fn read_classes(table: &mut Table, roles: &Roles, hints: &Hints) -> Result<(Vec<usize>, Vec<Vec<f64>>)> {
    let chosen: Vec<usize> = roles.all(Role::Class).collect();
    let mut choices = if chosen.is_empty() { guess_classes(table, roles, hints) } else { vec![chosen] };
    choices.retain(|columns| columns.len() >= 2);
    let mut first_error = None;
    for positions in choices {
        match read_class_columns(table, &positions, hints.are_logits) {
            Ok(columns) => {
                // Probabilities prove themselves by their sum. Nothing does so for logits.
                let headers = positions.iter().map(|column| &table.headers[*column]);
                if hints.are_logits
                    && !roles.has(Role::Class)
                    && headers.clone().any(|header| !hints.is_class(header))
                {
                    let classes = text::list(headers);
                    let warning = format!("the logits are taken from {classes}; --column class=NAME chooses");
                    table.warnings.push(format!("{}: {warning}", table.origin.name));
                }
                return Ok((positions, columns));
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error
        .unwrap_or_else(|| roles::missing(table, Role::Score, ", and no column of scores for each class")))
}

impl Hints<'_> {
    fn is_class(&self, header: &str) -> bool {
        self.labelled.contains(&self.names.identity(header))
    }
}

/// Sets of columns to try, the widest first: a model may know classes that the labels lack.
fn guess_classes(table: &Table, roles: &Roles, hints: &Hints) -> Vec<Vec<usize>> {
    let is_class = |column: usize| hints.is_class(&table.headers[column]);
    let is_numeric =
        |column: usize| first_value(table, column).is_some_and(|text| parse_number(&text).is_some());
    let candidates = roles.others().filter(|column| is_class(*column) || is_numeric(*column));
    let numbers: Vec<(usize, Vec<f64>)> =
        candidates.map(|column| (column, table.columns[column].numbers())).collect();
    let known_classes_and = |is_wanted: &dyn Fn(&[f64]) -> bool| -> Vec<usize> {
        let wanted = numbers.iter().filter(|(column, values)| is_class(*column) || is_wanted(values));
        wanted.map(|(column, _)| *column).collect()
    };
    let all_columns: Vec<usize> = numbers.iter().map(|(column, _)| *column).collect();
    let known_class_columns: Vec<usize> =
        all_columns.iter().copied().filter(|column| is_class(*column)).collect();
    let are_counts =
        |values: &[f64]| values.iter().all(|value| value.is_nan() || (value.fract() == 0.0 && *value >= 0.0));
    // One bad value must not hide a column: it is reported instead.
    let are_fractions =
        |values: &[f64]| values.iter().filter(|value| is_probability(value)).count() * 2 > values.len();
    let mut choices = match hints.are_logits {
        true if known_class_columns.len() >= 2 => vec![known_classes_and(&|values| !are_counts(values))],
        true => vec![all_columns],
        false => vec![
            known_classes_and(&are_fractions),
            known_classes_and(&|values| are_fractions(values) && !are_counts(values)),
            known_class_columns,
            known_classes_and(&|values| !are_counts(values)),
        ],
    };
    choices.dedup();
    choices
}

fn read_class_columns(table: &Table, positions: &[usize], are_logits: bool) -> Result<Vec<Vec<f64>>> {
    let columns =
        positions.iter().map(|column| read_scores(table, *column, are_logits)).collect::<Result<Vec<_>>>()?;
    for row in (0..table.len()).filter(|_| !are_logits) {
        let sum: f64 = columns.iter().map(|column| column[row]).sum();
        ensure!(
            (sum - 1.0).abs() <= SUM_TOLERANCE + 1e-12,
            "{}: the class probabilities in {} add up to {sum:.4}, not 1. Name the columns of the classes with \
             --column class=NAME or the one score with --column score=NAME; for logits, give --scores logit",
            table.origin.describe(row),
            text::list(positions.iter().map(|column| &table.headers[*column]))
        );
    }
    Ok(columns)
}
