//! The frames that a reader is shown first: each video's highest scores, with no two within the context of each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::judged::JudgedFrames;
use crate::ranking::Tagged;

/// The counts of frames that sensitivity is given for.
pub const TOP_COUNTS: [usize; 3] = [10, 50, 100];
const BLOCK: usize = 64;

pub struct TopFrames {
    /// By video, the rows in the order in which they are taken.
    taken: Vec<Vec<usize>>,
    /// By labelled cell, its highest score. Those of stills have none.
    pub cell_peaks: Vec<f64>,
}

/// The key of its highest score, its first row and its end. A heap gives the highest first, and the earliest on a tie.
type Block = Reverse<(u64, usize, usize)>;

impl TopFrames {
    /// Only the highest score of each block of rows is looked at, until that block's turn comes.
    pub fn new(frames: &JudgedFrames) -> Self {
        let (scores, mut runs) = (shown_ranking(frames), frames.cells.all_runs().peekable());
        let mut top =
            Self { taken: Vec::new(), cell_peaks: vec![f64::NEG_INFINITY; frames.cells.cells.len()] };
        for (index, video) in frames.timeline.videos.iter().enumerate() {
            let mut blocks = Vec::with_capacity(video.rows.len() / BLOCK);
            while let Some(run) = runs.next_if(|run| run.rows().start < video.rows.end) {
                for rows in run.rows().step_by(BLOCK).map(|start| start..run.rows().end.min(start + BLOCK)) {
                    let peak = highest(&scores[rows.clone()]);
                    if let Some(own) = top.cell_peaks.get_mut(run.cell as usize) {
                        let is_judged = !frames.scored.is_of_detector();
                        *own = own.max(if is_judged { peak } else { highest(&frames.scores[rows.clone()]) });
                    }
                    blocks.push(block(peak, rows));
                }
            }
            let is_ranked = video.has_scores && frames.problem.why_unranked().is_none();
            top.taken.push(if is_ranked { take(frames, index, blocks.into()) } else { Vec::new() });
        }
        top
    }

    /// The place, from 1, of the first frame that lies on some rows of a video.
    pub fn rank(&self, video: usize, rows: &[Range<usize>]) -> Option<usize> {
        self.taken[video]
            .iter()
            .position(|row| rows.iter().any(|rows| rows.contains(row)))
            .map(|index| index + 1)
    }
}

fn shown_ranking<'a>(frames: &'a JudgedFrames) -> &'a [f64] {
    if frames.scored.is_of_detector() { frames.shown_scores() } else { frames.ranking_scores() }
}

fn take(frames: &JudgedFrames, video: usize, mut blocks: BinaryHeap<Block>) -> Vec<usize> {
    let (scores, mut taken, mut skipped) = (shown_ranking(frames), Vec::new(), Vec::<Range<usize>>::new());
    while let Some(Reverse((key, start, end))) = blocks.pop().filter(|_| taken.len() < TOP_COUNTS[2]) {
        let row = (start..end).find(|&row| Tagged::one(scores[row], 0).key() == key).unwrap_or(start);
        if frames.scored.is_of_detector() && scores[row] == 0.0 {
            // A frame with no box is never shown.
            break;
        }
        let around = skipped.iter().find(|rows| rows.contains(&row)).cloned().unwrap_or_else(|| {
            taken.push(row);
            skipped.push(frames.timeline.widened(video, &(row..row + 1), frames.settings.context));
            skipped[skipped.len() - 1].clone()
        });
        let rest = [start..around.start, around.end..end].into_iter().filter(|rows| !rows.is_empty());
        blocks.extend(rest.map(|rows| block(highest(&scores[rows.clone()]), rows)));
    }
    taken
}

fn block(peak: f64, rows: Range<usize>) -> Block {
    Reverse((Tagged::one(peak, 0).key(), rows.start, rows.end))
}

/// In several lanes, so that the compiler compares many scores at once.
fn highest(scores: &[f64]) -> f64 {
    let higher = |a: f64, b: f64| if b > a { b } else { a };
    let ((whole, rest), mut lanes) = (scores.as_chunks::<8>(), [f64::NEG_INFINITY; 8]);
    for scores in whole {
        for lane in 0..8 {
            lanes[lane] = higher(lanes[lane], scores[lane]);
        }
    }
    lanes.iter().chain(rest).copied().fold(f64::NEG_INFINITY, higher)
}
