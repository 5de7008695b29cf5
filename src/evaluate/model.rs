//! Evaluates a model's stored predictions against its dataset's labels.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use endolake_frames::classes::{is_among, is_normal, same_class};
use endolake_frames::{Frame, Scored, Truths, VALIDATION, kind};
use endolake_io::text;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::{Engine, Settings, evaluate_and_store, logic_version};
use serde_json::json;

use crate::dataset::hash_examples;
use crate::examples::Examples;
use crate::infer;
use crate::leakage::Audited;
use crate::model::{Fit, Model, Seen, Use, with_ancestors};

/// A model's predictions on part of a dataset.
pub struct ModelPredictions<'a> {
    pub data: &'a Audited,
    pub model: &'a Model,
    pub fit: Option<&'a Fit>,
    pub predictions: &'a Artifact,
    pub split: Option<&'a str>,
}

impl ModelPredictions<'_> {
    pub fn evaluate(&self, lake: &Lake, given: &Settings, engine: &Engine) -> Result<Built> {
        let (dataset, model) = (&self.data.dataset, self.model);
        let mut settings = self.completed(given.clone()).as_used()?;
        ensure!(
            !given.multi_label || model.card.usage.multi_label,
            "`multi_label` belongs to the model, whose scores come from a softmax"
        );
        let caveats = self.caveats(&settings);
        let mut recipe = Recipe::new(kind::EVALUATION, &logic_version())
            .input("dataset", &dataset.artifact.id)
            .input("model", &model.artifact.id)
            .input("predictions", &self.predictions.id)
            .settings(&json!({"evaluate": settings, "split": self.split, "caveats": caveats}))?;
        if let Some(fit) = self.fit {
            recipe = recipe.input("fit", &fit.artifact.id);
        }
        lake.build(recipe, |draft| {
            let (frame_caveats, smoother) =
                (self.frame_caveats(lake)?, self.fit.map(|fit| fit.smoother(lake)).transpose()?.flatten());
            let adjust = |scored: &mut Scored| {
                scored.warnings.extend([caveats, frame_caveats].concat());
                scored.warnings.extend(infer::caveat(self.predictions)?);
                scored.warnings.extend(doubts(scored, &settings));
                smoother.map_or(Ok(()), |smoother| smoother.apply(scored, &settings))
            };
            let scored = infer::labelled_scores(lake, dataset, model, self.predictions, self.split, adjust)?;
            Fit::drop_idle_thresholds(&mut settings, given, &scored);
            evaluate_and_store(&scored, &settings, engine, draft)
        })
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

    /// Counts the labelled frames that the model has met before, and those that it could not be judged on.
    fn frame_caveats(&self, lake: &Lake) -> Result<Vec<String>> {
        let models = with_ancestors(lake, &self.model.artifact)?;
        let (trained, chosen) = (Seen::read(lake, &models, Use::Learning)?, self.chosen_on(lake, &models)?);
        let fitted = Seen::read(lake, self.fit.map(|fit| fit.artifact.clone()).as_slice(), Use::Learning)?;
        let (mut trained_on, mut chosen_on, mut fitted_on, mut without_pixels) = (0, 0, 0, 0);
        // By video, the judged frames that the fit saw less those that it did not. Any two videos may share a black frame.
        let mut fitted_videos = HashMap::<String, i64>::new();
        for frame in lake.rows::<Frame>(&self.data.dataset.artifact, "frames") {
            let frame = frame?;
            if !frame.labels.is_empty() && (self.split.is_none() || frame.split.as_deref() == self.split) {
                trained_on += usize::from(trained.contains(&frame));
                chosen_on += usize::from(chosen.contains(&frame));
                let is_fitted = fitted.contains(&frame);
                fitted_on += usize::from(is_fitted);
                without_pixels += usize::from(!frame.has_pixels());
                if frame.has_pixels()
                    && let Some(video) = frame.video_id
                {
                    *fitted_videos.entry(video).or_default() += if is_fitted { 1 } else { -1 };
                }
            }
        }
        fitted_videos.retain(|_, lead| *lead > 0);
        let is_smoothed = self.fit.is_some_and(|fit| fit.details.smoothing.is_some());
        ensure!(
            !is_smoothed || fitted_videos.is_empty(),
            "the model's smoothing was fitted on {} of these, and cannot be judged on them; choose another `split`",
            text::count(fitted_videos.len(), "video")
        );
        let frames = |count| (count > 0).then(|| text::count(count, "labelled frame"));
        let lines = [
            frames(trained_on)
                .map(|frames| format!("leakage: the model was trained on {frames} of those judged")),
            frames(chosen_on)
                .map(|frames| format!("leakage: the model's epoch was chosen on {frames} of those judged")),
            frames(fitted_on)
                .map(|frames| format!("leakage: the model was fitted on {frames} of those judged")),
            frames(without_pixels).map(|frames| format!("the metrics leave out {frames} without pixels")),
        ];
        Ok(lines.into_iter().flatten().collect())
    }

    /// A model of an earlier release has only a hash of all the frames that chose its epoch.
    fn chosen_on(&self, lake: &Lake, models: &[Artifact]) -> Result<Seen> {
        let mut chosen = Seen::read(lake, models, Use::Choice)?;
        let hashes: Vec<_> =
            models.iter().filter_map(|model| model.recipe.inputs.get("validation")).collect();
        if !hashes.is_empty() {
            let usage = &self.model.card.usage;
            let frames = self.data.dataset.labelled_in(lake, VALIDATION)?;
            let frames = Examples::among(frames, usage.classes.clone(), usage.multi_label).frames;
            if hashes.contains(&&hash_examples(&frames)?) {
                chosen.add(&frames);
            }
        }
        Ok(chosen)
    }

    fn caveats(&self, settings: &Settings) -> Vec<String> {
        let usage = &self.model.card.usage;
        let mut caveats = self.data.caveats.clone();
        caveats.extend_from_slice(&usage.doubts);
        let inherited = usage.caveats.iter().filter(|caveat| !self.data.caveats.contains(caveat));
        caveats.extend(inherited.map(|caveat| format!("in the model's training data, {caveat}")));
        let fitted_on = self.fit.iter().flat_map(|fit| &fit.details.caveats);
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

fn doubts(scored: &Scored, settings: &Settings) -> Vec<String> {
    let truths = Truths::of(scored, settings.roles());
    let reversed =
        truths.reversal().map(|doubt| format!("{doubt}; check the order of the model's `classes`"));
    let shifted = truths.shift().map(|shift| {
        format!("{shift}; check the dataset's `first_frame` and `count_frames`, or whether the labels count from 1")
    });
    reversed.into_iter().chain(shifted).collect()
}
