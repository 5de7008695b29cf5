//! Frames, alerts and unfamiliar frames by video, from which drift is judged.

use serde::{Deserialize, Serialize};

use crate::judged::JudgedFrames;

/// A row of the `video_counts` table.
#[derive(Serialize, Deserialize)]
pub struct VideoCounts {
    pub video_id: Option<String>,
    pub frames: usize,
    pub alerts: usize,
    pub ood_frames: Option<usize>,
    #[serde(default)]
    pub boxes: Option<usize>,
}

pub fn video_counts(frames: &JudgedFrames) -> Vec<VideoCounts> {
    let stills = frames.scored.video_frames()..frames.scored.len();
    let videos = frames.timeline.videos.iter().map(|video| video.rows.clone()).chain([stills]);
    let counts = videos.filter(|rows| !rows.is_empty()).map(|rows| {
        let set = |flags: &[bool]| flags[rows.clone()].iter().filter(|flag| **flag).count();
        VideoCounts {
            video_id: frames.scored.video.get(rows.start).map(str::to_owned),
            frames: rows.len(),
            alerts: set(frames.shown_alerts()),
            ood_frames: frames.scored.is_ood.as_deref().map(set),
            boxes: frames.scored.boxes.as_ref().map(|boxes| boxes.in_rows(rows.clone()).len()),
        }
    });
    counts.collect()
}
