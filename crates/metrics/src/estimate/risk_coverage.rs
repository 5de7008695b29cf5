//! How the error falls when the least certain or least familiar frames are left unjudged.

use anyhow::Result;
use endolake_frames::ScoreColumn;
use endolake_frames::classes::entropy;
use serde::{Deserialize, Serialize};

use super::sources::Sources;
use crate::measure::ratio;
use crate::ranking::{Feed, Ranking, ties};
use crate::study::Study;

const CURVE_POINTS: usize = 100;

/// A row of the `risk_coverage` table.
#[derive(Serialize, Deserialize)]
pub struct RiskPoint {
    score: String,
    at_most: f64,
    frames: usize,
    coverage: f64,
    risk: f64,
    recall: Option<f64>,
}

pub fn risk_coverage(study: &Study, sources: &Sources) -> Result<Vec<RiskPoint>> {
    let threshold = study.settings().rule().threshold;
    let mut points = risk_curve(sources, threshold, ("entropy", ScoreColumn::Probability), entropy)?;
    if study.has_ood_scores {
        points.extend(risk_curve(sources, threshold, ("ood_score", ScoreColumn::Ood), |score| score)?);
    }
    Ok(points)
}

/// Keeps ever more of the labelled frames, those with the least `doubt` first.
fn risk_curve(
    sources: &Sources,
    threshold: f64,
    (name, column): (&str, ScoreColumn),
    doubt: fn(f64) -> f64,
) -> Result<Vec<RiskPoint>> {
    const LESION: u32 = 1;
    const ALERT: u32 = 2;
    let (cells, all_frames) = (&sources.state.cells, sources.labelled_frames());
    let read = |part: usize, feed: Feed| {
        sources.read(part, &ScoreColumn::Probability, |trace, p_lesion| {
            sources.parts[part].0.with_scores(&column, sources.scratch, |scores| {
                for run in trace.runs() {
                    let (is_lesion, mut start) = (
                        cells[sources.state.first_cells[part] + run.cell as usize].is_lesion,
                        run.rows().start,
                    );
                    for alike in p_lesion[run.rows()].chunk_by(|a, b| (*a >= threshold) == (*b >= threshold))
                    {
                        feed(
                            &scores[start..][..alike.len()],
                            u32::from(is_lesion) * LESION + u32::from(alike[0] >= threshold) * ALERT,
                        );
                        start += alike.len();
                    }
                }
            })
        })?
    };
    let lesions: usize = cells.iter().filter(|cell| cell.is_lesion).map(|cell| cell.frames).sum();
    let (mut points, mut kept, mut next_step) = (Vec::new(), [0_usize; 4], 1);
    Ranking { pieces: sources.parts.len(), count: all_frames, read: &read }.walk(
        |score| -doubt(score),
        |slices| {
            for tied in slices.iter().flat_map(|sorted| ties(sorted)) {
                tied.iter().for_each(|frame| kept[frame.tag as usize] += frame.count as usize);
                let count: usize = kept.iter().sum();
                if count * CURVE_POINTS >= next_step * all_frames {
                    next_step = count * CURVE_POINTS / all_frames + 1;
                    points.push(RiskPoint {
                        score: name.to_owned(),
                        at_most: 0.0 - tied[0].score,
                        frames: count,
                        coverage: count as f64 / all_frames as f64,
                        risk: (kept[LESION as usize] + kept[ALERT as usize]) as f64 / count as f64,
                        recall: ratio(kept[(LESION | ALERT) as usize] as f64, lesions as f64),
                    });
                }
            }
        },
    )?;
    Ok(points)
}
