//! Where a part's labelled frames lie. With one column of the part's scores, that is all that ranking them takes.

use std::ops::Range;

use endolake_frames::coalesce_ranges;
use serde::{Deserialize, Serialize};

use crate::judged::{CellRun, JudgedFrames};
use crate::measure::{Matches, Measurements};

#[derive(Serialize, Deserialize)]
pub struct Trace {
    /// The first row, the end and the cell of each run of labelled rows. Arrays spill in fewer bytes than structs.
    runs: Vec<[u32; 3]>,
    pub videos: Vec<VideoTrace>,
}

#[derive(Serialize, Deserialize)]
pub struct VideoTrace {
    pub cluster: usize,
    pub has_scores: bool,
    /// Its labelled rows, in order.
    pub spans: Vec<Span>,
    /// The peak of each event, and a bit for each overlap at which it has a match.
    pub events: Vec<(f64, u8)>,
}

/// Labelled neighbours that are all near a true run, or none of them.
#[derive(Serialize, Deserialize)]
pub struct Span {
    pub rows: Range<usize>,
    pub is_near: bool,
    /// Its first frame is a neighbour of the last frame of the span before.
    pub follows: bool,
}

impl Trace {
    pub fn new(frames: &JudgedFrames, measurements: &Measurements) -> Self {
        let video = |(index, cluster): (usize, &usize)| {
            let events = of_video(&measurements.events, index, |event| event.video);
            let bits = |matches: Matches| {
                (0..).zip(matches).map(|(bit, has_match)| u8::from(has_match) << bit).sum()
            };
            VideoTrace {
                cluster: *cluster,
                has_scores: frames.timeline.videos[index].has_scores,
                spans: spans(frames, measurements, index),
                events: events.iter().map(|event| (event.peak, bits(event.matches))).collect(),
            }
        };
        Self {
            runs: frames.cells.runs.iter().map(|run| [run.start, run.end, run.cell]).collect(),
            videos: frames.cells.cluster_of_video.iter().enumerate().map(video).collect(),
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = CellRun> {
        self.runs.iter().map(|&[start, end, cell]| CellRun { start, end, cell })
    }

    pub fn bytes(&self) -> usize {
        12 * self.runs.len()
            + self.videos.iter().map(|video| 24 * video.spans.len() + 16 * video.events.len()).sum::<usize>()
    }
}

/// `items` are in the order of their videos.
fn of_video<T>(items: &[T], video: usize, video_of: impl Fn(&T) -> usize) -> &[T] {
    &items[items.partition_point(|item| video_of(item) < video)
        ..items.partition_point(|item| video_of(item) <= video)]
}

fn spans(frames: &JudgedFrames, measurements: &Measurements, index: usize) -> Vec<Span> {
    let (video, numbers) = (&frames.timeline.videos[index], &frames.scored.frame_number);
    let true_runs = of_video(&measurements.segments, index, |segment| segment.video)
        .iter()
        .filter(|segment| segment.is_lesion);
    let near = true_runs.map(|run| frames.timeline.widened(index, &run.rows, frames.settings.tolerance));
    let mut near = coalesce_ranges(near).peekable();
    let pieces =
        &frames.pieces[frames.pieces.partition_point(|piece| piece.rows().start < video.rows.start)..];
    let pieces = pieces.iter().map(|piece| piece.rows()).take_while(|rows| rows.start < video.rows.end);
    let mut spans = Vec::<Span>::new();
    for mut rest in pieces.filter(|rows| frames.cells.truths[rows.start].is_some()) {
        while !rest.is_empty() {
            while near.next_if(|near| near.end <= rest.start).is_some() {}
            let is_near = near.peek().is_some_and(|near| near.start <= rest.start);
            let end = near
                .peek()
                .map_or(rest.end, |near| rest.end.min(if is_near { near.end } else { near.start }));
            let follows = spans
                .last()
                .is_some_and(|last| numbers[rest.start] - numbers[last.rows.end - 1] <= video.max_gap);
            match spans.last_mut() {
                Some(last) if follows && last.is_near == is_near && last.rows.end == rest.start => {
                    last.rows.end = end
                }
                _ => spans.push(Span { rows: rest.start..end, is_near, follows }),
            }
            rest.start = end;
        }
    }
    spans
}
