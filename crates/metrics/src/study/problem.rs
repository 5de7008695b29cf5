//! One binary problem: any lesion against none, or one finding against the rest.

use endolake_frames::ScoreColumn;
use endolake_frames::classes::{same_class, sigmoid};
use serde::{Deserialize, Serialize};

use super::classes::Finding;
use super::clusters::Clusters;
use crate::parts::Overview;
use crate::settings::Settings;

const HARD_LABELS: &str = "the predictions are hard labels, with no scores";
pub const NO_SCORE_FOR_CLASS: &str = "the model has no score for this class";

#[derive(Clone, Serialize, Deserialize)]
pub struct Problem {
    /// As used, with every default spelled out. A finding's have its own threshold.
    pub settings: Settings,
    /// `None` for any lesion.
    pub finding: Option<Finding>,
    /// Logits where there are some, since probabilities saturate.
    pub ranked_by: ScoreColumn,
    has_hard_labels: bool,
    pub is_of_detector: bool,
    pub has_peaks: bool,
    /// Whether enough of the videos is labelled for a count of false events to be that of whole videos.
    pub gives_rates: bool,
    /// Whether the frames are stills, no two of which are known to share a patient or a video.
    pub are_independent: bool,
    /// False where the labels came only with the scores. The two counts below then mean nothing.
    pub labels_are_apart: bool,
    pub unscored_frames: usize,
    pub unscored_videos: usize,
}

impl Problem {
    pub fn any_lesion(overview: &Overview, settings: Settings) -> Self {
        Self {
            finding: None,
            ranked_by: if overview.scores.has_logits { ScoreColumn::Logit } else { ScoreColumn::Probability },
            has_hard_labels: overview.scores.has_hard_labels,
            is_of_detector: overview.boxes.are_of_detector,
            has_peaks: overview.boxes.has_peaks,
            gives_rates: settings.accepts_partial_videos || !overview.coverage.is_partial(),
            are_independent: overview.videos.is_empty()
                && Clusters::new(overview).units == overview.labelled_frames(),
            labels_are_apart: overview.unscored.labels_are_apart,
            unscored_frames: overview.unscored.frames,
            unscored_videos: overview.unscored.videos,
            settings,
        }
    }

    /// The same frames, with that class as the only lesion, and with its score and threshold.
    pub fn of_finding(&self, finding: &Finding) -> Self {
        let rule = self.settings.rule_of(&finding.class);
        Self {
            settings: Settings {
                threshold: Some(rule.threshold),
                off_threshold: Some(rule.off_threshold),
                ..self.settings.clone()
            },
            ranked_by: ScoreColumn::Class(finding.scored_as.clone().unwrap_or_default()),
            finding: Some(finding.clone()),
            ..self.clone()
        }
    }

    pub fn class(&self) -> Option<&str> {
        self.finding.as_ref().map(|finding| finding.class.as_str())
    }

    /// Why the scores cannot be ranked or calibrated.
    pub fn why_unranked(&self) -> Option<&'static str> {
        let has_no_score = self.finding.as_ref().is_some_and(|finding| finding.scored_as.is_none());
        self.has_hard_labels.then_some(HARD_LABELS).or(has_no_score.then_some(NO_SCORE_FOR_CLASS))
    }

    pub fn is_lesion_class(&self, class: &str) -> bool {
        self.class()
            .map_or_else(|| self.settings.roles().is_lesion(class), |finding| same_class(class, finding))
    }

    /// False for classes such as organs or surgical phases.
    pub fn judges_lesions(&self) -> bool {
        self.finding.is_some() || self.settings.roles().has_lesions()
    }

    pub fn probability_of(&self, ranking_score: f64) -> f64 {
        if self.ranked_by == ScoreColumn::Logit { sigmoid(ranking_score) } else { ranking_score }
    }
}
