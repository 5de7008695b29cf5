//! A dataset's settings: the keys of `[datasets.NAME]` in a pipeline file, and the flags of `endolake ingest`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::is_normal;
use endolake_frames::{ABSENT, ClassRoles, Dictionary};
use endolake_io::Location;
use endolake_io::file_types::{ARCHIVES, IMAGES, VIDEOS, has_extension};
use serde::{Deserialize, Serialize};

use super::keys::{PathRule, stem};
use super::roles::ColumnNames;
use crate::frame_table::usual_split;

mod lists;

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
    /// A class that is a lesion; the others are then context, such as organs. May be repeated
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
    /// What to do about a missing, truncated or undecodable image or video
    #[arg(long, value_enum, default_value_t)]
    pub on_bad_frame: OnBadFrame,
    /// The column for a role: video, frame, path, label, class, patient, split, lesion_id, start_frame or end_frame
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair, help_heading = "Tables and names")]
    #[serde(with = "lists::pairs")]
    pub column: Vec<(String, String)>,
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
    /// Take every Nth frame of a video file [default: 1]
    #[arg(long, value_name = "N", help_heading = "Video")]
    pub every: Option<u32>,
    /// The number of a video file's first frame [default: 0]
    #[arg(long, value_name = "N", help_heading = "Video")]
    pub first_frame: Option<u32>,
    /// Frames that the capsule took each second, which a video file's own rate does not tell
    #[arg(long, value_name = "RATE", help_heading = "Video")]
    pub capture_rate: Option<f64>,
    /// Let training go on when videos or patients are in more than one split. Every result then says so
    #[arg(long)]
    pub allow_leakage: bool,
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
        ReadingSettings { column, sheet, name_pattern, stills, synonym, normal }: ReadingSettings,
    ) -> Self {
        Self { column, sheet, name_pattern, stills, synonym, normal, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { by = \"video\", test = 0.2 }")]
#[command(next_help_heading = "Split")]
pub struct SplitSettings {
    /// What stays together [default: given, if the data has splits; else video, and a patient's videos]
    #[arg(long = "split-by", value_enum)]
    pub by: Option<SplitBy>,
    /// The share for validation. With given splits, the share of train to hold out [default: 0.1, or 0 if given]
    #[arg(long = "split-validation", value_name = "SHARE")]
    pub validation: Option<f64>,
    /// The share for test, likewise [default: 0.2, or 0 if given]
    #[arg(long = "split-test", value_name = "SHARE")]
    pub test: Option<f64>,
    /// Another seed draws another split
    #[arg(long = "split-seed", default_value_t)]
    pub seed: u64,
    /// A table for each split.
    #[arg(skip)]
    #[serde(with = "lists::pairs")]
    pub files: Vec<(String, Location)>,
    /// Another name for a given split
    #[arg(long = "split-rename", value_name = "OLD=NEW", value_parser = parse_pair)]
    #[serde(with = "lists::pairs")]
    pub rename: Vec<(String, String)>,
    /// Put every frame into this one split
    #[arg(long = "split-all", value_name = "SPLIT")]
    pub all: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SplitBy {
    Video,
    Patient,
    Frame,
    Given,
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
    pub fn apply(self, labels: &mut Dictionary<Vec<String>>, roles: ClassRoles) {
        if self == Self::Unknown || !labels.codes().contains(&ABSENT) {
            return;
        }
        let sets = labels.values().into_iter().zip(labels.counts());
        let plain_normal =
            sets.filter(|(set, _)| matches!(&set[..], [class] if is_normal(class, roles.normal)));
        let set = match plain_normal.max_by_key(|(_, count)| *count) {
            Some((commonest, _)) => commonest,
            None => vec![roles.plain_normal()],
        };
        let mut column = labels.to_builder();
        let code = column.code(&set);
        column.codes.iter_mut().filter(|old| **old == ABSENT).for_each(|old| *old = code);
        *labels = column.finish();
    }
}

pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair =
        text.split_once('=').filter(|(left, right)| !left.trim().is_empty() && !right.trim().is_empty());
    pair.map(|(left, right)| (left.trim().to_owned(), right.trim().to_owned()))
        .ok_or("write two names with `=` between".into())
}

pub fn borrowed(pairs: &[(String, String)]) -> impl Iterator<Item = (&str, &str)> {
    pairs.iter().map(|(left, right)| (left.as_str(), right.as_str()))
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
        let holds = |entries: &[endolake_io::Entry], extensions| {
            entries.iter().any(|entry| has_extension(&entry.path, extensions))
        };
        let (has_images, has_videos) = match location.list()? {
            Some(entries) if holds(&entries, ARCHIVES) => (true, true),
            Some(entries) if holds(&entries, &["parquet", "pq"]) => {
                (holds(&entries, IMAGES), holds(&entries, VIDEOS))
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
        match split.or((is_fold || usual_split(stem).is_some()).then_some(stem)) {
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
        ColumnNames::new(borrowed(&self.column))?;
        self.roles().check()?;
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

impl SplitSettings {
    fn check(&self) -> Result<()> {
        for (name, share) in [("validation", self.validation), ("test", self.test)] {
            let is_share = share.is_none_or(|share| (0.0..=1.0).contains(&share));
            ensure!(is_share, "the split's `{name}` is a share from 0 to 1, such as 0.2");
        }
        let is_drawn = self.by.is_some_and(|by| by != SplitBy::Given);
        ensure!(
            !is_drawn || (self.files.is_empty() && self.rename.is_empty()),
            "split files and `rename` are for given splits; leave out `by`, or set it to \"given\""
        );
        let has_more =
            self.by.is_some() || self.validation.or(self.test).is_some() || !self.rename.is_empty();
        ensure!(
            self.all.is_none() || !has_more,
            "the split's `all` puts every frame into one split, so it stands alone"
        );
        self.shares(!is_drawn).map(drop)
    }

    /// For a fingerprint: what is in the files counts, and not where they are.
    pub(super) fn without_files(&self) -> Self {
        Self { files: Vec::new(), ..self.clone() }
    }

    /// Of train, validation and test.
    pub(super) fn shares(&self, is_given: bool) -> Result<[f64; 3]> {
        let validation = self.validation.unwrap_or(if is_given { 0.0 } else { 0.1 });
        let test = self.test.unwrap_or(if is_given { 0.0 } else { 0.2 });
        let train = 1.0 - validation - test;
        ensure!(
            train > -1e-9,
            "the split's `validation` ({validation}) and `test` ({test}) add up to more than 1"
        );
        Ok([if train < 1e-9 { 0.0 } else { train }, validation, test])
    }
}
