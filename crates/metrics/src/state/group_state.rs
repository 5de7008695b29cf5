//! What one group keeps of a part: sums by cluster, and the few values that no sum gives.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::groups::Group;
use super::patients::{count_patients, video_outcomes};
use crate::definitions::{Better, SEGMENT_METRICS};
use crate::judged::JudgedFrames;
use crate::measure::{BOX_SUMS, BURST_LENGTHS, Measurements, Peaks, Sum, Sums, VideoOutcome};
use crate::study::{Problem, Study};

#[derive(Serialize, Deserialize)]
pub struct GroupState {
    pub by: Option<String>,
    pub value: Option<String>,
    /// Frames with no label make no group of their own.
    pub has_labels: bool,
    pub cells: Vec<usize>,
    pub by_cluster: BTreeMap<usize, Sums>,
    typical_entropy: Option<f64>,
    /// For each of [`SEGMENT_METRICS`], the value and cluster of each summarised segment. [`Self::finish`] sorts them.
    pub worst_first: [Vec<(f64, usize)>; SEGMENT_METRICS.len()],
    /// Each of its videos as a part and a place in that, if it has every labelled frame of each.
    pub whole_videos: Option<Vec<(usize, usize)>>,
    /// For each lesion, the highest ranking score that would find it, and its cluster.
    pub lesion_peaks: Vec<(Option<f64>, usize)>,
    pub videos: Vec<VideoOutcome>,
    /// Each patient's top score and cluster, and whether they have a lesion. [`Self::finish`] fills it in.
    pub patient_scores: Vec<(f64, usize, bool)>,
    pub is_chosen_by_truth: bool,
}

impl Study {
    pub fn empty_sums(&self, problem: &Problem) -> Sums {
        Sums::new(
            problem.settings.bins,
            self.classes_of(problem).map_or(0, <[_]>::len),
            problem.settings.metrics.len(),
        )
    }
}

impl GroupState {
    pub fn new(frames: &JudgedFrames, measurements: &Measurements, peaks: &Peaks, group: Group) -> Self {
        let (by_cluster, typical_entropy) = sums_by_cluster(frames, measurements, &group);
        let segments = || group.segments.iter().map(|&index| &measurements.segments[index]);
        let lesions = group.lesions.iter().filter(|_| group.whole_videos.is_some());
        Self {
            has_labels: !group.cells.is_empty() || !group.lesions.is_empty() || group.borrows_normal_frames,
            worst_first: std::array::from_fn(|metric| {
                segments()
                    .filter_map(|segment| Some((segment.summarised_metric(metric)?, segment.cluster(frames))))
                    .collect()
            }),
            lesion_peaks: lesions.map(|lesion| (peaks.of(lesion), lesion.cluster(frames))).collect(),
            videos: video_outcomes(frames, measurements, &group),
            patient_scores: Vec::new(),
            is_chosen_by_truth: group.is_chosen_by_truth,
            whole_videos: group
                .whole_videos
                .map(|videos| videos.into_iter().map(|video| (0, video)).collect()),
            by: group.by,
            value: group.value,
            cells: group.cells,
            by_cluster,
            typical_entropy,
        }
    }

    /// Numbers its videos and cells as those of all the parts are.
    pub fn place(&mut self, part: usize, first_cell: usize) {
        self.cells.iter_mut().for_each(|cell| *cell += first_cell);
        self.whole_videos.iter_mut().flatten().for_each(|video| video.0 = part);
    }

    pub fn add(&mut self, other: Self) {
        self.has_labels |= other.has_labels;
        self.cells.extend(other.cells);
        self.typical_entropy = self.typical_entropy.or(other.typical_entropy);
        let shift = self.typical_entropy.zip(other.typical_entropy).map_or(0.0, |(own, theirs)| own - theirs);
        for (cluster, mut more) in other.by_cluster {
            more.move_centre(shift);
            self.by_cluster.entry(cluster).and_modify(|sums| sums.add(&more)).or_insert(more);
        }
        self.worst_first.iter_mut().zip(other.worst_first).for_each(|(values, more)| values.extend(more));
        self.whole_videos = self.whole_videos.take().zip(other.whole_videos).map(|(mut videos, more)| {
            videos.extend(more);
            videos
        });
        self.lesion_peaks.extend(other.lesion_peaks);
        self.videos.extend(other.videos);
    }

