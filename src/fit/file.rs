//! A fit on the predictions in a user's files, and its use on others of the same model.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::identity;
use endolake_frames::{ABSENT, Checks, MissingLabels, Scored, Silence, VALIDATION, kind};
use endolake_ingest::{PredictionInput, read_predictions};
use endolake_io::text;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::{LOGIC_ROLE, Selection, Settings, Smoother, content_hash, logic_version};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::alerts::{fit_alerts, write_tables};
use super::origin::Origin;
use super::{FitSettings, LOGIC, temperature};
use crate::model::{Fit, FitDetails};

const SCORES_ROLE: &str = "scored_frames";

/// What the classes were taken for. A threshold means nothing under other roles.
#[derive(Serialize, Deserialize)]
struct Roles {
    normal: Vec<String>,
    lesion: Vec<String>,
    multi_label: bool,
}

/// The labelled scores of validation videos.
pub struct Validation<'a> {
    input: &'a PredictionInput,
    scored: Scored,
    /// Those of reading the files. What a model left out of them is for an evaluation to hold against it.
    checks: Checks,
    plain: Settings,
    settings: &'a FitSettings,
}

impl<'a> Validation<'a> {
    /// Of `given`, only the classes' roles and `max_gap` count.
    pub fn read(
        input: &'a PredictionInput,
        selection: &Selection,
        given: &Settings,
        settings: &'a FitSettings,
    ) -> Result<Self> {
        settings.check_for_files()?;
        given.roles().check()?;
        let ((scored, mut missing), reading) = read_predictions(input, given.roles(), given.multi_label)?;
        reading.line().inspect(|line| tracing::info!("{line}"));
        let scored = selection.apply(scored, &mut missing, VALIDATION)?;
        let checks = scored.checks.clone();
        let scored = scored.account_for(missing, given.roles(), Silence::Nothing)?;
        ensure!(
            scored.labels.codes().iter().any(|&code| code != ABSENT),
            "no frame has a label to fit on; add a `label` column, or give --labels FILE"
        );
        ensure!(
            !scored.has_hard_labels || settings.smooth || settings.rule.is_some() || settings.temperature,
            "these predictions are hard labels, which have no threshold; fit `smooth` or a `rule`"
        );
        let plain = Settings {
            normal: given.normal.clone(),
            lesion: given.lesion.clone(),
            multi_label: scored
                .class_scores
                .as_ref()
                .map_or(given.multi_label, |scores| scores.is_multi_label),
            max_gap: settings.max_gap.unwrap_or(given.max_gap),
            ..Settings::default()
        };
        let is_by_finding = plain.multi_label || settings.by.is_some();
        ensure!(
            plain.roles().has_lesions()
                || is_by_finding
                || !settings.has_goal() && (settings.smooth || settings.temperature),
            "no class is a lesion, so there is no threshold to fit; `smooth`, `temperature` and `by` remain"
        );
        Ok(Self { input, scored, checks, plain, settings })
    }

    pub fn fit(self, lake: &Lake) -> Result<Built> {
        let Self { input, mut scored, checks, plain, settings } = self;
        let Settings { normal, lesion, multi_label, max_gap, .. } = plain.clone();
        let recipe = Recipe::new(kind::FIT, LOGIC)
            .input(LOGIC_ROLE, logic_version())
            .input(SCORES_ROLE, content_hash(&scored))
            .settings(&json!({
                "fit": settings.as_used()?, "roles": Roles { normal, lesion, multi_label }, "max_gap": max_gap, "input": input,
            }))?;

        lake.build(recipe, |draft| {
            Origin::of(&scored).write(draft)?;
            let validation_frames = scored.labels.codes().iter().filter(|&&code| code != ABSENT).count();
            let mut found = FitDetails { validation_frames, checks, ..FitDetails::default() };
            if settings.temperature {
                let temperature = *found.temperature.insert(temperature::of_scores(&scored, plain.roles())?);
                temperature::apply(&mut scored, temperature, plain.roles())?;
                found.checks.extend(temperature::note(temperature));
            }
            fit_alerts(scored, &plain, settings, &mut found, draft)?;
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
        let Roles { normal, lesion, multi_label } = &self.roles;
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

    /// One file often has the labels of both. Those that the fit learnt from are not due a score here.
    pub fn drop_own_labels(&self, missing: &mut MissingLabels) {
        missing.labels.retain(|label| !self.origin.has(&label.about));
    }

    pub fn apply(&self, scored: &mut Scored, settings: &Settings) -> Result<()> {
        scored.checks.extend(self.origin.check_apart_from(&Origin::of(scored))?);
        scored.checks.extend(self.fit.inherited_checks(&scored.checks));
        if let Some(temperature) = self.fit.details.temperature {
            temperature::apply(scored, temperature, settings.roles())?;
        }
        self.smoother.iter().try_for_each(|smoother| smoother.apply(scored, settings))
    }
}
