//! Which frame or still each row is about.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, AsArray, StringViewArray, UInt32Array};
use arrow::compute;
use endolake_frames::{ABSENT, Dictionary, video_frame_key};
use endolake_io::file_types::VIDEOS;
use itertools::Itertools;
use rayon::prelude::*;
use regex::Regex;

use super::class_names::composed;
use super::roles::{Role, Roles};
use crate::formats::{Cells, NO_INTEGER, Table, stem, trailing_number, without_video_extension};

/// How a path gives a video and a frame number.
pub enum PathRule {
    /// `<video>_<digits>.jpg`, or else `<video>/…<digits>.jpg` for one of the videos that tables name.
    Stem {
        videos: HashSet<String>,
    },
    Pattern(Regex),
    Stills,
}

impl PathRule {
    pub fn new(name_pattern: Option<&str>, stills: bool) -> Result<Self> {
        let Some(pattern) = name_pattern else {
            return Ok(if stills { Self::Stills } else { Self::Stem { videos: HashSet::new() } });
        };
        ensure!(!stills, "a name pattern finds videos, so it cannot go with `stills`");
        let regex = Regex::new(pattern).context("the name pattern is not a regular expression")?;
        ensure!(
            ["video", "frame"].iter().all(|group| regex.capture_names().any(|name| name == Some(group))),
            r"the name pattern needs the groups `video` and `frame`, as in (?<video>[^/]+)/frame_(?<frame>\d+)"
        );
        Ok(Self::Pattern(regex))
    }

    /// Lets folders stand for the videos of a table that has no paths to join on.
    pub fn learn_videos(&mut self, keys: &Keys) {
        if let (Self::Stem { videos }, false) = (self, keys.has_paths()) {
            videos.extend(keys.video.values().iter().map(|video| without_video_extension(video).to_owned()));
        }
    }

    pub fn apply<'a>(&self, path: &'a str) -> Option<(&'a str, i64)> {
        let frame = |(video, digits): (&'a str, &str)| {
            let is_frame = !video.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
            Some((video, digits.parse().ok().filter(|_| is_frame)?))
        };
        match self {
            Self::Stem { videos } => {
                let by_name = stem(path).rsplit_once('_').and_then(frame);
                if videos.is_empty() || by_name.is_some_and(|(video, _)| videos.contains(video)) {
                    return by_name;
                }
                let folder = path.rsplit('/').skip(1).find(|folder| videos.contains(*folder));
                folder.zip(trailing_number(stem(path))).or(by_name)
            }
            Self::Pattern(regex) => {
                let groups = regex.captures(path)?;
                frame((groups.name("video")?.as_str(), groups.name("frame")?.as_str()))
            }
            Self::Stills => None,
        }
    }
}

/// Whether the usual rule takes this path for a frame of a video, as it does `exam1_12.jpg`.
pub fn is_named_as_frame(path: &str) -> bool {
    PathRule::Stem { videos: HashSet::new() }.apply(path).is_some()
}

/// Roboflow renames `exam1_12.jpg`, and the twelfth picture that it takes from `exam1.mp4`. Its copies may be augmented
/// and its numbers are not the video's, so they are stills of that video.
pub fn video_of_roboflow_image(path: &str) -> Option<&str> {
    let (original, _) = stem(path).rsplit_once(".rf.")?.0.rsplit_once('_')?;
    let (video, number) = original.rsplit_once(['-', '_'])?;
    let of_file =
        video.rsplit_once('_').filter(|(_, extension)| VIDEOS.contains(&extension.to_lowercase().as_str()));
    let video = of_file.map(|(video, _)| video).or(original[video.len()..].starts_with('_').then_some(video));
    video.filter(|_| number.parse::<u32>().is_ok())
}

#[derive(Clone, Default)]
pub struct Keys {
    /// Absent for a still.
    pub video: Dictionary<String>,
    pub frame: Vec<i64>,
    /// The last frame of each row's interval. Empty when every row is one frame.
    pub last_frame: Vec<i64>,
    /// Empty text for a row that has none.
    pub paths: Option<StringViewArray>,
    /// Whether videos were named by a column, and not by paths alone.
    pub has_video_column: bool,
}

