//! What an evaluation keeps of a part besides its metrics. All of it is about any lesion.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::confusion::Confusion;
use super::labels_hash::LabelsHash;
use super::quality_bins::QualityBins;
use super::review::Candidates;
use crate::checks::LesionGaps;
use crate::definitions::segment_metric_index;
use crate::judged::JudgedFrames;
use crate::measure::{MeasuredSegment, Measurements, Segment};
use crate::rules::{Trials, try_abstaining, try_sweep};
use crate::sql::Results;
use crate::study::Wanted;

const WORST_SEGMENTS: usize = 5;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub alerts: usize,
    pub flagged_ood: usize,
    pub confusion: Confusion,
    pub worst_segments: WorstSegments,
    /// For each of the study's labelled lesions, those that are counted and those that are found.
    pub lesions_by_class: Vec<[usize; 2]>,
    pub lesion_gaps: LesionGaps,
    pub abstention: Trials,
    // The rest is empty unless the study wants it.
    pub labels_hash: LabelsHash,
    pub sweep: Trials,
    pub bins: Bins,
    pub quality_bins: QualityBins,
    pub review: Candidates,
    pub segments: Vec<Segment>,
}

/// The worst first, and none that is faultless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorstSegments {
    /// Lesions of any length with no alert, by length.
    pub missed: Vec<Segment>,
    /// By `tji`.
    pub jitter: Vec<Segment>,
    /// By `vrbi`.
    pub burden: Vec<Segment>,
}

impl Tally {
    pub fn new(frames: &JudgedFrames, measurements: &Measurements, results: &mut Results) -> Result<Self> {
        let set = |flags: &[bool]| flags.iter().map(|&flag| usize::from(flag)).sum();
        let lesions_by_class = measurements.lesions_by_class.iter().map(|lesions| {
            let counted = || lesions.iter().filter(|lesion| lesion.is_counted(frames));
            [counted().count(), counted().filter(|lesion| lesion.is_found).count()]
        });
        let mut tally = Self {
            alerts: set(frames.shown_alerts()),
            flagged_ood: frames.scored.is_ood.as_deref().map_or(0, set),
            worst_segments: WorstSegments::new(frames, &measurements.segments),
            lesions_by_class: lesions_by_class.collect(),
            lesion_gaps: LesionGaps::new(frames, &measurements.lesions),
            abstention: try_abstaining(frames, &measurements.segments, &measurements.lesions),
            ..Self::default()
        };
        tally.confusion.add_part(frames, measurements);
        match frames.study.wanted {
            Wanted::Summary => {}
            Wanted::Segments => {
                tally.segments = measurements.segments.iter().map(|segment| segment.named(frames)).collect()
            }
            Wanted::Tables => {
                tally.sweep = try_sweep(frames, &measurements.segments, &measurements.lesions, &[]);
                tally.bins = Bins::new(frames, measurements, &results.of("uncertainty_bins")?)?;
                tally.quality_bins = QualityBins::new(frames);
                tally.review = Candidates::new(frames);
                tally.labels_hash = LabelsHash::new(frames);
            }
        }
        Ok(tally)
    }

    pub fn bytes(&self) -> usize {
        1024 * (self.segments.len() + self.sweep.len())
    }

    pub fn add(&mut self, other: Self) {
        self.alerts += other.alerts;
        self.flagged_ood += other.flagged_ood;
        self.confusion.add(other.confusion);
        self.worst_segments.add(other.worst_segments);
        self.lesions_by_class.resize(other.lesions_by_class.len(), [0; 2]);
        let counts = self.lesions_by_class.as_flattened_mut().iter_mut();
        counts.zip(other.lesions_by_class.as_flattened()).for_each(|(count, more)| *count += more);
        self.lesion_gaps.add(other.lesion_gaps);
        self.abstention.add(other.abstention);
        self.sweep.add(other.sweep);
        self.bins.add(other.bins);
        self.quality_bins.add(other.quality_bins);
        self.labels_hash.add(other.labels_hash);
        self.review.add(other.review);
        self.segments.extend(other.segments);
    }
}

impl WorstSegments {
    fn new(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Self {
        let worst = |badness: &dyn Fn(&MeasuredSegment) -> Option<f64>| {
            let rated = segments
                .iter()
                .filter_map(|segment| Some((badness(segment).filter(|badness| *badness > 0.0)?, segment)));
            let rated = rated.sorted_by(|a, b| b.0.total_cmp(&a.0));
            rated.take(WORST_SEGMENTS).map(|(_, segment)| segment.named(frames)).collect()
        };
        let [tji, vrbi] = ["tji", "vrbi"].map(segment_metric_index);
        Self {
            missed: worst(&|segment| {
                (segment.is_lesion && segment.alerts.frames == 0).then_some(segment.n_frames as f64)
            }),
            jitter: worst(&|segment| segment.summarised_metric(tji)),
            burden: worst(&|segment| segment.summarised_metric(vrbi)),
        }
    }

    fn add(&mut self, other: Self) {
        let merge = |segments: &mut Vec<Segment>, more: Vec<Segment>, metric: Option<&str>| {
            let badness = |segment: &Segment| {
                metric.and_then(|metric| segment.metric(metric)).unwrap_or(segment.n_frames as f64)
            };
            segments.extend(more);
            segments
                .sort_by(|a, b| badness(b).total_cmp(&badness(a)).then_with(|| a.video_id.cmp(&b.video_id)));
            segments.truncate(WORST_SEGMENTS);
        };
        merge(&mut self.missed, other.missed, None);
        merge(&mut self.jitter, other.jitter, Some("tji"));
        merge(&mut self.burden, other.burden, Some("vrbi"));
    }
}
