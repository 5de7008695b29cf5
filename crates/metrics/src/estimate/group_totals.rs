//! All that the formulas need about one group: as it is, and in each bootstrap draw.

use std::collections::{BTreeMap, BTreeSet};

use super::bootstrap::{Draws, percentile};
use super::{Estimate, FEWEST_CLUSTERS, Group, GroupAreas};
use crate::definitions::{Better, Definition, Formula, SEGMENT_METRICS};
use crate::judged::JudgedFrames;
use crate::measure::{Measurements, Sum, Sums, mean};
use crate::settings::Settings;

pub struct GroupTotals<'a> {
    by_cluster: BTreeMap<usize, Sums>,
    total: Sums,
    draws: Vec<Draw<'a>>,
    /// For each of [`SEGMENT_METRICS`], the value and cluster of each summarised segment.
    worst_first: [Vec<(f64, usize)>; SEGMENT_METRICS.len()],
    lesion_areas: &'a GroupAreas,
    class_areas: &'a [&'a GroupAreas],
}

struct Draw<'a> {
    index: usize,
    sums: Sums,
    /// How often it took each cluster.
    weights: &'a [f64],
}

impl<'a> GroupTotals<'a> {
    pub(super) fn new(
        frames: &JudgedFrames,
        measurements: &Measurements,
        group: &Group,
        draws: Option<&'a Draws>,
        lesion_areas: &'a GroupAreas,
        class_areas: &'a [&'a GroupAreas],
    ) -> Self {
        let by_cluster = sums_by_cluster(frames, measurements, group);
        let mut total = empty_sums(frames);
        by_cluster.values().for_each(|sums| total.add(sums));
        let draws = draws.map_or(Vec::new(), |draws| resample(&by_cluster, &total, draws));
        let worst_first = std::array::from_fn(|metric| worst_first(frames, measurements, group, metric));
        Self { by_cluster, total, draws, worst_first, lesion_areas, class_areas }
    }

    pub fn estimate(&self, definition: &Definition, settings: &Settings) -> Estimate {
        let clusters = definition.contributing_clusters(self.by_cluster.values());
        let value = self.value(definition, None);
        let has_interval = value.is_some() && definition.has_interval() && clusters >= FEWEST_CLUSTERS;
        let draws = if has_interval { &self.draws[..] } else { &[] };
        Estimate {
            value,
            draws: draws.iter().map(|draw| self.value(definition, Some(draw))).collect(),
            clusters,
            why_undefined: value.is_none().then(|| definition.why_undefined(&self.total, settings)),
        }
    }

    /// A metric in a draw, or else on the frames as they are.
    fn value(&self, definition: &Definition, draw: Option<&Draw>) -> Option<f64> {
        let sums = draw.map_or(&self.total, |draw| &draw.sums);
        let auroc = |areas: &GroupAreas| draw.map_or(areas.exact.auroc(), |draw| areas.aurocs[draw.index]);
        match definition.formula {
            Formula::Of(_) | Formula::Mean(_) => definition.of_sums(sums),
            Formula::Tail(metric) => {
                let repeats = |cluster: usize| draw.map_or(1.0, |draw| draw.weights[cluster]);
                let values =
                    self.worst_first[metric].iter().map(|&(value, cluster)| (value, repeats(cluster)));
                let (_, share_worse) = SEGMENT_METRICS[metric].tail();
                percentile(values, sums.segment_metrics[metric].count, share_worse)
            }
            Formula::Worst(metric) => self.worst_first[metric].first().map(|(value, _)| *value),
            Formula::Auroc => auroc(self.lesion_areas),
            Formula::Auprc => {
                draw.map_or(self.lesion_areas.exact.auprc(), |draw| self.lesion_areas.auprcs[draw.index])
            }
            Formula::MulticlassAuroc => mean(self.class_areas.iter().map(|areas| auroc(areas))),
        }
    }
}

fn empty_sums(frames: &JudgedFrames) -> Sums {
    let classes = frames.multiclass.as_ref().map_or(0, |multiclass| multiclass.classes.len());
    Sums::new(frames.settings.bins, classes)
}

fn sums_by_cluster(
    frames: &JudgedFrames,
    measurements: &Measurements,
    group: &Group,
) -> BTreeMap<usize, Sums> {
    let mut by_cluster = BTreeMap::new();
    let mut videos = BTreeSet::new();
    let mut typical_entropy = None;
    for &index in &group.cells {
        let cell = &frames.cells.cells[index];
        let sums = by_cluster.entry(cell.cluster).or_insert_with(|| empty_sums(frames));
        sums[Sum::Videos] += f64::from(cell.video.is_some_and(|video| videos.insert(video)));
        for row in &measurements.frame_sums[index] {
            sums.add_frames(row, cell.is_lesion, *typical_entropy.get_or_insert(row.mean_entropy));
        }
        let true_class = match &frames.multiclass {
            Some(multiclass) => multiclass.true_class(cell),
            None => Some(usize::from(cell.is_lesion)),
        };
        if let Some(true_class) = true_class {
            measurements.top_class_sums[index].iter().for_each(|row| sums.add_top_class(row, true_class));
        }
    }
    for segment in group.segments.iter().map(|&index| &measurements.segments[index]) {
        let sums = by_cluster.entry(segment.cluster(frames)).or_insert_with(|| empty_sums(frames));
        sums.add_segment(segment.is_lesion, segment.summarised, segment.hours(frames), &segment.alerts);
    }
    by_cluster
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

fn worst_first(
    frames: &JudgedFrames,
    measurements: &Measurements,
    group: &Group,
    metric: usize,
) -> Vec<(f64, usize)> {
    let segments = group.segments.iter().map(|&index| &measurements.segments[index]);
    let mut values: Vec<_> = segments
        .filter_map(|segment| Some((segment.summarised_metric(metric)?, segment.cluster(frames))))
        .collect();
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    if SEGMENT_METRICS[metric].better != Better::Higher {
        values.reverse();
    }
    values
}
