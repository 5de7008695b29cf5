//! Evaluates the predictions in a user's files.

use std::io;

use anyhow::{Context, Result, ensure};
use endolake_frames::{Check, Code, Reading, TEST, kind};
use endolake_ingest::{PredictionInput, as_float32_prints};
use endolake_io::hash::sha256_of_written;
use endolake_io::{Location, TempFolder};
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::{
    Engine, Parts, Selection, Settings, Summary, TABLES, content_hash, evaluate, evaluate_and_store,
    logic_version, training_rows,
};
use serde_json::json;

use super::repeats::evaluate_repeats;
use crate::detections::with_judged_scores;
use crate::fit::FileFit;
use crate::model::Fit;
use crate::pictures::{self, PictureFiles};
use crate::prediction_files::read_parts;

/// Where an evaluation's tables go.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Nowhere,
    /// A lake that lasts as long as the result: a report is drawn from stored tables.
    Temporary,
    /// It is made, if need be, only once the files have been read.
    Lake {
        location: &'a str,
        allow_unlabelled: bool,
    },
}

pub struct Evaluated {
    pub summary: Summary,
    pub stored: Option<(Lake, Artifact)>,
    _temporary_lake: Option<TempFolder>,
}

impl Evaluated {
    pub(super) fn from_lake(lake: Lake, evaluation: Artifact) -> Result<Self> {
        Ok(Self {
            summary: Summary::read(&lake, &evaluation)?,
            stored: Some((lake, evaluation)),
            _temporary_lake: None,
        })
    }
}

/// The scores in some files, and the settings that they are judged by.
pub struct FilePredictions<'a> {
    input: &'a PredictionInput,
    fit: Option<&'a FileFit>,
    parts: Parts,
    reading: Reading,
    settings: Settings,
    pictures: &'a PictureFiles,
    /// That of the dataset that the pictures become.
    pictures_name: String,
}

impl<'a> FilePredictions<'a> {
    pub fn read(
        input: &'a PredictionInput,
        pictures: &'a PictureFiles,
        selection: &Selection,
        given: &Settings,
        fit: Option<&'a FileFit>,
        engine: &Engine,
    ) -> Result<Self> {
        let mut settings =
            fit.map_or_else(|| Ok(given.clone()), |fit| fit.complete(given.clone()))?.as_used()?;
        ensure!(
            !settings.heat_maps,
            "heat maps and `pointing_accuracy` need a model in the lake, and these are predictions"
        );
        let (parts, reading) = read_parts(input, &settings, engine)?;
        fit.iter().try_for_each(|fit| fit.check_kind_of_model(&parts))?;
        let mut parts = with_judged_scores(selection.apply(parts, TEST)?, input, pictures, &settings)?;
        parts.checks.extend(training_rows(&parts.overview));
        if input.dataset.as_ref().is_some_and(|dataset| dataset.allow_leakage) {
            let allowed = |check: Check| match check.code {
                Code::Leakage => check.into_note().with_advice("the dataset has `allow_leakage`"),
                _ => check,
            };
            parts.checks = std::mem::take(&mut parts.checks).into_iter().map(allowed).collect();
        }
        let changes_scores = fit.is_some_and(FileFit::changes_scores);
        if parts.overview.scores.were_float32 && !changes_scores {
            // A threshold that was chosen among the scores must still equal its score.
            let thresholds = settings
                .threshold
                .iter_mut()
                .chain(&mut settings.off_threshold)
                .chain(settings.thresholds.values_mut());
            thresholds.for_each(|threshold| *threshold = as_float32_prints(*threshold));
        }
        if let Some(fit) = fit {
            parts = fit.apply(parts, &settings)?;
        }
        let parts = parts.account_for(settings.roles(), settings.silence())?;
        if fit.is_some() {
            Fit::drop_idle_thresholds(&mut settings, given, &parts);
        }
        Ok(Self { input, fit, parts, reading, settings, pictures, pictures_name: "pictures".to_owned() })
    }

    /// For an evaluation that is stored as `name`.
    pub fn named(self, name: &str) -> Self {
        Self { pictures_name: format!("{name}-pictures"), ..self }
    }

    pub fn check_labels(&self, allow_unlabelled: bool) -> Result<()> {
        if self.parts.overview.labelled_frames() == 0 {
            let lack = "no frame has a label; fill a `label` column, name another with --column label=NAME, or give --labels FILE";
            ensure!(allow_unlabelled, "{lack}. With --name, the frames are stored for drift and review");
            tracing::info!("{lack}, for metrics");
        }
        Ok(())
    }

