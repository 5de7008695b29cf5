//! The step average precision of events, ranked by their peak scores.

use super::areas::{self, Areas};
use super::bootstrap::Draws;
use super::groups::Group;
use crate::judged::JudgedFrames;
use crate::measure::{Measurements, Ranking, Tagged, descending};

/// The precision at each matched event, summed. Over the count of true runs, that is the average precision.
pub struct SummedPrecision {
    pub exact: f64,
    pub by_draw: Vec<f64>,
}

impl SummedPrecision {
    /// `overlap` is an index into `OVERLAPS`.
    pub fn new(
        frames: &JudgedFrames,
        measurements: &Measurements,
        group: &Group,
        overlap: usize,
        draws: Option<&Draws>,
    ) -> Self {
        let events = group.events.iter().map(|&index| &measurements.events[index]);
        let matched = events.clone().filter(|event| event.matches[overlap]);
        let Some(weakest_match) = matched.map(|event| event.peak).reduce(f64::min) else {
            return Self { exact: 0.0, by_draw: vec![0.0; draws.map_or(0, |draws| draws.count)] };
        };
        let tagged = events.filter(|event| event.peak >= weakest_match).map(|event| {
            let cluster = frames.cells.of_labelled_row(event.rows.start).cluster;
            Tagged { score: event.peak, tag: 2 * cluster as u32 + u32::from(event.matches[overlap]) }
        });
        let tagged: Vec<_> = tagged.collect();
        let ranking = Ranking(descending(tagged.len(), tagged.iter().copied()));
        let exact = Areas::of_all(&ranking);
        let by_draw = draws.map(|draws| {
            let members: Vec<_> = (0..2 * draws.clusters).map(|tag| Some((tag % 2 == 1, tag / 2))).collect();
            let (drawn, binned) = areas::resample(&ranking, &members, &exact, draws);
            drawn.iter().map(|draw| draw.precisions() + exact.precisions() - binned.precisions()).collect()
        });
        Self { exact: exact.precisions(), by_draw: by_draw.unwrap_or_default() }
    }
}
