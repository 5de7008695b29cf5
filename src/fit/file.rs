//! A fit on the predictions in a user's files, and its use on others of the same model.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::identity;
use endolake_frames::{Checks, Silence, VALIDATION, kind};
use endolake_ingest::PredictionInput;
use endolake_io::text;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::{
    Engine, LOGIC_ROLE, Parts, Selection, Settings, Smoother, content_hash, logic_version,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::adjustment::Adjustment;
use super::alerts::{fit_alerts, write_tables};
use super::origin::Origin;
use super::{FitSettings, LOGIC, temperature};
use crate::detections::with_judged_scores;
use crate::model::{Fit, FitDetails};
use crate::prediction_files::read_parts;

const SCORES_ROLE: &str = "scored_frames";

/// What the classes were taken for. A threshold means nothing under other roles.
#[derive(Serialize, Deserialize)]
struct Roles {
    normal: Vec<String>,
    lesion: Vec<String>,
    multi_label: bool,
    /// For a detector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    min_iou: Option<f64>,
}

/// The labelled scores of validation videos.
pub struct Validation<'a> {
    input: &'a PredictionInput,
    parts: Parts,
    /// Those of reading the files. What a model left out of them is for an evaluation to hold against it.
    checks: Checks,
    plain: Settings,
    settings: &'a FitSettings,
}

impl<'a> Validation<'a> {
    /// Of `given`, only the classes' roles, `max_gap`, `min_iou` and `unscored` count.
    pub fn read(
        input: &'a PredictionInput,
        selection: &Selection,
        given: &Settings,
        settings: &'a FitSettings,
    ) -> Result<Self> {
        settings.check_for_files()?;
        given.roles().check()?;
        let (parts, reading) = read_parts(input, given, &Engine::Local)?;
        reading.line().inspect(|line| tracing::info!("{line}"));
        let given = &Settings { min_iou: settings.min_iou.or(given.min_iou), ..given.clone() };
        given.check()?;
        let parts =
            with_judged_scores(selection.apply(parts, VALIDATION)?, input, &Default::default(), given)?;
        ensure!(
            !((settings.temperature || settings.smooth) && parts.overview.boxes.are_of_detector),
            "a box's confidence is not a probability of its frame, so a detector has no `temperature` or `smooth`; a `rule` steadies its alerts"
        );
        let checks = parts.checks.clone();
        let parts = parts.account_for(given.roles(), Silence::Nothing)?;
        let scores = &parts.overview.scores;
        ensure!(
            parts.overview.labelled_frames() > 0,
            "no frame has a label to fit on; add a `label` column, or give --labels FILE"
        );
        ensure!(
            !scores.has_hard_labels || settings.smooth || settings.rule.is_some() || settings.temperature,
            "these predictions are hard labels, which have no threshold; fit `smooth` or a `rule`"
        );
        let plain = Settings {
            normal: given.normal.clone(),
            lesion: given.lesion.clone(),
            multi_label: if scores.classes.is_empty() { given.multi_label } else { scores.is_multi_label },
            max_gap: settings.max_gap.unwrap_or(given.max_gap),
            min_iou: parts.overview.boxes.min_iou,
            ..Settings::default()
        };
        let is_by_finding = plain.multi_label || settings.by.is_some();
        ensure!(
            plain.roles().has_lesions()
                || is_by_finding
                || !settings.has_goal() && (settings.smooth || settings.temperature),
            "no class is a lesion, so there is no threshold to fit; `smooth`, `temperature` and `by` remain"
        );
        Ok(Self { input, parts, checks, plain, settings })
    }

