//! The stills that are most confidently wrong, with thumbnails. They are in no lesion or event.

use std::cmp::Reverse;

use anyhow::{Error, Result};
use arrow::array::{Array, AsArray};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::filmstrips::thumbnail;
use super::stored::Stored;
use super::timeline::score_code;
use crate::pictures::{Overlay, Pictures};

const SHOWN_OF_EACH_KIND: usize = 24;
const COLUMNS: [&str; 8] =
    ["frame_key", "video_id", "labels", "is_lesion", "p_lesion", "alert", "shown_p_lesion", "shown_alert"];

#[derive(Deserialize)]
struct Mistake {
    frame_key: String,
    labels: Vec<String>,
    is_lesion: bool,
    p_lesion: f64,
    /// Only a detector has these two.
    shown_p_lesion: Option<f64>,
    shown_alert: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Missed,
    Misplaced,
    False,
}

impl Mistake {
    /// With the score that the reader is shown.
    fn kind(&self) -> (Kind, f64) {
        match (self.is_lesion, self.shown_alert.zip(self.shown_p_lesion)) {
            (true, Some((true, score))) => (Kind::Misplaced, score),
            (true, _) => (Kind::Missed, self.p_lesion),
            (false, _) => (Kind::False, self.p_lesion),
        }
    }
}

/// A gallery for each kind of mistake.
pub fn worst(
    stored: &Stored,
    pictures: &Pictures,
    overlay: &mut Overlay,
    failures: &mut Vec<Error>,
) -> Result<Vec<Value>> {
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
    mistakes.sort_by_key(|mistake| {
        let (kind, score) = mistake.kind();
        (kind, Reverse(if kind == Kind::Missed { 1.0 - score } else { score }.to_bits()))
    });
    let gallery = |mistakes: &[Mistake]| {
        let shown = &mistakes[..mistakes.len().min(SHOWN_OF_EACH_KIND)];
        let seeker = pictures.stills(&shown.iter().map(|mistake| mistake.frame_key.as_str()).collect())?;
        overlay.load(stored.lake, shown.iter().map(|mistake| mistake.frame_key.as_str()))?;
        let images = seeker.read_skipping_missing(
            &(0..seeker.frames.len()).collect_vec(),
            thumbnail(overlay),
            failures,
        );
        let view = |mistake @ Mistake { frame_key, labels, .. }: &Mistake| {
            let image = images
                .iter()
                .find(|(row, _)| seeker.frames[*row].frame_key == *frame_key)
                .map(|(_, image)| image);
            let score = score_code(mistake.kind().1, stored.rule(None).threshold);
            json!({"key": frame_key, "labels": labels, "score": score, "image": image})
        };
        Ok(
            json!({"kind": mistakes[0].kind().0, "total": mistakes.len(), "stills": shown.iter().map(view).collect_vec()}),
        )
    };
    mistakes.chunk_by(|a, b| a.kind().0 == b.kind().0).map(gallery).collect()
}
