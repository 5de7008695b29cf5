//! The check `leakage`, as far as a table's own `split` column shows it.

use std::collections::BTreeSet;

use endolake_frames::{Check, Code, MissingLabels, SPLIT, Scored, TEST, TRAIN, VALIDATION};
use endolake_io::text;
use itertools::Itertools;

/// Frames that are marked as a model's training data.
pub fn training_rows(scored: &Scored) -> Option<Check> {
    let splits = scored.attribute(SPLIT)?;
    let counts = splits.values().into_iter().zip(splits.counts());
    let frames: usize = counts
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
pub fn shared_with_learning(scored: &Scored, missing: &MissingLabels, judged: &str) -> Option<Check> {
    let learnt_from: &[&str] = match judged {
        TRAIN => &[],
        TEST => &[TRAIN, VALIDATION],
        _ => &[TRAIN],
    };
    let column = scored.attribute(SPLIT);
    let of_rows = (0..scored.len()).map(|row| {
        (column.and_then(|splits| splits.get(row)), scored.source_video(row), scored.patient.get(row))
    });
    let of_labels = missing.labels.iter().map(|label| {
        (label.attribute(SPLIT), label.about.video_id.as_deref(), label.about.patient_id.as_deref())
    });
    let (mut inside, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for (splits, video, patient) in of_rows.chain(of_labels).dedup() {
        let sources = [("patient", patient), ("video", video)].map(|(noun, name)| Some((noun, name?)));
        for split in splits.into_iter().flat_map(|splits| splits.split('+')) {
            if split == judged {
                inside.extend(sources.into_iter().flatten());
            } else if learnt_from.contains(&split) {
                seen.extend(sources.into_iter().flatten());
            }
        }
    }
    let (noun, name) = inside.intersection(&seen).next()?;
    let count = inside.intersection(&seen).filter(|(other, _)| other == noun).count();
    let seen = format!(
        "leakage: the split `{judged}` shares {} with {}, such as `{name}`",
        text::count(count, noun),
        learnt_from.iter().map(|split| format!("`{split}`")).join(" or ")
    );
    Some(Check::block(Code::Leakage, seen, format!("split by {noun}, and train again")))
}
