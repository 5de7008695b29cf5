//! A dataset's settings: the keys of `[datasets.NAME]` in a pipeline file, and the flags of `endolake ingest`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::is_normal;
use endolake_frames::{ABSENT, ClassRoles, Dictionary, Readers, usual_split};
use endolake_io::Location;
use endolake_io::file_types::{
    ARCHIVES, IMAGES, OTHER_IMAGES, OTHER_TABLES, PARQUET, TEXT_TABLES, VIDEOS, has_extension,
};
use serde::{Deserialize, Serialize};

use crate::formats::{OnBadRow, has_yolo_labels, is_of_roboflow, stem};
use crate::meaning::class_names::ClassNames;
use crate::meaning::keys::PathRule;
use crate::meaning::roles::ColumnNames;

pub mod lists;
mod split;

use self::lists::parse_pair;
pub use self::split::{Folds, MOST_FOLDS, SplitBy, SplitSettings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct DatasetSettings {
    /// Tables of frames, labels, patients and splits.
    #[arg(skip)]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub metadata: Vec<Location>,
    /// Folders, archives or single files.
    #[arg(skip)]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub images: Vec<Location>,
    #[arg(skip)]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub videos: Vec<Location>,
    /// A table whose labels replace the others, such as a corrected review queue. May be repeated
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub corrections: Vec<Location>,
    /// A class that is not a lesion. May be repeated [default: names that start with "normal"]
    #[arg(long, value_name = "CLASS")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub normal: Vec<String>,
    /// A class of these labels that is a lesion; the others are then context, such as organs. May be repeated
    #[arg(long, value_name = "CLASS")]
    #[serde(deserialize_with = "lists::one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub lesion: Vec<String>,
    /// Keep only the frames whose labels are all among these
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub classes: Vec<String>,
    /// What a frame without a label is
    #[arg(long, value_enum, default_value_t)]
    pub unlabelled: Unlabelled,
    /// What to do about a missing, truncated or undecodable image or video. A skipped one stops a pass
    #[arg(long, value_enum, default_value_t)]
    pub on_bad_frame: OnBadFrame,
    /// The column for a role: video, frame, path, label, class, patient, split, reader, lesion_id, track,
    /// start_frame, end_frame, start_time or end_time
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair, help_heading = "Tables and names")]
    #[serde(with = "lists::pairs")]
    pub column: Vec<(String, String)>,
    /// A column that only groups frames, whatever it looks like. May be repeated
    #[arg(long, value_name = "NAME", help_heading = "Tables and names")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub attribute: Vec<String>,
    /// The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]
    #[arg(long, value_name = "NAME", help_heading = "Tables and names")]
    pub encoding: Option<String>,
    /// How many of a frame's readers must mark a lesion
    #[arg(long, value_enum, help_heading = "Tables and names")]
    pub readers: Option<Readers>,
    /// The sheet of a workbook [default: the first that has the columns]
    #[arg(long, value_name = "NAME", help_heading = "Tables and names")]
    pub sheet: Option<String>,
    /// Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]
    #[arg(long, value_name = "REGEX", help_heading = "Tables and names")]
    pub name_pattern: Option<String>,
    /// Take every image as one with no place in a video
    #[arg(long, help_heading = "Tables and names")]
    pub stills: bool,
    /// Another spelling of a class
    #[arg(long, value_name = "SPELLING=CLASS", value_parser = parse_pair, help_heading = "Tables and names")]
    #[serde(with = "lists::pairs")]
    pub synonym: Vec<(String, String)>,
    /// The columns of a table with no header, in order
    #[arg(long, value_delimiter = ',', value_name = "A,B,...", help_heading = "Tables and names")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub header: Vec<String>,
    /// Finds the video in the path of a table that has no video column [default: the file's name]
    #[arg(long, value_name = "REGEX", help_heading = "Tables and names")]
    pub video_pattern: Option<String>,
    /// The videos' frames in a second, for labels that are times or come from Label Studio
    #[arg(long, value_name = "RATE", help_heading = "Tables and names")]
    pub fps: Option<f64>,
    /// What stands between several labels in one cell
    #[arg(long, value_name = "TEXT", help_heading = "Tables and names")]
    pub label_separator: Option<String>,
    /// A label that means "leave this frame out". May be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true, help_heading = "Tables and names")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub ignore: Vec<String>,
    /// What to do about a row that cannot be read
    #[arg(long, value_enum, default_value_t, help_heading = "Tables and names")]
    pub on_bad_row: OnBadRow,
    /// Take every Nth frame of a video file [default: 1]
    #[arg(long, value_name = "N", help_heading = "Video")]
    pub every: Option<u32>,
    /// The number of a video file's first frame [default: 0]
    #[arg(long, value_name = "N", help_heading = "Video")]
    pub first_frame: Option<u32>,
    /// How a video file with dropped frames is numbered [default: decoded, and the check `clock` stays open]
    #[arg(long, value_enum, value_name = "HOW", help_heading = "Video")]
    pub count_frames: Option<CountFrames>,
    /// Frames that the capsule took each second, which a video file's own rate does not tell
    #[arg(long, value_name = "RATE", help_heading = "Video")]
    pub capture_rate: Option<f64>,
    /// Go on when videos or patients are in more than one split, and close the check `leakage`. Every result says so
    #[arg(long)]
    pub allow_leakage: bool,
    /// Read every file again, though its size and time are unchanged
    #[arg(long)]
    #[serde(skip)]
    pub recheck: bool,
    /// Set by `ingest_pictures`, whose metadata is a temporary list of the scored frames.
    #[arg(skip)]
    #[serde(skip)]
    pub is_for_predictions: bool,
    #[command(flatten)]
    pub split: SplitSettings,
}

