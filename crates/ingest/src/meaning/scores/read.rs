//! Finds which kind of scores a table has, and reads them.

use anyhow::{Result, bail, ensure};
use arrow::array::UInt32Array;
use endolake_frames::{Check, Code, Dictionary};
use endolake_io::text::{self, simplified};

use super::cells::{Hints, ScoreKind, first_value, is_probability, read_scores};
use super::class_columns::{Family, has_class_scores, read_classes, scores_the_normal_class};
use super::top_class::{self, Rank};
use super::{float32, hard_labels, vectors};
use crate::formats::{Cells, Table};
use crate::meaning::class_names::{ClassNames, parse_flag};
use crate::meaning::keys::take;
use crate::meaning::roles::{Role, Roles};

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
        let are_named_logits = are_named_logits && hints.kind != Some(ScoreKind::Probability);
        let is_told = hints.are_logits;
        let hints = &Hints { are_logits: is_told || are_named_logits, ..hints.clone() };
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
            roles.set(column, Role::Prediction);
            (scores.are_hard, scores.are_logits) = (true, false);
        } else if let Some(column) = score_column(roles) {
            scores.columns = vec![read_scores(table, column, scores.are_logits)?];
            scores.header = Some(table.headers[column].clone());
            table.release(column);
        } else {
            let (positions, columns) = read_classes(table, roles, hints)?;
            positions.iter().for_each(|column| roles.set(*column, Role::Class));
            positions.iter().for_each(|column| table.release(*column));
            scores.classes = positions.iter().map(|column| table.headers[*column].clone()).collect();
            scores.columns = columns;
        }
        scores.columns.iter_mut().for_each(|column| scores.were_float32 |= float32::restore(column));
        if scores.are_logits && scores.look_like_probabilities(table.len()) {
            let seen = format!(
                "{}: the logits look like probabilities, and would be squashed a second time",
                table.origin.name
            );
            table.checks.push(match is_told {
                true => {
                    Check::block(Code::Scores, seen, "if they are probabilities, give --scores probability")
                }
                false => Check::refusal(Code::Scores, seen, "give --scores probability, or --scores logit"),
            });
        }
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

    /// Logits seldom all lie from 0 to 1, and never add up to 1 in every row.
    fn look_like_probabilities(&self, rows: usize) -> bool {
        let adds_up =
            |row: usize| (self.columns.iter().map(|column| column[row]).sum::<f64>() - 1.0).abs() <= 0.01;
        self.columns.iter().flatten().all(is_probability)
            && (rows >= 10 || (self.columns.len() > 1 && (0..rows).all(adds_up)))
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
    (roles.has(Role::Prediction) || !has_scores(table, roles, hints)).then_some(column)
}

pub fn has_scores(table: &Table, roles: &Roles, hints: &Hints) -> bool {
    roles.has(Role::Score) || roles.has(Role::Class) || has_class_scores(table, roles, hints)
}

/// 1 - 0.9 is a hair below 0.1, which a threshold of 0.1 would miss.
fn complement(probability: f64) -> f64 {
    ((1.0 - probability) * 1e15).round() / 1e15
}

fn read_flags(table: &Table, column: usize) -> Result<Vec<bool>> {
    let cells = table.columns[column].dictionary();
    let flags: Vec<Option<bool>> = cells.values().iter().map(|value| parse_flag(value)).collect();
    let flag = |row: usize| flags.get(cells.codes()[row] as usize).copied().flatten();
    table.check_cells(column, |row| flag(row).is_none(), "is neither true nor false; write 1 or 0")?;
    Ok((0..table.len()).filter_map(flag).collect())
}