    /// For when every part has been added.
    pub fn finish(&mut self) {
        if self.whole_videos.is_none() {
            self.by_cluster.values_mut().for_each(Sums::remove_those_of_whole_videos);
        }
        self.patient_scores = count_patients(&self.videos, !self.is_chosen_by_truth, &mut self.by_cluster);
        for (values, metric) in self.worst_first.iter_mut().zip(SEGMENT_METRICS) {
            values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            if metric.better != Better::Higher {
                values.reverse();
            }
        }
    }
}

/// With the entropy that they are centred on.
fn sums_by_cluster(
    frames: &JudgedFrames,
    measurements: &Measurements,
    group: &Group,
) -> (BTreeMap<usize, Sums>, Option<f64>) {
    let mut by_cluster = BTreeMap::new();
    let mut videos = BTreeSet::new();
    let mut typical_entropy = None;
    let is_clean = |video| measurements.lesions.binary_search_by_key(&video, |lesion| lesion.video).is_err();
    for &index in &group.cells {
        let cell = &frames.cells.cells[index];
        let sums = by_cluster.entry(cell.cluster).or_insert_with(|| frames.study.empty_sums(frames.problem));
        if let Some(video) =
            cell.video.filter(|&video| frames.timeline.videos[video].has_scores && videos.insert(video))
        {
            sums[Sum::Videos] += 1.0;
            sums[Sum::ScoredVideos] += 1.0;
            sums[Sum::UntimedVideos] += f64::from(frames.capture_rates[video].is_none());
            for (total, more) in
                sums.own.iter_mut().zip(measurements.own_totals.get(video).into_iter().flatten())
            {
                total.sum += more.sum;
                total.count += more.count;
            }
            sums[Sum::CleanVideos] += f64::from(is_clean(video) && !group.borrows_normal_frames);
            if let Some(sequence) =
                group.whole_videos.as_ref().and(measurements.class_sequences[video].as_ref())
            {
                sums.add_class_sequence(sequence);
            }
        }
        sums.add_shown(measurements.shown[index], frames.settings.reading_rate);
        for (sum, more) in BOX_SUMS.into_iter().zip(measurements.boxes.sums.get(index).into_iter().flatten())
        {
            sums[sum] += more;
        }
        let is_scored_video = cell.video.is_some_and(|video| frames.timeline.videos[video].has_scores);
        let is_watched = cell.video.is_some() && !cell.is_lesion && !group.borrows_normal_frames;
        for row in &measurements.frame_sums[index] {
            sums[Sum::NormalVideoFrames] += if is_watched { row.frames } else { 0.0 };
            sums[Sum::VideoFrames] += if is_scored_video { row.frames } else { 0.0 };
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
        add(by_cluster.entry(cluster).or_insert_with(|| frames.study.empty_sums(frames.problem)));
    };
    for &index in &group.unlabelled {
        let (cell, shown) =
            (&frames.cells.unlabelled[index], measurements.shown[frames.cells.cells.len() + index]);
        let is_new_video = cell.video.is_some_and(|video| videos.insert(video));
        add(cell.cluster, &|sums| {
            sums[Sum::ScoredVideos] += f64::from(is_new_video);
            sums.add_shown(shown, frames.settings.reading_rate);
        });
    }
    let cluster_of = |row| frames.cells.of_labelled_row(row).cluster;
    for &index in &group.segments {
        let segment = &measurements.segments[index];
        add(segment.cluster(frames), &|sums| {
            sums.add_segment(segment.is_lesion, segment.summarised, segment.hours(frames), &segment.alerts);
            if segment.is_lesion && !group.is_chosen_by_truth {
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
        add(frames.cells.cluster_of_video[event.video], &|sums| sums.add_event(event, is_clean(event.video)));
    }
    for lesion in &group.lesions {
        add(lesion.cluster(frames), &|sums| {
            sums[Sum::UnscoredLesions] += f64::from(!lesion.has_score);
            if lesion.is_counted(frames) {
                sums.add_lesion(lesion.is_found);
                sums.add_lesion_details(lesion);
            }
        });
    }
    (by_cluster, typical_entropy)
}
