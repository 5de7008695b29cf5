//! Whether an input is large, and which videos each of its shards gets.

use anyhow::{Result, ensure};
use endolake_frames::Checks;
use endolake_io::Location;
use endolake_lake::Scratch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::shard::{Labels, Shard};
use crate::by_video::{Share, Survey, Surveyor};
use crate::formats::Purpose;
use crate::formats::large::{ListedFile, cells, list};
use crate::predictions::input::PredictionInput;

/// In cells for each frame of a shard: how large an input is read whole, how large a shard of many columns grows,
/// and how much a survey reads at a time. Labels up to that last size are read whole by every shard.
const WHOLE_CELLS: usize = 16;
const SHARD_CELLS: usize = 16;
const SURVEY_CELLS: usize = 4;

/// The files of an input, in the versions that were there when it was listed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// These two are by location.
    predictions: Vec<Vec<ListedFile>>,
    labels: Vec<Vec<ListedFile>>,
    checks: Checks,
}

impl Listing {
    /// `None` for a repeat, or if some file can be read only once, or not at all. Reading the input whole then names the cause.
    pub fn of(input: &PredictionInput) -> Option<Self> {
        if input.repeat.is_some() {
            return None;
        }
        let mut checks = Checks::default();
        let mut list_all = |locations: &[Location], header: &[String]| {
            let listed: Vec<_> = locations
                .iter()
                .map(|location| list(location, header).ok().flatten())
                .collect::<Option<_>>()?;
            let (files, more): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
            checks.extend(more.into_iter().flatten());
            Some(files)
        };
        Some(Self {
            predictions: list_all(&input.files, &input.header)?,
            labels: list_all(&input.labels, &input.labels_header)?,
            checks,
        })
    }

    /// `frames` is the size of a shard. A file that does not open counts as small, as above.
    pub fn is_large(&self, frames: usize) -> bool {
        cells(self.predictions.iter().flatten()) > WHOLE_CELLS * frames
    }

    /// Whether reading it whole takes little enough to be a second opinion: a gigabyte or two.
    pub fn can_be_read_whole(&self) -> bool {
        cells(self.predictions.iter().chain(&self.labels).flatten()) <= 1 << 26
    }

    /// Shards of about `frames` each, with the checks that no shard will raise. `None` if the input has to be read whole.
    pub fn shards(
        &self,
        input: &PredictionInput,
        frames: usize,
        scratch: &Scratch,
    ) -> Result<Option<(Vec<Shard>, Checks)>> {
        let columns = input.column_names()?;
        let survey = |files, purpose| {
            Surveyor {
                settings: input.source_settings(&columns, purpose)?,
                scratch,
                cells: SURVEY_CELLS * frames,
            }
            .survey(files)
        };
        let Some(predictions) =
            (!input.stills).then(|| survey(&self.predictions, Purpose::Predictions)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let labels = (cells(self.labels.iter().flatten()) > SURVEY_CELLS * frames)
            .then(|| survey(&self.labels, Purpose::Labels))
            .transpose()?
            .flatten()
            .filter(|labels| !labels.videos.is_empty());
        let groups = group_videos(&predictions, frames);
        if groups.len() < 2 {
            return Ok(None);
        }
        let unscored = labels
            .iter()
            .flat_map(|labels| labels.videos.keys())
            .filter(|video| !predictions.videos.contains_key(*video))
            .collect_vec();
        let shard = |(index, videos): (usize, &Vec<String>)| {
            let labels = match &labels {
                None => Labels::Whole {
                    files: self.labels.clone(),
                    videos_of_all: (index == 0).then(|| predictions.videos.keys().cloned().collect()),
                },
                Some(labels) => {
                    let more =
                        unscored.iter().skip(index).step_by(groups.len()).map(|video| video.to_string());
                    let share = Share::of(labels, videos.iter().cloned().chain(more).collect());
                    Labels::ByVideo(share, labels.tables_of_videos.clone())
                }
            };
            Shard { predictions: Share::of(&predictions, videos.clone()), labels }
        };
        let shards = groups.iter().enumerate().map(shard).collect();
        let surveyed = [Some(predictions), labels].into_iter().flatten().flat_map(|survey| survey.checks);
        Ok(Some((shards, self.checks.iter().cloned().chain(surveyed).collect())))
    }

    pub fn check_unchanged(&self, input: &PredictionInput) -> Result<()> {
        self.predictions.iter().chain(&self.labels).flatten().try_for_each(ListedFile::check_unchanged)?;
        ensure!(
            Self::of(input).as_ref() == Some(self),
            "the tables changed while they were read; run again once they are whole"
        );
        Ok(())
    }
}

/// Each group has two videos or more, since a reader treats a lone file or a lone video in a way of its own.
fn group_videos(survey: &Survey, frames: usize) -> Vec<Vec<String>> {
    // Some multiple of four leaves no core idle at the end. The count of cores must not decide, since sums would then round differently.
    let all_rows: usize = survey.videos.values().map(|video| video.rows).sum();
    let share = all_rows / all_rows.div_ceil(frames).max(1).next_multiple_of(4);
    let (mut groups, mut rows, mut cells) = (vec![Vec::new()], 0, 0);
    for (index, (name, video)) in survey.videos.iter().enumerate() {
        let is_full = rows >= share || cells >= SHARD_CELLS * frames;
        if is_full && groups.last().is_some_and(|group| group.len() >= 2) && index + 2 <= survey.videos.len()
        {
            groups.push(Vec::new());
            (rows, cells) = (0, 0);
        }
        groups.last_mut().into_iter().for_each(|group| group.push(name.clone()));
        (rows, cells) = (rows + video.rows, cells + video.cells);
    }
    groups
}
