//! From the files of predictions and labels to scored frames, all in memory.

use anyhow::Result;
use endolake_frames::{Checks, ClassRoles, MissingLabels, Reading, Scored};
use endolake_io::encoding;

use super::input::PredictionInput;
use super::tables::{Reader, ShardReading};
use super::video_tables;
use crate::formats::{Purpose, Wanted};
use crate::meaning::class_names::ClassNames;
use crate::meaning::keys::PathRule;
use crate::meaning::roles::ColumnNames;
use crate::meaning::source::{Source, SourceSettings};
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
    let columns = input.column_names()?;
    let mut reader = Reader::new(input, roles, is_multi_label, &columns, None)?;
    let settings = input.source_settings(&columns, Purpose::Predictions)?;
    let mut predictions = sources::from_tables(input.tables_of_predictions(settings)?, settings)?;
    let mut labels = sources::read(&input.labels, input.source_settings(&columns, Purpose::Labels)?)?;
    columns.check_all_found()?;
    let scored_rows: usize = predictions.iter().map(|source| source.table.len()).sum();
    let mut videos =
        video_tables::take_from(&mut labels, |rows| rows == scored_rows, reader.has_label_sets());
    let result = reader.read_or_refuse(&mut predictions, &mut labels, &mut videos);
    let tables = predictions.iter().chain(&labels).chain(&videos);
    Ok((result, Reading::new(tables.map(Source::describe), reader.agreement)))
}

impl PredictionInput {
    pub(super) fn column_names(&self) -> Result<ColumnNames> {
        check_reading(self.fps, self.label_separator.as_deref())?;
        ColumnNames::new(&self.column, &self.attribute)
    }

    pub(super) fn source_settings<'a>(
        &'a self,
        columns: &'a ColumnNames,
        purpose: Purpose,
    ) -> Result<SourceSettings<'a>> {
        let (sheet, header) = if purpose == Purpose::Labels {
            (&self.labels_sheet, &self.labels_header)
        } else {
            (&self.sheet, &self.header)
        };
        Ok(SourceSettings {
            wanted: Wanted {
                sheet: sheet.as_deref(),
                header,
                encoding: self.encoding.as_deref().map(encoding::named).transpose()?,
                on_bad_row: self.on_bad_row,
                ..columns.wanted(purpose)
            },
            names: columns,
            video_pattern: self.video_pattern.as_deref(),
            label_separator: self.label_separator.as_deref(),
            clock: Clock { fps: self.fps, first_frame: 0 },
            stills: self.stills,
        })
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        input: &'a PredictionInput,
        roles: ClassRoles<'a>,
        is_multi_label: bool,
        columns: &'a ColumnNames,
        shard: Option<ShardReading<'a>>,
    ) -> Result<Self> {
        let rule = PathRule::new(input.name_pattern.as_deref(), input.stills)?;
        let names = ClassNames::new(&input.synonym, roles, &input.ignore);
        Ok(Self {
            input,
            roles,
            is_multi_label,
            has_labels_apart: false,
            is_of_detector: false,
            columns,
            rule,
            names,
            checks: if shard.is_none() { input.checks_of_dataset() } else { Checks::default() },
            agreement: None,
            shard,
        })
    }

    /// A column that went unexplained is likelier the cause than whatever then failed.
    pub(super) fn read_or_refuse(
        &mut self,
        predictions: &mut [Source],
        labels: &mut [Source],
        videos: &mut [Source],
    ) -> Result<Predictions> {
        self.read(predictions, labels, videos).or_else(|error| self.checks.refuse().and(Err(error)))
    }
}
