//! A table of videos: one row a video, whose columns describe every frame of that video.

use std::collections::HashMap;

use anyhow::{Result, bail};
use endolake_frames::{CAPTURE_RATE, Dictionary, SPLIT};
use endolake_io::file_types::{VIDEOS, has_extension};
use endolake_io::text::simplified;

use super::class_names::is_missing;
use super::frame_table::{FrameTable, VIDEO_OF_STILL};
use super::keys::{Keys, PathRule};
use super::roles::{Role, Roles};
use crate::formats::{Cells, Table, parse_number};

/// A table with one of these speaks of frames.
const OF_FRAMES: [Role; 7] =
    [Role::Frame, Role::StartFrame, Role::EndFrame, Role::Label, Role::Class, Role::LesionId, Role::Track];

/// The column that names the videos, if the table has no frames, images or classes. It may hold paths of video files.
pub fn video_column(table: &Table, roles: &Roles) -> Option<usize> {
    let holds_videos = |column: usize| {
        let paths = table.columns[column].dictionary().values();
        !paths.is_empty() && paths.iter().all(|path| has_extension(path, VIDEOS))
    };
    let is_of_frames = OF_FRAMES.iter().any(|role| roles.has(*role));
    roles
        .get(Role::Video)
        .or(roles.get(Role::Path))
        .filter(|_| !is_of_frames && roles.get(Role::Path).is_none_or(holds_videos))
}

/// The videos' names are the keys of the rows. `column` is that of [`video_column`].
pub fn read(table: &mut Table, roles: &mut Roles, column: usize) -> Result<FrameTable> {
    roles.claim(roles.get(Role::Path).as_slice(), "video file");
    let video = table.columns[column].dictionary();
    table.check_cells(column, |row| video.get(row).is_none(), "names no video; fill it in")?;
    let is_rate = |column: &usize| simplified(&table.headers[*column]) == simplified(CAPTURE_RATE);
    let rate = (0..table.headers.len()).find(is_rate);
    rate.into_iter().for_each(|column| roles.set(column, Role::Attribute));
    let rates = rate.map(|column| capture_rates(table, column)).transpose()?;

    let keys = Keys { video, frame: vec![0; table.len()], ..Keys::default() };
    let mut rows = FrameTable::read(table, roles, keys, &PathRule::Stills)?;
    // Videos whose patient is `NA` are not of one patient.
    rows.patient = rows.patient.map(|cell| (!is_missing(cell)).then(|| cell.clone()));
    rates.into_iter().for_each(|rates| Fact::Attribute(CAPTURE_RATE).set(&mut rows, rates));
    Ok(rows)
}

/// In one spelling, so that `2,5` and `2.50` are both `2.5`.
fn capture_rates(table: &Table, column: usize) -> Result<Dictionary<String>> {
    let cells = &table.columns[column];
    let spelled = |rate: f64| (rate.is_finite() && rate > 0.0).then(|| rate.to_string());
    let rates: Vec<_> = cells.numbers().into_iter().map(spelled).collect();
    let is_bad = |row: usize| rates[row].is_none() && !is_missing(&cells.text(row));
    table.check_cells(column, is_bad, "is no count of frames a second; give a number above 0")?;
    Ok(rates.iter().map(Option::as_deref).collect())
}

/// Something that a table of videos says of each.
#[derive(Clone, Copy)]
pub enum Fact<'a> {
    Patient,
    Split,
    Attribute(&'a str),
}

