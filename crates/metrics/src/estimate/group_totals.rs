//! All that the formulas need about one group: as it is, and in each bootstrap draw.

use std::collections::BTreeMap;

use super::areas::{Areas, GroupAreas};
use super::bootstrap::{Draws, FEWEST_CLUSTERS, percentile};
use super::event_curves::EventCurves;
use super::froc::{FrocRow, Point};
use super::interval::Estimate;
use crate::definitions::{Definition, FROC_RATES, Formula, SEGMENT_METRICS, definition};
use crate::measure::{Sum, Sums, mean, ratio};
use crate::state::GroupState;
use crate::study::Problem;

/// What was worked out for many groups at once.
pub(super) struct GroupCurves<'a> {
    pub lesion_areas: &'a GroupAreas,
    pub class_areas: Vec<&'a GroupAreas>,
    pub events: &'a EventCurves,
}

pub struct GroupTotals<'a> {
    problem: &'a Problem,
    group: &'a GroupState,
    total: Sums,
    draws: Vec<Draw<'a>>,
    curves: GroupCurves<'a>,
}

struct Draw<'a> {
    index: usize,
    sums: Sums,
    /// How often it took each cluster.
    weights: &'a [f64],
}

impl<'a> GroupTotals<'a> {
    /// `empty` has the shape of the group's sums.
    pub(super) fn new(
        problem: &'a Problem,
        group: &'a GroupState,
        empty: Sums,
        draws: Option<&'a Draws>,
        curves: GroupCurves<'a>,
    ) -> Self {
        let mut total = empty;
        group.by_cluster.values().for_each(|sums| total.add(sums));
        let draws = draws.map_or(Vec::new(), |draws| resample(&group.by_cluster, &total, draws));
        Self { problem, group, total, draws, curves }
    }

    pub fn estimate(&self, definition: &Definition) -> Estimate {
        match definition.why_inapplicable(self.problem) {
            Some(why) => Estimate::undefined(why),
            None => self.estimate_by(definition, |draw| self.value(definition, draw)),
        }
    }

    /// The FROC curve's points, each with the best sensitivity at its rate of false events.
    pub fn froc_band(&self) -> Vec<FrocRow> {
        let (Some(froc), Some(definition)) = (&self.curves.events.froc, definition("lesion_sensitivity"))
        else {
            return Vec::new();
        };
        let lesions = self.total[Sum::Lesions];
        let row = |(index, point): (usize, &Point)| {
            let rate = point.false_events / self.total[Sum::Videos];
            let band = self.estimate_by(definition, |draw| self.sensitivity_at(rate, draw)).interval();
            FrocRow {
                finding: self.problem.class().map(str::to_owned),
                point: index,
                threshold: self.problem.probability_of(point.threshold),
                false_events_per_video: rate,
                lesion_sensitivity: point.found / lesions,
                low: band.map(|[low, _]| low),
                high: band.map(|[_, high]| high),
            }
        };
        froc.points.iter().filter(|_| lesions > 0.0).enumerate().map(row).collect()
    }

    fn estimate_by(
        &self,
        definition: &Definition,
        value_in: impl Fn(Option<&Draw>) -> Option<f64>,
    ) -> Estimate {
        let clusters = definition.contributing_clusters(self.group.by_cluster.values());
        let Some(value) = value_in(None) else {
            let mut undefined = Estimate::undefined(definition.why_undefined(&self.total, self.problem));
            undefined.clusters = clusters;
            return undefined;
        };
        let draws =
            if definition.has_interval() && clusters >= FEWEST_CLUSTERS { &self.draws[..] } else { &[] };
        let draws = draws.iter().map(|draw| value_in(Some(draw))).collect();
        Estimate::new(definition, value, draws, clusters, &self.total)
    }

    fn sensitivity_at(&self, false_events_per_video: f64, draw: Option<&Draw>) -> Option<f64> {
        let sums = draw.map_or(&self.total, |draw| &draw.sums);
        // A rate times the videos may fall a rounding short of the count that it came from.
        let false_events = false_events_per_video * sums[Sum::Videos] + 1e-6;
        ratio(
            self.curves.events.froc.as_ref()?.most_found(false_events, draw.map(|draw| draw.index)),
            sums[Sum::Lesions],
        )
    }

    /// A metric in a draw, or else on the frames as they are.
    fn value(&self, definition: &Definition, draw: Option<&Draw>) -> Option<f64> {
        let sums = draw.map_or(&self.total, |draw| &draw.sums);
        let index = draw.map(|draw| draw.index);
        let auroc = |areas: &GroupAreas| areas.area(Areas::auroc, index);
        let GroupCurves { lesion_areas, class_areas, .. } = &self.curves;
        let (problem, is_overall) = (self.problem, self.group.by.is_none() && self.problem.finding.is_none());
        match definition.formula {
            Formula::Of(_) | Formula::Mean(_) => definition.of_sums(sums),
            Formula::Tail(metric) => {
                let repeats = |cluster: usize| draw.map_or(1.0, |draw| draw.weights[cluster]);
                let values =
                    self.group.worst_first[metric].iter().map(|&(value, cluster)| (value, repeats(cluster)));
                let (_, share_worse) = SEGMENT_METRICS[metric].tail();
                percentile(values, sums.segment_metrics[metric].count, share_worse)
            }
            Formula::Worst(metric) => self.group.worst_first[metric].first().map(|(value, _)| *value),
            Formula::Auroc => auroc(lesion_areas),
            Formula::Auprc => lesion_areas.area(Areas::auprc, index),
            Formula::MulticlassAuroc => mean(class_areas.iter().map(|areas| auroc(areas))),
            Formula::EventAp(overlap) => {
                let summed = self.curves.events.precisions.get(&overlap)?.precisions(index);
                Some(ratio(summed, sums[Sum::TrueRuns])?.clamp(0.0, 1.0))
            }
            Formula::Froc(rate) => self.sensitivity_at(FROC_RATES[rate], draw),
            Formula::UnscoredLesions => problem.labels_are_apart.then(|| sums[Sum::UnscoredLesions]),
            Formula::Unscored(count) => {
                (problem.labels_are_apart && is_overall).then(|| count(problem) as f64)
            }
            Formula::Macro(_) => None,
        }
    }
}

fn resample<'a>(by_cluster: &BTreeMap<usize, Sums>, total: &Sums, draws: &'a Draws) -> Vec<Draw<'a>> {
    let width = total.to_row().len();
    let mut matrix = vec![0.0; draws.clusters * width];
    for (cluster, sums) in by_cluster {
        matrix[cluster * width..][..width].copy_from_slice(&sums.to_row());
    }
    let rows = draws.resample_rows(&matrix).into_iter().enumerate();
    rows.map(|(index, row)| Draw { index, sums: total.with_row(&row), weights: draws.weights(index) })
        .collect()
}
