//! The identity of the labels that were judged, whatever the scores, the settings and the parts.

use std::fmt;

use endolake_io::hash::sha256;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::judged::JudgedFrames;

/// A hash for each labelled video, and one for the labelled stills.
#[derive(Default, Serialize, Deserialize)]
pub struct LabelsHash(Vec<String>);

impl LabelsHash {
    pub fn new(frames: &JudgedFrames) -> Self {
        let (scored, mut hashes) = (frames.scored, Vec::new());
        for (index, video) in frames.timeline.videos.iter().enumerate() {
            let runs = frames
                .cells
                .runs_in(video.rows.clone())
                .map(|(rows, cell)| (rows, frames.cells.cells[cell].label));
            let runs =
                runs.coalesce(|a, b| if a.1 == b.1 { Ok((a.0.start..b.0.end, a.1)) } else { Err((a, b)) });
            let runs = runs.map(|(rows, label)| {
                (
                    scored.frame_number[rows.start],
                    scored.frame_number[rows.end - 1],
                    scored.labels.value(label),
                )
            });
            hashes.extend(
                Some(runs.collect_vec())
                    .filter(|runs| !runs.is_empty())
                    .map(|runs| sha256(json!([frames.timeline.video_id(index), runs]).to_string())),
            );
        }
        let stills = frames.labelled_among(scored.video_frames()..scored.len());
        let stills = stills.map(|row| (scored.frame_key(row), scored.labels.get(row))).sorted().collect_vec();
        hashes.extend((!stills.is_empty()).then(|| sha256(json!(stills).to_string())));
        Self(hashes)
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl fmt::Display for LabelsHash {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&sha256(self.0.iter().sorted().join("")))
    }
}
