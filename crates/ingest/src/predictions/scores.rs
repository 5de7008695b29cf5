//! A model's scores: one for "lesion", or one for each class.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use arrow::array::UInt32Array;
use endolake_frames::Dictionary;
use endolake_io::text::{self, simplified};

use super::class_columns::{Family, has_class_scores, read_classes, scores_the_normal_class};
use super::top_class::{self, Rank};
use super::{ScoreKind, float32, hard_labels, vectors};
use crate::class_names::{ClassNames, is_missing, parse_flag};
use crate::keys::take;
use crate::roles::{Role, Roles};
use crate::table::{BadRows, Cells, Table};

const RANGE_TOLERANCE: f64 = 1e-6;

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
    pub were_float32: bool,
    /// That of the one score.
    pub header: Option<String>,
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

impl Scores {
    /// Also gives the classes of a table of hard labels.
    pub fn read(
        table: &mut Table,
        roles: &mut Roles,
        ranks: &[Rank],
        hints: &Hints,
    ) -> Result<(Self, Option<Dictionary<Vec<String>>>)> {
        if !ranks.is_empty() {
            top_class::spread(table, roles, ranks, hints)?;
        } else if let Some(column) = array_of_scores(table, roles, hints) {
            roles.set(column, Role::Score);
        }
        let score_column = |roles: &Roles| roles.get(Role::Score).filter(|_| !roles.has(Role::Class));
        let are_named_logits = match score_column(roles) {
            Some(column) => ["logit", "logits"].contains(&simplified(&table.headers[column]).as_str()),
            None => {
                let family = Family::find(table, roles, hints.are_logits);
                let is_outside = |column: &usize| family.columns.iter().all(|(other, _)| other != column);
                let has_other_classes =
                    roles.others().filter(is_outside).any(|column| hints.is_class(&table.headers[column]));
                family.are_logits && !has_other_classes && ranks.is_empty()
            }
        };
        let hints = &Hints { are_logits: hints.are_logits || are_named_logits, ..hints.clone() };
        if let Some(column) = score_column(roles).filter(|column| table.columns[*column].holds_lists()) {
            let class_names = if hints.class_names.is_empty() {
                table.class_names.clone()
            } else {
                hints.class_names.to_vec()
            };
            vectors::spread(table, roles, column, &class_names)?;
        }

        let mut scores =
            Self { are_logits: hints.are_logits, is_multi_label: hints.is_multi_label, ..Self::default() };
        let mut predicted = None;
        let is_of_normal = matches!(hints.kind, Some(ScoreKind::Normal | ScoreKind::NormalLogit));
        if let Some(column) = hard_label_column(table, roles, hints) {
            predicted = Some(hard_labels::read(table, column)?);
            roles.claim(&[column]);
            (scores.are_hard, scores.are_logits) = (true, false);
        } else if let Some(column) = score_column(roles) {
            scores.columns = vec![read_scores(table, column, scores.are_logits)?];
            scores.header = Some(table.headers[column].clone());
            table.release(column);
        } else {
            let (positions, columns) = read_classes(table, roles, hints)?;
            roles.claim(&positions);
            positions.iter().for_each(|column| table.release(*column));
            scores.classes = positions.iter().map(|column| table.headers[*column].clone()).collect();
            scores.columns = columns;
        }
        scores.columns.iter_mut().for_each(|column| scores.were_float32 |= float32::restore(column));
        match &scores.header {
            Some(header)
                if is_of_normal
                    || (hints.kind != Some(ScoreKind::Probability) && scores_the_normal_class(header)) =>
            {
                let are_logits = scores.are_logits;
                scores.columns[0]
                    .iter_mut()
                    .for_each(|score| *score = if are_logits { -*score } else { complement(*score) });
            }
            Some(_) => {}
            None => ensure!(
                !is_of_normal,
                "{} has no single score, which `--scores normal` is for",
                table.origin.name
            ),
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
        self.were_float32 |= other.were_float32;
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

/// A column named as `probs` is, unless the table has other scores or classes.
fn array_of_scores(table: &Table, roles: &Roles, hints: &Hints) -> Option<usize> {
    let candidates = roles.plurals(Role::Score, &table.headers);
    let candidates = candidates.filter(|column| table.is_of_arrays || table.columns[*column].holds_lists());
    let column = candidates
        .min_by_key(|column| hints.are_logits && simplified(&table.headers[*column]) != "logits")?;
    let has_classes =
        roles.prediction(&table.headers).is_some() && hints.class_names.is_empty() && !table.is_of_arrays;
    let has_others =
        has_classes || [Role::Score, Role::Class, Role::Prediction].iter().any(|role| roles.has(*role));
    (!has_others && (table.is_of_arrays || !has_class_scores(table, roles, hints))).then_some(column)
}

/// A column that is only named `prediction` gives way to any scores, beside which it is an attribute.
fn hard_label_column(table: &Table, roles: &Roles, hints: &Hints) -> Option<usize> {
    let column = roles.prediction(&table.headers)?;
    let has_scores =
        || roles.has(Role::Score) || roles.has(Role::Class) || has_class_scores(table, roles, hints);
    (roles.has(Role::Prediction) || !has_scores()).then_some(column)
}

/// 1 - 0.9 is a hair below 0.1, which a threshold of 0.1 would miss.
fn complement(probability: f64) -> f64 {
    ((1.0 - probability) * 1e15).round() / 1e15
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
    let advice = match scores.iter().all(|score| score.fract() == 0.0 && *score >= 0.0) {
        true => format!(
            "if these are classes, give --column prediction={}; for logits, --scores logit",
            table.headers[column]
        ),
        false => "if these are logits, give --scores logit".to_owned(),
    };
    let in_range = table.check_cells(
        column,
        |row| !is_probability(&scores[row]),
        &format!("is not a probability from 0 to 1; {advice}"),
    );
    in_range.map_err(|error| error.downcast().map_or_else(|error| error, |bad| bad_if_few(bad, table)))?;
    scores.iter_mut().for_each(|score| *score = score.clamp(0.0, 1.0));
    Ok(scores)
}

/// Where many rows are out of range, the others are misread too, so none may be skipped.
pub fn bad_if_few(bad: BadRows, table: &Table) -> anyhow::Error {
    if bad.rows.len() * 10 <= table.len() { bad.into() } else { anyhow::anyhow!(bad.message) }
}

pub fn is_probability(score: &f64) -> bool {
    (-RANGE_TOLERANCE..=1.0 + RANGE_TOLERANCE).contains(score)
}

fn read_flags(table: &Table, column: usize) -> Result<Vec<bool>> {
    let cells = table.columns[column].dictionary();
    let flags: Vec<Option<bool>> = cells.values().iter().map(|value| parse_flag(value)).collect();
    let flag = |row: usize| flags.get(cells.codes()[row] as usize).copied().flatten();
    table.check_cells(column, |row| flag(row).is_none(), "is neither true nor false; write 1 or 0")?;
    Ok((0..table.len()).filter_map(flag).collect())
}

pub fn first_value(table: &Table, column: usize) -> Option<String> {
    (0..table.len()).map(|row| table.columns[column].text(row)).find(|text| !is_missing(text)).map(Into::into)
}
