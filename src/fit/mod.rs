//! Fits what a model needs besides its weights: a temperature, OOD detectors, smoothing and the alert rule.
//! Of a dataset it reads `validation`, and `train` for the detectors, and never `test`; the result names its model.
//! A model outside the lake is fitted on a [`file`] of its predictions.

mod adjustment;
mod alerts;
mod file;
mod origin;
mod settings;
mod temperature;

use anyhow::{Result, ensure};
use endolake_frames::{Check, Checks, Code, Level, Silence, VALIDATION, kind};
use endolake_ingest::pixels;
use endolake_io::{log, text};
use endolake_lake::{Built, Draft, Lake};
use endolake_metrics::{Engine, LOGIC_ROLE, Settings, logic_version};
use endolake_ood::Kind as DetectorKind;
use serde_json::json;

pub use self::adjustment::Adjustment;
use self::alerts::{fit_alerts, write_tables};
pub use self::file::{FileFit, Validation};
pub use self::origin::HashScores;
pub use self::settings::FitSettings;
use crate::dataset::{Dataset, hash_examples};
use crate::infer::{self, Compute, Scorer};
use crate::leakage::{self, Audited};
use crate::model::{Fit, FitDetails, Model, ModelReference, Seen, Use};
use crate::ood::stored::{DetectorData, FittedDetectors};

const LOGIC: &str = "3";

/// Fits a model on a dataset of the lake, and stores the fit under the model's name.
pub fn fit_named(
    lake: &Lake,
    dataset: &str,
    model: &ModelReference,
    settings: &FitSettings,
    compute: &Compute,
) -> Result<Fit> {
    let audited = leakage::check(lake, Dataset::resolve(lake, dataset)?)?;

    let (name, model) = model.resolve(lake)?;
    let built = fit(lake, &audited, &model, settings, compute)?;
    lake.set_name(&name, &built.artifact)?;
    let fit = Fit::open(built.artifact)?;
    let mut checks = audited.findings.notes();
    checks.extend(model.inherited_checks(lake, &checks)?);
    checks.extend(fit.details.checks.clone());
    log::warn_all(checks);
    Ok(fit)
}

pub fn fit(
    lake: &Lake,
    Audited { dataset, findings, .. }: &Audited,
    model: &Model,
    settings: &FitSettings,
    compute: &Compute,
) -> Result<Built> {
    settings.check()?;
    let mut checks = findings.leak_notes();
    checks.extend(dataset.summary.checks.iter().filter(|check| check.level > Level::Note).cloned());
    let frames = dataset.labelled(lake, VALIDATION)?;
    let (normal, lesion) = (dataset.normal_for(model), dataset.lesions_for(model));
    let data = DetectorData::new(lake, dataset, model, compute)?;
    // An alert rule runs over the frames without a label too.
    let validation = dataset.frames_where(lake, |frame| frame.split.as_deref() == Some(VALIDATION))?;
    let mut recipe = data
        .recipe(kind::FIT, LOGIC)?
        .input(LOGIC_ROLE, logic_version())
        .input("examples", hash_examples(&validation)?)
        .settings(&json!({"fit": settings.as_used()?, "normal": normal, "caveats": checks.identity()}))?;
    if !lesion.is_empty() {
        recipe = recipe.input("lesions", json!(lesion).to_string());
    }
    if validation.iter().any(pixels::is_in_video_file) {
        recipe = recipe.input(pixels::VIDEO_ROLE, pixels::VIDEO_LOGIC);
    }
    lake.build(recipe, |draft| {
        Seen::write(draft, Use::Learning, &frames)?;
        let mut found = FitDetails { validation_frames: frames.len(), checks, ..FitDetails::default() };
        if settings.temperature {
            data.check_validation_frames()?;
            found.temperature = Some(fit_temperature(&data)?);
            found.checks.extend(found.temperature.and_then(temperature::note));
        }
        if let Some((kind, threshold)) = detectors(&data, settings, draft, &mut found.checks)? {
            (found.detector, found.ood_threshold) = (Some(kind.name()), Some(threshold));
        }
        if model.card.usage.lesion_odds().is_some() || settings.has_goal() || settings.smooth {
            let scorer = Scorer::calibrated(model, found.temperature);
            let predictions = infer::predict(lake, dataset, &scorer, compute)?.built.artifact;
            let max_gap = settings.max_gap.unwrap_or_default();
            let plain = Settings { normal, lesion, max_gap, ..Default::default() };
            let parts = infer::labelled_scores(
                lake,
                dataset,
                model,
                &predictions,
                None,
                Some(VALIDATION),
                &Engine::Local,
            )?;
            let parts =
                infer::drop_other_classes(parts.account_for(plain.roles(), Silence::Nothing)?, model)?;
            fit_alerts(parts, &plain, settings, &mut found, draft)?;
        }
        write_tables(&found, draft)?;
        Ok(found)
    })
}

fn fit_temperature(data: &DetectorData) -> Result<f64> {
    let examples = &data.id_validation;
    ensure!(
        examples.class_counts().iter().filter(|&&count| count > 0).count() > 1,
        "a temperature needs validation frames of two or more of the model's classes ({})",
        text::list(&examples.classes)
    );
    let (logits, labels) = examples.for_softmax(&data.validation_logits()?);
    temperature::of_logits(&logits, &labels)
}

/// Makes the fitted detectors part of `draft`. Returns the one for predictions, and its threshold.
fn detectors(
    data: &DetectorData,
    settings: &FitSettings,
    draft: &mut Draft,
    checks: &mut Checks,
) -> Result<Option<(DetectorKind, f64)>> {
    let (wanted, scoring) = (settings.wanted()?, settings.scoring_detector()?);
    if wanted.is_empty() {
        return Ok(None);
    }
    let has_frames = data.check_training_frames().and_then(|()| data.check_validation_frames());
    if let Some(error) = has_frames.err().filter(|_| !settings.asks_for_detectors()) {
        tracing::info!("ood_score is NULL: {error}");
        return Ok(None);
    }
    let artifact = data.fit(&wanted, &settings.choice().settings()?)?;
    draft.include(&artifact);
    let FittedDetectors { detectors, skipped } = artifact.details()?;
    let Some(kind) = scoring else { return Ok(None) };
    let Some(row) = detectors.iter().find(|row| row.detector == kind.name()) else {
        let note = Check::note(Code::Model, format!("ood_score is NULL: {}", skipped.join("; ")));
        checks.push(note.with_advice("choose another `detector`"));
        return Ok(None);
    };
    checks.extend(row.warnings.iter().map(|warning| Check::note(Code::Model, warning)));
    Ok(Some((kind, row.threshold)))
}
