//! An evaluation of `predictions` that were made elsewhere, and its `fit`.

use anyhow::{Result, bail, ensure};
use endolake_ingest::PredictionInput;
use endolake_io::Location;
use endolake_metrics::Selection;
use toml::Value;

use super::keys::Keys;
use crate::fit::FitSettings;
use crate::pictures::PictureFiles;

#[derive(Clone)]
pub struct PredictionsEntry {
    pub input: PredictionInput,
    pub pictures: PictureFiles,
    pub(super) fit: Option<FitEntry>,
}

#[derive(Clone)]
pub(super) enum FitEntry {
    /// By its name in the lake.
    Stored(String),
    On(Box<(PredictionInput, Selection, FitSettings)>),
}

impl PredictionsEntry {
    pub fn read(keys: &mut Keys, folder: &Location) -> Result<Self> {
        let mut input: PredictionInput = keys.take_together(&PredictionInput::KEYS)?;
        ensure!(!input.files.is_empty(), keys.missing("predictions"));
        input.resolve_paths(folder);
        let mut pictures: PictureFiles = keys.take_together(&PictureFiles::KEYS)?;
        pictures.check()?;
        pictures.resolve_paths(folder);
        let fit = match keys.take("fit")? {
            None => None,
            Some(Value::String(name)) => Some(FitEntry::Stored(name)),
            Some(Value::Table(table)) => Some(FitEntry::read(keys.inner("fit", table), &input, folder)?),
            Some(_) => bail!(
                "`fit` is the name of a stored fit, or a table such as {{ predictions = \"validation.csv\", smooth = true }}"
            ),
        };
        Ok(Self { input, pictures, fit })
    }
}

impl FitEntry {
    /// Its files are read as those that are judged, and share their labels unless they have their own.
    fn read(mut keys: Keys, judged: &PredictionInput, folder: &Location) -> Result<Self> {
        let (has_labels, missing) = (keys.has("labels"), keys.missing("predictions"));
        let mut own: PredictionInput = keys.take_together(&["predictions", "labels"])?;
        own.resolve_paths(folder);
        let selection = keys.take_selection(folder)?;
        let settings: FitSettings = keys.rest()?;
        ensure!(!own.files.is_empty(), missing);
        settings.check_for_files()?;
        let labels = if has_labels { own.labels } else { judged.labels.clone() };
        Ok(Self::On(Box::new((
            PredictionInput { files: own.files, labels, ..judged.clone() },
            selection,
            settings,
        ))))
    }
}
