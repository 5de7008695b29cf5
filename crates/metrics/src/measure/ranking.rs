//! The labelled frames in the order of their scores, and the curves that follow from it.

use serde::Serialize;

use super::{Tagged, descending, ties};
use crate::judged::Cells;

/// How far a stored curve moves from one point to the next, summed over its axes.
const CURVE_STEP: f64 = 1.0 / 150.0;

/// The score and cell of each labelled frame, the highest score first.
pub struct Ranking(pub Vec<Tagged>);

/// A row of the `curves` table.
#[derive(Serialize)]
pub struct CurvePoint {
    point: usize,
    threshold: f64,
    recall: f64,
    false_positive_rate: f64,
    precision: f64,
}

impl Ranking {
    pub fn new(cells: &Cells, score: impl Fn(usize) -> f64) -> Self {
        let labelled = cells.runs.iter().flat_map(|run| run.rows().map(|row| (row, run.cell)));
        Self(descending(cells.truths.len(), labelled.map(|(row, tag)| Tagged { score: score(row), tag })))
    }

    /// Each distinct score, with the positives and negatives that score at least as much.
    pub fn operating_points(&self, cells: &Cells) -> impl Iterator<Item = (f64, f64, f64)> {
        let (mut positives, mut frames) = (0, 0);
        ties(&self.0).map(move |tied| {
            positives += tied.iter().filter(|frame| cells.cells[frame.tag as usize].is_lesion).count();
            frames += tied.len();
            (tied[0].score, positives as f64, (frames - positives) as f64)
        })
    }

    /// The ROC and precision-recall curves, thinned. `probability` undoes the scale of the scores.
    pub fn curves(&self, cells: &Cells, probability: impl Fn(f64) -> f64) -> Vec<CurvePoint> {
        let mut points = Vec::<CurvePoint>::new();
        let (_, lesions, normals) = self.operating_points(cells).last().unwrap_or_default();
        if lesions == 0.0 || normals == 0.0 {
            return points;
        }
        for (score, tp, fp) in self.operating_points(cells) {
            let (recall, false_positive_rate, precision) = (tp / lesions, fp / normals, tp / (tp + fp));
            let has_moved = points.last().is_none_or(|last| {
                let moved = (recall - last.recall) + (false_positive_rate - last.false_positive_rate);
                moved + (precision - last.precision).abs() >= CURVE_STEP
            });
            if has_moved || tp + fp == lesions + normals {
                let (point, threshold) = (points.len(), probability(score));
                points.push(CurvePoint { point, threshold, recall, false_positive_rate, precision });
            }
        }
        points
    }
}
