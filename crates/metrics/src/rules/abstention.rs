//! What it costs and saves to withhold judgement on frames that are out of distribution.

use serde::{Deserialize, Serialize};

use super::trials::{Trial, Trials, try_rules};
use crate::judged::JudgedFrames;
use crate::measure::{Lesion, MeasuredSegment, Sum};
use crate::settings::{Abstain, Settings};

const POLICIES: [(&str, Option<Abstain>); 3] =
    [("none", None), ("suppress", Some(Abstain::Suppress)), ("review", Some(Abstain::Review))];

/// A row of the `abstention` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abstention {
    pub abstain: String,
    pub is_current: bool,
    pub recall: Option<f64>,
    pub specificity: Option<f64>,
    pub review_fraction: Option<f64>,
    pub lesion_sensitivity: Option<f64>,
    pub missed_lesions: usize,
    pub false_alarms: usize,
    pub tji_mean: Option<f64>,
    pub vrbi_mean: Option<f64>,
}

/// The alert rule with each way to treat the frames that are flagged, if there are flags.
pub fn try_abstaining(frames: &JudgedFrames, segments: &[MeasuredSegment], lesions: &[Lesion]) -> Trials {
    if frames.scored.is_ood.is_none() {
        return Trials::default();
    }
    try_rules(frames, segments, lesions, &POLICIES.map(|(_, abstain)| (frames.settings.rule(), abstain)))
}

impl Abstention {
    pub(crate) fn rows(trials: &Trials, settings: &Settings) -> Vec<Self> {
        let row = |((name, abstain), trial): ((&str, _), &Trial)| Abstention {
            abstain: name.to_owned(),
            is_current: abstain == settings.abstain,
            recall: trial.metric("recall"),
            specificity: trial.metric("specificity"),
            review_fraction: trial.metric("review_fraction"),
            lesion_sensitivity: trial.metric("lesion_sensitivity"),
            missed_lesions: (trial.sums[Sum::Lesions] - trial.sums[Sum::FoundLesions]) as usize,
            false_alarms: trial.sums[Sum::FalseAlarms] as usize,
            tji_mean: trial.metric("tji_mean"),
            vrbi_mean: trial.metric("vrbi_mean"),
        };
        POLICIES.into_iter().zip(trials.iter()).map(row).collect()
    }
}
