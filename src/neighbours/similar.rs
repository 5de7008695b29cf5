//! The training frames whose features are most like those of a judged frame.

use anyhow::{Context, Result, bail};
use endolake_frames::{Frame, TEST, TRAIN, kind};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::repeats_of;
use endolake_ood::{Bank, Matrix, Neighbour};
use itertools::Itertools;

use super::rows;
use crate::dataset::Dataset;
use crate::infer::{precision_of, stored_features};
use crate::model::{Model, Seen, Use, with_ancestors};

pub struct SimilarFrame {
    /// The id of the dataset that has it.
    pub dataset: String,
    pub frame: Frame,
    /// The cosine of the angle between the features.
    pub similarity: f32,
}

/// The frames that an evaluation's model learnt from. With folds, each frame has those of the model that judged it.
pub struct TrainingFrames<'a> {
    lake: &'a Lake,
    folds: Vec<Fold>,
}

struct Fold {
    dataset: Dataset,
    model: Model,
    predictions: Artifact,
}

/// The inputs of an evaluation that name each fold's dataset, model and predictions.
fn ids_of_folds(evaluation: &Artifact) -> Vec<[&String; 3]> {
    let of = |ending: String| {
        let [dataset, model, predictions] = ["dataset", "model", "predictions"]
            .map(|role| evaluation.recipe.inputs.get(&format!("{role}{ending}")));
        Some([dataset?, model?, predictions?])
    };
    of(String::new()).into_iter().chain((1..).map_while(|fold| of(format!("_{fold}")))).collect()
}

impl<'a> TrainingFrames<'a> {
    /// Whether the evaluation is of a model in the lake, and not of a predictions file.
    pub fn may_exist(evaluation: &Artifact) -> bool {
        !ids_of_folds(evaluation).is_empty()
    }

    /// A mean over repeats has those of the first.
    pub fn of(lake: &'a Lake, evaluation: &Artifact) -> Result<Self> {
        let evaluation = repeats_of(lake, evaluation)?.remove(0);
        let open = |[dataset, model, predictions]: [&String; 3]| {
            anyhow::Ok(Fold {
                dataset: Dataset::open("", lake.artifact(dataset)?)?,
                model: Model::open(lake.artifact(model)?)?,
                predictions: lake.artifact(predictions)?,
            })
        };
        let folds: Vec<Fold> = ids_of_folds(&evaluation).into_iter().map(open).try_collect()?;
        if folds.is_empty() {
            bail!("similar frames need stored features, and that evaluation is of a predictions file");
        }
        Ok(Self { lake, folds })
    }

    /// For each of the frames with these keys, the `count` most similar, the most similar first.
    pub fn most_similar(&self, keys: &[&str], count: usize) -> Result<Vec<Vec<SimilarFrame>>> {
        let mut found: Vec<Option<Vec<SimilarFrame>>> = keys.iter().map(|_| None).collect();
        let places = keys.iter().copied().zip(0..).into_group_map();
        for fold in &self.folds {
            let (mut rows, mut own_places) = (Vec::new(), Vec::<usize>::new());
            for (row, frame) in (0..).zip(fold.dataset.frames_with_pixels(self.lake)) {
                let frame = frame?;
                let is_own = self.folds.len() == 1 || frame.split.as_deref() == Some(TEST);
                for &place in places.get(&*frame.frame_key).filter(|_| is_own).into_iter().flatten() {
                    rows.push(row);
                    own_places.push(place);
                }
            }
            if !rows.is_empty() {
                let features = rows::read(self.lake, &fold.predictions, &rows)?;
                // A frame that was trained on finds itself.
                let similar =
                    self.search(fold, &Matrix::new(features.concat(), features[0].len())?, count + 1)?;
                for (place, similar) in own_places.into_iter().zip(similar) {
                    let is_other = |other: &SimilarFrame| {
                        other.dataset != fold.dataset.artifact.id || other.frame.frame_key != keys[place]
                    };
                    found[place] = Some(similar.into_iter().filter(is_other).take(count).collect());
                }
            }
        }
        let or_error = |(found, key): (Option<_>, &&str)| {
            found.with_context(|| {
                format!("the evaluation's dataset has no frame `{key}` with pixels; give its `frame_key`")
            })
        };
        found.into_iter().zip(keys).map(or_error).collect()
    }

    /// Looks in the judged dataset, and if that has no training frames then in the lake's others.
    fn search(&self, fold: &Fold, queries: &Matrix, count: usize) -> Result<Vec<Vec<SimilarFrame>>> {
        let lake = self.lake;
        let seen = Seen::read(lake, &with_ancestors(lake, &fold.model.artifact)?, Use::Learning)?;
        // Of weights that were trained elsewhere, only the split tells.
        let is_training = |frame: &Frame| {
            if seen.is_empty() { frame.split.as_deref() == Some(TRAIN) } else { seen.contains(frame) }
        };
        let others = lake
            .current(kind::DATASET)?
            .into_iter()
            .filter(|other| other.artifact != fold.dataset.artifact.id);
        let others = others.filter_map(|other| lake.stored(&other.artifact).transpose());
        for dataset in
            [Ok(fold.dataset.clone())].into_iter().chain(others.map(|other| Dataset::open("", other?)))
        {
            let found = search_dataset(lake, &dataset?, fold, &is_training, queries, count)?;
            if found.iter().any(|similar| !similar.is_empty()) {
                return Ok(found);
            }
        }
        bail!(
            "the lake has no features of the frames that this model was trained on; ingest those with the split `{TRAIN}`, \
             and run `endolake infer` on them"
        )
    }
}

fn search_dataset(
    lake: &Lake,
    dataset: &Dataset,
    fold: &Fold,
    is_training: &dyn Fn(&Frame) -> bool,
    queries: &Matrix,
    count: usize,
) -> Result<Vec<Vec<SimilarFrame>>> {
    let mut found: Vec<Vec<SimilarFrame>> = (0..queries.len()).map(|_| Vec::new()).collect();
    for frames in dataset.units(lake) {
        let frames = frames?;
        let rows =
            (0..).zip(&frames).filter(|(_, frame)| is_training(frame)).map(|(row, _)| row).collect_vec();
        let stored = || stored_features(lake, frames.clone(), &fold.model, precision_of(&fold.predictions)?);
        let Some(features) = (!rows.is_empty()).then(stored).transpose()?.flatten() else { continue };
        rows::for_each_batch(lake, &features, &rows, |first, batch| {
            for (similar, nearest) in
                found.iter_mut().zip(Bank::new(&batch).nearest(queries, count, &|_, _| true))
            {
                similar.extend(nearest.into_iter().map(|Neighbour { row, similarity }| SimilarFrame {
                    dataset: dataset.artifact.id.clone(),
                    frame: frames[rows[first + row] as usize].clone(),
                    similarity,
                }));
                similar.sort_by(|a, b| b.similarity.total_cmp(&a.similarity));
                similar.truncate(count);
            }
            Ok(())
        })?;
    }
    Ok(found)
}
