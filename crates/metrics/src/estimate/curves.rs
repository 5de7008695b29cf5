//! The ROC and precision-recall curves, thinned as the ranking goes by.

use serde::{Deserialize, Serialize};

use crate::ranking::{Tagged, ties};
use crate::state::CellFacts;
use crate::study::Problem;

/// How far a stored curve moves from one point to the next, summed over its axes.
const CURVE_STEP: f64 = 1.0 / 150.0;

/// A row of the `curves` table.
#[derive(Serialize, Deserialize)]
pub struct CurvePoint {
    point: usize,
    threshold: f64,
    recall: f64,
    false_positive_rate: f64,
    precision: f64,
}

pub struct Curves<'a> {
    problem: &'a Problem,
    cells: &'a [CellFacts],
    /// The normal frames and the lesion frames: all of them, and those passed so far.
    totals: [f64; 2],
    passed: [f64; 2],
    pub points: Vec<CurvePoint>,
}

impl<'a> Curves<'a> {
    /// `None` without frames of both kinds.
    pub fn new(problem: &'a Problem, cells: &'a [CellFacts]) -> Option<Self> {
        let totals = [false, true].map(|side| {
            cells.iter().filter(|cell| cell.is_lesion == side).map(|cell| cell.frames as f64).sum()
        });
        (!totals.contains(&0.0)).then_some(Self {
            problem,
            cells,
            totals,
            passed: [0.0; 2],
            points: Vec::new(),
        })
    }

    pub fn pass(&mut self, sorted: &[Tagged]) {
        for tied in ties(sorted) {
            tied.iter().for_each(|frame| {
                self.passed[usize::from(self.cells[frame.tag as usize].is_lesion)] += f64::from(frame.count)
            });
            let ([fp, tp], [normals, lesions]) = (self.passed, self.totals);
            let (recall, false_positive_rate, precision) = (tp / lesions, fp / normals, tp / (tp + fp));
            let has_moved = self.points.last().is_none_or(|last| {
                let moved = (recall - last.recall) + (false_positive_rate - last.false_positive_rate);
                moved + (precision - last.precision).abs() >= CURVE_STEP
            });
            if has_moved || self.passed == self.totals {
                let (point, threshold) = (self.points.len(), self.problem.probability_of(tied[0].score));
                self.points.push(CurvePoint { point, threshold, recall, false_positive_rate, precision });
            }
        }
    }
}
