//! The rows of a few videos, gathered from wherever they lie and read as a small input is.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use endolake_frames::{ClassRoles, DictionaryBuilder, Truths};
use endolake_lake::Scratch;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::joined::{Findings, Shape};
use super::survey::{Place, Survey, SurveyedFile};
use crate::formats::large::ListedFile;
use crate::formats::{Cells, Purpose, Table, Wanted, without_video_extension};
use crate::meaning::headers::drop_unnamed;
use crate::meaning::source::{Source, SourceSettings};
use crate::predictions::input::PredictionInput;
use crate::predictions::tables::{Reader, ShardReading};
use crate::predictions::whole::Predictions;
use crate::sources;

#[derive(Serialize, Deserialize)]
pub struct Shard {
    pub(super) predictions: Share,
    pub(super) labels: Labels,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Labels {
    /// Every shard reads all of them. The one that has `videos_of_all` accounts for the videos that are in no shard.
    Whole {
        files: Vec<Vec<ListedFile>>,
        videos_of_all: Option<HashSet<String>>,
    },
    ByVideo(Share),
}

/// A shard's rows of the predictions, or of the labels.
#[derive(Serialize, Deserialize)]
pub(super) struct Share {
    videos: HashSet<String>,
    places: Vec<(SurveyedFile, Vec<Place>)>,
    /// For each column of classes, by its header: how often the whole input has each cell.
    class_cells: Vec<(String, Vec<(String, usize)>)>,
    label_column: Option<String>,
}

impl Share {
    /// If none of the videos has a row, it borrows those of another, since a table with no rows has no roles.
    pub fn of(survey: &Survey, videos: Vec<String>) -> Self {
        let mut rows = videos.iter().filter_map(|video| survey.videos.get(video)).collect_vec();
        rows.extend(survey.videos.values().take(usize::from(rows.is_empty())));
        let by_file = rows.into_iter().flat_map(|rows| rows.places.clone()).into_group_map();
        let cells_of = |(header, cells): (&String, &IndexMap<_, _>)| {
            (header.clone(), cells.clone().into_iter().collect())
        };
        Self {
            videos: videos.into_iter().collect(),
            places: by_file
                .into_iter()
                .sorted_by_key(|(file, _)| *file)
                .map(|(file, places)| (survey.files[file].clone(), places))
                .collect(),
            class_cells: survey.class_cells.iter().map(cells_of).collect(),
            label_column: survey.label_column.clone(),
        }
    }

    fn cells_of(&self, header: &str) -> Option<&[(String, usize)]> {
        self.class_cells.iter().find(|(other, _)| other == header).map(|(_, cells)| &cells[..])
    }

