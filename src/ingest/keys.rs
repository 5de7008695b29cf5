//! Which frame or still each row is about.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use regex::Regex;

use super::class_names::composed;
use super::roles::{Role, Roles};
use super::table::{NO_INTEGER, Table, Texts};
use crate::frames::video_frame_key;
use crate::scored::{ABSENT, Coded, Dictionary};

/// How a path gives a video and a frame number.
pub enum PathRule {
    /// `<video>_<digits>.jpg`
    Stem,
    Pattern(Regex),
    Stills,
}

impl PathRule {
    pub fn new(name_pattern: Option<&str>, stills: bool) -> Result<Self> {
        let Some(pattern) = name_pattern else { return Ok(if stills { Self::Stills } else { Self::Stem }) };
        ensure!(!stills, "a name pattern finds videos, so it cannot go with `stills`");
        let regex = Regex::new(pattern).context("the name pattern is not a regular expression")?;
        ensure!(
            ["video", "frame"].iter().all(|group| regex.capture_names().any(|name| name == Some(group))),
            r"the name pattern needs the groups `video` and `frame`, as in (?<video>[^/]+)/frame_(?<frame>\d+)"
        );
        Ok(Self::Pattern(regex))
    }

    pub fn apply<'a>(&self, path: &'a str) -> Option<(&'a str, i64)> {
        let (video, digits) = match self {
            Self::Stem => stem(path).rsplit_once('_')?,
            Self::Pattern(regex) => {
                let groups = regex.captures(path)?;
                (groups.name("video")?.as_str(), groups.name("frame")?.as_str())
            }
            Self::Stills => return None,
        };
        let is_frame = !video.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        Some((video, digits.parse().ok().filter(|_| is_frame)?))
    }
}

/// A file's name without its folders and extension.
pub fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((stem, extension)) if extension.bytes().all(|byte| byte.is_ascii_alphanumeric()) => stem,
        _ => name,
    }
}

#[derive(Default)]
pub struct Keys {
    /// Absent for a still.
    pub video: Coded<String>,
    pub frame: Vec<i64>,
    /// The last frame of each row's interval. Empty when every row is one frame.
    pub last_frame: Vec<i64>,
    pub path: Texts,
    /// Whether videos were named by a column, and not by paths alone.
    pub has_video_column: bool,
}

