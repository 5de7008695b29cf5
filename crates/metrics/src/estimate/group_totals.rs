//! All that the formulas need about one group: as it is, and in each bootstrap draw.

use std::collections::{BTreeMap, BTreeSet};

use super::bootstrap::{Draws, percentile};
use super::event_precision::SummedPrecision;
use super::froc::{Froc, Point};
use super::{Estimate, FEWEST_CLUSTERS, Group, GroupAreas};
use crate::definitions::{Better, DEFINITIONS, Definition, FROC_RATES, Formula, SEGMENT_METRICS, definition};
use crate::judged::JudgedFrames;
use crate::measure::{BURST_LENGTHS, Measurements, Sum, Sums, mean, ratio};

/// What was worked out for many groups at once.
pub(super) struct GroupCurves<'a> {
    pub lesion_areas: &'a GroupAreas,
    pub class_areas: Vec<&'a GroupAreas>,
    pub froc: Option<&'a Froc>,
}

pub struct GroupTotals<'a> {
    frames: &'a JudgedFrames<'a>,
    is_overall: bool,
    by_cluster: BTreeMap<usize, Sums>,
    total: Sums,
    draws: Vec<Draw<'a>>,
    /// For each of [`SEGMENT_METRICS`], the value and cluster of each summarised segment.
    worst_first: [Vec<(f64, usize)>; SEGMENT_METRICS.len()],
    /// By index into `OVERLAPS`; empty unless the group has whole videos.
    precisions: BTreeMap<usize, SummedPrecision>,
    curves: GroupCurves<'a>,
}

struct Draw<'a> {
    index: usize,
    sums: Sums,
    /// How often it took each cluster.
    weights: &'a [f64],
}

impl<'a> GroupTotals<'a> {
    pub(super) fn new(
        frames: &'a JudgedFrames,
        measurements: &Measurements,
        group: &Group,
        draws: Option<&'a Draws>,
        curves: GroupCurves<'a>,
    ) -> Self {
        let by_cluster = sums_by_cluster(frames, measurements, group);
        let mut total = empty_sums(frames);
        by_cluster.values().for_each(|sums| total.add(sums));
        let precisions = DEFINITIONS.iter().filter_map(|definition| match definition.formula {
            Formula::EventAp(overlap) if group.whole_videos.is_some() => {
                Some((overlap, SummedPrecision::new(frames, measurements, group, overlap, draws)))
            }
            _ => None,
        });
        Self {
            frames,
            is_overall: group.by.is_none() && frames.finding.is_none(),
            precisions: precisions.collect(),
            draws: draws.map_or(Vec::new(), |draws| resample(&by_cluster, &total, draws)),
            worst_first: std::array::from_fn(|metric| worst_first(frames, measurements, group, metric)),
            by_cluster,
            total,
            curves,
        }
    }

    pub fn estimate(&self, definition: &Definition) -> Estimate {
        match definition.why_inapplicable(self.frames) {
            Some(why) => Estimate::undefined(why),
            None => self.estimate_by(definition, |draw| self.value(definition, draw)),
        }
    }

    /// The FROC curve's points, each with the best sensitivity at its rate of false events.
    pub fn froc_band(&self) -> Vec<(Point, Estimate)> {
        let (Some(froc), Some(definition)) = (self.curves.froc, definition("lesion_sensitivity")) else {
            return Vec::new();
        };
        let with_band = |point: &Point| {
            let rate = point.false_events / self.total[Sum::Videos];
            (*point, self.estimate_by(definition, |draw| self.sensitivity_at(rate, draw)))
        };
        froc.points.iter().map(with_band).collect()
    }

