//! Accounts for the labels that have no score. Leaving a lesion out of a predictions file must not make it vanish.

mod grid;
mod runs;
mod tally;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::grid::merged;
pub use self::tally::{Accounting, Omissions, Silence};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unscored {
    /// False where the labels came only with the scores. The two counts then mean nothing.
    pub labels_are_apart: bool,
    /// Labelled frames and stills with no score.
    pub frames: usize,
    /// Labelled videos with no scored frame.
    pub videos: usize,
    /// Those of them whose lesions have been given silent frames.
    pub silent_videos: BTreeSet<String>,
    /// All the labels of each video whose lesions do not follow from its scored frames, by video and first frame.
    pub label_runs: Vec<LabelRun>,
    /// Every class of the labels, scored or not. Naming one of them as a lesion is no slip.
    pub classes: BTreeSet<String>,
}

impl Unscored {
    /// Empty where a video's lesions follow from its scored frames.
    pub fn runs_of(&self, video: &str) -> &[LabelRun] {
        let from = &self.label_runs[self.label_runs.partition_point(|run| *run.video_id < *video)..];
        &from[..from.partition_point(|run| run.video_id == video)]
    }
}

/// Neighbouring frames with the same labels: a row of the `label_runs` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelRun {
    pub video_id: String,
    pub first_frame: i64,
    pub last_frame: i64,
    /// The largest step between frames that are neighbours.
    pub step: i64,
    pub labels: Vec<String>,
    pub lesion_id: Option<String>,
    pub has_score: bool,
}
