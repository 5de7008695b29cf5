//! A table whose columns have their roles, with what only its file's name or a flag says about it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::{Int64Array, LargeStringArray};
use endolake_frames::{Check, Code, ColumnReading, TableReading};
use endolake_io::text;
use itertools::Itertools;
use regex::Regex;

use super::headers::check_has_header;
use super::leftovers::check_open_ends;
use super::roles::{ColumnNames, Role, Roles};
use super::times::{self, Clock};
use crate::formats::{Cells, Declared, Purpose, Table, Wanted, lists, stem};

#[derive(Clone)]
pub struct Source {
    /// Among the locations that were read.
    pub location: usize,
    pub roles: Roles,
    pub table: Table,
    /// The video that the file's name stands for, where no column names one.
    pub video: Option<String>,
    /// Whether its intervals were times.
    pub had_times: bool,
}

#[derive(Clone, Copy)]
pub struct SourceSettings<'a> {
    pub wanted: Wanted<'a>,
    pub names: &'a ColumnNames,
    pub video_pattern: Option<&'a str>,
    pub label_separator: Option<&'a str>,
    pub clock: Clock,
    pub stills: bool,
}

/// Each table comes with the place of its location. One with a column of labels for each reader becomes one for each.
pub fn from_tables(tables: Vec<(usize, Table)>, settings: SourceSettings) -> Result<Vec<Source>> {
    let (mut sources, Wanted { purpose, on_bad_row, .. }) = (Vec::new(), settings.wanted);
    for (location, mut table) in tables {
        let mut roles = settings.names.assign(&table)?;
        check_has_header(&table, &roles, settings.wanted)?;
        unwrap_scalars(&mut table, &roles);
        let had_times;
        (had_times, roles) = table.read_good_rows(on_bad_row, |table| {
            let mut roles = roles.clone();
            Ok((times::to_frames(table, &mut roles, settings.clock, purpose)?, roles))
        })?;
        table.checks.extend((!had_times).then(|| check_open_ends(&table, &roles)).flatten());
        times::to_video_rate(&mut table, &roles, settings.clock)?;
        if purpose == Purpose::Predictions && roles.has_intervals() {
            roles.fall_back(Role::Score, &["confidence", "conf"], &table.headers);
        }
        let labels = roles.all(Role::Label).collect_vec();
        let classes = labels.iter().copied().chain(roles.prediction(&table.headers));
        for (column, separator) in classes.cartesian_product(settings.label_separator) {
            split_labels(&mut table, column, separator);
        }
        let source = Source { location, roles, table, video: None, had_times };
        match labels.len() {
            0 | 1 => sources.push(source),
            _ => sources.extend(labels.iter().map(|column| source.of_reader(*column, &labels))),
        }
    }
    if !settings.stills {
        name_videos(&mut sources, settings.video_pattern)?;
    }
    sources
        .iter_mut()
        .filter(|source| source.has_frames_of_one_video(purpose))
        .for_each(Source::add_video_column);
    Ok(sources)
}

/// Finds the classes that a tool's export declares, and that no file has. The export may have lost their marks.
pub fn check_declared_classes(sources: &[Source]) -> Option<Check> {
    let exports = || sources.iter().filter(|source| !source.table.declared.classes.is_empty());
    let labels = exports().filter_map(|Source { roles, table, .. }| {
        Some(table.columns[roles.get(Role::Label)?].dictionary().values())
    });
    let used: BTreeSet<String> = labels.flatten().collect();
    let unused = |of: fn(&Declared) -> &BTreeSet<String>| {
        let classes: BTreeSet<_> =
            exports().flat_map(|source| of(&source.table.declared).difference(&used)).collect();
        (!classes.is_empty())
            .then(|| format!("the export declares {}, which no frame has", text::list(classes)))
    };
    let advice = "\"CVAT for video\" leaves tags out, so export it as \"CVAT for images\"";
    let lost = unused(|declared| &declared.droppable_classes)
        .map(|seen| Check::block(Code::UnmatchedLabels, seen, advice));
    lost.or(unused(|declared| &declared.classes).map(|seen| Check::note(Code::Input, seen)))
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
    let pattern = pattern.map(video_pattern).transpose()?;
    let lacks_video = |Source { roles, table, .. }: &&mut Source| {
        !roles.has(Role::Video) && !roles.has(Role::Path) && !table.file.is_empty()
    };
    let unnamed = sources.iter_mut().filter(lacks_video).collect_vec();

    let by_folder: fn(&str) -> &str = |file| file.rsplit('/').nth(1).unwrap_or(file);
    let tells_apart = |name_of: &fn(&str) -> &str| {
        unnamed.iter().map(|source| &source.table.file).unique().map(|file| name_of(file)).all_unique()
    };
    let name_of = [by_name, by_folder].into_iter().find(tells_apart).unwrap_or(|file| file);
    for source in unnamed {
        let file = &source.table.file;
        source.video = Some(
            pattern
                .as_ref()
                .map_or_else(|| Ok(name_of(file)), |pattern| video_by_pattern(file, pattern))?
                .to_owned(),
        );
    }
    Ok(())
}

fn by_name(file: &str) -> &str {
    stem(file.trim_end_matches(".gz"))
}

fn video_by_pattern<'a>(file: &'a str, pattern: &Regex) -> Result<&'a str> {
    let found = pattern.captures(file).and_then(|groups| groups.iter().take(2).flatten().last());
    Ok(found.with_context(|| format!("the video pattern matches nothing in {file}"))?.as_str())
}

/// The video that a file stands for, where the names of the files tell them apart.
pub fn video_of_file<'a>(file: &'a str, pattern: Option<&str>) -> Result<&'a str> {
    pattern.map_or(Ok(by_name(file)), |pattern| video_by_pattern(file, &video_pattern(pattern)?))
}

fn video_pattern(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).context("the video pattern is not a regular expression")
}

impl Source {
    fn of_reader(&self, column: usize, of_all_readers: &[usize]) -> Self {
        let mut source = self.clone();
        source.roles.claim(of_all_readers, "another reader's label");
        source.roles.set(column, Role::Label);
        source.table.push_constant("reader", &self.table.headers[column]);
        source.roles.set(self.table.own_columns, Role::Reader);
        source
    }

    pub fn describe(&self) -> TableReading {
        let column = |(column, name): (usize, &String)| {
            let role = match self.roles.of(column) {
                Some(Role::StartFrame) if self.had_times => Some("start_time"),
                Some(Role::EndFrame) if self.had_times => Some("end_time"),
                Some(Role::Attribute) => Some("attribute"),
                Some(Role::Claimed(read_as)) => Some(read_as),
                role => role.and_then(Role::word),
            };
            ColumnReading { name: name.clone(), role: role.map(str::to_owned) }
        };
        let name = &self.table.origin.name;
        TableReading {
            file: name.rsplit(['/', '\\']).next().unwrap_or(name).to_owned(),
            files: 1,
            rows: self.table.len(),
            encoding: self.table.encoding.map(str::to_owned),
            columns: self.table.headers[..self.table.own_columns].iter().enumerate().map(column).collect(),
        }
    }

    /// Scores that repeat a frame number come from several videos, unless they are those of boxes.
    fn has_frames_of_one_video(&self, purpose: Purpose) -> bool {
        let has_scores = purpose == Purpose::Predictions
            && self.roles.prediction(&self.table.headers).is_none()
            && self.roles.boxes(&self.table).is_none();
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
            self.roles.claim(&[column], "video");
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
