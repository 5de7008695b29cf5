//! The check `leakage`, as far as a table's own `split` column shows it.

use std::collections::BTreeSet;

use endolake_frames::{Check, Code, TEST, TRAIN, VALIDATION};
use endolake_io::text;
use itertools::Itertools;

use crate::parts::Overview;

/// Frames that are marked as a model's training data.
pub fn training_rows(overview: &Overview) -> Option<Check> {
    let frames: usize = overview
        .splits
        .iter()
        .filter(|(splits, _)| splits.split('+').any(|split| split == TRAIN))
        .map(|(_, count)| count)
        .sum();
    (frames > 0).then(|| {
        let seen = format!(
            "leakage: {} of those judged belong to the split `{TRAIN}`",
            text::count(frames, "frame")
        );
        Check::block(Code::Leakage, seen, "judge another with --split")
    })
}

/// Videos and patients of the split `judged` that a model also learnt from, or was tuned on.
pub fn shared_with_learning(overview: &Overview, judged: &str) -> Option<Check> {
    let learnt_from: &[&str] = match judged {
        TRAIN => &[],
        TEST => &[TRAIN, VALIDATION],
        _ => &[TRAIN],
    };
    let sources_of = |splits: &[&str]| {
        BTreeSet::from_iter(splits.iter().filter_map(|split| overview.sources_by_split.get(*split)).flatten())
    };
    let (inside, seen) = (sources_of(&[judged]), sources_of(learnt_from));
    let (noun, name) = inside.intersection(&seen).next()?;
    let count = inside.intersection(&seen).filter(|(other, _)| other == noun).count();
    let seen = format!(
        "leakage: the split `{judged}` shares {} with {}, such as `{name}`",
        text::count(count, noun),
        learnt_from.iter().map(|split| format!("`{split}`")).join(" or ")
    );
    Some(Check::block(Code::Leakage, seen, format!("split by {noun}, and train again")))
}
