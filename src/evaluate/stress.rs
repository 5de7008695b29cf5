//! Scores an evaluation's frames again under each stress, and stores the results with it.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type};
use endolake_frames::{Frame, Scored};
use endolake_image::Stress;
use endolake_ingest::pixels::SeededStress;
use endolake_io::hash::sha256;
use endolake_io::progress::Progress;
use endolake_io::text;
use endolake_lake::{Artifact, Built, Lake};
use endolake_metrics::parts::Edits;
use endolake_metrics::stress::{CleanSide, Sample, StressTest};
use endolake_metrics::{Engine, Parts, Settings, Summary};
use itertools::Itertools;
use serde_json::json;

use super::folds::plan_folds;
use super::model::{ModelPredictions, Plan};
use crate::infer::{PendingFeatures, Scorer};
use crate::stress::StressPlan;

const LOGIC: &str = "1";
/// A sample has few stills of each bucket, and every unit costs a file for each stress.
const FEWEST_STILLS_OF_A_UNIT: usize = 100;

/// The evaluation with its stress tests, which shares the files of the one without. `folds` and `given` made that.
pub fn with_stress_tests(
    lake: &Lake,
    evaluation: &Artifact,
    folds: &[ModelPredictions],
    given: &Settings,
    plan: &StressPlan,
) -> Result<Built> {
    let recipe =
        evaluation.recipe.clone().input("stress", sha256(json!([LOGIC, Stress::LOGIC, plan]).to_string()));
    lake.build(recipe, |draft| {
        let summary = Summary::read(lake, evaluation)?;
        ensure!(
            !summary.metrics.is_empty(),
            "a stress test needs labels, and none of the judged frames has one"
        );
        let (sample, plans) = (Sample::draw(lake, evaluation, plan.sample)?, plan_folds(lake, folds, given)?);
        let folds = folds
            .iter()
            .zip(plans)
            .map(|(own, plan)| Fold { lake, own, plan, sample: sample.as_ref() })
            .collect_vec();
        let stresses = plan
            .stresses
            .iter()
            .map(|&stress| Some(SeededStress { stress, seed: summary.settings.seed }))
            .collect_vec();
        let features = infer(&folds, &stresses)?;

        let clean: Vec<Parts> = folds.iter().map(Fold::clean_scores).try_collect()?;
        let scorers = folds.iter().map(|fold| Scorer::new(fold.own.model, fold.own.fit)).collect_vec();
        let clean_side = CleanSide::new(&summary, sample.as_ref(), pooled(&folds, clean.clone())?)?;
        let progress = Progress::new("judging", stresses.len() as u64, "stresses");
        let test = |(index, &stress): (usize, &Stress)| {
            let rescored = itertools::izip!(&clean, &features, &scorers).map(|(clean, features, scorer)| {
                let units = features
                    .iter()
                    .map(|(video, versions)| (video.as_deref(), &versions[index]))
                    .into_group_map();
                clean.clone().change_here(Edits::Scores, |(scored, missing)| {
                    Ok((rescored(scored, lake, &units, scorer)?, missing))
                })
            });
            clean_side
                .beside(stress, pooled(&folds, rescored.try_collect()?)?)
                .inspect(|_| progress.advance(1))
        };
        let tests: Vec<StressTest> = plan.stresses.iter().enumerate().map(test).try_collect()?;
        draft.include(evaluation);
        StressTest::write(&tests, draft)?;
        Ok(&evaluation.details)
    })
}

/// One model with the frames that it is judged on. Without folds there is one.
struct Fold<'a> {
    lake: &'a Lake,
    own: &'a ModelPredictions<'a>,
    plan: Plan,
    sample: Option<&'a Sample>,
}

/// A unit's video, or `None` for stills, and its features under each stress.
type UnitFeatures = (Option<String>, Vec<Artifact>);

impl Fold<'_> {
    /// The frames to score again.
    fn units(&self) -> impl Iterator<Item = Result<Vec<Frame>>> + Send {
        let is_wanted = |frame: &Frame| {
            self.own.is_judged(frame, self.plan.split.as_deref())
                && self.sample.is_none_or(|sample| sample.needs_scores_of(frame))
        };
        let units = self
            .own
            .data
            .dataset
            .units(self.lake)
            .map_ok(move |frames| frames.into_iter().filter(is_wanted).collect_vec());
        units.filter_ok(|frames| !frames.is_empty()).coalesce(|unit, next| match (unit, next) {
            // The stills come last.
            (Ok(few), Ok(more)) if few[0].video_id.is_none() && few.len() < FEWEST_STILLS_OF_A_UNIT => {
                Ok(Ok([few, more].concat()))
            }
            apart => Err(apart),
        })
    }

    fn clean_scores(&self) -> Result<Parts> {
        let parts = self.own.scores(self.lake, &self.plan, &Engine::Local)?;
        self.sample.into_iter().try_fold(parts, |parts, sample| sample.keep_sources(parts))
    }
}

