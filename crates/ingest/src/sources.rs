//! A user's files as tables whose columns have their roles, with what only a file's name or a flag says about them.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Int64Array, LargeStringArray};
use endolake_io::Location;
use itertools::Itertools;
use regex::Regex;

use crate::keys::stem;
use crate::roles::{Purpose, Role, Roles};
use crate::table::{self, Cells, Table, Wanted, lists, parse_number};
use crate::times::{self, Clock};

#[derive(Clone)]
pub struct Source {
    /// Among the locations that were read.
    pub location: usize,
    pub roles: Roles,
    pub table: Table,
    /// The video that the file's name stands for, where no column names one.
    pub video: Option<String>,
}

#[derive(Clone, Copy)]
pub struct SourceSettings<'a> {
    pub wanted: Wanted<'a>,
    pub video_pattern: Option<&'a str>,
    pub label_separator: Option<&'a str>,
    pub clock: Clock,
    pub stills: bool,
}

pub fn read(locations: &[Location], settings: SourceSettings) -> Result<Vec<Source>> {
    let read_all = || locations.iter().map(|location| table::read(location, settings.wanted)).collect();
    let (tables, mut sources): (Vec<_>, _) = (Location::read_together(locations, read_all)?, Vec::new());
    for (index, tables) in tables.into_iter().enumerate() {
        for mut table in tables {
            let roles = settings.wanted.names.assign(&table)?;
            check_has_header(&table, &roles, settings.wanted)?;
            unwrap_scalars(&mut table, &roles);
            let roles = table.read_good_rows(settings.wanted.on_bad_row, |table| {
                let mut roles = roles.clone();
                times::to_frames(table, &mut roles, settings.clock, settings.wanted.purpose).map(|()| roles)
            })?;
            let classes = [roles.get(Role::Label), roles.prediction(&table.headers)].into_iter().flatten();
            for (column, separator) in classes.cartesian_product(settings.label_separator) {
                split_labels(&mut table, column, separator);
            }
            sources.push(Source { location: index, roles, table, video: None });
        }
    }
    if !settings.stills {
        name_videos(&mut sources, settings.video_pattern)?;
    }
    for source in &mut sources {
        if source.has_frames_of_one_video(settings.wanted.purpose) {
            source.add_video_column();
        }
    }
    Ok(sources)
}

/// pandas names the columns of a bare matrix 0, 1, 2. Any other numbers are a row of data.
fn check_has_header(table: &Table, roles: &Roles, wanted: Wanted) -> Result<()> {
    let count_up = table.headers.iter().zip(0..).all(|(header, index)| *header == index.to_string());
    let has_numbers =
        table.headers.iter().flat_map(|header| header.split(' ')).any(|word| parse_number(word).is_some());
    let has_roles = roles.others().count() < table.headers.len();
    let role = if wanted.purpose == Purpose::Predictions { "score" } else { "label" };
    let of_pandas = if count_up {
        format!("; or if `0` is the name that pandas gave it, give --column {role}=0")
    } else {
        String::new()
    };
    ensure!(
        has_roles
            || !has_numbers
            || (count_up && table.headers.len() > 1)
            || table.is_of_arrays
            || !wanted.header.is_empty(),
        "{} seems to have no header; name its columns in order, as in {} frame,{role}{of_pandas}",
        table.origin.name,
        wanted.purpose.header_flag()
    );
    Ok(())
}

/// A loop over batches of one writes `tensor(12)` and `('clip',)`.
fn unwrap_scalars(table: &mut Table, roles: &Roles) {
    let keys = [Role::Video, Role::Frame, Role::Path, Role::Patient].map(|role| roles.get(role));
    for (column, cells) in table.columns.iter_mut().enumerate() {
        let first = cells.text(0);
        let is_listed_key =
            keys.contains(&Some(column)) && (first.contains('\'') || roles.get(Role::Frame) == Some(column));
        if (lists::is_wrapped(&first) || is_listed_key)
            && lists::items(&first).is_some_and(|items| items.len() == 1)
        {
            let unwrapped = (0..cells.len()).map(|row| {
                let text = cells.text(row);
                match lists::items(&text).as_deref() {
                    Some([only]) => only.to_string(),
                    _ => text.to_string(),
                }
            });
            *cells = Arc::new(LargeStringArray::from_iter_values(unwrapped));
        }
    }
}

