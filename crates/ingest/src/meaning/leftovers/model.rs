//! Left-over columns that look like the truth or like the model's confidence.

use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, KVASIR, is_among};
use endolake_frames::{ABSENT, Check, Dictionary, Scored, Truths};
use itertools::Itertools;

use super::evidence::{has_word, is_harmless, refusal};
use crate::formats::{Cells, Table};
use crate::meaning::class_names::{ClassNames, parse_flag};
use crate::meaning::label_cells::label_sets;
use crate::meaning::roles::Roles;

/// For a table that gives only decisions. `decided` tells them apart, where there are two.
pub fn check_confidence(table: &Table, roles: &Roles, decided: impl Fn(usize) -> bool) -> Option<Check> {
    let is_confidence = |column: &usize| {
        let (name, numbers) = (&table.headers[*column], table.columns[*column].numbers());
        let range = |side: Option<bool>| {
            let rows = numbers
                .iter()
                .enumerate()
                .filter(|(row, number)| !number.is_nan() && side.is_none_or(|side| decided(*row) == side));
            rows.map(|(_, number)| *number).minmax().into_option()
        };
        let Some((lowest, highest)) = range(None).filter(|(lowest, highest)| lowest < highest) else {
            return false;
        };
        let has_fractions = numbers.iter().any(|number| number.is_finite() && number.fract() != 0.0);
        let is_parted =
            range(Some(true)).zip(range(Some(false))).is_some_and(|(a, b)| a.0 >= b.1 || b.0 >= a.1);
        let is_probability =
            (lowest >= 0.0 && highest <= 1.0) || (lowest >= 50.0 && highest <= 100.0 && highest > 95.0);
        has_word(name, "conf prob logit certain")
            || (has_fractions && !is_harmless(name) && !numbers.is_sorted() && (is_probability || is_parted))
    };
    let name = &table.headers[roles.others().find(is_confidence)?];
    let seen = format!(
        "{}: the predictions are only decisions, and `{name}` looks like their confidence",
        table.origin.name
    );
    Some(refusal(seen, name, &["score"]))
}

/// `leftovers` are attributes, each with whether only the files of labels have it.
pub fn check_truth(scored: &Scored, leftovers: &[(String, bool)], names: &ClassNames) -> Option<Check> {
    let mut known = scored.labels.values().concat();
    known.extend(scored.class_scores.iter().flat_map(|scores| scores.classes.clone()));
    known.extend(
        KVASIR.iter().map(|(class, _)| *class).chain([BINARY_NORMAL, BINARY_LESION]).map(str::to_owned),
    );
    let labels = Truths::of(scored, names.roles);
    leftovers.iter().filter(|(name, _)| !has_word(name, "pred alert")).find_map(|(name, is_of_labels)| {
        let column = scored.attribute(name).filter(|column| column.value_count() <= 1000)?;
        let sets: Dictionary<Vec<String>> = label_sets(column, &[]).map(|set| Some(set.iter().map(|class| names.meaning(class).to_owned()).collect()));
        let (values, counts) = (sets.values(), sets.counts());
        let rows_with = |is_kind: &dyn Fn(&str) -> bool| -> usize {
            values.iter().zip(&counts).filter(|(set, _)| set.iter().any(|class| is_kind(class))).map(|(_, count)| count).sum()
        };
        let filled: usize = counts.iter().sum();
        let are_classes = 2 * rows_with(&|class| is_among(class, &known)) > filled && !has_word(name, "comment note quality");
        let are_flags = values.len() == 2 && rows_with(&|class| parse_flag(class).is_some()) == filled && !is_harmless(name);
        if !(are_classes || are_flags) {
            return None;
        }
        let other = Truths::of_column(scored, &sets, |class| names.is_lesion(class));
        // A one-hot column, or a wider class, only repeats the label.
        let pairs = scored.labels.codes().iter().zip(sets.codes()).filter(|(own, other)| ![**own, **other].contains(&ABSENT));
        let is_its_echo = pairs.dedup().unique().map(|(own, _)| own).all_unique();
        if (is_its_echo && !are_classes) || !(labels.differs_from(&other) || !is_its_echo) {
            return None;
        }
        let is_the_models = |truths: &Truths| truths.are_the_decisions() || truths.are_parted_by_the_score();
        if labels.are_the_decisions() || (is_the_models(&labels) && !is_the_models(&other)) {
            let seen = format!("the labels always equal the model's own class, and `{name}` holds other classes, which may be the truth");
            return Some(refusal(seen, name, &["label"]));
        }
        (*is_of_labels && are_classes && labels.differs_from(&other) && !is_the_models(&other)).then(|| {
            let seen = format!("`{name}` holds classes that differ from the labels (name both columns as labels if they are two readers')");
            refusal(seen, name, &["label"])
        })
    })
}
