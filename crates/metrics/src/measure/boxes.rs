//! What one part's boxes add to the sums of each cell, and the detections that average precision ranks.

use std::cmp::Reverse;

use endolake_frames::{BoxKind, covered_share};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::lesions::Lesion;
use super::sums::Sum;
use crate::boxes::{Match, Matcher};
use crate::judged::JudgedFrames;

/// pycocotools takes no more detections of one class from a frame.
const MOST_RANKED: usize = 100;
pub const BOX_SUMS: [Sum; 9] = [
    Sum::TrueBoxes,
    Sum::FoundBoxes,
    Sum::AlertingBoxes,
    Sum::BoxFrames,
    Sum::MisplacedFrames,
    Sum::UnboxedLesions,
    Sum::PointingFrames,
    Sum::PointingHits,
    Sum::PointingAreas,
];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RankedBox {
    pub confidence: f64,
    /// Orders equal confidences by frame, whatever the parts are. Within a video they stay in order.
    pub tie_order: u32,
    pub cell: u32,
    /// These three are as in [`Match`].
    pub class: u16,
    pub is_right: u16,
    pub is_ignored: u16,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BoxRanking {
    pub detections: Vec<RankedBox>,
    /// A cell, a class, and the count of its true boxes there.
    pub truths: Vec<(usize, u16, u32)>,
}

#[derive(Default)]
pub struct BoxMeasurements {
    /// By cell, each of [`BOX_SUMS`]. Empty where the frames have no boxes.
    pub sums: Vec<[f64; BOX_SUMS.len()]>,
    pub ranking: BoxRanking,
}

impl BoxMeasurements {
    pub fn new(frames: &JudgedFrames, lesions: &[Lesion]) -> Self {
        let Some(matcher) = Matcher::new(frames.scored, frames.study, frames.problem) else {
            return Self::default();
        };
        let mut all = Self { sums: vec![Default::default(); frames.cells.cells.len()], ..Self::default() };
        for (row, cell) in
            frames.cells.runs.iter().flat_map(|run| run.rows().map(|row| (row, run.cell as usize)))
        {
            match frames.problem.is_of_detector {
                true => all.add_detections(frames, &matcher, row, cell),
                false => all.add_peak(frames, &matcher, row, cell),
            }
        }
        for (placement, Lesion { runs, is_found, .. }) in frames.placement.iter().cartesian_product(lesions) {
            let Some(first) = runs.first() else { continue };
            let mut boxed = runs.iter().cloned().flatten().filter(|row| placement.is_boxed[*row]);
            let is_settled = boxed.any(|row| frames.alerts[row] || !is_found);
            all.add(
                frames.cells.of_rows(first.start..first.start + 1)[0] as usize,
                Sum::UnboxedLesions,
                !is_settled,
            );
        }
        all
    }

    fn add(&mut self, cell: usize, sum: Sum, amount: impl Into<f64>) {
        self.sums[cell][BOX_SUMS.iter().position(|other| *other == sum).expect("it is a sum of boxes")] +=
            amount.into();
    }

    fn add_detections(&mut self, frames: &JudgedFrames, matcher: &Matcher, row: usize, cell: usize) {
        let is_unboxed = frames.cells.truths[row] == Some(true) && matcher.truths(row).next().is_none();
        let video = frames.cells.cells[cell].video;
        self.add(cell, Sum::BoxFrames, !is_unboxed);
        self.add(cell, Sum::UnboxedLesions, is_unboxed && video.is_none());
        self.add(cell, Sum::MisplacedFrames, frames.is_misplaced(row));
        for (_, class, _) in matcher.truths(row).filter(|(.., own)| own.kind == BoxKind::True) {
            self.add(cell, Sum::TrueBoxes, 1);
            match self.ranking.truths.last_mut().filter(|last| (last.0, usize::from(last.1)) == (cell, class))
            {
                Some((.., count)) => *count += 1,
                None => self.ranking.truths.push((cell, class as u16, 1)),
            }
        }
        let place = video.map_or(u32::MAX, |video| frames.cells.place_of_video[video] as u32);
        for own @ &Match { detection, class, is_right, is_ignored, .. } in &matcher.matches(row) {
            if matcher.reaches_threshold(own) && is_ignored & Match::AT_MIN_IOU == 0 {
                self.add(cell, Sum::AlertingBoxes, 1);
                self.add(cell, Sum::FoundBoxes, is_right & Match::AT_MIN_IOU != 0);
            }
            self.ranking.detections.extend((own.rank < MOST_RANKED).then_some(RankedBox {
                confidence: detection.confidence,
                tie_order: if detection.tie_order > 0 { detection.tie_order } else { place },
                cell: cell as u32,
                class: class as u16,
                is_right: is_right & !Match::AT_MIN_IOU,
                is_ignored: is_ignored & !Match::AT_MIN_IOU,
            }));
        }
    }

    fn add_peak(&mut self, frames: &JudgedFrames, matcher: &Matcher, row: usize, cell: usize) {
        let Some(peak) = matcher.peak(row).filter(|_| frames.alerts[row]) else { return };
        let truths = matcher.truths(row).map(|(.., own)| own.rectangle).collect_vec();
        self.add(cell, Sum::PointingFrames, !truths.is_empty());
        self.add(cell, Sum::PointingHits, truths.iter().any(|truth| truth.contains(&peak.rectangle)));
        self.add(cell, Sum::PointingAreas, covered_share(&truths));
    }
}

impl BoxRanking {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.detections[..]) + size_of_val(&self.truths[..])
    }

    /// Adds those of a part whose cells are numbered from `first_cell` on.
    pub fn add(&mut self, other: Self, first_cell: usize) {
        self.detections.extend(
            other.detections.into_iter().map(|own| RankedBox { cell: own.cell + first_cell as u32, ..own }),
        );
        self.truths
            .extend(other.truths.into_iter().map(|(cell, class, count)| (cell + first_cell, class, count)));
    }

    /// By class, the surest first.
    pub fn sort(&mut self) {
        // The bits of numbers that are not negative sort as the numbers do.
        self.detections
            .par_sort_by_key(|own| (own.class, Reverse((own.confidence + 0.0).to_bits()), own.tie_order));
    }
}