fn split_labels(table: &mut Table, column: usize, separator: &str) {
    let as_list = |cell: &String| {
        let parts = cell.split(separator).map(str::trim).filter(|part| !part.is_empty());
        let is_joined = cell.contains(separator) && lists::items(cell).is_none();
        Some(if is_joined { serde_json::Value::from_iter(parts).to_string() } else { cell.clone() })
    };
    table.columns[column] = Arc::new(table.columns[column].dictionary().map(as_list).array().clone());
}

/// By the pattern, or else by each file's name, its folder's or its whole path, whichever first tells the files apart.
fn name_videos(sources: &mut [Source], pattern: Option<&str>) -> Result<()> {
    let pattern =
        pattern.map(Regex::new).transpose().context("the video pattern is not a regular expression")?;
    let lacks_video = |Source { roles, table, .. }: &&mut Source| {
        !roles.has(Role::Video) && !roles.has(Role::Path) && !table.file.is_empty()
    };
    let unnamed = sources.iter_mut().filter(lacks_video).collect_vec();
    let by_name: fn(&str) -> &str = |file| stem(file.trim_end_matches(".gz"));
    let by_folder: fn(&str) -> &str = |file| file.rsplit('/').nth(1).unwrap_or(file);
    let tells_apart = |name_of: &fn(&str) -> &str| {
        unnamed.iter().map(|source| &source.table.file).unique().map(|file| name_of(file)).all_unique()
    };
    let name_of = [by_name, by_folder].into_iter().find(tells_apart).unwrap_or(|file| file);
    for source in unnamed {
        let file = &source.table.file;
        source.video = Some(match &pattern {
            Some(pattern) => {
                let found = pattern.captures(file).and_then(|groups| groups.iter().take(2).flatten().last());
                found
                    .with_context(|| format!("the video pattern matches nothing in {file}"))?
                    .as_str()
                    .to_owned()
            }
            None => name_of(file).to_owned(),
        });
    }
    Ok(())
}

impl Source {
    /// Scores that repeat a frame number come from several videos.
    fn has_frames_of_one_video(&self, purpose: Purpose) -> bool {
        let has_scores =
            purpose == Purpose::Predictions && self.roles.prediction(&self.table.headers).is_none();
        match self.roles.get(Role::Frame) {
            _ if self.video.is_none() => false,
            Some(column) => {
                !has_scores
                    || self.table.columns[column].integers().iter().filter(|frame| **frame >= 0).all_unique()
            }
            None => self.roles.has(Role::StartFrame),
        }
    }

    fn add_video_column(&mut self) {
        self.table.push_constant("video_id", self.video.as_deref().unwrap_or_default());
        self.roles.set(self.table.headers.len() - 1, Role::Video);
    }

    pub fn only_video(&self) -> Option<String> {
        self.table.columns[self.roles.get(Role::Video)?].dictionary().values().into_iter().exactly_one().ok()
    }

    /// For a table whose video column came from its file's name.
    pub fn rename_video(&mut self, video: &str) {
        if let Some(column) = self.roles.get(Role::Video) {
            self.roles.claim(&[column]);
            self.video = Some(video.to_owned());
            self.add_video_column();
        }
    }

    /// Makes the rows of a table with no keys these frames of its file's video.
    pub fn number_rows(&mut self, frames: Vec<i64>) -> Result<()> {
        self.check_order()?;
        self.add_video_column();
        self.table.push_column("frame_number", Arc::new(Int64Array::from(frames)));
        self.roles.set(self.table.headers.len() - 1, Role::Frame);
        Ok(())
    }

    pub fn check_order(&self) -> Result<()> {
        let Some(disorder) = self.table.disorder else { return Ok(()) };
        bail!(
            "{} has no paths or frame numbers, and since {disorder}, a row's place does not tell its frame; add a column of them",
            self.table.origin.name
        )
    }
}
