//! Which frames and labels a comparison goes by.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LabelsOf {
    Baseline,
    Candidate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// `None` is `test`, where an evaluation has several splits.
    pub split: Option<String>,
    /// The user's choice, which also settles the frames that the candidate lacks.
    pub labels_of: Option<LabelsOf>,
    /// The baseline is an earlier release, to be judged by the labels of today unless `labels_of` says otherwise.
    pub relabels_baseline: bool,
    /// Sides with labels and no shared frame are compared as wholes, and not refused.
    pub allow_unpaired: bool,
    pub accepts_partial_videos: bool,
}
