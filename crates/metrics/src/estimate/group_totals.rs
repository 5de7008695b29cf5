//! Every formula on one group: as it is, and in each sample.

use itertools::Itertools;

use super::areas::{Areas, GroupAreas, areas_of};
use super::bootstrap::percentile;
use super::box_precision::BoxPrecisions;
use super::event_curves::EventCurves;
use super::exact::delong;
use super::froc::{FrocRow, Point};
use super::interval::Estimate;
use super::samples::Samples;
use crate::definitions::{
    Better, Definition, FROC_RATES, Formula, PARTS_OF_VIDEOS, SEGMENT_METRICS, Section, definition,
};
use crate::measure::{Sum, mean, ratio};
use crate::ranking::{Tagged, descending};
use crate::state::GroupState;

/// What was worked out for many groups at once.
pub(super) struct GroupCurves<'a> {
    pub lesion_areas: &'a GroupAreas,
    pub class_areas: Vec<&'a GroupAreas>,
    pub events: &'a EventCurves,
    pub boxes: BoxPrecisions,
}

pub struct GroupTotals<'a> {
    group: &'a GroupState,
    samples: Samples<'a>,
    curves: GroupCurves<'a>,
    patient_areas: GroupAreas,
}

impl<'a> GroupTotals<'a> {
    pub(super) fn new(group: &'a GroupState, samples: Samples<'a>, curves: GroupCurves<'a>) -> Self {
        let tagged = |&(score, cluster, is_positive): &(f64, usize, bool)| {
            Tagged::one(score, 2 * cluster as u32 + u32::from(is_positive))
        };
        let patient_areas =
            areas_of(&descending(&[&group.patient_scores.iter().map(tagged).collect_vec()]), samples.draws);
        Self { group, samples, curves, patient_areas }
    }

    pub fn estimate(&self, definition: &Definition) -> Estimate {
        let Samples { problem, total, .. } = &self.samples;
        if let Some(why) = definition.why_inapplicable(problem) {
            return Estimate::undefined(why);
        }
        let lower_is_worse = definition.better == Better::Higher;
        let worst_first = Estimate::worst_of_each(self.cases(definition), lower_is_worse);
        let mut estimate = self.samples.estimate(definition, |sample| match worst_first.first() {
            Some((worst, _)) => Some(*worst),
            None => self.value(definition, sample),
        });
        (estimate.worst_first, estimate.lower_is_worse) = (worst_first, lower_is_worse);
        if problem.are_independent && matches!(definition.formula, Formula::Auroc) {
            let (variance, trials) = (self.curves.lesion_areas.delong_variance, definition.trials(total));
            estimate.exact =
                estimate.value.map(|auroc| delong(auroc, variance, trials, problem.settings.tail()));
        }
        estimate
            .why_undefined
            .iter_mut()
            .zip(self.why_not_in_this_group(definition))
            .for_each(|(why, better)| *why = better.to_owned());
        estimate
    }

    /// Where the kind of group, and not its frames, leaves a metric undefined.
    fn why_not_in_this_group(&self, definition: &Definition) -> Option<&'static str> {
        let GroupState { cells, videos, whole_videos, is_chosen_by_truth, .. } = self.group;
        if videos.is_empty() || definition.is_of_whole_lesions() {
            None
        } else if cells.is_empty() && *is_chosen_by_truth {
            Some("the group has lesions, and no frames")
        } else if definition.section == Section::Patients && *is_chosen_by_truth {
            Some("an event is held against a patient by finding, not by class")
        } else {
            (definition.is_own() && whole_videos.is_none()).then_some(PARTS_OF_VIDEOS)
        }
    }

    /// The FROC curve's points, each with the best sensitivity at its rate of false events.
    pub fn froc_band(&self) -> Vec<FrocRow> {
        let (Some(froc), Some(definition)) = (&self.curves.events.froc, definition("lesion_sensitivity"))
        else {
            return Vec::new();
        };
        let Samples { problem, total, .. } = &self.samples;
        let row = |(index, point): (usize, &Point)| {
            let rate = point.false_events / total[Sum::Videos];
            let band =
                self.samples.estimate(definition, |sample| self.sensitivity_at(rate, sample)).interval();
            FrocRow {
                finding: problem.class().map(str::to_owned),
                point: index,
                threshold: problem.probability_of(point.threshold),
                false_events_per_video: rate,
                lesion_sensitivity: point.found / total[Sum::Lesions],
                low: band.map(|[low, _]| low),
                high: band.map(|[_, high]| high),
            }
        };
        froc.points.iter().filter(|_| total[Sum::Lesions] > 0.0).enumerate().map(row).collect()
    }

    /// The values that a worst case is the worst of, each with its cluster.
    fn cases(&self, definition: &Definition) -> Vec<(f64, usize)> {
        match definition.formula {
            Formula::Worst(metric) => self.group.worst_first[metric].clone(),
            Formula::WorstVideo(of) => {
                self.group.videos.iter().filter_map(|video| Some((of(video)?, video.cluster))).collect()
            }
            _ => Vec::new(),
        }
    }

    fn sensitivity_at(&self, false_events_per_video: f64, sample: Option<usize>) -> Option<f64> {
        let sums = self.samples.sums(sample);
        // A rate times the videos may fall a rounding short of the count that it came from.
        let false_events = false_events_per_video * sums[Sum::Videos] + 1e-6;
        ratio(self.curves.events.froc.as_ref()?.most_found(false_events, sample), sums[Sum::Lesions])
    }

    /// A metric in a sample, or else on the frames as they are.
    fn value(&self, definition: &Definition, sample: Option<usize>) -> Option<f64> {
        let (sums, problem) = (self.samples.sums(sample), self.samples.problem);
        let auroc = |areas: &GroupAreas| areas.area(Areas::auroc, sample);
        let GroupCurves { lesion_areas, class_areas, .. } = &self.curves;
        let is_overall = self.group.by.is_none() && problem.finding.is_none();
        match definition.formula {
            Formula::Of(_) | Formula::Mean(_) | Formula::Own(_) => definition.of_sums(sums),
            Formula::Tail(metric) => {
                let weight = |cluster| {
                    self.samples.draws.zip(sample).map_or(1.0, |(draws, at)| draws.weight(at, cluster))
                };
                let values =
                    self.group.worst_first[metric].iter().map(|&(value, cluster)| (value, weight(cluster)));
                let (_, share_worse) = SEGMENT_METRICS[metric].tail();
                percentile(values, sums.segment_metrics[metric].count, share_worse)
            }
            Formula::Auroc => auroc(lesion_areas),
            Formula::PatientAuroc => auroc(&self.patient_areas),
            Formula::Auprc => lesion_areas.area(Areas::auprc, sample),
            Formula::MulticlassAuroc => mean(class_areas.iter().map(|areas| auroc(areas))),
            Formula::EventAp(overlap) => {
                let summed = self.curves.events.precisions.get(&overlap)?.precisions(sample);
                Some(ratio(summed, sums[Sum::TrueRuns])?.clamp(0.0, 1.0))
            }
            Formula::BoxAp(level) => self.curves.boxes.value(level, sample),
            Formula::Froc(rate) => self.sensitivity_at(FROC_RATES[rate], sample),
            Formula::UnscoredLesions => problem.labels_are_apart.then(|| sums[Sum::UnscoredLesions]),
            Formula::Unscored(count) => {
                (problem.labels_are_apart && is_overall).then(|| count(problem) as f64)
            }
            Formula::Worst(_) | Formula::WorstVideo(_) | Formula::Macro(_) => None,
        }
    }
}
