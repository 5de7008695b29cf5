//! The section "Why it fails": stress tests, picture quality, weak slices and suspect labels.

use std::collections::HashMap;

use anyhow::Result;
use arrow::array::{AsArray, RecordBatch};
use endolake_frames::{Frame, video_frame_key};
use endolake_image::Rgb;
use endolake_ingest::pixels::SeededStress;
use endolake_lake::Artifact;
use endolake_metrics::{MOST_SUSPECTS, SUSPECT_LABEL, Summary};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::filmstrips::thumbnail;
use super::similar::similar_frames;
use super::stored::Stored;
use super::timeline::score_code;
use crate::headline::StressTable;
use crate::neighbours::TrainingFrames;
use crate::pictures::{Drawing, Overlay, Pictures};

const SUSPECTS_SHOWN: usize = 6;
const SIMILAR_SHOWN: usize = 4;
/// A search reads the features of every training frame, which on a larger dataset is left to `view` and to SQL.
const MOST_FRAMES_SEARCHED: u64 = 200_000;

/// A frame that the section shows. Its fields come from `slice_frames`, `review_queue` or `evaluated_frames`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    #[serde(alias = "path")]
    frame_key: String,
    video_id: Option<String>,
    #[serde(alias = "start_frame")]
    frame_number: Option<i64>,
    end_frame: Option<i64>,
    labels: Vec<String>,
    label: Option<String>,
    #[serde(alias = "peak_p_lesion")]
    p_lesion: f64,
    rank: usize,
    reason: String,
}

impl Shown {
    fn with_key(self) -> Self {
        let of_video = self
            .video_id
            .as_ref()
            .zip(self.frame_number)
            .map(|(video, number)| video_frame_key(video, number));
        Self { frame_key: of_video.unwrap_or(self.frame_key), ..self }
    }

    fn place(&self) -> (&str, Option<&str>) {
        (&self.frame_key, self.video_id.as_deref())
    }
}

/// `evaluation` is the one that `stored` was opened from, which may be a mean over repeats.
pub fn view(stored: &Stored, evaluation: &Artifact, pictures: Option<&Pictures>) -> Result<Value> {
    let examples: Vec<Shown> = stored.rows("slice_frames")?;
    let queue = stored.rows::<Shown>("review_queue")?.into_iter();
    let suspects = queue.filter(|entry| entry.reason == SUSPECT_LABEL).map(Shown::with_key).collect_vec();
    let first_suspects = &suspects[..suspects.len().min(SUSPECTS_SHOWN)];

    let (frames, mut images) =
        (examples.iter().chain(first_suspects).map(Shown::place).collect_vec(), HashMap::new());
    if let Some(pictures) = pictures.filter(|_| !frames.is_empty()) {
        let mut overlay = Overlay::new(stored.lake, &stored.artifact, Drawing::Boxes)?;
        overlay.load(stored.lake, frames.iter().map(|(key, _)| *key))?;
        images = pictures.by_key(&frames, thumbnail(&overlay))?;
    }
    let shown = |frame: &Shown| {
        json!({
            "key": frame.frame_key,
            "place": frame.video_id.as_ref().map(|video| {
                json!({"video_id": video, "first_frame": frame.frame_number, "last_frame": frame.end_frame.or(frame.frame_number)})
            }),
            "labels": frame.labels.iter().chain(&frame.label).collect_vec(),
            "score": score_code(frame.p_lesion, stored.rule(None).threshold),
            "image": images.get(&frame.frame_key),
        })
    };
    let search = stored.artifact.details::<Summary>()?.slice_search.map(|search| {
        let frames = |rank: usize| examples.iter().filter(|frame| frame.rank == rank).map(shown).collect_vec();
        json!({"columns": search.columns, "frames": search.slices.iter().map(|slice| frames(slice.rank)).collect_vec(), "slices": search.slices})
    });
    Ok(json!({
        "stress": stress(stored, evaluation, pictures)?,
        "quality": stored.rows::<Value>("quality_bins")?,
        "search": search,
        "suspects": {
            "total": suspects.len(),
            "is_full": suspects.len() >= MOST_SUSPECTS,
            "frames": first_suspects.iter().map(shown).collect_vec(),
            "similar": similar_to(stored, first_suspects),
        },
        "has_features": TrainingFrames::may_exist(&stored.artifact),
    }))
}

/// Empty where the lake has no training frames, which is no fault of the evaluation.
fn similar_to(stored: &Stored, frames: &[Shown]) -> Vec<Value> {
    let dataset = stored.artifact.recipe.inputs.get("dataset").and_then(|id| stored.lake.artifact(id).ok());
    let size = dataset.map(|dataset| dataset.files_of("frames").filter_map(|file| file.rows).sum::<u64>());
    if frames.is_empty() || size.is_none_or(|size| size > MOST_FRAMES_SEARCHED) {
        return Vec::new();
    }
    let keys = frames.iter().map(|frame| &*frame.frame_key).collect_vec();
    similar_frames(stored.lake, &stored.artifact, &keys, SIMILAR_SHOWN).unwrap_or_default()
}

/// The table, and one frame as it is and under each stress.
fn stress(stored: &Stored, evaluation: &Artifact, pictures: Option<&Pictures>) -> Result<Option<Value>> {
    if stored.artifact.files_of("stress_tests").next().is_none() {
        return Ok(None);
    }
    let Some(table) = StressTable::new(&Summary::read(stored.lake, evaluation)?) else { return Ok(None) };
    let first_where = |flag: &'static str| {
        let is_set = |batch: &RecordBatch| Ok(batch[flag].as_boolean().clone());
        stored.each_row_where::<Shown, _>(
            "evaluated_frames",
            vec!["frame_key", "video_id", flag],
            is_set,
            |rows| rows.next(),
        )
    };
    let example = first_where("is_lesion").or_else(|| first_where("alert")).transpose()?;
    let (bare, seed) =
        (Overlay::new(stored.lake, evaluation, Drawing::Nothing)?, stored.summary.settings.seed);
    let under_each = |frame: &Frame, image: Rgb| {
        let stressed =
            table.rows.iter().map(|row| SeededStress { stress: row.stress, seed }.apply(frame, &image));
        [Ok(image.clone())]
            .into_iter()
            .chain(stressed)
            .map(|image| thumbnail(&bare)(frame, image?))
            .collect::<Result<Vec<_>>>()
    };
    let images = pictures
        .zip(example)
        .map(|(pictures, example)| pictures.by_key(&[example.place()], under_each))
        .transpose()?;
    Ok(Some(
        json!({"table": table, "images": images.and_then(|images| images.into_values().next()).unwrap_or_default()}),
    ))
}