/// How to sort rows and fold those with the same key into one.
pub struct Order {
    pub kept: UInt32Array,
    /// A row that repeats another, and where in `kept` that one is.
    pub repeats: Vec<(u32, u32)>,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.frame.len()
    }

    pub fn has_paths(&self) -> bool {
        self.paths.as_ref().is_some_and(|paths| !paths.is_empty())
    }

    pub fn path(&self, row: usize) -> &str {
        self.paths.as_ref().map_or("", |paths| paths.value(row))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().flatten().map(Option::unwrap_or_default)
    }

    pub fn read(table: &Table, roles: &Roles, rule: &PathRule) -> Result<Self> {
        let rows = table.len();
        let video_column = roles.get(Role::Video);
        let (first, last) = (roles.get(Role::StartFrame), roles.get(Role::EndFrame));
        let frame_column = roles.get(Role::Frame).or(first);
        let mut keys = Self {
            video: video_column
                .map_or_else(|| Dictionary::absent(rows), |column| table.columns[column].dictionary()),
            frame: frame_column
                .map_or_else(|| Ok(vec![NO_INTEGER; rows]), |column| frame_numbers(table, column))?,
            last_frame: Vec::new(),
            paths: roles.get(Role::Path).map(|column| normalized_paths(table.columns[column].texts())),
            has_video_column: video_column.is_some(),
        };
        match (video_column, frame_column) {
            (Some(video), Some(frame)) => keys.check_pairs(table, video, frame)?,
            (None, Some(frame)) if Some(frame) == first => {
                bail!(
                    "{} has intervals but no video column; name it with --column video=NAME",
                    table.origin.name
                )
            }
            _ => {}
        }
        match (first.filter(|_| first == frame_column), last) {
            (Some(_), Some(last)) => keys.read_intervals(table, last)?,
            (Some(_), None) => bail!("{} has `start_frame` but no `end_frame`", table.origin.name),
            _ => {}
        }
        keys.complete_from_paths(rule);
        // A row with a path and no interval is its one frame.
        keys.last_frame.iter_mut().zip(&keys.frame).for_each(|(last, first)| *last = (*last).max(*first));
        Ok(keys)
    }

    fn check_pairs(&self, table: &Table, video: usize, frame: usize) -> Result<()> {
        let videos = self.video.codes();
        let has = |row: usize| (videos[row] != ABSENT, self.frame[row] != NO_INTEGER);
        let problem = "gives no frame number, though the row names a video; fill it in";
        table.check_cells(frame, |row| has(row) == (true, false), problem)?;
        let problem = "names no video, though the row has a frame number; fill it in";
        table.check_cells(video, |row| has(row) == (false, true), problem)
    }

    fn read_intervals(&mut self, table: &Table, column: usize) -> Result<()> {
        self.last_frame = frame_numbers(table, column)?;
        let problem = "is no end for the interval; give a frame at or after its start";
        table.check_cells(column, |row| self.last_frame[row] < self.frame[row], problem)
    }

    /// Spells a video as `known` does, where the two differ only in a video file's folders and extension.
    pub fn spell_videos_as(&mut self, known: &[String]) {
        let own = self.video.values();
        let spellings = known.iter().into_group_map_by(|video| without_video_extension(video));
        // `a/1.mp4` and `b/1.mp4` are two videos.
        let files = own
            .iter()
            .filter(|video| without_video_extension(video) != *video)
            .counts_by(|video| stem(video));
        let respelled =
            |video: &String| match spellings.get(without_video_extension(video)).map(Vec::as_slice) {
                Some([only]) if files.get(without_video_extension(video)).is_none_or(|count| *count == 1) => {
                    (*only).clone()
                }
                _ => video.clone(),
            };
        if own.iter().any(|video| respelled(video) != *video) {
            self.video = self.video.map(|video| Some(respelled(video))).sorted();
        }
    }

    /// Moves every frame of a video, which then no longer goes by its path.
    pub fn shift(&mut self, offset: i64) {
        let videos = self.video.codes();
        for (frame, video) in self.frame.iter_mut().zip(videos).chain(self.last_frame.iter_mut().zip(videos))
        {
            *frame = if *video == ABSENT { *frame } else { frame.saturating_add(offset) };
        }
        let of_stills =
            self.paths().zip(videos).map(|(path, video)| if *video == ABSENT { path } else { "" });
        self.paths = self.paths.is_some().then(|| StringViewArray::from_iter_values(of_stills));
    }

    /// Takes from the path what the columns do not say. A row that still lacks a part is a still.
    pub fn complete_from_paths(&mut self, rule: &PathRule) {
        if matches!(rule, PathRule::Stills) {
            let name = |row| match (self.path(row), self.video.get(row)) {
                ("", Some(video)) if self.frame[row] != NO_INTEGER => video_frame_key(video, self.frame[row]),
                (path, _) => path.to_owned(),
            };
            self.paths = Some(StringViewArray::from_iter_values((0..self.len()).map(name)));
            self.frame.fill(NO_INTEGER);
        }
        if !self.video.codes().contains(&ABSENT) && !self.frame.contains(&NO_INTEGER) {
            return;
        }
        let mut videos = self.video.to_builder();
        for row in 0..self.len() {
            let (video, frame) = (videos.codes[row], self.frame[row]);
            if video != ABSENT && frame != NO_INTEGER {
                continue;
            }
            (videos.codes[row], self.frame[row]) = match rule.apply(self.path(row)) {
                Some((name, number)) => (
                    if video == ABSENT { videos.code(name) } else { video },
                    if frame == NO_INTEGER { number } else { frame },
                ),
                None => (ABSENT, 0),
            };
        }
        self.video = videos.finish();
    }

    /// Also sorts the video ids, as [`Self::order`] needs.
    pub fn concat(parts: Vec<Self>) -> Self {
        let has_intervals = parts.iter().any(|part| !part.last_frame.is_empty());
        let mut whole = Self {
            video: Dictionary::concat(parts.iter().map(|part| part.video.clone()).collect()).sorted(),
            paths: parts.iter().any(Self::has_paths).then(|| concat_paths(&parts)),
            has_video_column: parts.iter().any(|part| part.has_video_column),
            ..Self::default()
        };
        for part in parts {
            if has_intervals {
                whole.last_frame.extend((0..part.len()).map(|row| part.last(row)));
            }
            if whole.frame.is_empty() {
                whole.frame = part.frame;
            } else {
                whole.frame.extend(part.frame);
            }
        }
        let mut bare = whole.video.values();
        bare.retain(|video| without_video_extension(video) == video);
        whole.spell_videos_as(&bare);
        whole
    }

    pub fn take(&self, rows: &UInt32Array) -> Self {
        let take_paths =
            |paths| compute::take(paths, rows, None).expect("the rows exist").as_string_view().clone();
        Self {
            video: self.video.take(rows),
            frame: take(&self.frame, rows),
            last_frame: if self.last_frame.is_empty() { Vec::new() } else { take(&self.last_frame, rows) },
            paths: self.paths.as_ref().map(|paths| take_paths(paths)),
            has_video_column: self.has_video_column,
        }
    }

    /// Where a video's frames are among keys that are in order.
    pub fn rows_of_video(&self, video: &str) -> Range<usize> {
        let (codes, name) = (self.video.codes(), |code: &u32| self.video.value(*code));
        let start = codes.partition_point(|code| name(code).is_some_and(|name| name < video));
        start..codes.partition_point(|code| name(code).is_some_and(|name| name <= video))
    }

    pub fn is_still(&self, row: usize) -> bool {
        self.video.codes()[row] == ABSENT
    }

    pub fn is_keyless(&self, row: usize) -> bool {
        self.is_still(row) && self.path(row).is_empty()
    }

    pub fn last(&self, row: usize) -> i64 {
        self.last_frame.get(row).copied().unwrap_or(self.frame[row])
    }

    /// The `frame_key`. A row with neither a frame nor a path goes by its position.
    pub fn key(&self, row: usize) -> String {
        match (self.video.get(row), self.path(row)) {
            (Some(video), _) => video_frame_key(video, self.frame[row]),
            (None, "") => format!("row {}", row + 1),
            (None, path) => path.to_owned(),
        }
    }

    pub fn describe(&self, row: usize) -> String {
        match (self.video.get(row), self.path(row)) {
            (Some(video), _) => format!("frame {} of video `{video}`", self.frame[row]),
            (None, "") => "a row with no path and no video and frame".to_owned(),
            (None, path) => format!("`{path}`"),
        }
    }

    /// By video and frame, then stills by path, then the rows without a key. `None` when that is so already.
    pub fn order(&self) -> Option<Order> {
        let videos = self.video.codes();
        let frame = |row: u32| (videos[row as usize], self.frame[row as usize]);
        let compare = |a: u32, b: u32| match (frame(a), frame(b)) {
            ((ABSENT, _), (ABSENT, _)) => match (self.path(a as usize), self.path(b as usize)) {
                ("", "") => a.cmp(&b),
                (a, b) => (a.is_empty(), a).cmp(&(b.is_empty(), b)),
            },
            (a, b) => a.cmp(&b),
        };
        let rows = self.len() as u32;
        if (1..rows).all(|row| compare(row - 1, row) == Ordering::Less) {
            return None;
        }
        if let Some(kept) = self.order_of_whole_videos() {
            return Some(Order { kept: kept.into(), repeats: Vec::new() });
        }
        // Sorting the keys themselves, and not rows that point to them, spares the cache.
        let mut sorted: Vec<(u32, i64, u32)> =
            (0..rows).map(|row| (frame(row).0, frame(row).1, row)).collect();
        sorted.par_sort_unstable();
        let stills = sorted.partition_point(|(video, ..)| *video != ABSENT);
        sorted[stills..].par_sort_by(|a, b| compare(a.2, b.2));

        let (mut kept, mut repeats) = (Vec::with_capacity(sorted.len()), Vec::new());
        let mut previous = None;
        for (video, frame, row) in sorted {
            match kept.last() {
                Some(last) if previous == Some((video, frame)) && compare(*last, row).is_eq() => {
                    repeats.push((row, kept.len() as u32 - 1));
                }
                _ => kept.push(row),
            }
            previous = Some((video, frame));
        }
        Some(Order { kept: kept.into(), repeats })
    }

    /// Most files hold one video after another, each in order, so that only the videos need sorting.
    fn order_of_whole_videos(&self) -> Option<Vec<u32>> {
        let (mut rows_of_video, mut start) = (vec![0..0; self.video.value_count()], 0);
        for codes in self.video.codes().chunk_by(|a, b| a == b) {
            let rows = rows_of_video.get_mut(codes[0] as usize).filter(|rows| rows.end == 0)?;
            let end = start + codes.len();
            *rows = self.frame[start..end].is_sorted_by(|a, b| a < b).then_some(start as u32..end as u32)?;
            start = end;
        }
        let mut kept = Vec::with_capacity(self.len());
        rows_of_video.into_iter().for_each(|rows| kept.extend(rows));
        Some(kept)
    }
}

