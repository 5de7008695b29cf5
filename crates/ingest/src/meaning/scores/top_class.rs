//! The classes that a model ranks first, each with its confidence, as timm's `inference.py` writes them.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::Float64Array;
use endolake_frames::ClassRoles;
use endolake_frames::classes::BINARY_LESION;
use itertools::Itertools;

use super::cells::{Hints, is_probability};
use crate::formats::{Cells, Table};
use crate::meaning::class_names::{ClassNames, is_missing, parse_flag};
use crate::meaning::roles::{self, Role, Roles};
use crate::meaning::source::Source;

const CLASS_NAMES: [&str; 7] =
    ["pred", "predicted", "predictedclass", "predictedlabel", "predlabel", "class", "index"];
const CONFIDENCE_NAMES: [&str; 2] = ["confidence", "conf"];

/// The columns of a class and of its probability.
#[derive(Clone, Copy)]
pub struct Rank {
    class: usize,
    confidence: usize,
}

/// A column that may hold the class that the model chose. With other labels at hand, so may its `label`.
pub fn class_column(Source { roles, table, .. }: &Source, has_other_labels: bool) -> Option<usize> {
    let named = roles.prediction(&table.headers).or(roles.named(&CLASS_NAMES[..6], &table.headers).next());
    named
        .or(roles.get(Role::Label).filter(|_| has_other_labels))
        .or(roles.named(&CLASS_NAMES[6..], &table.headers).next())
}

/// Empty for a table of any other scores. Its columns are claimed.
pub fn ranks(source: &mut Source, is_confidence: bool, has_other_labels: bool) -> Result<Vec<Rank>> {
    let Source { roles, table, .. } = &*source;
    let numbered = |words: &[&str], rank: usize| {
        let names = words.iter().map(|word| format!("{word}{rank}")).collect_vec();
        roles.named(&names.iter().map(String::as_str).collect_vec(), &table.headers).next()
    };
    let rank = |rank| {
        Some(Rank { class: numbered(&["label", "index"], rank)?, confidence: numbered(&["prob"], rank)? })
    };
    let mut ranks = (0..).map_while(rank).collect_vec();
    // The same names may hold each class's truth and probability, which would not fall in every row.
    let confidences = ranks.iter().map(|rank| table.columns[rank.confidence].numbers()).collect_vec();
    let rises = |(higher, lower): (&Vec<f64>, &Vec<f64>)| {
        higher.iter().zip(lower).any(|(higher, lower)| higher < lower)
    };
    let has_truths = |rank: &Rank| {
        table.headers[rank.class].to_lowercase().starts_with("label")
            && parse_flag(&table.columns[rank.class].text(0)).is_some()
    };
    if ranks.iter().any(has_truths)
        || ranks.len() < 2
        || confidences.iter().tuple_windows().any(rises)
        || roles.has(Role::Class)
        || roles.has(Role::Score)
    {
        ranks.clear();
    }
    if ranks.is_empty() && is_confidence {
        let confidence = roles.get(Role::Score).or(roles.named(&CONFIDENCE_NAMES, &table.headers).next());
        let class = class_column(source, has_other_labels).with_context(|| {
            format!(
                "{} has no column of the class that the model chose; name it with --column prediction=NAME",
                table.origin.name
            )
        })?;
        ranks.push(Rank {
            class,
            confidence: confidence.ok_or_else(|| roles::missing(table, Role::Score, ""))?,
        });
    }
    let [of_class, of_confidence] =
        if ranks.len() == 1 { ["prediction", "score"] } else { ["ranked class", "ranked score"] };
    for rank in &ranks {
        source.roles.claim(&[rank.class], of_class);
        source.roles.claim(&[rank.confidence], of_confidence);
    }
    Ok(ranks)
}

pub fn chosen_classes(table: &Table, ranks: &[Rank]) -> Vec<String> {
    ranks
        .iter()
        .flat_map(|rank| table.columns[rank.class].dictionary().values())
        .filter(|class| !is_missing(class))
        .collect()
}

/// The model's classes, as far as they show: those that it chose, and the labels' if they are of the same kind.
pub fn all_classes(
    chosen: Vec<String>,
    labelled: &[String],
    names: &ClassNames,
    roles: ClassRoles,
) -> Vec<String> {
    let is_shared = chosen
        .iter()
        .any(|class| labelled.iter().any(|other| names.identity(class) == names.identity(other)));
    let classes = chosen.into_iter().chain(labelled.iter().filter(|_| is_shared).cloned());
    let mut classes = classes.unique_by(|class| names.identity(class)).sorted().collect_vec();
    if let [only] = &classes[..] {
        classes.push(match parse_flag(only) {
            Some(flag) => u8::from(!flag).to_string(),
            None if roles.is_lesion(only) => roles.plain_normal(),
            None => BINARY_LESION.to_owned(),
        });
    }
    classes
}

/// Adds a column for each class. What the ranks leave of 1 is shared evenly among the other classes.
pub fn spread(table: &mut Table, roles: &mut Roles, ranks: &[Rank], hints: &Hints) -> Result<()> {
    let classes = hints.ranked_classes;
    endolake_io::limits::check_shape(table.len(), classes.len())?;
    endolake_io::memory::ensure_room_for_cells(table.len(), classes.len())?;
    let identities = classes.iter().map(|class| hints.names.identity(class)).collect_vec();
    let (mut columns, mut left) = (vec![vec![f64::NAN; table.len()]; classes.len()], vec![1.0; table.len()]);
    for Rank { class, confidence } in ranks {
        let (chosen, mut confidences) =
            (table.columns[*class].dictionary(), table.columns[*confidence].numbers());
        let place =
            |class: &String| identities.iter().position(|other| *other == hints.names.identity(class));
        let places = chosen.values().iter().map(place).collect_vec();
        let place_of = |row: usize| places.get(chosen.codes()[row] as usize).copied().flatten();
        table.check_cells(*class, |row| place_of(row).is_none(), "names no class")?;
        table.check_cells(
            *confidence,
            |row| !is_probability(&confidences[row]),
            "is not a confidence from 0 to 1",
        )?;
        super::float32::restore(&mut confidences);
        for (row, confidence) in confidences.into_iter().enumerate() {
            place_of(row).into_iter().for_each(|place| columns[place][row] = confidence);
            left[row] -= confidence;
        }
    }
    let others = classes.len().saturating_sub(ranks.len());
    if others > 1 {
        table.checks.note(format!(
            "only the top classes have a probability, so the rest is shared evenly among the other {others}; \
             a probability for each class gives the true AUROC and calibration"
        ));
    }
    for (class, column) in classes.iter().zip(columns) {
        let share =
            |(score, left): (f64, &f64)| if score.is_nan() { left.max(0.0) / others as f64 } else { score };
        table.push_column(
            class,
            Arc::new(Float64Array::from_iter_values(column.into_iter().zip(&left).map(share))),
        );
        roles.set(table.headers.len() - 1, Role::Class);
    }
    Ok(())
}
