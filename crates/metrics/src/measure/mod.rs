//! One pass over the frames: the queries' sums and segments, and the ranking of the scores.

mod cell_sums;
mod ranking;
mod segments;
mod sorted;
mod sums;

use anyhow::Result;

pub use self::cell_sums::{FrameSums, TopClassSums};
pub use self::ranking::Ranking;
pub use self::segments::{BURST_LENGTHS, MeasuredSegment, Segment, SegmentAlerts};
pub use self::sorted::{Tagged, descending, ties};
pub use self::sums::{Sum, Sums, mean, ratio};
use crate::judged::JudgedFrames;
use crate::sql::Engine;

pub struct Measurements {
    pub segments: Vec<MeasuredSegment>,
    /// By cell.
    pub frame_sums: Vec<Vec<FrameSums>>,
    /// By cell.
    pub top_class_sums: Vec<Vec<TopClassSums>>,
    pub ranking: Ranking,
}

impl Measurements {
    pub fn new(frames: &JudgedFrames, engine: &Engine) -> Result<Self> {
        let scores = frames.scored.lesion_logit.as_ref().unwrap_or(&frames.scored.p_lesion);
        let (results, ranking) = rayon::join(
            || engine.run(frames, [MeasuredSegment::query(), FrameSums::query(), TopClassSums::query()]),
            || Ranking::new(&frames.cells, |row| scores[row]),
        );
        let [segments, frame_sums, top_class_sums] = results?;
        let cells = frames.cells.cells.len();
        Ok(Self {
            segments: MeasuredSegment::read(&segments, frames)?,
            frame_sums: FrameSums::by_cell(&frame_sums, cells)?,
            top_class_sums: TopClassSums::by_cell(&top_class_sums, cells)?,
            ranking,
        })
    }
}
