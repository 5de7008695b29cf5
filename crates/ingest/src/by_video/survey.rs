//! One pass over some tables that finds where each video's rows lie.

use std::ops::Range;
use std::slice::from_ref;

use anyhow::Result;
use arrow::array::UInt32Array;
use endolake_frames::{ABSENT, Checks};
use endolake_lake::{Key, Scratch};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::formats::large::{Heading, ListedFile};
use crate::formats::{Cells, Purpose, Table, without_video_extension};
use crate::meaning::roles::{Role, Roles};
use crate::meaning::source::{SourceSettings, video_of_file};
use crate::meaning::videos;

/// A Parquet file whose videos change more often than this is sorted on disk, and not read where it lies.
const SHORTEST_MEAN_RUN: usize = 256;
/// A column with more values than this holds no classes.
const MOST_CLASS_CELLS: usize = 10_000;
const ROWS_THAT_SHOW_ROLES: u64 = 1000;

/// Where some rows of one video lie.
#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    WholeFile,
    Rows(Range<u64>),
    /// Bytes of one of the file's spills.
    SetAside {
        spill: usize,
        bytes: Range<u64>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SurveyedFile {
    pub file: ListedFile,
    /// Which of the command's locations it came from.
    pub location: usize,
    pub heading: Option<Heading>,
    pub encoding: Option<String>,
    pub spills: Vec<Key>,
}

#[derive(Default)]
pub struct VideoRows {
    pub cells: usize,
    pub rows: usize,
    /// Each with the number of its file.
    pub places: Vec<(usize, Place)>,
}

#[derive(Default)]
pub struct Survey {
    pub files: Vec<SurveyedFile>,
    /// As they first come, by their names without the extension of a video file. Rows with no video are under "".
    pub videos: IndexMap<String, VideoRows>,
    /// For each column of classes, by its header: how often each cell comes.
    pub class_cells: IndexMap<String, IndexMap<String, usize>>,
    /// The header of the labels' column.
    pub label_column: Option<String>,
    /// By location, the labels' tables with one row a video. Their rows are not dealt out.
    pub tables_of_videos: Vec<Vec<ListedFile>>,
    /// Those of the rows that were set aside.
    pub checks: Checks,
}

/// What a survey needs at every file.
pub struct Surveyor<'a> {
    pub settings: SourceSettings<'a>,
    pub scratch: &'a Scratch,
    /// How many cells are read at a time.
    pub cells: usize,
}

