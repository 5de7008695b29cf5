//! The training frames that are most like some judged ones, with their thumbnails.

use std::collections::HashMap;

use anyhow::Result;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde_json::{Value, json};

use super::filmstrips::thumbnail;
use crate::neighbours::{SimilarFrame, TrainingFrames};
use crate::pictures::{Drawing, Overlay, Pictures};

/// A list for each key, the most similar first.
pub fn similar_frames(lake: &Lake, evaluation: &Artifact, keys: &[&str], count: usize) -> Result<Vec<Value>> {
    let found = TrainingFrames::of(lake, evaluation)?.most_similar(keys, count)?;
    let (bare, mut images) = (Overlay::new(lake, evaluation, Drawing::Nothing)?, HashMap::new());
    for (dataset, similar) in found.iter().flatten().into_group_map_by(|similar| &similar.dataset) {
        let frames =
            similar.iter().map(|own| (&*own.frame.frame_key, own.frame.video_id.as_deref())).collect_vec();
        images.insert(
            dataset,
            Pictures::of_dataset(lake, lake.artifact(dataset)?).by_key(&frames, thumbnail(&bare))?,
        );
    }
    let view = |SimilarFrame { dataset, frame, similarity }: &SimilarFrame| {
        let image = images[dataset].get(&frame.frame_key);
        json!({"key": frame.frame_key, "labels": frame.labels, "similarity": similarity, "image": image})
    };
    Ok(found.iter().map(|similar| similar.iter().map(view).collect()).collect())
}