/// By fold.
fn infer(folds: &[Fold], stresses: &[Option<SeededStress>]) -> Result<Vec<Vec<UnitFeatures>>> {
    let mut planned = Vec::new();
    for fold in folds {
        let mut videos = Vec::new();
        let units =
            fold.units().inspect(|unit| videos.extend(unit.iter().map(|frames| frames[0].video_id.clone())));
        let pending = PendingFeatures::new(fold.lake, units, fold.own.model, stresses, fold.own.compute)?;
        planned.push((pending, videos));
    }
    let [frames, pictures] = [PendingFeatures::frames, PendingFeatures::pictures]
        .map(|count| planned.iter().map(|(pending, _)| count(pending)).sum());
    let progress = OnceCell::new();
    let start = |place: String| {
        progress.get_or_init(|| {
            let (frames, stresses) = (text::count(frames, "frame"), text::count(stresses.len(), "stress"));
            tracing::info!(
                "inferring {} on {place}, for {frames} under {stresses}",
                text::count(pictures, "picture")
            );
            Progress::new("the stress test", pictures as u64, "pictures").with_forecast()
        })
    };
    let complete = |(fold, (pending, videos)): (&Fold, (PendingFeatures, Vec<_>))| {
        let features = pending.complete(fold.units(), start)?;
        Ok(videos.into_iter().zip(features.chunks(stresses.len()).map(<[_]>::to_vec)).collect())
    };
    folds.iter().zip(planned).map(complete).collect()
}

/// The folds' scores as their evaluation judges them.
fn pooled(folds: &[Fold], scores: Vec<Parts>) -> Result<Parts> {
    let adjusted = folds
        .iter()
        .zip(scores)
        .map(|(fold, parts)| fold.own.adjusted(fold.lake, parts, &fold.plan.settings));
    let mut adjusted: Vec<Parts> = adjusted.try_collect()?;
    match folds {
        [_] => Ok(adjusted.remove(0)),
        _ => {
            Parts::pool((1..).map(|number: usize| number.to_string()).zip(adjusted).collect(), &Engine::Local)
        }
    }
}

/// Gives each frame that has features in `units`, which are by video, the scores of those.
fn rescored(
    mut scored: Scored,
    lake: &Lake,
    units: &HashMap<Option<&str>, Vec<&Artifact>>,
    scorer: &Scorer,
) -> Result<Scored> {
    let stills: HashMap<String, usize> =
        scored.still_keys.iter().cloned().zip(scored.video_frames()..).collect();
    let videos = scored.videos().map(|(video, rows)| (Some(video.to_owned()), rows));
    for (video, rows) in videos.chain((!stills.is_empty()).then_some((None, 0..0))).collect_vec() {
        for unit in units.get(&video.as_deref()).into_iter().flatten() {
            for features in lake.read_batches(unit, "features", &[]) {
                let batch = scorer.score(lake, &features?)?;
                let (keys, numbers) = (
                    batch["frame_key"].as_string::<i32>(),
                    batch["frame_number"].as_primitive::<Int64Type>(),
                );
                for index in 0..batch.num_rows() {
                    let row = match video {
                        Some(_) => scored.frame_number[rows.clone()]
                            .binary_search(&numbers.value(index))
                            .ok()
                            .map(|at| rows.start + at),
                        None => stills.get(keys.value(index)).copied(),
                    };
                    set_scores(
                        &mut scored,
                        row.context("the stored features are not those of this dataset")?,
                        &batch,
                        index,
                    );
                }
            }
        }
    }
    Ok(scored)
}

/// From a row of a batch of `predictions`.
fn set_scores(scored: &mut Scored, row: usize, batch: &RecordBatch, index: usize) {
    let number = |column: &str| batch[column].as_primitive::<Float64Type>().value(index);
    scored.p_lesion[row] = number("p_lesion");
    scored.lesion_logit.iter_mut().for_each(|logits| logits[row] = number("lesion_logit"));
    scored.ood_score.iter_mut().for_each(|scores| scores[row] = number("ood_score"));
    scored.is_ood.iter_mut().for_each(|flags| flags[row] = batch["is_ood"].as_boolean().value(index));
    let probabilities = batch["probabilities"].as_list::<i32>().value(index);
    let columns = scored.class_scores.iter_mut().flat_map(|scores| &mut scores.columns);
    columns
        .zip(probabilities.as_primitive::<Float64Type>().values())
        .for_each(|(column, value)| column[row] = *value);
}
