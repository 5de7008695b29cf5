//! The most confident mistakes, with thumbnails where the evaluation has pixels.

use std::collections::HashMap;

use anyhow::Result;
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use base64::Engine;
use endolake_frames::Frame;
use endolake_image::encode_jpeg;
use endolake_ingest::pixels;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde_json::{Value, json};

use super::BASE64;

const SHOWN_OF_EACH_KIND: usize = 7;
const THUMBNAIL_SIDE: usize = 192;
const JPEG_QUALITY: u8 = 82;

/// The worst missed frame and the worst false alert of each video, since neighbours look alike.
#[derive(Default)]
pub struct Mistakes {
    /// By video (or a still's key) and truth.
    worst: HashMap<(String, bool), Mistake>,
}

struct Mistake {
    frame_key: String,
    is_lesion: bool,
    p_lesion: f64,
}

impl Mistake {
    fn confidence(&self) -> f64 {
        if self.is_lesion { 1.0 - self.p_lesion } else { self.p_lesion }
    }
}

impl Mistakes {
    /// Takes a batch of `evaluated_frames`.
    pub fn add(&mut self, batch: &RecordBatch) {
        let [keys, videos] = ["frame_key", "video_id"].map(|name| batch[name].as_string::<i32>());
        let [truth, alert] = ["is_lesion", "alert"].map(|name| batch[name].as_boolean());
        let p = batch["p_lesion"].as_primitive::<Float64Type>();
        for row in
            (0..batch.num_rows()).filter(|&row| truth.is_valid(row) && truth.value(row) != alert.value(row))
        {
            let mistake = Mistake {
                frame_key: keys.value(row).to_owned(),
                is_lesion: truth.value(row),
                p_lesion: p.value(row),
            };
            let place =
                (if videos.is_valid(row) { videos } else { keys }.value(row).to_owned(), mistake.is_lesion);
            if self.worst.get(&place).is_none_or(|worst| worst.confidence() < mistake.confidence()) {
                self.worst.insert(place, mistake);
            }
        }
    }

    fn most_confident(self) -> Vec<Mistake> {
        let mut all: Vec<Mistake> = self.worst.into_values().collect();
        all.sort_by(|a, b| {
            b.confidence().total_cmp(&a.confidence()).then_with(|| a.frame_key.cmp(&b.frame_key))
        });
        let (missed, false_alerts): (Vec<_>, Vec<_>) = all.into_iter().partition(|mistake| mistake.is_lesion);
        [missed, false_alerts]
            .into_iter()
            .flat_map(|kind| kind.into_iter().take(SHOWN_OF_EACH_KIND))
            .collect()
    }
}

pub fn with_thumbnails(lake: &Lake, evaluation: &Artifact, mistakes: Mistakes) -> Result<Vec<Value>> {
    let Some(dataset) = evaluation.recipe.inputs.get("dataset") else {
        return Ok(Vec::new());
    };
    let mistakes = mistakes.most_confident();
    let rank = |frame: &Frame| mistakes.iter().position(|mistake| mistake.frame_key == frame.frame_key);
    let dataset = lake.artifact(dataset)?;
    let frames = lake.rows::<Frame>(&dataset, "frames").filter_ok(|frame| rank(frame).is_some());
    let frames: Vec<Frame> = frames.take(mistakes.len()).collect::<Result<_>>()?;
    let batches: Vec<_> =
        pixels::thumbnails(&frames, THUMBNAIL_SIDE, frames.len().max(1)).collect::<Result<_>>()?;
    let mut shown: Vec<_> = frames
        .iter()
        .zip(batches.concat())
        .filter_map(|(frame, image)| Some((rank(frame)?, frame, image)))
        .collect();
    shown.sort_by_key(|(rank, ..)| *rank);
    let view = |(rank, frame, image): (usize, &Frame, _)| {
        let Frame { frame_key, video_id, frame_number, labels, .. } = frame;
        Ok(json!({
            "frame_key": frame_key, "video_id": video_id, "frame_number": frame_number, "labels": labels,
            "is_lesion": mistakes[rank].is_lesion, "p_lesion": mistakes[rank].p_lesion,
            "image": BASE64.encode(encode_jpeg(&image, JPEG_QUALITY)?),
        }))
    };
    shown.into_iter().map(view).collect()
}