    fn estimate_by(
        &self,
        definition: &Definition,
        value_in: impl Fn(Option<&Draw>) -> Option<f64>,
    ) -> Estimate {
        let clusters = definition.contributing_clusters(self.by_cluster.values());
        let Some(value) = value_in(None) else {
            let mut undefined = Estimate::undefined(definition.why_undefined(&self.total, self.frames));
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
        ratio(self.curves.froc?.most_found(false_events, draw.map(|draw| draw.index)), sums[Sum::Lesions])
    }

    /// A metric in a draw, or else on the frames as they are.
    fn value(&self, definition: &Definition, draw: Option<&Draw>) -> Option<f64> {
        let sums = draw.map_or(&self.total, |draw| &draw.sums);
        let auroc = |areas: &GroupAreas| draw.map_or(areas.exact.auroc(), |draw| areas.aurocs[draw.index]);
        let GroupCurves { lesion_areas, class_areas, .. } = &self.curves;
        let unscored = Some(&self.frames.scored.unscored).filter(|unscored| unscored.labels_are_apart);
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
            Formula::Auroc => auroc(lesion_areas),
            Formula::Auprc => draw.map_or(lesion_areas.exact.auprc(), |draw| lesion_areas.auprcs[draw.index]),
            Formula::MulticlassAuroc => mean(class_areas.iter().map(|areas| auroc(areas))),
            Formula::EventAp(overlap) => {
                let summed = self.precisions.get(&overlap)?;
                let summed = draw.map_or(summed.exact, |draw| summed.by_draw[draw.index]);
                Some(ratio(summed, sums[Sum::TrueRuns])?.clamp(0.0, 1.0))
            }
            Formula::Froc(rate) => self.sensitivity_at(FROC_RATES[rate], draw),
            Formula::UnscoredLesions => unscored.map(|_| sums[Sum::UnscoredLesions]),
            Formula::Unscored(count) => {
                unscored.filter(|_| self.is_overall).map(|unscored| count(unscored) as f64)
            }
            Formula::Macro(_) => None,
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
    let is_clean = |video| measurements.lesions.binary_search_by_key(&video, |lesion| lesion.video).is_err();
    for &index in &group.cells {
        let cell = &frames.cells.cells[index];
        let sums = by_cluster.entry(cell.cluster).or_insert_with(|| empty_sums(frames));
        if let Some(video) =
            cell.video.filter(|&video| frames.timeline.videos[video].has_scores && videos.insert(video))
        {
            sums[Sum::Videos] += 1.0;
            sums[Sum::ScoredVideos] += 1.0;
            sums[Sum::CleanVideos] += f64::from(is_clean(video) && !group.borrows_normal_frames);
            if let Some(sequence) =
                group.whole_videos.as_ref().and(measurements.class_sequences[video].as_ref())
            {
                sums.add_class_sequence(sequence);
            }
        }
        sums.add_shown(measurements.burden.by_cell[index], frames.settings.reading_rate);
        let is_watched = cell.video.is_some() && !cell.is_lesion && !group.borrows_normal_frames;
        for row in &measurements.frame_sums[index] {
            sums[Sum::NormalVideoFrames] += if is_watched { row.frames } else { 0.0 };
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
    let mut add = |cluster: usize, add: &dyn Fn(&mut Sums)| {
        add(by_cluster.entry(cluster).or_insert_with(|| empty_sums(frames)));
    };
    for cell in group.unlabelled.iter().map(|&index| &measurements.burden.unlabelled[index]) {
        let is_new_video = cell.video.is_some_and(|video| videos.insert(video));
        add(cell.cluster, &|sums| {
            sums[Sum::ScoredVideos] += f64::from(is_new_video);
            sums.add_shown(cell.shown, frames.settings.reading_rate);
        });
    }
    let cluster_of = |row| frames.cells.of_labelled_row(row).cluster;
    for &index in &group.segments {
        let segment = &measurements.segments[index];
        add(segment.cluster(frames), &|sums| {
            sums.add_segment(segment.is_lesion, segment.summarised, segment.hours(frames), &segment.alerts);
            if segment.is_lesion && group.matches_events() {
                sums.add_true_run(measurements.run_matches[index]);
            } else if !segment.is_lesion && group.false_alarms.is_none() {
                sums.add_false_alarms(segment.alerts.bursts);
            }
        });
    }
    for alarm in group.false_alarms.iter().flatten() {
        let bursts = BURST_LENGTHS.map(|shortest| usize::from(alarm.n_frames >= shortest));
        add(cluster_of(alarm.rows.start), &|sums| sums.add_false_alarms(bursts));
    }
    for event in group.events.iter().map(|&index| &measurements.events[index]) {
        add(cluster_of(event.rows.start), &|sums| sums.add_event(event, is_clean(event.video)));
    }
    for lesion in &group.lesions {
        add(lesion.cluster(frames), &|sums| {
            sums[Sum::UnscoredLesions] += f64::from(!lesion.has_score);
            if lesion.is_counted(frames) {
                sums.add_lesion(lesion.is_found);
            }
        });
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
