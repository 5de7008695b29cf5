//! Left-over columns that look like the truth, or like a confidence.

use arrow::array::ArrayRef;
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, KVASIR, is_among};
use endolake_frames::{Check, Dictionary, Scored, Truths};
use itertools::Itertools;

use super::evidence::{has_word, is_harmless, refusal};
use crate::formats::{Cells, Table};
use crate::meaning::class_names::{ClassNames, parse_flag};
use crate::meaning::label_cells::label_sets;
use crate::meaning::roles::{Role, Roles};

/// For a table that gives only decisions. `decided` tells them apart, where there are two.
pub fn check_confidence(table: &Table, roles: &Roles, decided: impl Fn(usize) -> bool) -> Option<Check> {
    let is_confidence = |column: &usize| {
        let (name, numbers) = (&table.headers[*column], table.columns[*column].numbers());
        let range = |side: Option<bool>| {
            let rows = (0..numbers.len()).filter(|row| side.is_none_or(|side| decided(*row) == side));
            rows.map(|row| numbers[row]).filter(|number| !number.is_nan()).minmax().into_option()
        };
        let Some((lowest, highest)) = range(None).filter(|(lowest, highest)| lowest < highest) else {
            return false;
        };
        let has_fractions = numbers.iter().any(|number| number.is_finite() && number.fract() != 0.0);
        let is_parted =
            range(Some(true)).zip(range(Some(false))).is_some_and(|(a, b)| a.0 >= b.1 || b.0 >= a.1);
        let is_probability =
            (lowest >= 0.0 && highest <= 1.0) || (lowest >= 50.0 && highest <= 100.0 && highest > 95.0);
        (has_word(name, "conf prob logit certain") && !has_word(name, "config"))
            || (has_fractions && !is_harmless(name) && !numbers.is_sorted() && (is_probability || is_parted))
    };
    let name = &table.headers[roles.others().find(is_confidence)?];
    let seen = format!("{} has only decisions, and `{name}` looks like their confidence", table.origin.name);
    Some(refusal(seen, name, &["score"]))
}

/// Some tables of labels list a class also where it is absent, and say so with a 0.
pub fn check_presence(table: &Table, roles: &Roles) -> Option<Check> {
    let has_zeros = |cells: &ArrayRef| {
        let flags: Option<Vec<bool>> =
            cells.dictionary().values().iter().map(|cell| parse_flag(cell)).collect();
        flags.is_some_and(|flags| flags.contains(&false))
    };
    let mut named = roles
        .others()
        .filter(|at| has_word(&table.headers[*at], "confidence presen positive exist visible value"));
    let name = &table.headers[named.find(|at| roles.has(Role::Label) && has_zeros(&table.columns[*at]))?];
    let seen = format!("{}: a 0 in `{name}` may say that the row's class is absent", table.origin.name);
    Some(refusal(seen, name, &["label"]))
}

/// `leftovers` are attributes, each with whether only the files of labels have it.
pub fn check_truth(scored: &Scored, leftovers: &[(String, bool)], names: &ClassNames) -> Option<Check> {
    let labels = Truths::of(scored, names.roles);
    let is_the_models = |truths: &Truths| truths.are_the_decisions() || truths.are_parted_by_the_score();
    leftovers.iter().filter(|(name, _)| !has_word(name, "pred alert")).find_map(|(name, is_of_labels)| {
        let (sets, are_named) = as_classes(scored, name, names)?;
        let other = Truths::of_column(scored, &sets, |class| names.is_lesion(class));
        let differs = are_named && labels.differs_from(&other);
        let seen = match labels.are_the_decisions() || (is_the_models(&labels) && !is_the_models(&other)) {
            // A one-hot column, or a wider class, follows from the label.
            true if differs || !other.follow_from(&labels) => "the labels always equal the model's own class",
            false if differs && *is_of_labels && !is_the_models(&other) => "the labels may be one reader's",
            _ => return None,
        };
        Some(refusal(format!("{seen}, and `{name}` holds other classes"), name, &["label"]))
    })
}

/// The attribute as labels, if it mostly holds known classes or else only flags. Also returns whether they have names.
fn as_classes(scored: &Scored, name: &str, names: &ClassNames) -> Option<(Dictionary<Vec<String>>, bool)> {
    let sets = label_sets(scored.attribute(name).filter(|column| column.value_count() <= 1000)?, &[]);
    let sets: Dictionary<Vec<String>> =
        sets.map(|set| Some(set.iter().map(|class| names.meaning(class).into()).collect()));
    let mut known = scored.labels.values().concat();
    known.extend(scored.class_scores.iter().flat_map(|scores| scores.classes.clone()));
    known.extend(KVASIR.iter().map(|(class, _)| *class).chain([BINARY_NORMAL, BINARY_LESION]).map_into());
    let (values, counts) = (sets.values(), sets.counts());
    let of_known =
        values.iter().zip(&counts).filter(|(set, _)| set.iter().any(|class| is_among(class, &known)));
    let is_mostly_known = 2 * of_known.map(|(_, count)| count).sum::<usize>() > counts.iter().sum();
    let are_named = is_mostly_known && !has_word(name, "comment note quality");
    let are_flags = values.len() == 2 && values.iter().flatten().all(|cell| parse_flag(cell).is_some());
    (are_named || (are_flags && !is_harmless(name))).then_some((sets, are_named))
}
