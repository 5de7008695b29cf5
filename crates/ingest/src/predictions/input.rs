//! The files of an evaluation, and the flags that say how to read them.

use std::str::FromStr;

use anyhow::{Context, Result};
use endolake_frames::{Checks, Readers};
use endolake_io::Location;
use serde::{Deserialize, Serialize};

use crate::formats::OnBadRow;
use crate::meaning::scores::ScoreKind;
use crate::settings::Unlabelled;
use crate::settings::lists::{self, parse_pair};

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct PredictionInput {
    /// CSV, xlsx, Parquet, JSON or NumPy, or a folder of them or of YOLO's files, by path, s3:// or https://; `-` is standard input. Several are read as one
    #[arg(required = true, value_name = "PREDICTIONS")]
    #[serde(rename(deserialize = "predictions"), deserialize_with = "lists::one_or_many")]
    pub files: Vec<Location>,
    /// A table of labels, a table with one row a video, or a dataset in the lake. May be repeated
    #[arg(long, value_name = "FILE|DATASET", help_heading = "Input")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub labels: Vec<Location>,
    /// What the scores are [default: probability; logit for a column of that name]
    #[arg(long, value_enum, help_heading = "Input")]
    pub scores: Option<ScoreKind>,
    /// The names of the classes 0, 1, 2 and so on. Each command has its own flag for them.
    #[arg(skip)]
    pub classes: Vec<String>,
    /// The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader,
    /// lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair, help_heading = "Input")]
    #[serde(deserialize_with = "lists::pairs::deserialize")]
    pub column: Vec<(String, String)>,
    /// A column that only groups frames, whatever it looks like. May be repeated
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub attribute: Vec<String>,
    /// The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub encoding: Option<String>,
    /// How many of a frame's readers must mark a lesion
    #[arg(long, value_enum, help_heading = "Input")]
    pub readers: Option<Readers>,
    /// The sheet with the predictions [default: the first that has the columns]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub sheet: Option<String>,
    /// The sheet with the labels
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub labels_sheet: Option<String>,
    /// Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]
    #[arg(long, value_name = "REGEX", help_heading = "Input")]
    pub name_pattern: Option<String>,
    /// Take every row as an image with no place in a video
    #[arg(long, help_heading = "Input")]
    pub stills: bool,
    /// Another spelling of a class
    #[arg(long, value_name = "SPELLING=CLASS", value_parser = parse_pair, help_heading = "Input")]
    #[serde(deserialize_with = "lists::pairs::deserialize")]
    pub synonym: Vec<(String, String)>,
    /// What a frame without a label is
    #[arg(long, value_enum, default_value_t, help_heading = "Input")]
    pub unlabelled: Unlabelled,
    /// The columns of predictions with no header, in order
    #[arg(long, value_delimiter = ',', value_name = "A,B,...", help_heading = "Input")]
    pub header: Vec<String>,
    /// The same for the labels
    #[arg(long, value_delimiter = ',', value_name = "A,B,...", help_heading = "Input")]
    pub labels_header: Vec<String>,
    /// Finds the video in the path of a table that has no video column [default: the file's name]
    #[arg(long, value_name = "REGEX", help_heading = "Input")]
    pub video_pattern: Option<String>,
    /// The videos' frames in a second, for labels that are times or come from Label Studio
    #[arg(long, value_name = "RATE", help_heading = "Input")]
    pub fps: Option<f64>,
    /// The frames' width and height in pixels, where some boxes are in pixels and others in shares, and no file or picture gives it
    #[arg(long, value_name = "WxH", help_heading = "Input")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame_size: Option<FrameSize>,
    /// Add this to the labels' frame numbers: -1 for labels that count from 1
    #[arg(long, value_name = "FRAMES", allow_negative_numbers = true, help_heading = "Input")]
    pub label_offset: Option<i32>,
    /// What stands between several labels in one cell
    #[arg(long, value_name = "TEXT", help_heading = "Input")]
    pub label_separator: Option<String>,
    /// A label that means "leave this frame out". May be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true, help_heading = "Input")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub ignore: Vec<String>,
    /// What to do about a row that cannot be read
    #[arg(long, value_enum, default_value_t, help_heading = "Input")]
    pub on_bad_row: OnBadRow,
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dataset: Option<LabellingDataset>,
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Repeat>,
    /// A labelled video of which a detector has no row was run, and gave no box. The setting `unscored` says so.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_unscored_as_silent: bool,
}

