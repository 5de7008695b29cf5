//! Evaluates a model's stored predictions against its dataset's labels.

use anyhow::{Result, ensure};
use endolake_frames::classes::{is_among, is_normal, same_class};
use endolake_frames::{Check, Checks, ClassRoles, Code, Frame, Scope, Scored, Signs, Truths, kind};
use endolake_ingest::video_of;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::parts::Question;
use endolake_metrics::{
    AddPeaks, Engine, Parts, Selection, Settings, Summary, evaluate_and_store, logic_version, training_rows,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::fit::Adjustment;
use crate::heat_maps;
use crate::infer::{self, Compute};
use crate::leakage::Audited;
use crate::model::{Fit, Model};
use crate::neighbours::Subject;

/// A model's predictions on part of a dataset.
pub struct ModelPredictions<'a> {
    pub data: &'a Audited,
    pub model: &'a Model,
    pub fit: Option<&'a Fit>,
    pub predictions: &'a Artifact,
    pub selection: &'a Selection,
    /// For heat maps.
    pub compute: &'a Compute,
}

/// What is known of an evaluation before a frame is read.
pub(super) struct Plan {
    pub recipe: Recipe,
    pub settings: Settings,
    pub split: Option<String>,
    pub checks: Checks,
    /// The number of its first `feature_cluster`.
    pub first_cluster: usize,
}

