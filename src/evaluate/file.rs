//! Evaluates the predictions in a user's files.

use anyhow::{Result, ensure};
use endolake_frames::{ABSENT, Scored, kind};
use endolake_ingest::{PredictionInput, as_float32_prints, read_predictions};
use endolake_lake::{Artifact, Lake, Recipe};
use endolake_metrics::{
    Engine, Settings, Summary, TABLES, content_hash, evaluate, evaluate_and_store, logic_version,
};
use serde_json::json;
use tempfile::TempDir;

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
    _temporary_lake: Option<TempDir>,
}

impl Evaluated {
    pub(super) fn from_lake(lake: Lake, evaluation: Artifact) -> Result<Self> {
        Ok(Self { summary: evaluation.details()?, stored: Some((lake, evaluation)), _temporary_lake: None })
    }
}

pub fn evaluate_file(
    input: &PredictionInput,
    settings: &Settings,
    engine: &Engine,
    destination: Destination,
) -> Result<Evaluated> {
    let mut settings = settings.as_used()?;
    let scored = read_predictions(input, settings.roles(), settings.multi_label)?;
    if scored.were_float32 {
        // A threshold that was chosen among the scores must still equal its score.
        let thresholds = settings
            .threshold
            .iter_mut()
            .chain(&mut settings.off_threshold)
            .chain(settings.thresholds.values_mut());
        thresholds.for_each(|threshold| *threshold = as_float32_prints(*threshold));
    }
    if scored.labels.codes().iter().all(|&code| code == ABSENT) {
        let lack = "no frame has a label; add a `label` column, or give --labels FILE";
        ensure!(
            matches!(destination, Destination::Lake { allow_unlabelled: true, .. }),
            "{lack}. With --name, the frames are stored for drift and review"
        );
        tracing::warn!("{lack}, for metrics");
    }
    let (lake, temporary) = match destination {
        Destination::Nowhere => {
            let summary = evaluate(&scored, &settings, engine)?;
            return Ok(Evaluated { summary, stored: None, _temporary_lake: None });
        }
        Destination::Temporary => {
            let folder = tempfile::tempdir()?;
            (Lake::create(&folder.path().to_string_lossy(), &TABLES)?, Some(folder))
        }
        Destination::Lake { location, .. } => (Lake::create(location, &TABLES)?, None),
    };
    let artifact = store(&lake, input, &scored, &settings, engine)?;
    Ok(Evaluated { summary: artifact.details()?, stored: Some((lake, artifact)), _temporary_lake: temporary })
}

fn store(
    lake: &Lake,
    input: &PredictionInput,
    scored: &Scored,
    settings: &Settings,
    engine: &Engine,
) -> Result<Artifact> {
    let mut recorded = serde_json::to_value(settings)?;
    recorded["input"] =
        json!(PredictionInput { scores: input.scores.or(Some(Default::default())), ..input.clone() });
    let recipe = Recipe::new(kind::EVALUATION, &logic_version())
        .input("scored_frames", content_hash(scored))
        .settings(&recorded)?;
    Ok(lake.build(recipe, |draft| evaluate_and_store(scored, settings, engine, draft))?.artifact)
}
