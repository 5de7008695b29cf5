//! How much of the videos the labels and the scores cover.

use endolake_frames::{ABSENT, Check, Code, Scope, Scored, merged};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

const WHOLE_SHARE: f64 = 0.9;

/// Counts of frames in the videos that have a score, each at the step of its scores.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// From each video's first frame to its last.
    spanned: f64,
    labelled: f64,
    scored: f64,
    unlabelled_videos: usize,
}

impl Coverage {
    /// `steps` has the most common step of each video.
    pub fn new(scored: &Scored, steps: impl Iterator<Item = i64>) -> Self {
        let (mut coverage, unscored) = (Self::default(), &scored.unscored);
        for ((video, rows), step) in
            scored.videos().zip(steps).filter(|((video, _), _)| !unscored.silent_videos.contains(*video))
        {
            let labelled_rows =
                scored.labels.codes()[rows.clone()].iter().filter(|code| **code != ABSENT).count();
            let runs = merged(unscored.runs_of(video).iter().map(|run| run.first_frame..=run.last_frame));
            coverage.unlabelled_videos += usize::from(labelled_rows == 0 && runs.is_empty());
            let numbers = &scored.frame_number[rows.clone()];
            let scored_up_to = |last: i64| numbers.partition_point(|number| *number <= last);
            let steps = |first: i64, last: i64| (last.abs_diff(first) / step as u64) as f64 + 1.0;
            let unscored: f64 = runs
                .iter()
                .map(|run| {
                    (steps(*run.start(), *run.end())
                        - (scored_up_to(*run.end()) - scored_up_to(run.start().saturating_sub(1))) as f64)
                        .max(0.0)
                })
                .sum();
            let ends = [numbers[0], numbers[numbers.len() - 1]];
            let ends = runs.iter().flat_map(|run| [*run.start(), *run.end()]).chain(ends);
            coverage.spanned += ends.minmax().into_option().map_or(0.0, |(first, last)| steps(first, last));
            coverage.labelled += labelled_rows as f64 + unscored;
            coverage.scored += rows.len() as f64 + unscored;
        }
        coverage
    }

    pub fn add(&mut self, other: Self) {
        self.spanned += other.spanned;
        self.labelled += other.labelled;
        self.scored += other.scored;
        self.unlabelled_videos += other.unlabelled_videos;
    }

    pub fn is_partial(self) -> bool {
        self.labelled > 0.0 && self.labelled < WHOLE_SHARE * self.spanned
    }

    pub fn check(self, has_normal_frames: bool) -> Option<Check> {
        let of_alerts = if has_normal_frames { Scope::FalseEvents } else { Scope::Precision };
        let seen = format!(
            "only {:.0}% of the frames that the videos span have a label, so false events on the others go uncounted",
            (100.0 * self.labelled / self.spanned).floor()
        );
        let (advice, scope) = match self.scored < WHOLE_SHARE * self.spanned {
            true => (
                "score whole videos, and give --unlabelled normal if the other frames are normal",
                Scope::Burden,
            ),
            false if self.unlabelled_videos > 0 => (
                "give --unlabelled normal if the other frames are normal, or name the labelled videos with --only-videos",
                of_alerts,
            ),
            false => ("give --unlabelled normal if the other frames are normal", of_alerts),
        };
        self.is_partial().then(|| Check::block(Code::PartialVideos, seen, advice).only_for(scope))
    }
}