/// Written as `576x576`, or as `576` for a square.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "serde_json::Value")]
pub struct FrameSize(pub [u32; 2]);

impl FromStr for FrameSize {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let side = |side: &str| side.trim().parse().ok().filter(|pixels| *pixels > 1);
        let (width, height) = text.split_once(['x', 'X', '×', ',']).unwrap_or((text, text));
        let size = side(width).zip(side(height)).map(|size| Self(size.into()));
        size.with_context(|| {
            format!("`frame_size` is a width and a height in pixels, such as 576x576, not `{text}`")
        })
    }
}

impl TryFrom<serde_json::Value> for FrameSize {
    type Error = anyhow::Error;

    fn try_from(value: serde_json::Value) -> Result<Self> {
        value.to_string().trim_matches(['"', '[', ']']).parse()
    }
}

impl From<FrameSize> for String {
    fn from(FrameSize([width, height]): FrameSize) -> Self {
        format!("{width}x{height}")
    }
}

/// Only the predictions that have this value in this column are read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repeat {
    pub column: String,
    pub value: String,
}

/// A dataset in the lake whose labels have been written into a folder, which takes its place among `labels`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabellingDataset {
    /// `NAME` or `NAME@ID`.
    pub reference: String,
    /// Its place among `labels`.
    pub location: usize,
    /// Its lake and its id, if it has pictures.
    pub pictures: Option<[String; 2]>,
    pub checks: Checks,
    pub allow_leakage: bool,
}

impl PredictionInput {
    /// Its keys in a pipeline file.
    pub const KEYS: [&str; 23] = [
        "predictions",
        "labels",
        "scores",
        "classes",
        "column",
        "attribute",
        "encoding",
        "readers",
        "sheet",
        "labels_sheet",
        "name_pattern",
        "stills",
        "synonym",
        "unlabelled",
        "header",
        "labels_header",
        "video_pattern",
        "fps",
        "frame_size",
        "label_offset",
        "label_separator",
        "ignore",
        "on_bad_row",
    ];

    /// With a dataset's name in place of its temporary folder, as a manifest records it.
    pub fn as_given(&self) -> Self {
        let mut given = self.clone();
        if let Some(dataset) = given.dataset.take() {
            given.labels[dataset.location] = Location::parse(&dataset.reference);
        }
        given
    }

    pub(super) fn checks_of_dataset(&self) -> Checks {
        self.dataset.as_ref().map(|dataset| dataset.checks.clone()).unwrap_or_default()
    }

    pub fn resolve_paths(&mut self, base: &Location) {
        self.files.iter_mut().chain(&mut self.labels).for_each(|location| location.resolve(base));
    }
}

/// For `#[serde(with)]`: an input on its way to another machine. It is otherwise written for a manifest and read from a pipeline.
pub mod in_full {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::{Map, Value};

    use super::PredictionInput;

    pub fn serialize<S: Serializer>(input: &PredictionInput, out: S) -> Result<S::Ok, S::Error> {
        (input, &input.files, &input.column, &input.synonym).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PredictionInput, D::Error> {
        let (mut others, files, column, synonym): (Map<String, Value>, _, _, _) =
            Deserialize::deserialize(input)?;
        others.retain(|key, _| !["files", "column", "synonym"].contains(&key.as_str()));
        Ok(PredictionInput {
            files,
            column,
            synonym,
            ..PredictionInput::deserialize(others).map_err(D::Error::custom)?
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_is_a_key() {
        let fields = serde_json::to_value(PredictionInput {
            frame_size: Some(FrameSize([2, 2])),
            ..Default::default()
        })
        .unwrap();
        assert_eq!(Vec::from_iter(fields.as_object().unwrap().keys())[1..], PredictionInput::KEYS[1..]);
    }
}
