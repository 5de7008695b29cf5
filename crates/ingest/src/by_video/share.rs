//! The rows of a few videos, gathered from wherever a survey found them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use endolake_frames::{DictionaryBuilder, coalesce_ranges};
use endolake_lake::Scratch;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::survey::{Place, Survey, SurveyedFile};
use crate::formats::{Cells, Table, Wanted};
use crate::meaning::headers::drop_unnamed;
use crate::meaning::source::{Source, SourceSettings};
use crate::sources;

/// A shard's rows of one survey's files.
#[derive(Serialize, Deserialize)]
pub struct Share {
    pub videos: HashSet<String>,
    places: Vec<(SurveyedFile, Vec<Place>)>,
    /// For each column of classes, by its header: how often the whole input has each cell.
    class_cells: Vec<(String, Vec<(String, usize)>)>,
    pub label_column: Option<String>,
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

    pub fn cells_of(&self, header: &str) -> Option<&[(String, usize)]> {
        self.class_cells.iter().find(|(other, _)| other == header).map(|(_, cells)| &cells[..])
    }

    pub fn sources(&self, settings: SourceSettings, scratch: &Scratch) -> Result<Vec<Source>> {
        with_meaning(self.tables(settings.wanted, scratch)?, settings)
    }

    /// By location.
    pub fn tables(&self, wanted: Wanted, scratch: &Scratch) -> Result<Vec<Vec<Table>>> {
        let mut by_location = Vec::<Vec<Table>>::new();
        for (file, places) in &self.places {
            by_location.resize_with(by_location.len().max(file.location + 1), Vec::new);
            by_location[file.location].extend(tables_at(file, places, wanted, scratch)?);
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
        Ok(by_location)
    }
}

pub fn with_meaning(mut by_location: Vec<Vec<Table>>, settings: SourceSettings) -> Result<Vec<Source>> {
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
        let rows = coalesce_ranges(rows.into_iter().sorted_by_key(|rows| rows.start));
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
