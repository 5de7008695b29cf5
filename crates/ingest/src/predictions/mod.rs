//! Any model's predictions, with their labels, from files.

mod hard_labels;
mod lesion_score;
mod reader;
mod scores;
mod unscored;

use anyhow::Result;
use endolake_frames::{ClassRoles, Scored};
use endolake_io::Location;

use self::reader::Reader;
use super::class_names::ClassNames;
use super::keys::PathRule;
use super::roles::{ColumnNames, Purpose};
use super::settings::{Unlabelled, borrowed, parse_pair};
use super::table::{self, Wanted};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct PredictionInput {
    /// CSV, xlsx, Parquet or JSON, by path, s3:// or https://; `-` is standard input. Several are read as one
    #[arg(required = true, value_name = "PREDICTIONS")]
    pub files: Vec<Location>,
    /// A table of labels, when the predictions have none. May be repeated
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub labels: Vec<Location>,
    /// What the scores are. A column named `logit` holds logits in any case
    #[arg(long, value_enum, default_value_t, help_heading = "Input")]
    pub scores: ScoreKind,
    /// The column for a role: video, frame, path, label, score, class, patient, split, prediction,
    /// lesion_id, unknown, ood_score, start_frame or end_frame
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair, help_heading = "Input")]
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
    pub synonym: Vec<(String, String)>,
    /// What a frame without a label is
    #[arg(long, value_enum, default_value_t, help_heading = "Input")]
    pub unlabelled: Unlabelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum ScoreKind {
    #[default]
    Probability,
    Logit,
}

pub fn read_predictions(input: &PredictionInput, roles: ClassRoles, is_multi_label: bool) -> Result<Scored> {
    let columns = ColumnNames::new(borrowed(&input.column))?;
    let reader = Reader {
        input,
        roles,
        is_multi_label,
        rule: PathRule::new(input.name_pattern.as_deref(), input.stills)?,
        names: ClassNames::new(borrowed(&input.synonym), roles),
        warnings: Vec::new(),
    };
    let read = |files: &[Location], purpose, sheet: &Option<String>| {
        let wanted = Wanted { purpose, names: &columns, sheet: sheet.as_deref() };
        let mut tables = Vec::new();
        for table in files
            .iter()
            .map(|file| table::read(file, wanted))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
        {
            tables.push((columns.assign(&table)?, table));
        }
        anyhow::Ok(tables)
    };
    let predictions = read(&input.files, Purpose::Predictions, &input.sheet)?;
    columns.turn_to_labels();
    let labels = read(&input.labels, Purpose::Labels, &input.labels_sheet)?;
    columns.check_all_found()?;
    reader.read(predictions, labels)
}
