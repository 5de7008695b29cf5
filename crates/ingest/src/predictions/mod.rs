//! Any model's predictions, with their labels, from files.

mod by_position;
mod class_columns;
mod doubts;
mod float32;
mod hard_labels;
mod lesion_score;
mod reader;
mod scores;
mod tables;
mod top_class;
mod unscored;
mod vectors;

use anyhow::Result;
use endolake_frames::{Checks, ClassRoles, MissingLabels, Scored};
use endolake_io::Location;
use serde::{Deserialize, Serialize};

pub use self::float32::as_float32_prints;
use self::reader::Reader;
use super::class_names::ClassNames;
use super::keys::PathRule;
use super::roles::{ColumnNames, Purpose};
use super::settings::{OnBadRow, Unlabelled, borrowed, check_reading, lists, parse_pair};
use super::sources::{self, SourceSettings};
use super::table::Wanted;
use super::times::Clock;

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct PredictionInput {
    /// CSV, xlsx, Parquet, JSON or NumPy, or a folder of them, by path, s3:// or https://; `-` is standard input. Several are read as one
    #[arg(required = true, value_name = "PREDICTIONS")]
    #[serde(rename(deserialize = "predictions"), deserialize_with = "lists::one_or_many")]
    pub files: Vec<Location>,
    /// A table of labels, when the predictions have none. May be repeated
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    #[serde(deserialize_with = "lists::one_or_many")]
    pub labels: Vec<Location>,
    /// What the scores are [default: probability; logit for a column of that name]
    #[arg(long, value_enum, help_heading = "Input")]
    pub scores: Option<ScoreKind>,
    /// The names of the classes 0, 1, 2 and so on. Each command has its own flag for them.
    #[arg(skip)]
    pub classes: Vec<String>,
    /// The column for a role: video, frame, path, label, score, class, patient, split, prediction,
    /// lesion_id, unknown, ood_score, start_frame, end_frame, start_time or end_time
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair, help_heading = "Input")]
    #[serde(deserialize_with = "lists::pairs::deserialize")]
    pub column: Vec<(String, String)>,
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
    /// Frames in a second, for intervals that are given as times
    #[arg(long, value_name = "RATE", help_heading = "Input")]
    pub fps: Option<f64>,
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ScoreKind {
    /// Of a lesion, or of each class
    #[default]
    Probability,
    Logit,
    /// The probability of the class that the model chose
    Confidence,
    /// The probability of being normal
    Normal,
    NormalLogit,
}

impl PredictionInput {
    /// Its keys in a pipeline file.
    pub const KEYS: [&str; 19] = [
        "predictions",
        "labels",
        "scores",
        "classes",
        "column",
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
        "label_offset",
        "label_separator",
        "ignore",
        "on_bad_row",
    ];

    pub fn resolve_paths(&mut self, base: &Location) {
        self.files.iter_mut().chain(&mut self.labels).for_each(|location| location.resolve(base));
    }
}

/// The scored frames, and the labels that found none. [`Scored::account_for`] puts the two together.
pub fn read_predictions(
    input: &PredictionInput,
    roles: ClassRoles,
    is_multi_label: bool,
) -> Result<(Scored, MissingLabels)> {
    check_reading(input.fps, input.label_separator.as_deref())?;
    let columns = ColumnNames::new(borrowed(&input.column))?;
    let reader = Reader {
        input,
        roles,
        is_multi_label,
        rule: PathRule::new(input.name_pattern.as_deref(), input.stills)?,
        names: ClassNames::new(borrowed(&input.synonym), roles),
        checks: Checks::default(),
    };
    let read = |files: &[Location], purpose, sheet: &Option<String>, header: &[String]| {
        let settings = SourceSettings {
            wanted: Wanted {
                purpose,
                names: &columns,
                sheet: sheet.as_deref(),
                header,
                on_bad_row: input.on_bad_row,
            },
            video_pattern: input.video_pattern.as_deref(),
            label_separator: input.label_separator.as_deref(),
            clock: Clock { fps: input.fps, first_frame: 0 },
            stills: input.stills,
        };
        sources::read(files, settings)
    };
    let predictions = read(&input.files, Purpose::Predictions, &input.sheet, &input.header)?;
    columns.turn_to_labels();
    let labels = read(&input.labels, Purpose::Labels, &input.labels_sheet, &input.labels_header)?;
    columns.check_all_found()?;
    reader.read(predictions, labels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_is_a_key() {
        let fields = serde_json::to_value(PredictionInput::default()).unwrap();
        assert_eq!(Vec::from_iter(fields.as_object().unwrap().keys())[1..], PredictionInput::KEYS[1..]);
    }
}
