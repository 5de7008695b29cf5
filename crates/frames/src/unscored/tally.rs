//! Counts the labelled frames with no score, raises the checks on them, and chooses those that become silent.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::{Result, ensure};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Unscored;
use super::grid::{Grid, length, merged};
use super::runs::VideoLabels;
use crate::classes::LABEL_SEPARATOR;
use crate::silence::SilentFrames;
use crate::{Check, ClassRoles, Code, Frame, LESION_ID, MissingLabel, MissingLabels, Scored};

/// A slip in one interval's end must not fill the memory.
const MOST_SILENT_FRAMES: usize = 20_000_000;

/// Which labelled frames with no score become frames that do not alert.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Silence {
    /// None. Those that were skipped raise a check.
    Nothing,
    /// Those that were skipped, and the lesions of videos with no score at all.
    Skipped,
    /// The frames of lesions, also between regular samples.
    Lesions,
}

/// How to account for labels with no score. A part cannot tell these from its own frames.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Accounting {
    pub silence: Silence,
    /// The step of the videos that hold most of the frames.
    pub usual_step: i64,
    /// Whether any frame has two lesion ids.
    pub has_overlapping_ids: bool,
    /// A silent frame gets this.
    pub lowest_ood_score: f64,
}

/// What the model left out, as the checks name it.
#[derive(Default, Serialize, Deserialize)]
pub struct Omissions {
    videos: BTreeSet<String>,
    skipped: usize,
    /// The first of them by video and number, and the first still.
    first_frame: Option<(String, i64)>,
    first_still: Option<String>,
}

#[derive(Default)]
struct Tally {
    unscored: Unscored,
    omissions: Omissions,
    silent: SilentFrames,
}

impl Scored {
    /// Sets [`Self::unscored`], and says what the model left out.
    pub fn account_for(
        mut self,
        mut missing: MissingLabels,
        roles: ClassRoles,
        accounting: Accounting,
    ) -> Result<(Self, Omissions)> {
        let Accounting { silence, usual_step, has_overlapping_ids, lowest_ood_score } = accounting;
        if has_overlapping_ids {
            self.set_aside_lesion_ids(&mut missing);
        }
        let mut by_video: BTreeMap<&str, (Range<usize>, Vec<&MissingLabel>)> =
            self.videos().map(|(video, rows)| (video, (rows, Vec::new()))).collect();
        let (mut tally, mut stills) = (Tally::default(), BTreeSet::new());
        for label in &missing.labels {
            match &label.about.video_id {
                Some(video) => by_video.entry(video).or_default().1.push(label),
                None => {
                    stills.insert(&label.about.frame_key);
                    if silence == Silence::Skipped
                        || (silence == Silence::Lesions && roles.has_lesion(&label.about.labels))
                    {
                        tally.silent.add(label, [0]);
                    }
                }
            }
        }
        for (video_id, (rows, mut labels)) in by_video {
            labels.sort_by_key(|label| *label.frames.start());
            let video = VideoLabels { scored: &self, video_id, rows, missing: &labels, roles };
            tally.add_video(&video, usual_step, missing.class_of_the_rest.get(video_id), silence)?;
        }
        tally.unscored.frames = tally.unscored.frames.saturating_add(stills.len());
        let Tally { unscored, mut omissions, silent } = tally;
        omissions.skipped = omissions.skipped.saturating_add(stills.len());
        omissions.first_still = stills.first().map(|key| key.to_string());
        let mut scored = silent.added_to(self, roles, lowest_ood_score);
        scored.unscored =
            Unscored { labels_are_apart: missing.are_apart, classes: missing.classes, ..unscored };
        Ok((scored, omissions))
    }

    pub fn row_with_two_lesion_ids(&self) -> Option<usize> {
        self.attribute(LESION_ID)?.position(|id| id.contains(LABEL_SEPARATOR))
    }

    /// A frame in two lesions has both ids, joined. They do not say which class each belongs to, so then no id is used.
    fn set_aside_lesion_ids(&mut self, missing: &mut MissingLabels) {
        for label in &mut missing.labels {
            Arc::make_mut(&mut label.about).attributes.remove(LESION_ID);
        }
        let row = self.row_with_two_lesion_ids();
        for (name, _) in self.attributes.iter_mut().filter(|(name, _)| name == LESION_ID) {
            *name = "lesion_ids".to_owned();
        }
        let Some(row) = row else { return };
        self.checks.push(Check::block(
            Code::Columns,
            format!(
                "`{LESION_ID}` is not used, since frame `{}` has two, so lesions that touch count as one",
                self.frame_key(row)
            ),
            "give each frame one id, or remove the column",
        ));
    }
}

