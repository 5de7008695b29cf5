//! The checks on how much of the videos the labels and the scores cover.

use endolake_frames::{Check, Code, Scope};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::judged::JudgedFrames;
use crate::measure::Lesion;
use crate::parts::Overview;
use crate::study::Problem;

const SPLIT_SHARE: f64 = 0.1;
/// In steps between frames.
const FARTHEST_PART: i64 = 5;

/// A row that is gone from a file with its own labels takes its label with it. So does sampling at a regular step.
pub fn unknown_coverage(overview: &Overview) -> Option<Check> {
    let skips = overview.videos.iter().filter_map(|video| Some((&video.name, video.first_skip?)));
    let (video, [before, after]) = skips.min().filter(|_| !overview.unscored.labels_are_apart)?;
    let seen = format!(
        "the labels come only with the scores, and frame numbers skip, as from {before} to {after} in video `{video}`, so lesions may be missing"
    );
    Some(
        Check::block(Code::UnknownCoverage, seen, "give all the labels with --labels")
            .only_for(Scope::Lesions),
    )
}

/// A lesion whose rows have holes counts many times, which outweighs those that are missed.
#[derive(Default, Serialize, Deserialize)]
pub struct LesionGaps {
    pub lesions: usize,
    /// The lesions that end at a hole, with the next just after it.
    gaps: usize,
    widest: i64,
}

impl LesionGaps {
    pub fn new(frames: &JudgedFrames, lesions: &[Lesion]) -> Self {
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
        Self { lesions: lesions.len(), gaps: gaps.len(), widest: gaps.into_iter().max().unwrap_or(0) }
    }

    pub fn add(&mut self, other: Self) {
        *self = Self {
            lesions: self.lesions + other.lesions,
            gaps: self.gaps + other.gaps,
            widest: self.widest.max(other.widest),
        };
    }

    pub fn check(&self, problem: &Problem) -> Option<Check> {
        let Self { lesions, gaps, widest } = *self;
        let or_labels = if problem.labels_are_apart { "" } else { ", or give all the labels with --labels" };
        (problem.settings.lesion_gap == 0 && gaps as f64 > SPLIT_SHARE * lesions as f64).then(|| {
            let seen = format!(
                "{gaps} of {} end at a frame with no label, with the next lesion just after it, so one lesion may count as several",
                text::count(lesions, "lesion")
            );
            let advice = format!("join them with --lesion-gap {widest} or a column `lesion_id`{or_labels}");
            Check::block(Code::SplitLesions, seen, advice)
        })
    }
}

/// Videos and stills that have scores and no label at all.
pub fn unlabelled(overview: &Overview) -> Option<Check> {
    let videos =
        overview.videos.iter().filter(|video| !video.has_label).map(|video| &video.name).collect_vec();
    let example = videos.iter().copied().min().or(overview.first_unlabelled_still.as_ref())?;
    let counts = [
        (videos.len(), "scored video"),
        (overview.stills.iter().filter(|still| !still.has_label).count(), "scored still"),
    ];
    let counts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| text::count(*count, noun))
        .join(" and ");
    let note = Check::note(Code::Input, format!("there is no label for {counts}, such as `{example}`"));
    Some(note.with_advice("give --unlabelled normal if they are normal, or leave them out"))
}