    fn sources(&self, settings: SourceSettings, scratch: &Scratch) -> Result<Vec<Source>> {
        let mut by_location = Vec::<Vec<Table>>::new();
        for (file, places) in &self.places {
            by_location.resize_with(by_location.len().max(file.location + 1), Vec::new);
            by_location[file.location].extend(tables_at(file, places, settings.wanted, scratch)?);
        }
        // A column of classes lists those of the whole input, so that every shard reads it in the same way.
        for table in by_location.iter_mut().flatten() {
            for (header, column) in table.headers.iter().zip(&mut table.columns) {
                let Some(cells) = self.cells_of(header) else { continue };
                let mut all = DictionaryBuilder::<String>::default();
                cells.iter().for_each(|(cell, _)| _ = all.code(cell));
                all.append(&column.dictionary());
                *column = Arc::new(all.finish().array().clone());
            }
        }
        with_meaning(by_location, settings)
    }
}

fn with_meaning(mut by_location: Vec<Vec<Table>>, settings: SourceSettings) -> Result<Vec<Source>> {
    by_location.iter_mut().for_each(|tables| tables.retain(|table| table.len() > 0));
    by_location
        .iter_mut()
        .flatten()
        .for_each(|table| drop_unnamed(table, settings.names, settings.wanted.purpose));
    sources::from_tables(by_location, settings)
}

fn tables_at(
    surveyed: &SurveyedFile,
    places: &[Place],
    wanted: Wanted,
    scratch: &Scratch,
) -> Result<Vec<Table>> {
    let (mut tables, mut rows, mut set_aside) = (Vec::new(), Vec::new(), Vec::new());
    for place in places {
        match place {
            Place::WholeFile => tables.push(surveyed.file.read_whole(wanted)?),
            Place::Rows(range) => rows.push(range.clone()),
            Place::SetAside { spill, bytes } => set_aside.push((*spill, bytes.clone())),
        }
    }
    if !rows.is_empty() {
        let rows = rows
            .into_iter()
            .sorted_by_key(|rows| rows.start)
            .coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
        tables.push(surveyed.file.read_rows(&rows.collect_vec(), None, wanted)?);
    }
    set_aside.sort_by_key(|(spill, bytes)| (*spill, bytes.start));
    let mut pieces = Vec::new();
    for neighbours in set_aside.chunk_by(|a, b| a.0 == b.0 && a.1.end == b.1.start) {
        let (spill, Range { start, .. }) = neighbours[0];
        let bytes =
            scratch.get_range(&surveyed.spills[spill], start..neighbours[neighbours.len() - 1].1.end)?;
        pieces.extend(
            neighbours
                .iter()
                .map(|(_, own)| bytes.slice((own.start - start) as usize..(own.end - start) as usize)),
        );
    }
    if !pieces.is_empty() {
        tables.push(
            surveyed
                .heading
                .as_ref()
                .context("rows were set aside with no heading")?
                .table(pieces, surveyed.encoding.as_deref())?,
        );
    }
    Ok(tables)
}

impl Shard {
    /// `None` if the input has to be read whole.
    pub fn read(
        &self,
        input: &PredictionInput,
        roles: ClassRoles,
        is_multi_label: bool,
        scratch: &Scratch,
    ) -> Result<Option<(Predictions, Findings)>> {
        let columns = input.column_names()?;
        let of_labels = input.source_settings(&columns, Purpose::Labels)?;
        let mut predictions =
            self.predictions.sources(input.source_settings(&columns, Purpose::Predictions)?, scratch)?;
        let (mut labels, labelled, videos_of_all) = match &self.labels {
            Labels::ByVideo(share) => (share.sources(of_labels, scratch)?, share, None),
            Labels::Whole { files, videos_of_all } => {
                let read = |files: &Vec<ListedFile>| {
                    files.iter().map(|file| file.read_whole(of_labels.wanted)).collect()
                };
                let labels = with_meaning(files.iter().map(read).collect::<Result<_>>()?, of_labels)?;
                (labels, &self.predictions, videos_of_all.as_ref())
            }
        };
        let has_all_labels = !input.labels.is_empty() && matches!(self.labels, Labels::Whole { .. });
        if columns.check_all_found().is_err() || (!input.labels.is_empty() && labels.is_empty()) {
            return Ok(None);
        }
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
        };
        let mut reader = Reader::new(input, roles, is_multi_label, &columns, Some(shard))?;
        let result = reader.read_or_refuse(&mut predictions, &mut labels);
        // The agreement of several readers is a figure of all the labels.
        let is_in_doubt =
            |shard: &ShardReading| shard.needs_whole || (reader.agreement.is_some() && !has_all_labels);
        let Some(shard) = reader.shard.take().filter(|shard| !is_in_doubt(shard)) else { return Ok(None) };
        let (mut scored, missing) = result?;
        scored.checks.refuse()?;
        let sources = predictions
            .iter()
            .map(|source| (source, true))
            .chain(labels.iter().map(|source| (source, !has_all_labels)));
        let findings = Findings {
            tables: sources
                .map(|(source, is_parted)| (source.table.origin.name.clone(), source.describe(), is_parted))
                .collect(),
            agreement: reader.agreement,
            checks: std::mem::take(&mut scored.checks),
            signs: Truths::of(&scored, roles).signs(),
            lacks_matches: shard.lacks_matches,
            videos: scored.video.values(),
            has_stills: !scored.still_keys.is_empty(),
            classes: missing.classes.clone(),
            shape: Shape::of(&scored),
        };
        Ok(Some(((scored, missing), findings)))
    }
}