impl ModelPredictions<'_> {
    pub fn evaluate(&self, lake: &Lake, given: &Settings, engine: &Engine) -> Result<Built> {
        let plan = self.plan(lake, given)?;
        lake.build(plan.recipe.clone(), |draft| {
            let (parts, settings) = self.judged_frames(lake, plan, given, engine)?;
            let summary = evaluate_and_store(&parts, &settings, draft)?;
            Ok(Summary { reading: self.data.dataset.summary.reading.clone(), ..summary })
        })
    }

    pub(super) fn plan(&self, lake: &Lake, given: &Settings) -> Result<Plan> {
        let (dataset, model) = (&self.data.dataset, self.model);
        let settings = self.completed(given.clone()).as_used()?;
        ensure!(
            !given.multi_label || model.card.usage.multi_label,
            "`multi_label` belongs to the model, whose scores come from a softmax"
        );
        ensure!(
            given.min_iou.is_none(),
            "`min_iou` is for a detector's boxes, and a model in the lake is a classifier"
        );
        let split = dataset.judged_split(self.selection)?;
        let only_videos = &self.selection.only_videos;
        let checks = self.inherited_checks(lake, &settings)?;
        let mut recipe = Recipe::new(kind::EVALUATION, &logic_version())
            .input("dataset", &dataset.artifact.id)
            .input("model", &model.artifact.id)
            .input("predictions", &self.predictions.id)
            .settings(&json!({"evaluate": settings, "split": split, "only_videos": only_videos, "checks": checks.identity()}))?;
        if let Some(fit) = self.fit {
            recipe = recipe.input("fit", &fit.artifact.id);
        }
        if settings.heat_maps {
            recipe =
                recipe.input("peaks", heat_maps::recipe(dataset, model, split.as_deref())?.fingerprint());
        }
        Ok(Plan { recipe, settings, split, checks, first_cluster: 1 })
    }

    /// With the settings that they are judged by.
    pub(super) fn judged_frames(
        &self,
        lake: &Lake,
        plan: Plan,
        given: &Settings,
        engine: &Engine,
    ) -> Result<(Parts, Settings)> {
        let (dataset, model) = (&self.data.dataset, self.model);
        let mut parts = self.scores(lake, &plan, engine)?;
        let Plan { mut settings, split, mut checks, .. } = plan;
        let split = split.as_deref();

        // `ingest` draws splits where none are given, also for data that is only to be judged.
        let advice = "judge another with --split, or ingest the dataset with --split-all test if no model learns from it";
        let marked = training_rows(&parts.overview).map(|check| check.with_advice(advice));
        let leaks =
            self.leakage(lake, split, |frame| self.is_judged(frame, split))?.into_iter().chain(marked);
        let allowed = |leak: Check| leak.into_note().with_advice("the dataset has `allow_leakage`");
        checks.extend(leaks.map(|leak| if dataset.summary.allow_leakage { allowed(leak) } else { leak }));
        checks.extend(infer::note_on(self.predictions)?);
        checks.extend(self.labels_lost_to_sampling(lake, &parts)?);
        checks.extend(mismatches(&parts, &settings)?);
        parts.checks = checks;
        let mut parts = self.adjusted(lake, parts, &settings)?;
        if settings.heat_maps {
            parts = parts.change(AddPeaks(heat_maps::peaks(lake, dataset, model, split, self.compute)?))?.0;
        }
        Fit::drop_idle_thresholds(&mut settings, given, &parts);
        Ok((parts, settings))
    }

    /// The model's own scores for the frames that are judged.
    pub(super) fn scores(&self, lake: &Lake, plan: &Plan, engine: &Engine) -> Result<Parts> {
        let (dataset, Plan { settings, split, first_cluster, .. }) = (&self.data.dataset, plan);
        let subject = Subject {
            lake: lake.root().to_owned(),
            dataset: dataset.artifact.id.clone(),
            predictions: self.predictions.id.clone(),
            split: split.clone(),
            normal: settings.normal.clone(),
            lesion: settings.lesion.clone(),
            first_cluster: *first_cluster,
        };
        self.model.check_has_head()?;
        let neighbourhoods = subject.describe(lake, self.predictions, engine)?;
        let parts = infer::labelled_scores(
            lake,
            dataset,
            self.model,
            self.predictions,
            Some(&neighbourhoods),
            split.as_deref(),
            engine,
        )?;
        self.selection.keep_videos(parts)
    }

    pub(super) fn is_judged(&self, frame: &Frame, split: Option<&str>) -> bool {
        let only_videos = &self.selection.only_videos;
        let is_listed =
            only_videos.is_empty() || only_videos.iter().any(|video| Some(&**video) == video_of(frame));
        is_listed && (split.is_none() || frame.split.as_deref() == split)
    }

    /// Smooths the scores as the fit does, and accounts for the labels that have none.
    pub(super) fn adjusted(&self, lake: &Lake, mut parts: Parts, settings: &Settings) -> Result<Parts> {
        if let Some(smoother) = self.fit.map(|fit| fit.smoother(lake)).transpose()?.flatten() {
            parts = Adjustment::smoothing(smoother, settings).apply_to(parts)?;
        }
        infer::drop_other_classes(parts.account_for(settings.roles(), settings.silence())?, self.model)
    }

    /// What the caller leaves open comes from the dataset and from the model's fit.
    fn completed(&self, mut settings: Settings) -> Settings {
        let dataset = &self.data.dataset;
        if settings.normal.is_empty() {
            settings.normal = dataset.normal_for(self.model);
        }
        if settings.lesion.is_empty() {
            settings.lesion = dataset.lesions_for(self.model);
            settings.lesion.retain(|class| !is_among(class, &settings.normal));
        }
        settings.capture_rate = settings.capture_rate.or(dataset.summary.capture_rate);
        match self.fit {
            Some(fit) => fit.complete(settings),
            None => settings,
        }
    }

    /// Those of the dataset, the model and the fit, which are known without reading a frame.
    fn inherited_checks(&self, lake: &Lake, settings: &Settings) -> Result<Checks> {
        let (usage, mut checks) = (&self.model.card.usage, self.data.checks());
        let known = checks.iter().chain(&*usage.checks).cloned().collect();
        checks.extend(self.model.inherited_checks(lake, &checks)?);
        checks.extend(self.fit.into_iter().flat_map(|fit| fit.inherited_checks(&known)));
        let labels = &self.data.dataset.summary.classes;
        let disputed = usage.classes.iter().filter(|class| {
            labels.keys().any(|label| same_class(label, class))
                && usage.normal.contains(class) != is_normal(class, &settings.normal)
        });
        checks.extend(disputed.map(|class| {
            let seen = format!("the model and the labels disagree on whether `{class}` is normal");
            Check::block(Code::Roles, seen, "give both the same `normal`")
        }));
        Ok(checks)
    }

    /// A dataset from before `left_out_labels` dropped the labels between the frames that `every` took.
    fn labels_lost_to_sampling(&self, lake: &Lake, parts: &Parts) -> Result<Option<Check>> {
        let dataset = &self.data.dataset;
        let is_sampled = || parts.overview.videos.iter().any(|video| video.step > 1);
        let has_lost =
            dataset.artifact.recipe.logic == "1" && is_sampled() && dataset.has_video_files(lake)?;
        let seen = "an earlier release stored this dataset without the labels between its sampled frames, so lesions may be missing";
        Ok(has_lost
            .then(|| Check::block(Code::UnknownCoverage, seen, "ingest it again").only_for(Scope::Lesions)))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LookForSigns {
    normal: Vec<String>,
    lesion: Vec<String>,
}

impl Question for LookForSigns {
    const NAME: &str = "Setting the scores beside the labels";
    type Answer = Signs;

    fn ask(&self, scored: &Scored) -> Signs {
        Truths::of(scored, ClassRoles { normal: &self.normal, lesion: &self.lesion }).signs()
    }
}

/// Checks on signs that the scores and the labels do not mean what they are taken to.
fn mismatches(parts: &Parts, settings: &Settings) -> Result<Vec<Check>> {
    let signs =
        parts.ask(LookForSigns { normal: settings.normal.clone(), lesion: settings.lesion.clone() })?;
    let Some(signs) = signs.into_iter().reduce(Signs::merge) else { return Ok(Vec::new()) };
    let reversed = signs
        .reversal()
        .map(|seen| Check::block(Code::Scores, seen, "check the order of the model's `classes`"));
    let advice = "check the dataset's `first_frame` and `count_frames`, or whether the labels count from 1";
    Ok(reversed
        .into_iter()
        .chain(signs.shift().map(|shift| Check::block(Code::Clock, shift.to_string(), advice)))
        .collect())
}