/// The flags of `endolake audit` that say how to read files.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading files")]
pub struct ReadingSettings {
    /// The column for a role: video, frame, path, label, class, patient or split
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair)]
    pub column: Vec<(String, String)>,
    /// A column that only groups frames, whatever it looks like. May be repeated
    #[arg(long, value_name = "NAME")]
    pub attribute: Vec<String>,
    /// The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// The sheet of a workbook [default: the first that has the columns]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]
    #[arg(long, value_name = "REGEX")]
    pub name_pattern: Option<String>,
    /// Take every image as one with no place in a video
    #[arg(long)]
    pub stills: bool,
    /// Another spelling of a class
    #[arg(long, value_name = "SPELLING=CLASS", value_parser = parse_pair)]
    pub synonym: Vec<(String, String)>,
    /// A class that is not a lesion. May be repeated [default: names that start with "normal"]
    #[arg(long, value_name = "CLASS")]
    pub normal: Vec<String>,
}

impl From<ReadingSettings> for DatasetSettings {
    fn from(
        ReadingSettings { column, attribute, encoding, sheet, name_pattern, stills, synonym, normal }: ReadingSettings,
    ) -> Self {
        Self { column, attribute, encoding, sheet, name_pattern, stills, synonym, normal, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum CountFrames {
    /// Each frame that the file holds gets the next number
    Decoded,
    /// By the video's clock: a frame is repeated where later ones were dropped
    Timed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnBadFrame {
    #[default]
    Fail,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Unlabelled {
    #[default]
    Unknown,
    Normal,
}

impl Unlabelled {
    /// Under `Normal`, gives the frames without a label the commonest normal class.
    pub fn apply(self, labels: &mut Dictionary<Vec<String>>, names: &ClassNames) {
        if self == Self::Unknown || !labels.codes().contains(&ABSENT) {
            return;
        }
        let mut column = labels.to_builder();
        let code = column.code(&vec![commonest_normal(labels, names)]);
        column.codes.iter_mut().filter(|old| **old == ABSENT).for_each(|old| *old = code);
        *labels = column.finish();
    }
}

pub fn commonest_normal(labels: &Dictionary<Vec<String>>, names: &ClassNames) -> String {
    let roles = names.roles;
    let sets = labels.values().into_iter().zip(labels.counts());
    let plain_normal = sets.filter(|(set, _)| matches!(&set[..], [class] if is_normal(class, roles.normal)));
    let own = || plain_normal.max_by_key(|(_, count)| *count).map(|(set, _)| set.concat());
    names.commonest_normal_in_whole().or_else(own).unwrap_or_else(|| roles.plain_normal())
}

pub fn check_reading(fps: Option<f64>, label_separator: Option<&str>) -> Result<()> {
    ensure!(
        fps.is_none_or(|fps| fps.is_finite() && fps > 0.0),
        "`fps` must be above 0: it is frames a second"
    );
    ensure!(label_separator != Some(""), "`label_separator` cannot be empty");
    Ok(())
}

/// Reads `SPLIT=PATH` or a plain `PATH`.
pub fn split_argument(argument: &str) -> (Option<&str>, Location) {
    match argument.split_once('=') {
        Some((split, path))
            if !split.is_empty() && !split.contains(['/', '\\']) && !Path::new(argument).exists() =>
        {
            (Some(split), Location::parse(path))
        }
        _ => (None, Location::parse(argument)),
    }
}

impl DatasetSettings {
    pub fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }

    pub(crate) fn class_names(&self) -> ClassNames<'_> {
        ClassNames::new(&self.synonym, self.roles(), &self.ignore)
    }

    pub fn resolve_paths(&mut self, base: &Location) {
        self.locations_mut().for_each(|location| location.resolve(base));
    }

    pub(super) fn locations_mut(&mut self) -> impl Iterator<Item = &mut Location> {
        let split_files = self.split.files.iter_mut().map(|(_, file)| file);
        let lists = [&mut self.metadata, &mut self.images, &mut self.videos, &mut self.corrections];
        lists.into_iter().flatten().chain(split_files)
    }

    /// Adds a file or folder as what it turns out to be. A table named like `train.csv` or `split_0.csv` is a split.
    pub fn add_path(&mut self, split: Option<&str>, location: Location) -> Result<()> {
        let name = location.file_name();
        let is = |extensions| has_extension(&name, extensions);
        let holds = |entries: &[endolake_io::Entry], extensions: &[&str]| {
            entries.iter().any(|entry| has_extension(&entry.path, extensions))
        };
        let entries = location.list()?;
        let of_roboflow =
            entries.iter().flatten().filter(|entry| is_of_roboflow(&entry.location.file_name()));
        let of_roboflow: Vec<Location> = of_roboflow.map(|entry| entry.location.clone()).collect();
        of_roboflow.iter().try_for_each(|table| self.add_path(split, table.clone()))?;
        self.metadata.extend(entries.as_deref().is_some_and(has_yolo_labels).then(|| location.clone()));
        let (has_images, has_videos) = match entries {
            Some(entries) if !of_roboflow.is_empty() && !holds(&entries, IMAGES) => return Ok(()),
            Some(entries) if holds(&entries, ARCHIVES) => (true, true),
            Some(entries) if holds(&entries, PARQUET) => (holds(&entries, IMAGES), holds(&entries, VIDEOS)),
            Some(entries) if !holds(&entries, &[IMAGES, OTHER_IMAGES, VIDEOS].concat()) => {
                let has_tables = holds(&entries, &[TEXT_TABLES, OTHER_TABLES].concat());
                (!has_tables, !has_tables)
            }
            Some(_) => (true, true),
            None => (is(IMAGES) || is(ARCHIVES), is(VIDEOS) || is(ARCHIVES)),
        };
        if has_images || has_videos {
            if let Some(split) = split {
                bail!(
                    "`{split}=` goes before a table. To split files, put them in folders named train, validation and test"
                );
            }
            self.images.extend(has_images.then(|| location.clone()));
            self.videos.extend(has_videos.then_some(location));
            return Ok(());
        }
        let stem = stem(name.trim_end_matches(".gz"));
        let word = stem.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_fold = word != stem
            && ["split", "fold"].contains(&word.trim_end_matches(['_', '-']).to_lowercase().as_str());
        let place = location.to_string();
        let of_folder =
            place.rsplit(['/', '\\']).nth(1).and_then(usual_split).filter(|_| is_of_roboflow(&name));
        match split.or(of_folder).or((is_fold || usual_split(stem).is_some()).then_some(stem)) {
            Some(split) => self.split.files.push((split.to_owned(), location)),
            None => self.metadata.push(location),
        }
        Ok(())
    }

    /// Finds what is wrong without reading any file.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.clone().locations_mut().count() > self.corrections.len(),
            "a dataset needs `metadata`, `images` or `videos`"
        );
        PathRule::new(self.name_pattern.as_deref(), self.stills)?;
        ColumnNames::new(&self.column, &self.attribute)?;
        self.roles().check()?;
        check_reading(self.fps, self.label_separator.as_deref())?;
        ensure!(self.every != Some(0), "`every` must be 1 or more");
        ensure!(
            !self.videos.is_empty() || (self.every.is_none() && self.first_frame.is_none()),
            "`every` and `first_frame` are for video files, and the dataset has no `videos`"
        );
        let is_positive = |rate: f64| rate.is_finite() && rate > 0.0;
        ensure!(
            self.capture_rate.is_none_or(is_positive),
            "`capture_rate` must be above 0: it is frames a second"
        );
        self.split.check()
    }
}
