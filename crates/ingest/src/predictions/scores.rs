//! A model's scores: one for "lesion", or one for each class.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use arrow::array::UInt32Array;
use endolake_frames::Dictionary;
use endolake_io::text::{self, simplified};

use super::hard_labels;
use crate::class_names::{ClassNames, is_missing, parse_flag};
use crate::keys::take;
use crate::roles::{self, Role, Roles};
use crate::table::{Cells, Table, parse_number};

const RANGE_TOLERANCE: f64 = 1e-6;
const SUM_TOLERANCE: f64 = 0.01;

#[derive(Default)]
pub struct Scores {
    /// Empty when there is one score a row.
    pub classes: Vec<String>,
    pub are_logits: bool,
    /// The table names classes in place of scores. They become columns once its rows are in order.
    pub are_hard: bool,
    pub is_multi_label: bool,
    /// A column for each class, or the one score.
    pub columns: Vec<Vec<f64>>,
    pub ood_score: Option<Vec<f64>>,
    pub is_ood: Option<Vec<bool>>,
}

/// What helps to tell the columns of classes from others.
pub struct Hints<'a> {
    pub are_logits: bool,
    pub is_multi_label: bool,
    pub names: &'a ClassNames<'a>,
    /// The identities of the classes in the labels, and in the user's lists.
    pub labelled: HashSet<String>,
}

impl Scores {
    /// Also gives the classes of a table of hard labels.
    pub fn read(
        table: &mut Table,
        roles: &mut Roles,
        hints: &Hints,
    ) -> Result<(Self, Option<Dictionary<Vec<String>>>)> {
        let mut scores =
            Self { are_logits: hints.are_logits, is_multi_label: hints.is_multi_label, ..Self::default() };
        let mut predicted = None;
        let score_column = roles.get(Role::Score).filter(|_| !roles.has(Role::Class));
        if let Some(column) = hard_label_column(table, roles, hints) {
            predicted = Some(hard_labels::read(table, column)?);
            roles.claim(&[column]);
            (scores.are_hard, scores.are_logits) = (true, false);
        } else if let Some(column) = score_column {
            scores.are_logits |= simplified(&table.headers[column]) == "logit";
            scores.columns = vec![read_scores(table, column, scores.are_logits)?];
            table.release(column);
        } else {
            let (positions, columns) = read_classes(table, roles, hints)?;
            roles.claim(&positions);
            positions.iter().for_each(|column| table.release(*column));
            scores.classes = positions.iter().map(|column| table.headers[*column].clone()).collect();
            scores.columns = columns;
        }
        let filled = |role| roles.get(role).filter(|column| first_value(table, *column).is_some());
        scores.ood_score =
            filled(Role::OodScore).map(|column| read_scores(table, column, true)).transpose()?;
        scores.is_ood = filled(Role::Unknown).map(|column| read_flags(table, column)).transpose()?;
        Ok((scores, predicted))
    }

