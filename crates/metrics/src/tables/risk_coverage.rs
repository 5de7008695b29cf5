//! How the error falls when the least certain or least familiar frames are left unjudged.

use endolake_frames::classes::entropy;
use rayon::prelude::*;
use serde::Serialize;

use crate::judged::JudgedFrames;
use crate::measure::{Tagged, descending, ratio, ties};

const CURVE_POINTS: usize = 100;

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

pub fn risk_coverage(frames: &JudgedFrames) -> Vec<RiskPoint> {
    let entropies: Vec<f64> = frames.scored.p_lesion.par_iter().map(|&p| entropy(p)).collect();
    let mut points = risk_curve(frames, "entropy", &entropies);
    if let Some(scores) = &frames.scored.ood_score {
        points.extend(risk_curve(frames, "ood_score", scores));
    }
    points
}

/// Keeps ever more of the labelled frames, those with the lowest score first.
fn risk_curve(frames: &JudgedFrames, name: &'static str, scores: &[f64]) -> Vec<RiskPoint> {
    const LESION: u32 = 1;
    const ALERT: u32 = 2;
    let threshold = frames.settings.rule().threshold;
    let ranked = descending(
        frames.scored.len(),
        (0..frames.scored.len()).filter_map(|row| {
            let alert = frames.scored.p_lesion[row] >= threshold;
            let tag = u32::from(frames.cells.truths[row]?) * LESION + u32::from(alert) * ALERT;
            Some(Tagged { score: -scores[row], tag })
        }),
    );
    let lesions = ranked.iter().filter(|frame| frame.tag & LESION != 0).count();

    let (mut points, mut kept) = (Vec::<RiskPoint>::new(), [0_usize; 4]);
    for tied in ties(&ranked) {
        tied.iter().for_each(|frame| kept[frame.tag as usize] += 1);
        let count: usize = kept.iter().sum();
        let step_of = |count: usize| count * CURVE_POINTS / ranked.len();
        if step_of(count) > step_of(points.last().map_or(0, |last| last.frames)) {
            points.push(RiskPoint {
                score: name,
                at_most: -tied[0].score,
                frames: count,
                coverage: count as f64 / ranked.len() as f64,
                risk: (kept[LESION as usize] + kept[ALERT as usize]) as f64 / count as f64,
                recall: ratio(kept[(LESION | ALERT) as usize] as f64, lesions as f64),
            });
        }
    }
    points
}