    pub fn store(&self, lake: &Lake) -> Result<Built> {
        let Self { input, fit, parts, reading, settings, pictures: files, pictures_name: name } = self;
        let mut recorded = serde_json::to_value(settings)?;
        recorded["input"] =
            json!(PredictionInput { scores: input.scores.or(Some(Default::default())), ..input.as_given() });
        let mut recipe = Recipe::new(kind::EVALUATION, &logic_version())
            .input("scored_frames", content_hash(parts)?)
            .settings(&recorded)?;
        if let Some(fit) = fit {
            recipe = recipe.input("fit", &fit.fit.artifact.id);
        }
        if files.are_given() {
            recipe = recipe.input(pictures::ROLE, files.ingest(lake, name, parts, input)?.id);
        }
        lake.build(recipe, |draft| {
            // A cluster's client must not read all that it has left to the executors.
            let hashes = || if parts.workspace.lake().is_some() { Ok(Vec::new()) } else { hash_files(input) };
            let (files, summary) = rayon::join(hashes, || evaluate_and_store(parts, settings, draft));
            let mut summary = Summary { reading: reading.clone(), ..summary? };
            summary.provenance.files = files?;
            Ok(summary)
        })
    }

    pub fn evaluate(&self, destination: Destination) -> Result<Evaluated> {
        self.check_labels(matches!(destination, Destination::Lake { allow_unlabelled: true, .. }))?;
        if let Destination::Nowhere = destination {
            let summary = Summary { reading: self.reading.clone(), ..evaluate(&self.parts, &self.settings)? };
            return Ok(Evaluated { summary, stored: None, _temporary_lake: None });
        }
        let (lake, temporary) = self.open(destination)?;
        let artifact = self.store(&lake)?.artifact;
        Ok(Evaluated {
            // The stored evaluation may have come of the same frames, saved in another way.
            summary: Summary { reading: self.reading.clone(), ..Summary::read(&lake, &artifact)? },
            stored: Some((lake, artifact)),
            _temporary_lake: temporary,
        })
    }

    /// The mean of some repeats, each with its name. They are stored, if only for as long as the result lasts.
    pub fn evaluate_mean(
        repeats: impl Iterator<Item = Result<(String, Self)>>,
        destination: Destination,
    ) -> Result<Evaluated> {
        let (mut opened, mut stored) = (None, Vec::new());
        for repeat in repeats {
            let (name, repeat) = repeat?;
            repeat.check_labels(false)?;
            let open = opened.take().map_or_else(|| repeat.open(destination), Ok)?;
            let (lake, _) = &*opened.insert(open);
            let artifact = repeat.store(lake)?.artifact;
            if let Destination::Lake { .. } = destination {
                lake.set_name(&name, &artifact)?;
            }
            stored.push((name, artifact));
        }
        let (lake, temporary) = opened.context("there is no repeat")?;
        let mean = evaluate_repeats(&lake, &stored)?.artifact;
        Ok(Evaluated { _temporary_lake: temporary, ..Evaluated::from_lake(lake, mean)? })
    }

    fn open(&self, destination: Destination) -> Result<(Lake, Option<TempFolder>)> {
        Ok(match destination {
            Destination::Lake { location, .. } => (Lake::create(location, &TABLES)?, None),
            // Executors cannot reach a folder of this machine, so their tables go into the lake, under no name.
            _ if let Some(lake) = self.parts.workspace.lake() => (lake.clone(), None),
            _ => {
                let folder = TempFolder::new()?;
                (Lake::create(&folder.path().to_string_lossy(), &TABLES)?, Some(folder))
            }
        })
    }
}

/// The name and the SHA-256 of each that is a plain file on this machine.
fn hash_files(input: &PredictionInput) -> Result<Vec<(String, String)>> {
    let given = input.as_given();
    let plain =
        given.files.iter().chain(&given.labels).filter(
            |file| matches!(file, Location::Local(path) if path.is_file() && !path.starts_with("/dev")),
        );
    let hash = |file: &Location| {
        sha256_of_written(|hasher| Ok(io::copy(&mut file.open()?.reader, hasher).map(drop)?))
    };
    plain.map(|file| Ok((file.file_name(), hash(file)?))).collect()
}
