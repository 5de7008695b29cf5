//! The stills that are most confidently wrong, with thumbnails. They are in no lesion or event.

use std::cmp::Reverse;

use anyhow::{Error, Result};
use arrow::array::{Array, AsArray};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::filmstrips::thumbnail;
use super::stored::Stored;
use super::timeline::score_code;
use crate::pictures::Pictures;

const SHOWN_OF_EACH_KIND: usize = 24;
const COLUMNS: [&str; 6] = ["frame_key", "video_id", "labels", "is_lesion", "p_lesion", "alert"];

#[derive(Deserialize)]
struct Mistake {
    frame_key: String,
    labels: Vec<String>,
    is_lesion: bool,
    p_lesion: f64,
}

/// A gallery of missed lesions, and one of false alerts.
pub fn worst(stored: &Stored, pictures: &Pictures, failures: &mut Vec<Error>) -> Result<Vec<Value>> {
    if stored.summary.counts.stills == 0 {
        return Ok(Vec::new());
    }
    let mut mistakes: Vec<Mistake> = stored.rows_where("evaluated_frames", &COLUMNS, |batch| {
        let [truth, alert] = ["is_lesion", "alert"].map(|name| batch[name].as_boolean());
        let is_mistake = |row| {
            batch["video_id"].is_null(row) && truth.is_valid(row) && truth.value(row) != alert.value(row)
        };
        Ok((0..batch.num_rows()).map(|row| Some(is_mistake(row))).collect())
    })?;
    let confidence =
        |mistake: &Mistake| if mistake.is_lesion { 1.0 - mistake.p_lesion } else { mistake.p_lesion };
    mistakes.sort_by_key(|mistake| Reverse((mistake.is_lesion, confidence(mistake).to_bits())));

    let gallery = |mistakes: &[Mistake]| {
        let shown = &mistakes[..mistakes.len().min(SHOWN_OF_EACH_KIND)];
        let seeker = pictures.stills(&shown.iter().map(|mistake| mistake.frame_key.as_str()).collect())?;
        let images =
            seeker.read_skipping_missing(&(0..seeker.frames.len()).collect_vec(), thumbnail, failures);
        let view = |Mistake { frame_key, labels, p_lesion, .. }: &Mistake| {
            let image = images
                .iter()
                .find(|(row, _)| seeker.frames[*row].frame_key == *frame_key)
                .map(|(_, image)| image);
            let score = score_code(*p_lesion, stored.rule(None).threshold);
            json!({"key": frame_key, "labels": labels, "score": score, "image": image})
        };
        Ok(
            json!({"is_lesion": mistakes[0].is_lesion, "total": mistakes.len(), "stills": shown.iter().map(view).collect_vec()}),
        )
    };
    mistakes.chunk_by(|a, b| a.is_lesion == b.is_lesion).map(gallery).collect()
}
