//! Labelled frames that have no score. Leaving a lesion out of a predictions file must not make it vanish.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Unscored {
    /// Labelled frames and stills with no score.
    pub frames: usize,
    /// Labelled videos with no scored frame.
    pub videos: usize,
    /// All the labels of each scored video that has such frames, by video and first frame.
    pub label_runs: Vec<LabelRun>,
    /// Every class of the labels, scored or not. Naming one of them as a lesion is no slip.
    pub classes: BTreeSet<String>,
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

impl Unscored {
    /// Adds one video's labels, by first frame, and joins those that continue each other.
    pub fn add_video(&mut self, rows: impl IntoIterator<Item = LabelRun>) {
        let mut latest = HashMap::new();
        for row in rows {
            let index = latest.entry((row.labels.clone(), row.lesion_id.clone())).or_insert(usize::MAX);
            match self.label_runs.get_mut(*index) {
                Some(run) if row.first_frame - run.last_frame <= run.step => {
                    run.last_frame = run.last_frame.max(row.last_frame);
                    run.has_score |= row.has_score;
                }
                _ => {
                    *index = self.label_runs.len();
                    self.label_runs.push(row);
                }
            }
        }
    }
}