impl Surveyor<'_> {
    /// `None` if the rows of some file cannot be told by video. `files` are by location.
    pub fn survey(&self, files: &[Vec<ListedFile>]) -> Result<Option<Survey>> {
        let mut survey = Survey { tables_of_videos: vec![Vec::new(); files.len()], ..Survey::default() };
        for (location, file) in files
            .iter()
            .enumerate()
            .flat_map(|(location, files)| files.iter().map(move |file| (location, file)))
        {
            survey.files.push(SurveyedFile {
                file: file.clone(),
                location,
                heading: None,
                encoding: None,
                spills: Vec::new(),
            });
            let (mut is_by_video, mut is_of_videos) = (true, false);
            match file.parquet_shape()? {
                Some([0, _]) => {}
                Some([rows, _]) => {
                    let top = file.read_rows(
                        from_ref(&(0..rows.min(ROWS_THAT_SHOW_ROLES))),
                        None,
                        self.settings.wanted,
                    )?;
                    is_of_videos = self.is_of_videos(&top)?;
                    is_by_video = !is_of_videos && self.add_parquet(&mut survey, file, &top, rows)?;
                }
                None => file.read_blocks(self.cells, self.settings.wanted, |table, is_whole| {
                    if table.len() > 0 {
                        is_of_videos = self.is_of_videos(&table)?;
                        is_by_video = !is_of_videos && self.add_table(&mut survey, table, is_whole)?;
                    }
                    Ok(is_by_video)
                })?,
            }
            if is_of_videos {
                survey.tables_of_videos[location].push(file.clone());
            } else if !is_by_video {
                return Ok(None);
            }
        }
        survey.class_cells.retain(|_, cells| cells.len() <= MOST_CLASS_CELLS);
        Ok(Some(survey))
    }

    fn is_of_videos(&self, table: &Table) -> Result<bool> {
        Ok(self.settings.wanted.purpose == Purpose::Labels
            && videos::video_column(table, &self.settings.names.assign(table)?).is_some())
    }

    /// `top` has the file's first rows.
    fn add_parquet(&self, survey: &mut Survey, file: &ListedFile, top: &Table, rows: u64) -> Result<bool> {
        let read = |rows: Range<u64>, headers| file.read_rows(&[rows], headers, self.settings.wanted);
        let (roles, width) = (self.settings.names.assign(top)?, top.headers.len());
        let Some(video) = video_column(&roles) else {
            return self.add_whole_file(
                survey,
                &read(0..rows.min((self.cells / width) as u64), None)?,
                rows as usize,
            );
        };
        let needed = [video]
            .into_iter()
            .chain(class_columns(top, &roles))
            .map(|column| top.headers[column].clone())
            .collect_vec();
        for stretch in stretches(0..rows, self.cells) {
            let keys = read(stretch.clone(), Some(&needed))?;
            let column_of = |header: &String| keys.headers.iter().position(|other| other == header);
            let Some(videos) = column_of(&needed[0]).map(|column| keys.columns[column].dictionary()) else {
                return Ok(false);
            };
            let runs = videos.codes().chunk_by(|a, b| a == b).map(<[u32]>::len).collect_vec();
            if runs.len() > (keys.len() / SHORTEST_MEAN_RUN).max(2 * videos.value_count()) {
                for rows in stretches(stretch, self.cells / width) {
                    if !self.add_table(survey, read(rows, None)?, false)? {
                        return Ok(false);
                    }
                }
                continue;
            }
            survey.count_classes(&keys, needed[1..].iter().filter_map(column_of));
            let mut row = 0;
            for length in runs {
                let first = stretch.start + row as u64;
                survey.add(videos.get(row), [length, width], Place::Rows(first..first + length as u64));
                row += length;
            }
        }
        survey.label_column =
            survey.label_column.take().or(roles.get(Role::Label).map(|column| top.headers[column].clone()));
        Ok(true)
    }

    /// A file with no column of videos is the video that it is named after, and no two files are one video.
    fn add_whole_file(&self, survey: &mut Survey, table: &Table, rows: usize) -> Result<bool> {
        let roles = self.settings.names.assign(table)?;
        if rows > table.len() || table.file.is_empty() || roles.has(Role::Video) || roles.has(Role::Path) {
            return Ok(false);
        }
        let video = video_of_file(&table.file, self.settings.video_pattern)?;
        let is_new = !survey.videos.contains_key(without_video_extension(video));
        survey.count_classes_of(table, &roles);
        survey.add(Some(video), [rows, table.headers.len()], Place::WholeFile);
        Ok(is_new)
    }

    /// Sets the rows aside by video.
    fn add_table(&self, survey: &mut Survey, mut table: Table, is_whole: bool) -> Result<bool> {
        let roles = self.settings.names.assign(&table)?;
        let Some(videos) = video_column(&roles).map(|column| table.columns[column].dictionary()) else {
            return Ok(is_whole && self.add_whole_file(survey, &table, table.len())?);
        };
        let Some(heading) = Heading::of(&table) else { return Ok(false) };
        survey.count_classes_of(&table, &roles);
        survey.checks.append(&mut table.checks);
        let mut rows_by_video = vec![Vec::new(); videos.value_count() + 1];
        for (row, &code) in (0..).zip(videos.codes()) {
            rows_by_video[videos.value_count().min(code as usize)].push(row);
        }
        let codes = (0..videos.value_count() as u32).chain([ABSENT]);
        let pieces = codes
            .zip(rows_by_video)
            .filter(|(_, rows)| !rows.is_empty())
            .map(|(code, rows)| (videos.value(code), rows));
        // In the order of the shards, so that each finds its rows side by side.
        let pieces = pieces.sorted_by_cached_key(|(video, _)| {
            survey.videos.get_index_of(key_of(*video)).unwrap_or(usize::MAX)
        });
        let (mut bytes, number) = (Vec::new(), survey.files.len() - 1);
        let spill = survey.files[number].spills.len();
        for (video, rows) in pieces {
            let (start, shape) = (bytes.len() as u64, [rows.len(), table.headers.len()]);
            table.set_aside(&UInt32Array::from(rows), &mut bytes)?;
            survey.add(video, shape, Place::SetAside { spill, bytes: start..bytes.len() as u64 });
        }
        let file = &mut survey.files[number];
        file.spills.push(self.scratch.put(bytes)?);
        file.encoding = file.encoding.take().or(table.encoding.map(str::to_owned));
        file.heading = Some(heading);
        Ok(true)
    }
}

impl Survey {
    /// The rows are of the latest file.
    fn add(&mut self, video: Option<&str>, [rows, columns]: [usize; 2], place: Place) {
        let known = self.videos.entry(key_of(video).to_owned()).or_default();
        known.rows += rows;
        known.cells += rows * columns;
        known.places.push((self.files.len() - 1, place));
    }

    fn count_classes_of(&mut self, table: &Table, roles: &Roles) {
        self.label_column =
            self.label_column.take().or(roles.get(Role::Label).map(|column| table.headers[column].clone()));
        self.count_classes(table, class_columns(table, roles));
    }

    fn count_classes(&mut self, table: &Table, columns: impl Iterator<Item = usize>) {
        for column in columns {
            let counts = self.class_cells.entry(table.headers[column].clone()).or_default();
            if counts.len() <= MOST_CLASS_CELLS {
                let cells = table.columns[column].dictionary();
                cells
                    .values()
                    .into_iter()
                    .zip(cells.counts())
                    .for_each(|(cell, count)| *counts.entry(cell).or_default() += count);
            }
        }
    }
}

fn key_of(video: Option<&str>) -> &str {
    without_video_extension(video.unwrap_or_default())
}

/// Rows with no frame number are stills, or are told by their place, so neither can be parted.
fn video_column(roles: &Roles) -> Option<usize> {
    roles.get(Role::Video).filter(|_| roles.has(Role::Frame) || roles.has(Role::Path))
}

fn class_columns(table: &Table, roles: &Roles) -> impl Iterator<Item = usize> {
    let of_boxes = roles.boxes(table).and_then(|_| roles.class_of_boxes(&table.headers));
    roles.all(Role::Label).chain(roles.prediction(&table.headers)).chain(of_boxes).unique()
}

fn stretches(rows: Range<u64>, length: usize) -> impl Iterator<Item = Range<u64>> {
    let (end, length) = (rows.end, length.max(1));
    rows.step_by(length).map(move |start| start..end.min(start + length as u64))
}
