//! The rows of a few videos, gathered from wherever they lie and read as a small input is.

use std::collections::HashSet;

use anyhow::Result;
use endolake_frames::ClassRoles;
use endolake_lake::Scratch;
use serde::{Deserialize, Serialize};

use super::joined::{Shape, ShardNotes};
use crate::by_video::{Share, with_meaning};
use crate::formats::large::ListedFile;
use crate::formats::{Purpose, without_video_extension};
use crate::meaning::leftovers::GroupSample;
use crate::predictions::input::PredictionInput;
use crate::predictions::tables::{Reader, ShardReading};
use crate::predictions::video_tables::{self, Coverage};
use crate::predictions::whole::Predictions;

#[derive(Serialize, Deserialize)]
pub struct Shard {
    pub(super) predictions: Share,
    pub(super) labels: Labels,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Labels {
    /// Every shard reads all of them. The one that has `videos_of_all` accounts for the videos that are in no shard.
    Whole { files: Vec<Vec<ListedFile>>, videos_of_all: Option<HashSet<String>> },
    /// With the tables of videos, which every shard reads whole. Those are by location.
    ByVideo(Share, Vec<Vec<ListedFile>>),
}

impl Shard {
    /// `None` if the input has to be read whole.
    pub fn read(
        &self,
        input: &PredictionInput,
        roles: ClassRoles,
        is_multi_label: bool,
        scratch: &Scratch,
    ) -> Result<Option<(Predictions, ShardNotes)>> {
        let columns = input.column_names()?;
        let of_labels = input.source_settings(&columns, Purpose::Labels)?;
        let mut predictions =
            self.predictions.sources(input.source_settings(&columns, Purpose::Predictions)?, scratch)?;
        let read_whole = |by_location: &[Vec<ListedFile>]| {
            let read = |files: &Vec<ListedFile>| {
                files.iter().map(|file| file.read_whole(of_labels.wanted)).collect()
            };
            with_meaning(by_location.iter().map(read).collect::<Result<_>>()?, of_labels)
        };
        let (mut labels, labelled, videos_of_all) = match &self.labels {
            Labels::ByVideo(share, of_videos) => {
                ([share.sources(of_labels, scratch)?, read_whole(of_videos)?].concat(), share, None)
            }
            Labels::Whole { files, videos_of_all } => {
                (read_whole(files)?, &self.predictions, videos_of_all.as_ref())
            }
        };
        let has_a_table = |location: usize| labels.iter().any(|source| source.location == location);
        let is_whole = matches!(self.labels, Labels::Whole { .. });
        // A file with no rows is an error, which the reader of whole files words.
        if columns.check_all_found().is_err() || (is_whole && !(0..input.labels.len()).all(has_a_table)) {
            return Ok(None);
        }
        // Labels that join row for row have more rows than any one shard.
        let scored_rows: usize = predictions.iter().map(|source| source.table.len()).sum();
        let are_sets = is_multi_label || !roles.lesion.is_empty();
        let mut videos =
            video_tables::take_from(&mut labels, |rows| is_whole && rows > scored_rows, are_sets);
        if !is_whole && labels.is_empty() {
            return Ok(None);
        }
        let has_all_labels = is_whole && !labels.is_empty();
        let owns = |video: &str| {
            let video = without_video_extension(video);
            labelled.videos.contains(video) || videos_of_all.is_some_and(|all| !all.contains(video))
        };
        let label_cells = labelled
            .label_column
            .as_ref()
            .filter(|_| !has_all_labels)
            .and_then(|header| labelled.cells_of(header));
        let shard = ShardReading {
            owns: &owns,
            label_cells: label_cells.unwrap_or_default(),
            lacks_matches: None,
            needs_whole: false,
            groups: GroupSample::default(),
            evidence: None,
            coverage: Coverage::default(),
            blank_labels: Default::default(),
        };
        let mut reader = Reader::new(input, roles, is_multi_label, &columns, Some(shard))?;
        let result = reader.read_or_refuse(&mut predictions, &mut labels, &mut videos);
        // The agreement of several readers is a figure of all the labels.
        let is_in_doubt =
            |shard: &ShardReading| shard.needs_whole || (reader.agreement.is_some() && !has_all_labels);
        let Some(shard) = reader.shard.take().filter(|shard| !is_in_doubt(shard)) else { return Ok(None) };
        let (mut scored, missing) = result?;
        scored.checks.refuse()?;
        let sources = predictions
            .iter()
            .map(|source| (source, true))
            .chain(labels.iter().map(|source| (source, !has_all_labels)))
            .chain(videos.iter().map(|source| (source, false)));
        let notes = ShardNotes {
            tables: sources
                .map(|(source, is_parted)| (source.table.origin.name.clone(), source.describe(), is_parted))
                .collect(),
            agreement: reader.agreement,
            checks: std::mem::take(&mut scored.checks),
            evidence: shard.evidence,
            coverage: shard.coverage,
            blank_labels: shard.blank_labels.into_inner(),
            lacks_matches: shard.lacks_matches,
            groups: shard.groups,
            videos: scored.video.values(),
            has_stills: !scored.still_keys.is_empty(),
            classes: missing.classes.clone(),
            shape: Shape::of(&scored),
        };
        Ok(Some(((scored, missing), notes)))
    }
}
