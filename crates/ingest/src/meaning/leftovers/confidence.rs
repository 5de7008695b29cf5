//! Left-over columns that look like a confidence.

use endolake_frames::Check;
use itertools::Itertools;

use super::evidence::{has_word, is_harmless, refusal};
use crate::formats::{Cells, Table};
use crate::meaning::roles::Roles;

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
        let is_probability = (lowest >= 0.0 && (0.3..=1.0).contains(&highest))
            || (lowest >= 50.0 && highest <= 100.0 && highest > 95.0);
        (has_word(name, "conf prob logit certain") && !has_word(name, "config"))
            || (has_fractions && !is_harmless(name) && !numbers.is_sorted() && (is_probability || is_parted))
    };
    let name = &table.headers[roles.others().find(is_confidence)?];
    let seen = format!("{} has only decisions, and `{name}` looks like their confidence", table.origin.name);
    Some(refusal(seen, name, &["score"]))
}
