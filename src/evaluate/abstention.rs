//! What it costs and saves to withhold judgement on frames that are unknown or uncertain.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::measured::Measured;
use super::settings::Abstain;
use super::sorted::{Tagged, descending, ties};
use super::sums::{Sum, ratio};
use super::sweep::Trial;
use crate::classes::entropy;

const POLICIES: [(&str, Option<Abstain>); 3] =
    [("none", None), ("suppress", Some(Abstain::Suppress)), ("review", Some(Abstain::Review))];
const CURVE_POINTS: usize = 100;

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

/// A row of the `risk_coverage` table.
#[derive(Serialize)]
pub struct RiskPoint {
    score: &'static str,
    at_most: f64,
    frames: usize,
    coverage: f64,
    risk: f64,
    recall: Option<f64>,
}

impl Measured<'_> {
    /// The alert rule with each way to treat the frames that are flagged, if there are flags.
    pub fn abstention(&self) -> Result<Vec<Abstention>> {
        if self.scored.is_ood.is_none() {
            return Ok(Vec::new());
        }
        let trials = self.try_rules(&POLICIES.map(|(_, abstain)| (self.settings.rule(), abstain)))?;
        let row = |((name, abstain), trial): ((&str, _), Trial)| Abstention {
            abstain: name.to_owned(),
            is_current: abstain == self.settings.abstain,
            recall: trial.metric("recall"),
            specificity: trial.metric("specificity"),
            review_fraction: trial.metric("review_fraction"),
            lesion_sensitivity: trial.metric("lesion_sensitivity"),
            missed_lesions: (trial.sums[Sum::Lesions] - trial.sums[Sum::FoundLesions]) as usize,
            false_alarms: trial.sums[Sum::FalseAlarms] as usize,
            tji_mean: trial.metric("tji_mean"),
            vrbi_mean: trial.metric("vrbi_mean"),
        };
        Ok(POLICIES.into_iter().zip(trials).map(row).collect())
    }

    pub fn risk_coverage(&self) -> Vec<RiskPoint> {
        let mut points = self.risk_curve("entropy", |row| entropy(self.scored.p_lesion[row]));
        if let Some(scores) = &self.scored.ood_score {
            points.extend(self.risk_curve("ood_score", |row| scores[row]));
        }
        points
    }

    /// Keeps ever more of the labelled frames, those with the lowest score first.
    fn risk_curve(&self, name: &'static str, score: impl Fn(usize) -> f64) -> Vec<RiskPoint> {
        const LESION: u32 = 1;
        const ALERT: u32 = 2;
        let threshold = self.settings.rule().threshold;
        let frames = descending(
            self.scored.len(),
            (0..self.scored.len()).filter_map(|row| {
                let alert = self.scored.p_lesion[row] >= threshold;
                let tag = u32::from(self.cells.truths[row]?) * LESION + u32::from(alert) * ALERT;
                Some(Tagged { score: -score(row), tag })
            }),
        );
        let lesions = frames.iter().filter(|frame| frame.tag & LESION != 0).count();

        let (mut points, mut kept) = (Vec::<RiskPoint>::new(), [0_usize; 4]);
        for tied in ties(&frames) {
            tied.iter().for_each(|frame| kept[frame.tag as usize] += 1);
            let count: usize = kept.iter().sum();
            let step_of = |count: usize| count * CURVE_POINTS / frames.len();
            if step_of(count) > step_of(points.last().map_or(0, |last| last.frames)) {
                points.push(RiskPoint {
                    score: name,
                    at_most: -tied[0].score,
                    frames: count,
                    coverage: count as f64 / frames.len() as f64,
                    risk: (kept[LESION as usize] + kept[ALERT as usize]) as f64 / count as f64,
                    recall: ratio(kept[(LESION | ALERT) as usize] as f64, lesions as f64),
                });
            }
        }
        points
    }
}
