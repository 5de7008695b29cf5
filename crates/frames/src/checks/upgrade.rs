//! Reads the plain warnings of older artifacts as checks, by the words that those releases wrote.

use super::{Check, Code};

/// These are worked out again from the stored frames, or are stated with the figures.
const SUPERSEDED: [&str; 8] = [
    "these results look ahead",
    "the metrics leave out",
    "the sensitivity leaves out",
    "`unscored` counts the lesions",
    "segment is summarised",
    "come from fewer than",
    "counts as a lesion, but looks",
    "the label column of the predictions is not used",
];

const BLOCKING: [(&str, Code); 21] = [
    ("leakage: the model", Code::Leakage),
    ("leakage: the fit", Code::Leakage),
    ("has the very scores", Code::Leakage),
    ("went unused", Code::UnverifiedModel),
    ("averaged weights", Code::UnverifiedModel),
    ("matched no prediction", Code::UnscoredFrames),
    ("matched no frame", Code::UnmatchedLabels),
    ("without a class", Code::UnmatchedLabels),
    ("that cannot be read", Code::UnmatchedLabels),
    ("the dataset skips", Code::UnmatchedLabels),
    ("neither JPEG nor PNG", Code::UnmatchedLabels),
    ("such row", Code::UnmatchedLabels),
    ("fit the scores far better", Code::Clock),
    ("its clock counts", Code::Clock),
    ("score far lower", Code::Scores),
    ("may be the confidence", Code::Scores),
    ("go through a softmax", Code::Scores),
    ("disagree on whether", Code::Roles),
    ("with several annotations", Code::Readers),
    ("look like two", Code::Columns),
    ("the columns are also on", Code::Columns),
];

pub fn check_of(warning: &str) -> Option<Check> {
    if SUPERSEDED.iter().any(|words| warning.contains(words)) {
        return None;
    }
    Some(match BLOCKING.iter().find(|(words, _)| warning.contains(words)) {
        Some((_, code)) => Check::block(*code, warning, "an earlier release stored this, so make it again"),
        None if warning.contains("leakage") => Check::note(Code::Leakage, warning),
        None => Check::note(Code::Input, warning),
    })
}