impl<'a> Fact<'a> {
    pub fn all_of(table: &'a FrameTable) -> impl Iterator<Item = Self> {
        let attributes = table.attributes.iter().map(|(name, _)| Self::Attribute(name));
        [Self::Patient, Self::Split]
            .into_iter()
            .chain(attributes)
            .filter(|fact| fact.column(table).has_values())
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Patient => "patient",
            Self::Split => SPLIT,
            Self::Attribute(name) => name,
        }
    }

    pub fn column(self, table: &FrameTable) -> Dictionary<String> {
        match self {
            Self::Patient => table.patient.clone(),
            Self::Split => table.splits.map(|splits| Some(splits.join("+"))),
            Self::Attribute(name) => {
                let found = table.attributes.iter().find(|(other, _)| simplified(other) == simplified(name));
                found.map(|(_, column)| column.clone()).unwrap_or_default()
            }
        }
    }

    fn set(self, table: &mut FrameTable, column: Dictionary<String>) {
        match self {
            Self::Patient => table.patient = column,
            Self::Split => {
                table.splits = column.map(|splits| Some(splits.split('+').map(str::to_owned).collect()))
            }
            Self::Attribute(name) => {
                table.attributes.retain(|(other, _)| simplified(other) != simplified(name));
                table.attributes.push((name.to_owned(), column));
            }
        }
    }

    /// An age of `54.0` is one of `54`, but `007` and `7` are two ids.
    fn is_same(self, a: &str, b: &str) -> bool {
        let are_one_number = || {
            (a.contains('.') || b.contains('.'))
                && parse_number(a).is_some_and(|a| Some(a) == parse_number(b))
        };
        a == b || (matches!(self, Self::Attribute(_)) && are_one_number())
    }

    /// By video, the first row of `videos` that has a value. Two rows that disagree are an error.
    pub fn rows_by_video(self, videos: &'a FrameTable) -> Result<HashMap<&'a str, usize>> {
        let (column, mut rows) = (self.column(videos), HashMap::new());
        for row in 0..videos.len() {
            let Some((video, value)) = videos.keys.video.get(row).zip(column.get(row)) else { continue };
            let first = *rows.entry(video).or_insert(row);
            if let Some(other) = column.get(first).filter(|other| !self.is_same(other, value)) {
                bail!(
                    "{} gives video `{video}` the `{}` `{value}`, and {} gives it `{other}`. A table with no frame and \
                     no label column has one row a video; if its rows are frames, name those columns with \
                     --column frame=NAME and --column label=NAME",
                    videos.origin(row),
                    self.name(),
                    videos.origin(first)
                );
            }
        }
        Ok(rows)
    }

    /// Gives each of `frames` its video's value. One that has another value of its own is an error.
    pub fn pass_on(self, videos: &'a FrameTable, frames: &mut FrameTable) -> Result<()> {
        let (rows, values, of_frames) = (self.rows_by_video(videos)?, self.column(videos), of_each(frames));
        let given = of_frames.map(|video| values.get(*rows.get(video.as_str())?).map(str::to_owned));
        let own = self.column(frames);
        if !own.has_values() {
            self.set(frames, given);
            return Ok(());
        }
        let (mut merged, mut checked) = (given.to_builder(), None);
        let own_codes: Vec<u32> = own.values().iter().map(|value| merged.code(value)).collect();
        for (row, (&own_code, &code)) in own.codes().iter().zip(given.codes()).enumerate() {
            let Some(&kept) = own_codes.get(own_code as usize) else { continue };
            // Neighbours mostly have the same two values, which spares comparing their text.
            if checked.replace((own_code, code)) != Some((own_code, code))
                && let (Some(own), Some(given), Some(video)) =
                    (own.get(row), given.get(row), of_frames.get(row))
                && !self.is_same(own, given)
                && !is_missing(own)
            {
                bail!(
                    "{} gives video `{video}` the `{}` `{given}`, but {} has `{own}`; correct one, or remove that column from one of the tables",
                    videos.origin(rows[video]),
                    self.name(),
                    frames.keys.describe(row)
                );
            }
            if merged.value(code).is_none() {
                merged.codes[row] = kept;
            }
        }
        self.set(frames, merged.finish());
        Ok(())
    }
}

/// The video of each frame, or the one that a still was taken from.
pub fn of_each(frames: &FrameTable) -> Dictionary<String> {
    match frames.named(VIDEO_OF_STILL) {
        None => frames.keys.video.clone(),
        Some(of_stills) => {
            (0..frames.len()).map(|row| frames.keys.video.get(row).or(of_stills.get(row))).collect()
        }
    }
}
