//! The checks on how much of the videos the labels and the scores cover.

use endolake_frames::{Check, Code, Scope};
use endolake_io::text;
use itertools::Itertools;

use crate::judged::JudgedFrames;
use crate::measure::Lesion;

const SPLIT_SHARE: f64 = 0.1;
/// In steps between frames.
const FARTHEST_PART: i64 = 5;

/// A row that is gone from a file with its own labels takes its label with it. So does sampling at a regular step.
pub fn unknown_coverage(frames: &JudgedFrames) -> Option<Check> {
    let (scored, timeline) = (frames.scored, &frames.timeline);
    if scored.unscored.labels_are_apart {
        return None;
    }
    let (video, [before, after]) = timeline.videos.iter().enumerate().find_map(|(index, video)| {
        let mut pairs = scored.frame_number[video.rows.clone()].array_windows();
        Some((index, *pairs.find(|[before, after]| after - before > 1)?))
    })?;
    let seen = format!(
        "the labels come only with the scores, and frame numbers skip, as from {before} to {after} in video `{}`, so lesions may be missing",
        timeline.video_id(video)
    );
    Some(
        Check::block(Code::UnknownCoverage, seen, "give all the labels with --labels")
            .only_for(Scope::Lesions),
    )
}

/// A lesion whose rows have holes counts many times, which outweighs those that are missed.
pub fn split_lesions(frames: &JudgedFrames, lesions: &[Lesion]) -> Option<Check> {
    let timeline = &frames.timeline;
    let gap_between = |[lesion, next]: &[Lesion; 2]| {
        let (video, distance) = (lesion.video, next.first_frame.saturating_sub(lesion.last_frame));
        let is_near = (1..=timeline.videos[video].step.saturating_mul(FARTHEST_PART)).contains(&distance);
        if next.video != video || !is_near || lesion.id.is_some() || next.id.is_some() {
            return None;
        }
        // Labels in runs mostly come from intervals, which say where each lesion ends.
        let between = timeline.rows_between(video, lesion.last_frame + 1, next.first_frame - 1);
        (timeline.label_runs(video).is_empty() && frames.labelled_among(between).next().is_none())
            .then_some(distance - 1)
    };
    let gaps = lesions.array_windows().filter_map(gap_between).collect_vec();
    let widest = gaps.iter().max().filter(|_| frames.settings.lesion_gap == 0)?;
    let or_labels =
        if frames.scored.unscored.labels_are_apart { "" } else { ", or give all the labels with --labels" };
    (gaps.len() as f64 > SPLIT_SHARE * lesions.len() as f64).then(|| {
        Check::block(
            Code::SplitLesions,
            format!("{} of {} end at a frame with no label, with the next lesion just after it, so one lesion may count as several", gaps.len(), text::count(lesions.len(), "lesion")),
            format!("join them with --lesion-gap {widest} or a column `lesion_id`{or_labels}"),
        )
    })
}

/// Videos and stills that have scores and no label at all.
pub fn unlabelled(frames: &JudgedFrames) -> Option<Check> {
    let (scored, timeline) = (frames.scored, &frames.timeline);
    let videos =
        timeline.videos.iter().filter(|video| frames.labelled_among(video.rows.clone()).next().is_none());
    let stills = (scored.video_frames()..scored.len()).filter(|&row| frames.cells.truths[row].is_none());
    let (videos, stills) = (videos.map(|video| video.rows.start).collect_vec(), stills.collect_vec());
    let example = videos
        .first()
        .and_then(|&row| scored.video.get(row).map(str::to_owned))
        .or_else(|| Some(scored.frame_key(*stills.first()?)))?;
    let counts = [(videos.len(), "scored video"), (stills.len(), "scored still")];
    let counts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| text::count(*count, noun))
        .join(" and ");
    let note = Check::note(Code::Input, format!("there is no label for {counts}, such as `{example}`"));
    Some(note.with_advice("give --unlabelled normal if they are normal, or leave them out"))
}
