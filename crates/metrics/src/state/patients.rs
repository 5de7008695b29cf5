//! A group's videos, and from those its patients, whose videos may lie in several parts.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::groups::Group;
use crate::judged::JudgedFrames;
use crate::measure::{Measurements, Sum, Sums, VideoOutcome};

pub fn video_outcomes(
    frames: &JudgedFrames,
    measurements: &Measurements,
    group: &Group,
) -> Vec<VideoOutcome> {
    let (cells, mut videos) = (&frames.cells, BTreeMap::new());
    let mut add = |video: Option<usize>, add: &dyn Fn(&mut VideoOutcome)| {
        let Some(video) = video else { return };
        add(videos.entry(video).or_insert_with(|| VideoOutcome {
            patient: cells.patient_of_video[video],
            cluster: cells.cluster_of_video[video],
            ..VideoOutcome::default()
        }));
    };
    let unlabelled =
        group.unlabelled.iter().map(|&index| (&cells.unlabelled[index], cells.cells.len() + index));
    for (cell, index) in group.cells.iter().map(|&index| (&cells.cells[index], index)).chain(unlabelled) {
        add(cell.video.filter(|&video| frames.timeline.videos[video].has_scores), &|video| {
            *video.reading_minutes.get_or_insert_default() +=
                measurements.shown[index].minutes(frames.settings.reading_rate);
            let Some(&peak) = measurements.cell_peaks.get(index) else { return };
            (video.has_labels, video.top_score) =
                (true, Some(video.top_score.map_or(peak, |top| top.max(peak))));
            for bin in measurements.frame_sums[index].iter().filter(|_| !cell.is_lesion) {
                video.normal_frames += bin.frames;
                video.false_alerts += bin.alerts;
            }
        });
    }
    for lesion in &group.lesions {
        add(Some(lesion.video), &|video| {
            (video.has_labels, video.has_lesion) = (true, true);
            video.has_counted_lesion |= lesion.is_counted(frames);
            video.has_found_lesion |= lesion.is_found;
        });
    }
    for video in group.events.iter().map(|&event| measurements.events[event].video).dedup() {
        add(Some(video), &|video| video.has_event = true);
    }
    videos.into_values().collect()
}

/// Counts each patient in the sums of their cluster. Returns the top score, the cluster and the truth of those that
/// can be ranked. Without `has_events`, only the patients with a lesion can be judged.
pub fn count_patients(
    videos: &[VideoOutcome],
    has_events: bool,
    by_cluster: &mut BTreeMap<usize, Sums>,
) -> Vec<(f64, usize, bool)> {
    let mut scores = Vec::new();
    for videos in
        videos.iter().filter(|video| video.has_labels).into_group_map_by(|video| video.patient).into_values()
    {
        let any = |holds: fn(&VideoOutcome) -> bool| videos.iter().any(|video| holds(video));
        let is_positive = any(|video| video.has_counted_lesion);
        let is_negative = has_events && !any(|video| video.has_lesion);
        let is_quiet = has_events && !any(|video| video.has_event);
        let counts = [
            (Sum::Patients, true),
            (Sum::PositivePatients, is_positive),
            (Sum::FoundPatients, any(|video| video.has_found_lesion)),
            (Sum::NegativePatients, is_negative),
            (Sum::QuietPatients, is_quiet),
            (Sum::QuietNegativePatients, is_quiet && is_negative),
        ];
        let cluster = videos[0].cluster;
        by_cluster
            .entry(cluster)
            .and_modify(|sums| counts.into_iter().for_each(|(sum, holds)| sums[sum] += f64::from(holds)));
        let top = videos.iter().filter_map(|video| video.top_score).fold(f64::NEG_INFINITY, f64::max);
        scores.extend((is_positive || is_negative).then_some((top, cluster, is_positive)));
    }
    scores
}
