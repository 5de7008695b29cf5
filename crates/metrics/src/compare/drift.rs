//! How a candidate's frames differ from the baseline's, which needs no labels and no shared frames.

use anyhow::Result;
use endolake_lake::{Artifact, Lake};
use serde::{Deserialize, Serialize};

use crate::tables::VideoCounts;

/// What a gate may name after `drift.`.
pub const MEASURES: [&str; 4] = ["ood_share", "ood_share_worst", "alert_share", "alert_share_worst"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    /// One for each of [`MEASURES`].
    pub measures: Vec<Shift>,
    /// The candidate's videos, those with the most OOD frames first.
    pub videos: Vec<VideoDrift>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub measure: String,
    /// The share of all the baseline's frames.
    pub baseline: Option<f64>,
    /// The share of all its frames, or of those of `video_id`.
    pub candidate: Option<f64>,
    pub excess: Option<f64>,
    pub video_id: Option<String>,
}

/// A row of the `drift` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VideoDrift {
    pub video_id: Option<String>,
    pub frames: usize,
    pub ood_share: Option<f64>,
    pub ood_excess: Option<f64>,
    pub alert_share: Option<f64>,
    pub alert_excess: Option<f64>,
}

type Counted = fn(&VideoCounts) -> Option<usize>;

const OOD: Counted = |video| video.ood_frames;
const ALERTS: Counted = |video| Some(video.alerts);

fn share(videos: &[VideoCounts], counted: Counted) -> Option<f64> {
    let frames: usize = videos.iter().map(|video| video.frames).sum();
    Some(videos.iter().map(counted).sum::<Option<usize>>()? as f64 / frames as f64)
}

fn excess(share: Option<f64>, reference: Option<f64>) -> Option<f64> {
    Some(share? - reference?)
}

impl Drift {
    /// Of several pairs of repeats, each measure is that of the pair in which it rose most.
    pub fn worst(mut self, other: Self) -> Self {
        for (own, other) in
            self.measures.iter_mut().zip(other.measures).filter(|(own, other)| other.excess > own.excess)
        {
            *own = other;
        }
        self
    }

    pub fn between(lake: &Lake, baseline: &Artifact, candidate: &Artifact) -> Result<Self> {
        let (old, mut new): (Vec<VideoCounts>, Vec<VideoCounts>) =
            (lake.read_rows(baseline, "video_counts")?, lake.read_rows(candidate, "video_counts")?);
        // Ties go by name, in whatever order the videos were stored.
        new.sort_by_cached_key(|video| (video.video_id.is_none(), video.video_id.clone()));
        let (old_ood, old_alerts) = (share(&old, OOD), share(&old, ALERTS));
        let mut shifts = Vec::new();
        for (counted, baseline) in [(OOD, old_ood), (ALERTS, old_alerts)] {
            let by_video =
                new.chunks(1).filter_map(|video| Some((share(video, counted)?, &video[0].video_id)));
            let (worst, video) = by_video.rev().max_by(|a, b| a.0.total_cmp(&b.0)).unzip();
            shifts.extend([
                (baseline, share(&new, counted), None),
                (baseline, worst, video.cloned().flatten()),
            ]);
        }
        let measures =
            MEASURES.into_iter().zip(shifts).map(|(measure, (baseline, candidate, video_id))| Shift {
                measure: measure.to_owned(),
                baseline,
                candidate,
                excess: excess(candidate, baseline),
                video_id,
            });
        let row = |video: &[VideoCounts]| VideoDrift {
            video_id: video[0].video_id.clone(),
            frames: video[0].frames,
            ood_share: share(video, OOD),
            ood_excess: excess(share(video, OOD), old_ood),
            alert_share: share(video, ALERTS),
            alert_excess: excess(share(video, ALERTS), old_alerts),
        };
        let mut videos: Vec<_> = new.chunks(1).map(row).collect();
        // The bits of numbers that are not negative sort as the numbers do.
        videos.sort_by_key(|video| {
            std::cmp::Reverse([video.ood_share, video.alert_share].map(|share| share.map(f64::to_bits)))
        });
        Ok(Self { measures: measures.collect(), videos })
    }
}