    /// Adds the rows of another file, whose classes may come in another order.
    pub fn append(&mut self, other: Self, names: &ClassNames) -> Result<()> {
        ensure!(self.are_hard == other.are_hard, "one has scores and the other only classes");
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

    /// A column at a time, so that the scores are never in memory twice.
    pub fn take(self, rows: &UInt32Array) -> Self {
        Self {
            columns: self.columns.into_iter().map(|column| take(&column, rows)).collect(),
            ood_score: self.ood_score.map(|column| take(&column, rows)),
            is_ood: self.is_ood.map(|column| take(&column, rows)),
            ..self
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

/// A column that is only named `prediction` gives way to any scores, beside which it is an attribute.
fn hard_label_column(table: &Table, roles: &Roles, hints: &Hints) -> Option<usize> {
    let column = roles.prediction(&table.headers)?;
    let has_class_scores = || {
        let choices = guess_classes(table, roles, hints);
        let are_scores = |positions: &Vec<usize>| {
            positions.len() >= 2
                && !hints.is_multi_label
                && read_class_columns(table, positions, hints).is_ok()
        };
        roles.others().any(|other| hints.is_class(&table.headers[other])) || choices.iter().any(are_scores)
    };
    let has_scores = || roles.has(Role::Score) || roles.has(Role::Class) || has_class_scores();
    (roles.has(Role::Prediction) || !has_scores()).then_some(column)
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
    choices.retain(|columns| columns.len() >= if hints.is_multi_label { 1 } else { 2 });
    let mut first_error = None;
    for positions in choices {
        match read_class_columns(table, &positions, hints) {
            Ok(columns) => {
                // Probabilities prove themselves by their sum. Nothing does so for logits or independent scores.
                let headers = positions.iter().map(|column| &table.headers[*column]);
                if (hints.are_logits || hints.is_multi_label)
                    && !roles.has(Role::Class)
                    && headers.clone().any(|header| !hints.is_class(header))
                {
                    let (classes, kind) =
                        (text::list(headers), if hints.are_logits { "logits" } else { "scores" });
                    let warning = format!("the {kind} are taken from {classes}; --column class=NAME chooses");
                    table.warnings.push(format!("{}: {warning}", table.origin.name));
                }
                return Ok((positions, columns));
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(|| {
        roles::missing(table, Role::Score, ", no column of scores for each class and no `prediction`")
    }))
}

impl Hints<'_> {
    fn is_class(&self, header: &str) -> bool {
        self.labelled.contains(&self.names.identity(header))
    }
}

struct NumberKind {
    are_counts: bool,
    are_fractions: bool,
}

impl NumberKind {
    fn of(values: &[f64]) -> Self {
        Self {
            are_counts: values.iter().all(|value| value.is_nan() || (value.fract() == 0.0 && *value >= 0.0)),
            // One bad value must not hide a column: it is reported instead.
            are_fractions: values.iter().filter(|value| is_probability(value)).count() * 2 > values.len(),
        }
    }
}

/// Sets of columns to try, the widest first: a model may know classes that the labels lack.
fn guess_classes(table: &Table, roles: &Roles, hints: &Hints) -> Vec<Vec<usize>> {
    let is_class = |column: usize| hints.is_class(&table.headers[column]);
    let is_numeric =
        |column: usize| first_value(table, column).is_some_and(|text| parse_number(&text).is_some());
    let candidates: Vec<usize> =
        roles.others().filter(|column| is_class(*column) || is_numeric(*column)).collect();
    let others: Vec<(usize, NumberKind)> = (candidates.iter().filter(|column| !is_class(**column)))
        .map(|&column| (column, NumberKind::of(&table.columns[column].numbers())))
        .collect();
    let known_classes_and = |is_wanted: fn(&NumberKind) -> bool| -> Vec<usize> {
        let is_left_out =
            |column: usize| others.iter().any(|(other, kind)| *other == column && !is_wanted(kind));
        candidates.iter().copied().filter(|column| !is_left_out(*column)).collect()
    };
    let known_class_columns = known_classes_and(|_| false);
    let mut choices = match hints.are_logits {
        true if known_class_columns.len() >= 2 => vec![known_classes_and(|kind| !kind.are_counts)],
        true => vec![candidates.clone()],
        false if hints.is_multi_label => {
            vec![known_classes_and(|kind| kind.are_fractions && !kind.are_counts)]
        }
        false => vec![
            known_classes_and(|kind| kind.are_fractions),
            known_classes_and(|kind| kind.are_fractions && !kind.are_counts),
            known_class_columns,
            known_classes_and(|kind| !kind.are_counts),
        ],
    };
    choices.dedup();
    choices
}

fn read_class_columns(table: &Table, positions: &[usize], hints: &Hints) -> Result<Vec<Vec<f64>>> {
    let are_logits = hints.are_logits;
    let columns =
        positions.iter().map(|column| read_scores(table, *column, are_logits)).collect::<Result<Vec<_>>>()?;
    for row in (0..table.len()).filter(|_| !are_logits && !hints.is_multi_label) {
        let sum: f64 = columns.iter().map(|column| column[row]).sum();
        ensure!(
            (sum - 1.0).abs() <= SUM_TOLERANCE + 1e-12,
            "{}: the class probabilities in {} add up to {sum:.4}, not 1. If each class is scored on its own, as by sigmoids, \
             give --multi-label. Otherwise name the columns of the classes with --column class=NAME or the one score with --column score=NAME; for logits, give --scores logit",
            table.origin.describe(row),
            text::list(positions.iter().map(|column| &table.headers[*column]))
        );
    }
    Ok(columns)
}
