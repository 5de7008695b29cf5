//! An `[evaluations.NAME]` entry: inference and metrics.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::file::{EvaluationEntry, find};
use super::runner::{Fitted, Runner};
use super::steps::{Made, ready};
use super::verdict::Judged;
use crate::classes::{is_normal, same_class};
use crate::evaluate::{self, Engine, Settings, Summary};
use crate::frames::Frame;
use crate::lake::{Artifact, Built, Kind, Lake, Recipe};
use crate::leakage::Audited;
use crate::model::Seen;
use crate::{infer, text};

impl<'a> Runner<'a> {
    /// Finds a split or a stored baseline that is not there, before hours go into training.
    pub fn check_references(&self, entry: &EvaluationEntry) -> Result<()> {
        let (dataset, split) = self.pipeline.judged_frames(entry)?;
        if let (Some(data), Some(split)) = (&self.datasets[dataset], split) {
            let splits = &data.dataset.summary.splits;
            if !splits.contains_key(split) {
                bail!(
                    "the dataset `{dataset}` has no split `{split}`. {}",
                    text::suggest(split, splits.keys())
                );
            }
        }
        self.stored_baseline(entry).map(drop)
    }

    pub fn stored_baseline(&self, entry: &EvaluationEntry) -> Result<Option<Artifact>> {
        let name = entry.baseline.as_ref().filter(|name| find(&self.pipeline.evaluations, name).is_none());
        name.map(|name| self.lake.resolve(Kind::Evaluation, name)).transpose().context("`baseline`")
    }

    pub fn evaluation(&mut self, name: &'a str, entry: &'a EvaluationEntry) -> Result<Option<Judged>> {
        let lake = self.lake;
        let (dataset, split) = self.pipeline.judged_frames(entry)?;
        let model = entry.model.as_str();
        self.infer(dataset, model)?;

        let artifact = self.steps.run("evaluate", name, || {
            let subject = Subject {
                data: ready(&self.datasets[dataset])?,
                fitted: ready(&self.models[model])?,
                predictions: ready(&self.predictions[&(dataset, model)])?,
                split,
            };
            let built = subject.evaluate(lake, &entry.settings, &self.engine)?;
            lake.set_name(name, &built.artifact)?;
            let detail = text::count(built.artifact.details::<Summary>()?.counts.frames, "frame");
            Ok(Made { value: built.artifact.clone(), built, detail })
        })?;
        self.evaluations.insert(name, artifact.clone());
        let evaluation = artifact.filter(|_| lake.ensure_writable().is_ok());
        evaluation.map_or(Ok(None), |evaluation| self.judge(name, entry, &evaluation))
    }
}

/// A model's predictions on part of a dataset.
struct Subject<'a> {
    data: &'a Audited,
    fitted: &'a Fitted,
    predictions: &'a Artifact,
    split: Option<&'a str>,
}

impl Subject<'_> {
    fn evaluate(&self, lake: &Lake, given: &Settings, engine: &Engine) -> Result<Built> {
        let (dataset, Fitted { model, fit }) = (&self.data.dataset, self.fitted);
        let settings = self.completed(given.clone()).as_used()?;
        let caveats = self.caveats(&settings);
        let mut recipe = Recipe::new(Kind::Evaluation, &evaluate::logic_version())
            .input("dataset", &dataset.artifact.id)
            .input("model", &model.artifact.id)
            .input("predictions", &self.predictions.id)
            .settings(&json!({"evaluate": settings, "split": self.split, "caveats": caveats}))?;
        if let Some(fit) = fit {
            recipe = recipe.input("fit", &fit.artifact.id);
        }
        lake.build(recipe, |draft| {
            let mut scored = infer::labelled_scores(lake, dataset, model, self.predictions, self.split)?;
            scored.warnings = [caveats, self.frame_caveats(lake)?].concat();
            evaluate::evaluate(&scored, &settings, engine)?.store(draft)
        })
    }

    /// What the entry leaves open comes from the dataset and from the model's fit.
    fn completed(&self, mut settings: Settings) -> Settings {
        let dataset = &self.data.dataset;
        if settings.normal.is_empty() {
            settings.normal = dataset.normal_for(&self.fitted.model);
        }
        settings.capture_rate = settings.capture_rate.or(dataset.summary.capture_rate);
        match self.fitted.fit.as_ref().and_then(|fit| fit.found.rule) {
            Some(rule) => settings.or_rule(&rule),
            None => settings,
        }
    }

    /// Counts the labelled frames that the model has met before, and those that it could not be judged on.
    fn frame_caveats(&self, lake: &Lake) -> Result<Vec<String>> {
        let trained = Seen::read(lake, &self.fitted.model.artifact, true)?;
        let fitted =
            self.fitted.fit.as_ref().map(|fit| Seen::read(lake, &fit.artifact, false)).transpose()?;
        let mut counts = [0; 3];
        for frame in lake.rows::<Frame>(&self.data.dataset.artifact, "frames") {
            let frame = frame?;
            if !frame.labels.is_empty() && (self.split.is_none() || frame.split.as_deref() == self.split) {
                counts[0] += usize::from(trained.contains(&frame));
                counts[1] += usize::from(fitted.as_ref().is_some_and(|fitted| fitted.contains(&frame)));
                counts[2] += usize::from(frame.content_hash.is_none());
            }
        }
        let [trained, fitted, unscored] =
            counts.map(|count| (count > 0).then(|| text::count(count, "labelled frame")));
        let lines = [
            trained.map(|frames| format!("leakage: the model was trained on {frames} of those judged")),
            fitted.map(|frames| format!("leakage: the model was fitted on {frames} of those judged")),
            unscored.map(|frames| format!("the metrics leave out {frames} without pixels")),
        ];
        Ok(lines.into_iter().flatten().collect())
    }

    fn caveats(&self, settings: &Settings) -> Vec<String> {
        let usage = &self.fitted.model.card.usage;
        let mut caveats = self.data.caveats.clone();
        let inherited = usage.caveats.iter().filter(|caveat| !self.data.caveats.contains(caveat));
        caveats.extend(inherited.map(|caveat| format!("in the model's training data, {caveat}")));
        let fitted_on = self.fitted.fit.iter().flat_map(|fit| &fit.found.caveats);
        let fitted_on =
            fitted_on.filter(|caveat| !self.data.caveats.contains(caveat) && !usage.caveats.contains(caveat));
        caveats.extend(fitted_on.map(|caveat| format!("in the data that the model was fitted on, {caveat}")));
        if let rejects @ 1.. = self.data.dataset.summary.rejects {
            caveats.push(format!(
                "the dataset skips {}; see the table rejects",
                text::count(rejects, "unreadable file")
            ));
        }
        let labels = &self.data.dataset.summary.classes;
        let disputed = usage.classes.iter().filter(|class| {
            labels.keys().any(|label| same_class(label, class))
                && usage.normal.contains(class) != is_normal(class, &settings.normal)
        });
        caveats.extend(
            disputed.map(|class| format!("the model and the labels disagree on whether `{class}` is normal")),
        );
        caveats
    }
}
