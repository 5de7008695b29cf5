//! Finds and reads the columns that score a class each.

use anyhow::Result;
use endolake_frames::{Check, Code};
use endolake_io::text::{self, simplified};
use itertools::Itertools;

use super::cells::{Hints, first_value, is_probability, read_scores};
use crate::formats::{BadRows, Cells, Table, parse_number};
use crate::meaning::roles::{self, Role, Roles};

const SUM_TOLERANCE: f64 = 0.01;
const OF_PROBABILITIES: [&str; 10] =
    ["prob", "probs", "proba", "probability", "p", "score", "scores", "conf", "pred", "class"];
const OF_LOGITS: [&str; 2] = ["logit", "logits"];

/// Columns such as `prob_0` and `prob_1`, or `polyp_logit` and `ulcer_logit`.
#[derive(Clone, Default)]
pub struct Family {
    /// Each column, with its class.
    pub columns: Vec<(usize, String)>,
    pub are_logits: bool,
}

impl Family {
    pub fn find(table: &Table, roles: &Roles, prefers_logits: bool) -> Self {
        let family = |word: &&str| {
            let class = |column: usize| Some((column, class_in(&table.headers[column], word)?.to_owned()));
            let candidates = if roles.has(Role::Class) {
                roles.all(Role::Class).collect_vec()
            } else {
                roles.others().collect()
            };
            // tidymodels writes `.pred_class` beside `.pred_Polyp`.
            let mut columns = candidates.into_iter().filter_map(class).collect_vec();
            columns.retain(|(_, class)| !["class", "label"].contains(&class.as_str()));
            (columns.len() >= 2).then(|| Self { columns, are_logits: OF_LOGITS.contains(word) })
        };
        let (first, second): (&[&str], &[&str]) =
            if prefers_logits { (&OF_LOGITS, &OF_PROBABILITIES) } else { (&OF_PROBABILITIES, &OF_LOGITS) };
        first.iter().chain(second).find_map(family).unwrap_or_default()
    }
}

/// What is left of a header that starts or ends with `word`.
fn class_in<'a>(header: &'a str, word: &str) -> Option<&'a str> {
    const JOINTS: [char; 5] = ['_', ' ', '.', '-', ':'];
    let header = header.trim_start_matches('.');
    let before_number = header.find(char::is_numeric).map(|at| header.split_at(at));
    let splits = [
        header.split_once(JOINTS),
        header.rsplit_once(JOINTS).map(|(class, end)| (end, class)),
        before_number,
    ];
    let (_, class) = splits
        .into_iter()
        .flatten()
        .find(|(affix, class)| affix.eq_ignore_ascii_case(word) && !class.is_empty())?;
    Some(class.strip_prefix("class_").unwrap_or(class).trim())
}

/// As `p_normal` does.
pub fn scores_the_normal_class(header: &str) -> bool {
    let classes = OF_PROBABILITIES.iter().chain(&OF_LOGITS).filter_map(|word| class_in(header, word));
    classes.chain([header]).any(|class| simplified(class) == "normal")
}

pub fn has_class_scores(table: &Table, roles: &Roles, hints: &Hints) -> bool {
    let are_scores = |positions: &Vec<usize>| {
        positions.len() >= 2 && !hints.is_multi_label && read_class_columns(table, positions, hints).is_ok()
    };
    roles.others().any(|other| hints.is_class(&table.headers[other]))
        || guess_classes(table, roles, hints).iter().any(are_scores)
}

pub fn read_classes(table: &mut Table, roles: &Roles, hints: &Hints) -> Result<(Vec<usize>, Vec<Vec<f64>>)> {
    let chosen: Vec<usize> = roles.all(Role::Class).collect();
    let mut choices = if chosen.is_empty() { guess_classes(table, roles, hints) } else { vec![chosen] };
    choices.retain(|columns| columns.len() >= if hints.is_multi_label { 1 } else { 2 });
    let mut errors = Vec::new();
    for positions in choices {
        match read_class_columns(table, &positions, hints) {
            Ok(columns) => {
                // Probabilities prove themselves by their sum. Nothing does so for logits or independent scores.
                let headers = positions.iter().map(|column| &table.headers[*column]);
                if (hints.are_logits || hints.is_multi_label)
                    && !roles.has(Role::Class)
                    && headers.clone().any(|header| !hints.is_class(header))
                    && !Family::find(table, roles, hints.are_logits)
                        .columns
                        .iter()
                        .map(|(column, _)| column)
                        .eq(&positions)
                {
                    let (classes, kind) =
                        (text::list(headers), if hints.are_logits { "logits" } else { "scores" });
                    let seen = format!("{}: the {kind} are taken from {classes}", table.origin.name);
                    table.checks.push(Check::block(
                        Code::Columns,
                        seen,
                        "name each class with --column class=NAME, or what is none with --attribute NAME",
                    ));
                }
                return Ok((positions, columns));
            }
            Err(error) => errors.push(error),
        }
    }
    // Of sets that fail in few rows, the one that fails in fewest is meant.
    let bad_rows =
        |error: &anyhow::Error| error.downcast_ref().map_or(usize::MAX, |bad: &BadRows| bad.rows.len());
    Err(errors.into_iter().min_by_key(|error| bad_rows(error).min(table.len() / 2 + 1)).unwrap_or_else(
        || roles::missing(table, Role::Score, ", no column of scores for each class and no `prediction`"),
    ))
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
            known_class_columns.clone(),
            known_classes_and(|kind| !kind.are_counts),
        ],
    };
    let family = Family::find(table, roles, hints.are_logits)
        .columns
        .into_iter()
        .map(|(column, _)| column)
        .collect_vec();
    if known_class_columns.iter().all(|column| family.contains(column)) {
        choices.insert(0, family);
    }
    choices.dedup();
    choices
}

fn read_class_columns(table: &Table, positions: &[usize], hints: &Hints) -> Result<Vec<Vec<f64>>> {
    let are_logits = hints.are_logits;
    let columns =
        positions.iter().map(|column| read_scores(table, *column, are_logits)).collect::<Result<Vec<_>>>()?;
    let sum = |row: usize| columns.iter().map(|column| column[row]).sum::<f64>();
    let is_off =
        |row: &usize| !are_logits && !hints.is_multi_label && (sum(*row) - 1.0).abs() > SUM_TOLERANCE + 1e-12;
    let rows = (0..table.len()).filter(is_off).collect_vec();
    let Some(&first) = rows.first() else { return Ok(columns) };
    let message = format!(
        "{}: the class probabilities in {} add up to {:.4}, not 1. If each class is scored on its own, as by sigmoids, \
         give --multi-label. Otherwise name the columns of the classes with --column class=NAME or the one score with \
         --column score=NAME; for logits, give --scores logit",
        table.origin.describe(first),
        text::list(positions.iter().map(|column| &table.headers[*column])),
        sum(first)
    );
    Err(BadRows { rows, message }.if_few_of(table))
}