impl Tally {
    fn add_video(
        &mut self,
        video: &VideoLabels,
        usual_step: i64,
        class_of_the_rest: Option<&String>,
        silence: Silence,
    ) -> Result<()> {
        let numbers = &video.scored.frame_number[video.rows.clone()];
        let lesions =
            video.missing.iter().filter(|label| video.roles.has_lesion(&label.about.labels)).collect_vec();
        if !numbers.is_empty() || (silence != Silence::Nothing && !lesions.is_empty()) {
            self.unscored.label_runs.extend(video.runs());
        }
        if video.missing.is_empty() && class_of_the_rest.is_none() {
            return Ok(());
        }
        let grid = Grid::new(numbers, usual_step);
        let labelled = merged(video.missing.iter().map(|label| label.frames.clone()));
        let unscored_among = |frames: &RangeInclusive<i64>| length(frames) - grid.scored_among(frames).len();
        let mut unscored = labelled.iter().map(unscored_among).fold(0, usize::saturating_add);

        // The rest reaches from the first frame that is known of the video to the last.
        let ends = labelled
            .iter()
            .flat_map(|frames| [frames.start(), frames.end()])
            .chain(numbers.first())
            .chain(numbers.last());
        let rest = class_of_the_rest.zip(ends.minmax().into_option()).map(|(class, (first, last))| {
            let about = Frame {
                video_id: Some(video.video_id.to_owned()),
                labels: vec![class.clone()],
                ..Frame::default()
            };
            MissingLabel { frames: *first..=*last, about: Arc::new(about) }
        });
        let expected = rest.as_ref().map_or_else(|| labelled.clone(), |rest| vec![rest.frames.clone()]);
        let skipped = grid.count_skipped(&expected);
        unscored = unscored.saturating_add(skipped - grid.count_skipped(&labelled));
        self.unscored.frames = self.unscored.frames.saturating_add(unscored);
        self.omissions.skipped = self.omissions.skipped.saturating_add(skipped);
        if let Some(frame) = expected.iter().flat_map(|frames| grid.skipped_among(frames)).flatten().next() {
            self.omissions.first_frame.get_or_insert_with(|| (video.video_id.to_owned(), frame));
        }
        if numbers.is_empty() {
            self.unscored.videos += 1;
            self.unscored.silent_videos.extend(
                (silence != Silence::Nothing && !lesions.is_empty()).then(|| video.video_id.to_owned()),
            );
            self.omissions.videos.insert(video.video_id.to_owned());
        }

        if silence == Silence::Skipped && !numbers.is_empty() {
            self.check_room(video, skipped)?;
            for label in video.missing {
                self.silent.add(label, grid.skipped_among(&label.frames).flatten());
            }
            rest.iter().for_each(|rest| {
                self.silent.add_where_unlabelled(rest, grid.skipped_among(&rest.frames).flatten())
            });
        } else if silence != Silence::Nothing {
            // Normal frames stay out, since a silent model would be praised for them.
            for label in lesions {
                self.check_room(video, length(&label.frames))?;
                self.silent
                    .add(label, label.frames.clone().filter(|frame| numbers.binary_search(frame).is_err()));
            }
        }
        Ok(())
    }

    fn check_room(&self, video: &VideoLabels, more: usize) -> Result<()> {
        ensure!(
            self.silent.len().saturating_add(more) <= MOST_SILENT_FRAMES,
            "over {} have no score, which is too many to take as missed; the labels of video `{}` pass that limit",
            text::count(MOST_SILENT_FRAMES, "labelled frame"),
            video.video_id
        );
        Ok(())
    }
}

impl Omissions {
    pub fn merge(mut self, other: Self) -> Self {
        self.videos.extend(other.videos);
        Self {
            videos: self.videos,
            skipped: self.skipped.saturating_add(other.skipped),
            first_frame: self.first_frame.into_iter().chain(other.first_frame).min(),
            first_still: self.first_still.into_iter().chain(other.first_still).min(),
        }
    }

    pub fn checks(&self) -> impl Iterator<Item = Check> {
        let videos = self.videos.first().map(|video| {
            Check::block(
                Code::UnscoredVideos,
                format!("there is no score for {}, such as `{video}`", text::count(self.videos.len(), "labelled video")),
                "score them, name the videos to judge with --only-videos, or count their lesions with --unscored missed",
            )
        });
        let frame =
            self.first_frame.as_ref().map(|(video, frame)| format!("frame {frame} of video `{video}`"));
        let frames = frame.or_else(|| Some(format!("`{}`", self.first_still.as_ref()?))).map(|example| {
            Check::block(
                Code::UnscoredFrames,
                format!("the model skips {}, such as {example}", text::count(self.skipped, "labelled frame")),
                "score them, or take them as silent with --unscored missed",
            )
        });
        videos.into_iter().chain(frames)
    }
}