impl Order {
    /// Each repeated row with the row that it repeats: `(first, repeat)`.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.repeats.iter().map(|(row, at)| (self.kept.value(*at as usize) as usize, *row as usize))
    }
}

pub fn take<T: Copy>(values: &[T], rows: &UInt32Array) -> Vec<T> {
    rows.values().iter().map(|row| values[*row as usize]).collect()
}

/// With forward slashes and composed accents, and without a leading `./`.
fn normalized_paths(paths: StringViewArray) -> StringViewArray {
    fn normalized(path: &str) -> Cow<'_, str> {
        let path = composed(path.trim_start_matches("./").trim_start_matches(".\\"));
        if path.contains('\\') { path.replace('\\', "/").into() } else { path }
    }
    if paths.iter().flatten().all(|path| normalized(path) == path) {
        return paths;
    }
    StringViewArray::from_iter_values(paths.iter().flatten().map(normalized))
}

fn concat_paths(parts: &[Keys]) -> StringViewArray {
    let paths_of = |part: &Keys| {
        part.paths.clone().unwrap_or_else(|| StringViewArray::from_iter_values(vec![""; part.len()]))
    };
    let paths: Vec<StringViewArray> = parts.iter().filter(|part| part.len() > 0).map(paths_of).collect();
    let paths: Vec<&dyn Array> = paths.iter().map(|paths| paths as &dyn Array).collect();
    compute::concat(&paths).expect("the parts have one type").as_string_view().clone()
}

/// [`NO_INTEGER`] for an empty cell.
fn frame_numbers(table: &Table, column: usize) -> Result<Vec<i64>> {
    let cells = &table.columns[column];
    let numbers = cells.integers();
    let is_bad = |row: usize| numbers[row] < 0 && !super::class_names::is_missing(&cells.text(row));
    table.check_cells(
        column,
        is_bad,
        "is not a frame number; write a whole number from 0, with no separators",
    )?;
    Ok(numbers)
}