    pub fn fit(self, lake: &Lake) -> Result<Built> {
        let Self { input, mut parts, checks, plain, settings } = self;
        let Settings { normal, lesion, multi_label, max_gap, min_iou, .. } = plain.clone();
        let recipe = Recipe::new(kind::FIT, LOGIC)
            .input(LOGIC_ROLE, logic_version())
            .input(SCORES_ROLE, content_hash(&parts)?)
            .settings(&json!({
                "fit": settings.as_used()?, "roles": Roles { normal, lesion, multi_label, min_iou }, "max_gap": max_gap, "input": input.as_given(),
            }))?;

        lake.build(recipe, |draft| {
            Origin::of(&parts, None)?.write(draft)?;
            let validation_frames = parts.overview.labelled_frames();
            let mut found = FitDetails { validation_frames, checks, ..FitDetails::default() };
            if settings.temperature {
                let temperature = *found.temperature.insert(temperature::of_scores(&parts, plain.roles())?);
                parts = Adjustment {
                    temperature: Some(temperature),
                    settings: plain.clone(),
                    ..Adjustment::default()
                }
                .apply_to(parts)?;
                found.checks.extend(temperature::note(temperature));
            }
            fit_alerts(parts, &plain, settings, &mut found, draft)?;
            write_tables(&found, draft)?;
            Ok(found)
        })
    }
}

/// A stored fit, ready for the predictions to be judged.
pub struct FileFit {
    pub fit: Fit,
    roles: Roles,
    origin: Origin,
    smoother: Option<Smoother>,
}

impl FileFit {
    pub fn resolve(lake: &Lake, name: &str) -> Result<Self> {
        Self::open(lake, lake.resolve(kind::FIT, name)?)
    }

    pub fn open(lake: &Lake, artifact: Artifact) -> Result<Self> {
        ensure!(
            artifact.recipe.inputs.contains_key(SCORES_ROLE),
            "that fit belongs to a model in the lake, whose evaluations use it by themselves; `fit PREDICTIONS` makes one for files"
        );
        let fit = Fit::open(artifact)?;
        Ok(Self {
            roles: Roles::deserialize(&fit.artifact.recipe.settings["roles"])?,
            origin: Origin::read(lake, &fit.artifact)?,
            smoother: fit.smoother(lake)?,
            fit,
        })
    }

    /// What `settings` leave open comes from the fit.
    pub fn complete(&self, mut settings: Settings) -> Result<Settings> {
        let Roles { normal, lesion, multi_label, min_iou } = &self.roles;
        settings.min_iou = settings.min_iou.or(*min_iou);
        let spelled_alike =
            |classes: &[String]| BTreeSet::from_iter(classes.iter().map(|class| identity(class)));
        for (key, given, fitted) in
            [("normal", &mut settings.normal, normal), ("lesion", &mut settings.lesion, lesion)]
        {
            if given.is_empty() {
                given.clone_from(fitted);
            } else if self.fit.details.rule.is_some() && spelled_alike(given) != spelled_alike(fitted) {
                let fitted = if fitted.is_empty() { "not set".to_owned() } else { text::list(fitted) };
                bail!(
                    "`{key}` is {} here, and was {fitted} in the fit; leave it out, or fit again",
                    text::list(&*given)
                );
            }
        }
        settings.multi_label |= multi_label;
        Ok(self.fit.complete(settings))
    }

    pub fn changes_scores(&self) -> bool {
        self.smoother.is_some() || self.fit.details.temperature.is_some()
    }

    pub fn check_kind_of_model(&self, parts: &Parts) -> Result<()> {
        let [fitted, given] = [self.roles.min_iou.is_some(), parts.overview.boxes.are_of_detector]
            .map(|has_boxes| if has_boxes { "a detector's boxes" } else { "a classifier's scores" });
        ensure!(
            fitted == given,
            "the fit was made for {fitted}, and these predictions are {given}; fit again"
        );
        Ok(())
    }

    pub fn apply(&self, mut parts: Parts, settings: &Settings) -> Result<Parts> {
        parts.checks.extend(self.origin.check_apart_from(&Origin::of(&parts, Some(&self.origin))?)?);
        parts.checks.extend(self.fit.inherited_checks(&parts.checks));
        let (temperature, smoother, learnt_from) =
            (self.fit.details.temperature, self.smoother.clone(), self.origin.videos_and_stills());
        Adjustment { settings: settings.clone(), temperature, smoother, learnt_from }.apply_to(parts)
    }
}
