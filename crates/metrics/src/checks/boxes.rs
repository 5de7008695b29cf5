//! The checks on a detector's boxes and their truth.

use endolake_frames::classes::is_among;
use endolake_frames::{Check, Code};
use endolake_io::text;
use itertools::Itertools;

use crate::study::Study;

/// `counts` are those of any lesion, and then those of each finding.
pub fn unboxed_lesions<'a>(counts: impl Iterator<Item = (Option<&'a str>, usize)>) -> Option<Check> {
    let counts = counts.filter(|(_, count)| *count > 0).collect_vec();
    let most = counts.iter().map(|(_, count)| *count).max()?;
    let classes = counts.iter().filter_map(|(class, _)| *class).collect_vec();
    let of_classes =
        if classes.is_empty() { String::new() } else { format!(" (of {})", text::list(classes)) };
    let seen = format!(
        "a box anywhere counts for {}{of_classes}, since true boxes lie on none of the frames, or on none that alerts",
        text::count(most, "lesion")
    );
    Some(Check::block(Code::UnboxedLesions, seen, "add the boxes of all their frames to the labels"))
}

/// Box AP would be 0, though the boxes may lie right.
pub fn no_shared_class(study: &Study) -> Option<Check> {
    let (own, labelled) = (&study.model_classes, &study.labelled_lesions);
    let is_by_class = study.any_lesion.is_of_detector && !study.findings.is_empty() && !labelled.is_empty();
    (is_by_class && !own.iter().any(|class| is_among(class, labelled))).then(|| {
        let seen = format!(
            "the detector's classes are {}, and the lesions' are {}",
            text::list(own),
            text::list(labelled)
        );
        Check::block(
            Code::Roles,
            seen,
            "give --synonym SPELLING=CLASS for each, or SPELLING=lesion if it tells no classes apart",
        )
    })
}