/// How to sort rows and fold those with the same key into one.
pub struct Order {
    pub kept: Vec<u32>,
    /// A row that repeats another, and where in `kept` that one is.
    pub repeats: Vec<(u32, u32)>,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.frame.len()
    }

    pub fn read(table: &Table, roles: &Roles, rule: &PathRule) -> Result<Self> {
        let rows = table.len();
        let mut path = roles.get(Role::Path).map(|column| table.columns[column].texts()).unwrap_or_default();
        if !path.is_ascii() || path.iter().any(|path| path.starts_with("./") || path.starts_with(".\\")) {
            path = path
                .iter()
                .map(|path| composed(path.trim_start_matches("./").trim_start_matches(".\\")))
                .collect();
        }
        path.use_forward_slashes();
        let video_column = roles.get(Role::Video);
        let (first, last) = (roles.get(Role::StartFrame), roles.get(Role::EndFrame));
        let frame_column = roles.get(Role::Frame).or(first);
        let mut keys = Self {
            video: video_column.map_or_else(|| Coded::absent(rows), |column| table.columns[column].coded()),
            frame: frame_column
                .map_or_else(|| Ok(vec![NO_INTEGER; rows]), |column| frame_numbers(table, column))?,
            last_frame: Vec::new(),
            path,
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
        Ok(keys)
    }

    fn check_pairs(&self, table: &Table, video: usize, frame: usize) -> Result<()> {
        let mut pairs = self.video.codes.iter().zip(&self.frame);
        match pairs.position(|(video, frame)| (*video == ABSENT) != (*frame == NO_INTEGER)) {
            Some(row) if self.frame[row] == NO_INTEGER => Err(table.error(
                row,
                frame,
                "gives no frame number, though the row names a video; fill it in",
            )),
            Some(row) => {
                Err(table.error(row, video, "names no video, though the row has a frame number; fill it in"))
            }
            None => Ok(()),
        }
    }

    fn read_intervals(&mut self, table: &Table, column: usize) -> Result<()> {
        self.last_frame = frame_numbers(table, column)?;
        match self.frame.iter().zip(&self.last_frame).position(|(first, last)| last < first) {
            Some(row) => Err(table.error(
                row,
                column,
                "is no end for the interval; give a frame at or after its start",
            )),
            None => Ok(()),
        }
    }

    /// Takes from the path what the columns do not say. A row that still lacks a part is a still.
    pub fn complete_from_paths(&mut self, rule: &PathRule) {
        let mut videos = Dictionary::<String>::default();
        self.video.values.iter().for_each(|video| _ = videos.code(video.as_str()));
        if matches!(rule, PathRule::Stills) {
            let name = |row| match (self.path.get(row), self.video.get(row)) {
                ("", Some(video)) if self.frame[row] != NO_INTEGER => video_frame_key(video, self.frame[row]),
                (path, _) => path.to_owned(),
            };
            self.path = (0..self.len()).map(name).collect();
            self.frame.fill(NO_INTEGER);
        }
        for (row, (video, frame)) in self.video.codes.iter_mut().zip(&mut self.frame).enumerate() {
            if *video != ABSENT && *frame != NO_INTEGER {
                continue;
            }
            match rule.apply(self.path.get(row)) {
                Some((name, _)) if *video == ABSENT && *frame != NO_INTEGER => *video = videos.code(name),
                Some((name, number)) if *video == ABSENT => (*video, *frame) = (videos.code(name), number),
                Some((_, number)) => *frame = number,
                None => (*video, *frame) = (ABSENT, 0),
            }
        }
        self.video.values = videos.values;
    }

    pub fn concat(mut parts: Vec<Self>) -> Self {
        let video = Coded::concat(parts.iter_mut().map(|part| std::mem::take(&mut part.video)).collect());
        let has_intervals = parts.iter().any(|part| !part.last_frame.is_empty());
        let mut whole = Self { video: video.sorted(), ..Self::default() };
        for part in parts {
            if part.path.len() > 0 {
                whole.path.pad(whole.frame.len());
                whole.path.append(&part.path);
            }
            if has_intervals {
                whole.last_frame.extend(if part.last_frame.is_empty() {
                    &part.frame
                } else {
                    &part.last_frame
                });
            }
            if whole.frame.is_empty() {
                whole.frame = part.frame;
            } else {
                whole.frame.extend(part.frame);
            }
            whole.has_video_column |= part.has_video_column;
        }
        whole
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let has_paths = self.path.len() > 0;
        Self {
            video: self.video.take(rows),
            frame: take(&self.frame, rows),
            last_frame: if self.last_frame.is_empty() { Vec::new() } else { take(&self.last_frame, rows) },
            path: rows.iter().filter(|_| has_paths).map(|row| self.path.get(*row as usize)).collect(),
            has_video_column: self.has_video_column,
        }
    }

    pub fn is_still(&self, row: usize) -> bool {
        self.video.codes[row] == ABSENT
    }

    pub fn is_keyless(&self, row: usize) -> bool {
        self.is_still(row) && self.path.get(row).is_empty()
    }

    pub fn last(&self, row: usize) -> i64 {
        self.last_frame.get(row).copied().unwrap_or(self.frame[row])
    }

    /// The `frame_key`. A row with neither a frame nor a path goes by its position.
    pub fn key(&self, row: usize) -> String {
        match (self.video.get(row), self.path.get(row)) {
            (Some(video), _) => video_frame_key(video, self.frame[row]),
            (None, "") => format!("row {}", row + 1),
            (None, path) => path.to_owned(),
        }
    }

    pub fn describe(&self, row: usize) -> String {
        match (self.video.get(row), self.path.get(row)) {
            (Some(video), _) => format!("frame {} of video `{video}`", self.frame[row]),
            (None, "") => "a row with no path and no video and frame".to_owned(),
            (None, path) => format!("`{path}`"),
        }
    }

    /// By video and frame, then stills by path, then the rows without a key. `None` when that is so already.
    pub fn order(&self) -> Option<Order> {
        let frame = |row: u32| (self.video.codes[row as usize], self.frame[row as usize]);
        let compare = |a: u32, b: u32| match (frame(a), frame(b)) {
            ((ABSENT, _), (ABSENT, _)) => match (self.path.get(a as usize), self.path.get(b as usize)) {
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
            return Some(Order { kept, repeats: Vec::new() });
        }
        // Sorting the keys themselves, and not rows that point to them, spares the cache.
        let mut sorted: Vec<(u32, i64, u32)> =
            (0..rows).map(|row| (frame(row).0, frame(row).1, row)).collect();
        sorted.par_sort_unstable();
        let stills = sorted.partition_point(|(video, ..)| *video != ABSENT);
        sorted[stills..].par_sort_by(|a, b| compare(a.2, b.2));

        let mut order = Order { kept: Vec::with_capacity(sorted.len()), repeats: Vec::new() };
        let mut previous = None;
        for (video, frame, row) in sorted {
            match order.kept.last() {
                Some(kept) if previous == Some((video, frame)) && compare(*kept, row).is_eq() => {
                    order.repeats.push((row, order.kept.len() as u32 - 1));
                }
                _ => order.kept.push(row),
            }
            previous = Some((video, frame));
        }
        Some(order)
    }

    /// Most files hold one video after another, each in order, so that only the videos need sorting.
    fn order_of_whole_videos(&self) -> Option<Vec<u32>> {
        let (mut rows_of_video, mut start) = (vec![0..0; self.video.values.len()], 0);
        for codes in self.video.codes.chunk_by(|a, b| a == b) {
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
        self.repeats.iter().map(|(row, at)| (self.kept[*at as usize] as usize, *row as usize))
    }
}

pub fn take<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|row| values[*row as usize]).collect()
}

/// [`NO_INTEGER`] for an empty cell.
fn frame_numbers(table: &Table, column: usize) -> Result<Vec<i64>> {
    let cells = &table.columns[column];
    let numbers = cells.integers();
    let is_bad = |row: &usize| numbers[*row] < 0 && !super::class_names::is_missing(&cells.text(*row));
    match (0..numbers.len()).find(is_bad) {
        Some(row) => Err(table.error(
            row,
            column,
            "is not a frame number; write a whole number from 0, with no separators",
        )),
        None => Ok(numbers),
    }
}
