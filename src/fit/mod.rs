//! Fits what a model needs besides its weights: a temperature, OOD detectors and the alert rule.
//! It reads the `validation` split, and `train` for the detectors, and never `test`. The result names its model.

mod settings;

use anyhow::{Result, ensure};
use endolake_nn::training::fit_temperature;
use endolake_ood::{Detector, Kind as DetectorKind};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::settings::FitSettings;
use crate::dataset::{Dataset, hash_examples};
use crate::evaluate::{self, AlertRule, ThresholdGoal, fit_rule, fit_threshold};
use crate::frames::VALIDATION;
use crate::infer::{self, Compute, Scorer};
use crate::ingest::pixels;
use crate::lake::{Artifact, Built, Draft, Kind, Lake};
use crate::leakage::Audited;
use crate::model::{Model, Seen};
use crate::ood::stored::{self, FittedDetectors, Subject};
use crate::{progress, text};

const LOGIC: &str = "1";

#[derive(Clone, Debug)]
pub struct Fit {
    pub artifact: Artifact,
    pub found: Found,
}

/// The manifest's details, and the row of `fits`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub validation_frames: usize,
    pub goal: Option<String>,
    #[serde(flatten)]
    pub rule: Option<AlertRule>,
    pub temperature: Option<f64>,
    /// The one that scores predictions.
    pub detector: Option<String>,
    pub ood_threshold: Option<f64>,
    /// Leaks in the dataset, repeated with every result of the fit.
    pub caveats: Vec<String>,
}

impl Fit {
    pub fn open(artifact: Artifact) -> Result<Self> {
        Ok(Self { found: artifact.details()?, artifact })
    }

    /// The latest fit that was made for this model under its name.
    pub fn of_model(lake: &Lake, name: &str, model: &Model) -> Result<Option<Self>> {
        lake.latest_made_from(Kind::Fit, name, &model.artifact.id)?.map(Self::open).transpose()
    }

    /// Whether it was fitted on this dataset's video files when their frames were converted another way.
    pub fn has_outdated_pixels(&self, lake: &Lake, dataset: &Dataset) -> Result<bool> {
        let logic = self.artifact.recipe.inputs.get(pixels::VIDEO_ROLE);
        if logic.is_some_and(|logic| logic == pixels::VIDEO_LOGIC) || !dataset.has_video_files(lake)? {
            return Ok(false);
        }
        let seen = Seen::read(lake, &self.artifact, false)?;
        Ok(!dataset
            .frames_where(lake, |frame| pixels::is_in_video_file(frame) && seen.contains(frame))?
            .is_empty())
    }

    /// The checksums of the files of the detector that scores predictions.
    pub fn detector_checksums(&self) -> Option<String> {
        let names = stored::file_names(self.found.detector.as_ref()?.parse().ok()?);
        Some(names.iter().flat_map(|name| self.artifact.files_of(name)).map(|file| &*file.sha256).collect())
    }

    pub fn detector(&self, lake: &Lake) -> Result<Option<Detector>> {
        self.found.detector.as_ref().map(|name| stored::load(lake, &self.artifact, name.parse()?)).transpose()
    }

