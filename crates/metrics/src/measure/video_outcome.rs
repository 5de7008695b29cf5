//! What one group has of one video, for the metrics by patient and of the worst video.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VideoOutcome {
    /// Unlike a cluster, it is never a pool.
    pub patient: usize,
    pub cluster: usize,
    pub has_labels: bool,
    /// With a score or without.
    pub has_lesion: bool,
    pub has_counted_lesion: bool,
    pub has_found_lesion: bool,
    pub has_event: bool,
    /// Of its labelled frames, by the score that ranks them.
    pub top_score: Option<f64>,
    pub normal_frames: f64,
    pub false_alerts: f64,
    /// `None` if the model left it out.
    pub reading_minutes: Option<f64>,
}
