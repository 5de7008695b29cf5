//! Any model's predictions, with their labels, from files.

mod by_position;
mod doubts;
mod input;
mod intervals;
mod reader;
mod tables;
mod unscored;

use anyhow::Result;
use endolake_frames::{Checks, ClassRoles, MissingLabels, Reading, Scored};
use endolake_io::{Location, encoding};

pub use self::input::PredictionInput;
use self::tables::Reader;
use crate::formats::{Purpose, Wanted};
use crate::meaning::class_names::ClassNames;
use crate::meaning::keys::PathRule;
use crate::meaning::roles::ColumnNames;
use crate::meaning::source::SourceSettings;
use crate::meaning::times::Clock;
use crate::settings::check_reading;
use crate::sources;

/// The scored frames, and the labels that found none. [`Scored::account_for`] puts the two together.
pub type Predictions = (Scored, MissingLabels);

pub fn read_predictions(
    input: &PredictionInput,
    roles: ClassRoles,
    is_multi_label: bool,
) -> Result<(Predictions, Reading)> {
    let (predictions, reading) = inspect(input, roles, is_multi_label)?;
    let predictions = predictions?;
    predictions.0.checks.refuse()?;
    Ok((predictions, reading))
}

/// Says how the files are read even if they do not go together, and refuses nothing. Without predictions, every score is a half.
pub fn inspect(
    input: &PredictionInput,
    roles: ClassRoles,
    is_multi_label: bool,
) -> Result<(Result<Predictions>, Reading)> {
    check_reading(input.fps, input.label_separator.as_deref())?;
    let columns = ColumnNames::new(&input.column, &input.attribute)?;
    let mut reader = Reader {
        input,
        roles,
        is_multi_label,
        columns: &columns,
        rule: PathRule::new(input.name_pattern.as_deref(), input.stills)?,
        names: ClassNames::new(&input.synonym, roles, &input.ignore),
        checks: Checks::default(),
        agreement: None,
    };
    let encoding = input.encoding.as_deref().map(encoding::named).transpose()?;
    let read = |files: &[Location], purpose, sheet: &Option<String>, header: &[String]| {
        let settings = SourceSettings {
            wanted: Wanted {
                sheet: sheet.as_deref(),
                header,
                encoding,
                on_bad_row: input.on_bad_row,
                ..columns.wanted(purpose)
            },
            names: &columns,
            video_pattern: input.video_pattern.as_deref(),
            label_separator: input.label_separator.as_deref(),
            clock: Clock { fps: input.fps, first_frame: 0 },
            stills: input.stills,
        };
        sources::read(files, settings)
    };
    let mut predictions = read(&input.files, Purpose::Predictions, &input.sheet, &input.header)?;
    let mut labels = read(&input.labels, Purpose::Labels, &input.labels_sheet, &input.labels_header)?;
    columns.check_all_found()?;
    // A column that went unexplained is likelier the cause than whatever then failed.
    let result =
        reader.read(&mut predictions, &mut labels).or_else(|error| reader.checks.refuse().and(Err(error)));
    Ok((
        result,
        Reading::new(predictions.iter().chain(&labels).map(|source| source.describe()), reader.agreement),
    ))
}
