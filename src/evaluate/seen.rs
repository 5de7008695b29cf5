//! The check `leakage` for a model of the lake: whether it has met the frames that it is judged on.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use endolake_frames::{Check, Checks, Code, Frame, VALIDATION};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};

use super::ModelPredictions;
use crate::dataset::hash_examples;
use crate::examples::Examples;
use crate::model::{Seen, Use, with_ancestors};

const ADVICE: &str = "judge other patients with --split, or give the dataset `allow_leakage`";

impl ModelPredictions<'_> {
    /// For the labelled frames of which `is_judged` holds.
    pub(super) fn leakage(
        &self,
        lake: &Lake,
        split: Option<&str>,
        is_judged: impl Fn(&Frame) -> bool,
    ) -> Result<Checks> {
        let models = with_ancestors(lake, &self.model.artifact)?;
        let uses = [
            ("the model was trained on", Seen::read(lake, &models, Use::Learning)?),
            ("the model's epoch was chosen on", self.chosen_on(lake, &models)?),
            (
                "the model was fitted on",
                Seen::read(lake, self.fit.map(|fit| fit.artifact.clone()).as_slice(), Use::Learning)?,
            ),
        ];
        // For each use, the very frames, and the other frames of the same videos and patients.
        let mut counts = [[0; 2]; 3];
        // By video, the judged frames that the fit saw less those that it did not. Any two videos may share a black frame.
        let mut fitted_videos = HashMap::<String, i64>::new();
        for frame in self.data.dataset.frames_with_pixels(lake) {
            let frame = frame?;
            if frame.labels.is_empty() || !is_judged(&frame) {
                continue;
            }
            let is_seen @ [.., is_fitted] = uses.each_ref().map(|(_, seen)| seen.contains(&frame));
            for (((_, seen), is_seen), [same, related]) in uses.iter().zip(is_seen).zip(&mut counts) {
                *same += usize::from(is_seen);
                *related += usize::from(!is_seen && seen.contains_source_of(&frame));
            }
            if let Some(video) = frame.video_id {
                *fitted_videos.entry(video).or_default() += if is_fitted { 1 } else { -1 };
            }
        }
        fitted_videos.retain(|_, lead| *lead > 0);
        let is_smoothed = self.fit.is_some_and(|fit| fit.details.smoothing.is_some());
        ensure!(
            !is_smoothed || fitted_videos.is_empty(),
            "the model's smoothing was fitted on {} of these, and cannot be judged on them; choose another `split`",
            text::count(fitted_videos.len(), "video")
        );

        let frames = |count| text::count(count, "labelled frame");
        let of_uses = uses.iter().zip(counts).filter_map(|((how, _), counts)| match counts {
            [0, 0] => None,
            [0, related] => Some(format!(
                "leakage: {how} the videos or patients of {} of those judged, by their names",
                frames(related)
            )),
            [same, _] => Some(format!("leakage: {how} {} of those judged", frames(same))),
        });
        let identical = split.and_then(|split| self.data.findings.identical.get(split));
        let identical = identical.map(|count| {
            format!(
                "leakage: another split has the very pixels of {} of those judged",
                text::count(*count, "frame")
            )
        });
        Ok(of_uses.chain(identical).map(|seen| Check::block(Code::Leakage, seen, ADVICE)).collect())
    }

    /// A model of the first release has only a hash of all the frames that chose its epoch.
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
}