    pub fn describe(&self) -> String {
        let Found { validation_frames, goal, rule, temperature, detector, .. } = &self.found;
        let parts = [
            rule.zip(goal.as_ref()).map(|(rule, goal)| format!("alerts at {rule} ({goal})")),
            temperature.map(|temperature| format!("temperature {temperature:.3}")),
            detector.as_ref().map(|detector| format!("OOD by {detector}")),
            Some(format!("from {}", text::count(*validation_frames, "validation frame"))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

pub fn fit(
    lake: &Lake,
    Audited { dataset, leaks, .. }: &Audited,
    model: &Model,
    settings: &FitSettings,
    compute: &Compute,
) -> Result<Built> {
    settings.check()?;
    let frames = dataset.labelled(lake, VALIDATION)?;
    let normal = dataset.normal_for(model);
    let subject = Subject::new(lake, dataset, model, compute)?;
    // An alert rule runs over the frames without a label too.
    let validation = dataset.frames_where(lake, |frame| frame.split.as_deref() == Some(VALIDATION))?;
    let mut recipe = subject
        .recipe(Kind::Fit, &format!("{LOGIC}\n{}", evaluate::logic_version()))?
        .input("examples", hash_examples(&validation)?)
        .settings(&json!({"fit": settings.as_used()?, "normal": normal, "caveats": leaks}))?;
    if validation.iter().any(pixels::is_in_video_file) {
        recipe = recipe.input(pixels::VIDEO_ROLE, pixels::VIDEO_LOGIC);
    }
    lake.build(recipe, |draft| {
        Seen::write(draft, &frames)?;
        let mut found = Found { validation_frames: frames.len(), caveats: leaks.clone(), ..Found::default() };
        if settings.temperature {
            subject.check_validation_frames()?;
            found.temperature = Some(temperature(&subject)?);
        }
        if let Some((kind, threshold)) = detectors(&subject, settings, draft)? {
            (found.detector, found.ood_threshold) = (Some(kind.name()), Some(threshold));
        }
        if model.normal_mask().is_some() || settings.threshold.is_some() || settings.rule.is_some() {
            let scorer = Scorer::calibrated(model, found.temperature);
            let predictions = infer::predict(lake, dataset, &scorer, compute)?.built.artifact;
            let scored = infer::labelled_scores(lake, dataset, model, &predictions, Some(VALIDATION))?;
            let max_gap = settings.max_gap.unwrap_or_default();
            let plain = evaluate::Settings { normal, max_gap, ..Default::default() };
            let (goal, rule) = match (settings.rule, settings.threshold.unwrap_or(ThresholdGoal::Youden)) {
                (Some(goal), _) => (goal.to_string(), fit_rule(&scored, &plain, goal)?),
                (None, goal) => {
                    let threshold = Some(fit_threshold(&scored, &plain.normal, goal)?);
                    (goal.to_string(), evaluate::Settings { threshold, ..plain }.rule())
                }
            };
            (found.goal, found.rule) = (Some(goal), Some(rule));
        }
        draft.write_rows("fits", &[&found])?;
        Ok(found)
    })
}

fn temperature(subject: &Subject) -> Result<f64> {
    let examples = &subject.id_validation;
    ensure!(
        examples.class_counts().iter().filter(|&&count| count > 0).count() > 1,
        "a temperature needs validation frames of two or more of the model's classes ({})",
        text::list(&examples.classes)
    );
    let temperature = fit_temperature(&subject.validation_logits()?, &subject.id_validation.labels)?;
    if !(0.051..19.9).contains(&temperature) {
        progress::warn(format!(
            "the temperature, {temperature:.2}, is at the end of its range: the model is right on every validation \
             frame, or no better than chance, so its probabilities are not calibrated"
        ));
    }
    Ok(temperature)
}

/// Makes the fitted detectors part of `draft`. Returns the one for predictions, and its threshold.
fn detectors(
    subject: &Subject,
    settings: &FitSettings,
    draft: &mut Draft,
) -> Result<Option<(DetectorKind, f64)>> {
    let (wanted, scoring) = (settings.wanted()?, settings.scoring_detector()?);
    if wanted.is_empty() {
        return Ok(None);
    }
    let has_frames = subject.check_training_frames().and_then(|()| subject.check_validation_frames());
    if let Some(error) = has_frames.err().filter(|_| !settings.asks_for_detectors()) {
        progress::note(format!("ood_score is NULL: {error}"));
        return Ok(None);
    }
    let artifact = subject.fit(&wanted, &settings.choice().settings()?)?;
    draft.include(&artifact);
    let FittedDetectors { detectors, skipped } = artifact.details()?;
    let Some(kind) = scoring else { return Ok(None) };
    let Some(row) = detectors.iter().find(|row| row.detector == kind.name()) else {
        progress::warn(format!("ood_score is NULL; choose another `detector`: {}", skipped.join("; ")));
        return Ok(None);
    };
    row.warnings.iter().for_each(progress::warn);
    Ok(Some((kind, row.threshold)))
}
