//! What an audit finds, and the split that it is charged to.

use endolake_frames::{Frame, TEST, TRAIN, VALIDATION};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SharedVideo,
    SharedPatient,
    /// The same frame, path or file content in two splits.
    Identical,
    NearDuplicate,
    MissingClass,
    ConflictingLabels,
}

/// A row of `audit_findings`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditFinding {
    pub kind: FindingKind,
    /// A video, a patient, a class or a `frame_key`.
    pub subject: String,
    pub split: Option<String>,
    pub other_split: Option<String>,
    pub closest_match: Option<String>,
    pub distance: Option<f64>,
}

impl AuditFinding {
    pub(super) fn new(kind: FindingKind, subject: &str, split: Option<&str>) -> Self {
        let (subject, split) = (subject.to_owned(), split.map(str::to_owned));
        Self { kind, subject, split, other_split: None, closest_match: None, distance: None }
    }

    pub(super) fn of_pair(kind: FindingKind, frame: &Frame, other: &Frame, distance: f64) -> Self {
        Self {
            other_split: other.split.clone(),
            closest_match: Some(other.frame_key.clone()),
            distance: Some(distance),
            ..Self::new(kind, &frame.frame_key, frame.split.as_deref())
        }
    }
}

/// Orders splits as a model meets them. A leak is charged to the later one.
pub(super) fn rank(split: &str) -> (usize, &str) {
    (
        match split {
            TRAIN => 0,
            VALIDATION => 2,
            TEST => 3,
            _ => 1,
        },
        split,
    )
}

pub(super) fn in_splits(frames: &[Frame]) -> impl Iterator<Item = (&Frame, &str)> {
    frames.iter().filter_map(|frame| Some((frame, frame.split.as_deref()?)))
}
