//! How strongly the model and a frame's neighbours speak against its label, as a lesion or as none. Each gives
//! log-odds, and those add up.

use std::ops::Range;

use endolake_frames::Descriptor;
use endolake_frames::classes::sigmoid;
use itertools::Itertools;

use crate::judged::JudgedFrames;
use crate::settings::UnscoredLesions;

/// From here on a label is suspect: odds of about nine to two against it.
const SUSPECT: f64 = 1.5;
/// What a class counts for when it comes with no probability. It is not enough on its own.
const OF_A_HARD_LABEL: f64 = 1.0;
/// A probability of exactly 0 or 1 was rounded to that.
const MOST_OF_THE_MODEL: f64 = 20.0;
/// On each side in a video.
const NEAR_FRAMES: usize = 5;
/// How many frames are behind `similar_lesion_share`.
pub const SIMILAR_FRAMES: usize = 10;

/// Runs of suspect frames with one label, each with its highest doubt.
pub fn suspect_runs(frames: &JudgedFrames, longest: usize) -> Vec<(Range<usize>, f64)> {
    let (scored, truths, scores) = (frames.scored, &frames.cells.truths, frames.shown_scores());
    let similar = scored.descriptors.get(&Descriptor::SimilarLesionShare);
    let stills = (scored.video_frames()..scored.len()).map(|row| row..row + 1);
    let (mut runs, sure) = (Vec::<(Range<usize>, f64)>::new(), sigmoid(SUSPECT));
    for gapless in
        frames.timeline.stretches.iter().cloned().chain(stills).filter(|_| frames.problem.judges_lesions())
    {
        let pieces = frames
            .cells
            .runs_in(gapless.clone())
            .map(|(rows, cell)| (rows, frames.cells.cells[cell].is_lesion));
        for (alike, is_lesion) in
            pieces.coalesce(|(rows, truth), (next, other)| match (rows.end, truth) == (next.start, other) {
                true => Ok((rows.start..next.end, truth)),
                false => Err(((rows, truth), (next, other))),
            })
        {
            let inner = alike.start + NEAR_FRAMES..alike.end.saturating_sub(NEAR_FRAMES);
            for row in alike {
                // Most frames have nothing against them, which this sees without a logarithm.
                let is_unsure = if is_lesion { 1.0 - scores[row] } else { scores[row] } < sure;
                if is_unsure && similar.is_none() && inner.contains(&row) {
                    continue;
                }
                let near = &truths[row.saturating_sub(NEAR_FRAMES).max(gapless.start)
                    ..gapless.end.min(row + NEAR_FRAMES + 1)];
                let doubt = of_the_model(frames, row, is_lesion)
                    + of_near_frames(near, is_lesion)
                    + similar.map_or(0.0, |shares| of_similar_frames(shares[row], is_lesion));
                let goes_on = |rows: &Range<usize>| {
                    let labels = scored.labels.codes();
                    row > gapless.start
                        && rows.end == row
                        && rows.len() < longest
                        && labels[row - 1] == labels[row]
                };
                match runs.last_mut() {
                    _ if doubt < SUSPECT => {}
                    Some((rows, highest)) if goes_on(rows) => {
                        (rows.end, *highest) = (row + 1, highest.max(doubt))
                    }
                    _ => runs.push((row..row + 1, doubt)),
                }
            }
        }
    }
    runs
}

fn of_the_model(frames: &JudgedFrames, row: usize, is_lesion: bool) -> f64 {
    let (scored, score, side) =
        (frames.scored, frames.shown_scores()[row], if is_lesion { -1.0 } else { 1.0 });
    let may_be_silent = score == 0.0 && frames.settings.unscored == Some(UnscoredLesions::Missed);
    if may_be_silent || scored.lesion_logit.as_ref().is_some_and(|logits| logits[row] == f64::MIN) {
        return 0.0;
    }
    // A detector with no box has given no probability.
    if scored.has_hard_labels || (scored.is_of_detector() && score == 0.0) {
        return side * OF_A_HARD_LABEL * if score > 0.5 { 1.0 } else { -1.0 };
    }
    let log_odds = |p: f64| (p / (1.0 - p)).ln().clamp(-MOST_OF_THE_MODEL, MOST_OF_THE_MODEL);
    // A low score that still alerts agrees with a lesion's label, and likewise the reverse.
    side * log_odds(score) - (side * log_odds(frames.settings.rule().threshold)).max(0.0)
}

/// `near` includes the frame itself. Agreement counts for nothing, since a slip often covers a whole interval.
fn of_near_frames(near: &[Option<bool>], is_lesion: bool) -> f64 {
    let count = |truth: bool| near.iter().filter(|other| **other == Some(truth)).count() as f64;
    ((count(!is_lesion) + 1.0) / count(is_lesion)).ln().max(0.0)
}

fn of_similar_frames(lesion_share: f32, is_lesion: bool) -> f64 {
    let against = f64::from(if is_lesion { 1.0 - lesion_share } else { lesion_share });
    let half_a_frame = 0.5 / SIMILAR_FRAMES as f64;
    if against.is_nan() { 0.0 } else { ((against + half_a_frame) / (1.0 - against + half_a_frame)).ln() }
}
