//! One pass over the frames: the queries' sums, segments and events, the lesions, and the ranking of the scores.

mod burden;
mod cell_sums;
mod class_sequences;
mod events;
mod lesions;
mod ranking;
mod segments;
mod sorted;
mod sums;

use anyhow::Result;

pub use self::burden::{Burden, Shown};
pub use self::cell_sums::{FrameSums, TopClassSums};
pub use self::class_sequences::ClassSequence;
pub use self::events::{Event, FalseAlarm, Matches, OVERLAPS};
pub use self::lesions::Lesion;
pub use self::ranking::Ranking;
pub use self::segments::{BURST_LENGTHS, MeasuredSegment, Segment, SegmentAlerts};
pub use self::sorted::{Tagged, descending, ties};
pub use self::sums::{Sum, Sums, mean, ratio};
use crate::judged::JudgedFrames;
use crate::sql::Engine;

pub struct Measurements {
    pub segments: Vec<MeasuredSegment>,
    /// By segment. Those of lesion frames are the true runs.
    pub run_matches: Vec<Matches>,
    pub events: Vec<Event>,
    pub lesions: Vec<Lesion>,
    /// By cell.
    pub frame_sums: Vec<Vec<FrameSums>>,
    /// By cell.
    pub top_class_sums: Vec<Vec<TopClassSums>>,
    pub burden: Burden,
    /// By video.
    pub class_sequences: Vec<Option<ClassSequence>>,
    pub ranking: Ranking,
}

impl Measurements {
    pub fn new(frames: &JudgedFrames, engine: &Engine) -> Result<Self> {
        let scores = frames.ranking_scores();
        let queries = [MeasuredSegment::query(), Event::query(), FrameSums::query(), TopClassSums::query()];
        let (results, ranking) = rayon::join(
            || engine.run(frames, queries),
            || match frames.why_unranked {
                None => Ranking::new(&frames.cells, |row| scores[row]),
                Some(_) => Ranking(Vec::new()),
            },
        );
        let [segments, events, frame_sums, top_class_sums] = results?;
        let (segments, events) =
            rayon::join(|| MeasuredSegment::read(&segments, frames), || Event::read(&events, frames));
        let (segments, mut events, cells) = (segments?, events?, frames.cells.cells.len());
        Ok(Self {
            run_matches: Event::judge(&mut events, &segments, frames),
            lesions: Lesion::all(frames, &segments, &|class| frames.is_lesion_class(class)),
            frame_sums: FrameSums::by_cell(&frame_sums, cells)?,
            top_class_sums: TopClassSums::by_cell(&top_class_sums, cells)?,
            burden: Burden::new(frames),
            class_sequences: ClassSequence::of_videos(frames),
            segments,
            events,
            ranking,
        })
    }
}
