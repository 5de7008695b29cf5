//! The FROC curve: lesions found against false events a video, as the threshold on the raw score falls.
//!
//! It is exact, and needs no pass for each threshold. As the threshold falls, an event appears at each local maximum
//! of the score, and two merge at each local minimum.

use std::ops::Range;

use rayon::prelude::*;

use super::areas::groups_of_cells;
use super::bootstrap::Draws;
use super::groups::Group;
use crate::definitions::FROC_RATES;
use crate::judged::JudgedFrames;
use crate::measure::{Measurements, Tagged, descending, ties};

/// An alert that is nearly always on has few false events, each of them endless.
/// So a threshold at which more than this share of the normal frames alert does not count.
pub const FLOOD: f64 = 0.25;
/// The curve ends where it can no longer come back to this many false events a video, which spares most of the sorting.
const MOST_FALSE_EVENTS: f64 = 256.0;
const COARSE_BINS: usize = 256;
/// A kept point has this many times the false events of the one before, or finds this share of the lesions more.
const FALSE_EVENTS_STEP: f64 = 1.15;
const FOUND_STEP: f64 = 0.02;

/// What happens at a threshold. A [`Tagged`] holds it beside a cluster.
#[derive(Clone, Copy)]
enum Step {
    FalseEventAppears,
    FalseEventGoes,
    LesionIsFound,
}

const STEPS: u32 = 3;

#[derive(Clone, Copy)]
pub struct Point {
    /// On the scale of the ranking scores.
    pub threshold: f64,
    pub false_events: f64,
    pub found: f64,
}

pub struct Froc {
    /// The curve, thinned. It keeps the best point at each of [`FROC_RATES`].
    pub points: Vec<Point>,
    /// For each draw, the false events and the lesions found at each of the points.
    by_draw: Vec<Vec<f64>>,
}

impl Froc {
    /// For each group of whole videos that has a lesion.
    pub fn of_groups(
        frames: &JudgedFrames,
        measurements: &Measurements,
        groups: &[Group],
        draws: &[Option<&Draws>],
    ) -> Vec<Option<Self>> {
        let is_wanted = |group: &Group| {
            frames.why_unranked.is_none()
                && frames.gives_rates()
                && group.whole_videos.is_some()
                && !group.lesions.is_empty()
        };
        let floors = flooding_scores(frames, measurements, groups, &is_wanted);
        let curve = |((group, floor), draws): ((&Group, f64), &Option<&Draws>)| {
            is_wanted(group).then(|| Self::new(frames, measurements, group, floor, *draws))
        };
        groups.par_iter().zip(floors).zip(draws).map(curve).collect()
    }

    fn new(
        frames: &JudgedFrames,
        measurements: &Measurements,
        group: &Group,
        floor: f64,
        draws: Option<&Draws>,
    ) -> Self {
        let videos = group.whole_videos.as_deref().unwrap_or_default();
        let floor = floor.max(end_of_curve(frames, measurements, videos, floor));
        let steps_of = |&video: &usize| {
            let (cluster, mut steps) = (frames.cells.cluster_of_video[video], Vec::new());
            false_event_steps(frames, measurements, video, floor, |score, step| {
                steps.push(tagged(score, cluster, step))
            });
            steps
        };
        let by_video: Vec<_> = videos.par_iter().map(steps_of).collect();
        let finds = group.lesions.iter().filter_map(|lesion| {
            let peak = lesion.peak(frames, frames.ranking_scores()).filter(|peak| *peak > floor)?;
            Some(tagged(peak, lesion.cluster(frames), Step::LesionIsFound))
        });
        let finds: Vec<_> = finds.collect();
        let steps = by_video.iter().flatten().chain(&finds).copied();
        let steps = descending(by_video.iter().map(Vec::len).sum::<usize>() + finds.len(), steps);
        drop(by_video);

        let points = thinned_points(
            &steps,
            frames.timeline.count_scored(videos.iter().copied()),
            group.lesions.len() as f64,
        );
        let by_draw = draws.filter(|_| !points.is_empty()).map(|draws| resample(&steps, &points, draws));
        Self { points, by_draw: by_draw.unwrap_or_default() }
    }

    /// The most lesions found with at most that many false events: in a draw, or on the frames as they are.
    pub fn most_found(&self, false_events: f64, draw: Option<usize>) -> f64 {
        let found = |allowed: f64, found: f64| if allowed <= false_events { found } else { 0.0 };
        match draw.and_then(|draw| self.by_draw.get(draw)) {
            Some(counts) => counts.chunks(2).map(|point| found(point[0], point[1])).fold(0.0, f64::max),
            None => {
                self.points.iter().map(|point| found(point.false_events, point.found)).fold(0.0, f64::max)
            }
        }
    }
}

fn tagged(score: f64, cluster: usize, step: Step) -> Tagged {
    Tagged { score, tag: cluster as u32 * STEPS + step as u32 }
}

/// What a step adds to the false events, and to the lesions found.
fn effect(step: &Tagged) -> [f64; 2] {
    [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0]][(step.tag % STEPS) as usize]
}

/// For each group that is wanted, the highest score at which too many of its normal frames alert.
fn flooding_scores(
    frames: &JudgedFrames,
    measurements: &Measurements,
    groups: &[Group],
    is_wanted: &dyn Fn(&Group) -> bool,
) -> Vec<f64> {
    let cells = &frames.cells.cells;
    let mut groups_of_cell =
        groups_of_cells(groups.iter().enumerate().filter(|(_, group)| is_wanted(group)), cells.len());
    let mut room = vec![0.0; groups.len()];
    for ((cell, groups), sums) in cells.iter().zip(&mut groups_of_cell).zip(&measurements.frame_sums) {
        if cell.is_lesion || cell.video.is_none() {
            groups.clear();
        }
        let frames: f64 = sums.iter().map(|bin| bin.frames).sum();
        groups.iter().for_each(|&group| room[group] += FLOOD * frames);
    }
    let mut floors = vec![f64::NEG_INFINITY; groups.len()];
    let mut open = room.iter().filter(|room| **room > 0.0).count();
    for frame in &measurements.ranking.0 {
        if open == 0 {
            break;
        }
        for &group in &groups_of_cell[frame.tag as usize] {
            if (0.0..1.0).contains(&room[group]) {
                floors[group] = frame.score;
                open -= 1;
            }
            room[group] -= 1.0;
        }
    }
    floors
}

/// A score at and below which there are always over [`MOST_FALSE_EVENTS`], from counts in coarse bins.
fn end_of_curve(frames: &JudgedFrames, measurements: &Measurements, videos: &[usize], floor: f64) -> f64 {
    let ranking = &measurements.ranking.0;
    // Bin i holds the scores above edge i, up to the edge before.
    let edges: Vec<f64> =
        (1..COARSE_BINS).map(|bin| ranking[bin * ranking.len() / COARSE_BINS].score).collect();
    let count = |mut bins: Vec<[f64; 2]>, &video: &usize| {
        false_event_steps(frames, measurements, video, floor, |score, step| {
            bins[edges.partition_point(|edge| *edge >= score)][step as usize] += 1.0;
        });
        bins
    };
    let counts: Vec<_> = videos.par_iter().fold(|| vec![[0.0; 2]; COARSE_BINS], count).collect();
    let (mut false_events, mut end) = (0.0, floor);
    for bin in 0..COARSE_BINS {
        let [appear, go] = [0, 1].map(|step| counts.iter().map(|bins| bins[bin][step]).sum::<f64>());
        if false_events - go <= MOST_FALSE_EVENTS * videos.len() as f64 {
            end = edges.get(bin).copied().unwrap_or(floor);
        }
        false_events += appear - go;
    }
    end
}

/// Gives `push` each threshold above `floor` at which a video's count of false events changes.
///
/// Between two frames that are near a lesion, that count is the frames that alert, less the pairs of neighbours that
/// both do. When the whole stretch alerts, its one event has been taken away at both ends, so one is added back.
fn false_event_steps(
    frames: &JudgedFrames,
    measurements: &Measurements,
    video: usize,
    floor: f64,
    mut push: impl FnMut(f64, Step),
) {
    let (scores, numbers) = (frames.ranking_scores(), &frames.scored.frame_number);
    let (rows, max_gap) = (frames.timeline.videos[video].rows.clone(), frames.timeline.videos[video].max_gap);
    let is_near = near_a_true_run(frames, measurements, video, &rows);

    // `rising` is the last frame's step, which a higher neighbour cancels. `lowest` is since a frame near a lesion.
    let (mut previous, mut rising, mut lowest) = (None::<usize>, None::<f64>, None::<f64>);
    for row in frames.labelled_among(rows.clone()) {
        let (score, near) = (scores[row], is_near[row - rows.start]);
        if score <= floor {
            previous = None;
            continue;
        }
        let neighbour = previous.replace(row).filter(|&previous| numbers[row] - numbers[previous] <= max_gap);
        let (before, mut own) = (rising.take(), (!near).then_some(score));
        match neighbour {
            Some(neighbour) if !near || !is_near[neighbour - rows.start] => {
                let lower = score.min(scores[neighbour]);
                lowest = lowest.map(|lowest| lowest.min(lower));
                if before != Some(lower) {
                    before.into_iter().for_each(|peak| push(peak, Step::FalseEventAppears));
                    if own.take_if(|own| *own == lower).is_none() {
                        push(lower, Step::FalseEventGoes);
                    }
                }
                lowest.filter(|_| near).into_iter().for_each(|lowest| push(lowest, Step::FalseEventAppears));
            }
            _ => {
                before.into_iter().for_each(|peak| push(peak, Step::FalseEventAppears));
                lowest = None;
            }
        }
        rising = own;
        lowest = if near { Some(score) } else { lowest };
    }
    rising.into_iter().for_each(|peak| push(peak, Step::FalseEventAppears));
}

fn near_a_true_run(
    frames: &JudgedFrames,
    measurements: &Measurements,
    video: usize,
    rows: &Range<usize>,
) -> Vec<bool> {
    let segments =
        &measurements.segments[measurements.segments.partition_point(|segment| segment.video < video)..];
    let mut is_near = vec![false; rows.len()];
    for run in
        segments.iter().take_while(|segment| segment.video == video).filter(|segment| segment.is_lesion)
    {
        let reach = frames.timeline.widened(video, &run.rows, frames.settings.tolerance);
        is_near[reach.start - rows.start..reach.end - rows.start].fill(true);
    }
    is_near
}

fn thinned_points(steps: &[Tagged], videos: f64, lesions: f64) -> Vec<Point> {
    let mut point = Point { threshold: f64::INFINITY, false_events: 0.0, found: 0.0 };
    let all = ties(steps).map(move |tied| {
        for [false_events, found] in tied.iter().map(effect) {
            point.false_events += false_events;
            point.found += found;
        }
        Point { threshold: tied[0].score, ..point }
    });
    let (mut kept, mut best, mut last) = (Vec::<Point>::new(), [None::<Point>; FROC_RATES.len()], None);
    for point in all {
        for (best, rate) in best.iter_mut().zip(FROC_RATES) {
            if point.false_events <= rate * videos && best.is_none_or(|best| point.found > best.found) {
                *best = Some(point);
            }
        }
        let has_moved = |kept: &Point| {
            point.false_events > kept.false_events * FALSE_EVENTS_STEP
                || point.found - kept.found >= FOUND_STEP * lesions
        };
        if kept.last().is_none_or(has_moved) {
            kept.push(point);
        }
        last = Some(point);
    }
    kept.extend(best.into_iter().chain([last]).flatten());
    kept.sort_by(|a, b| b.threshold.total_cmp(&a.threshold));
    kept.dedup_by_key(|point| point.threshold);
    kept
}

fn resample(steps: &[Tagged], points: &[Point], draws: &Draws) -> Vec<Vec<f64>> {
    let width = 2 * points.len();
    let (mut by_cluster, mut so_far) = (vec![0.0; draws.clusters * width], vec![[0.0; 2]; draws.clusters]);
    let mut steps = steps.iter().peekable();
    for (index, point) in points.iter().enumerate() {
        while let Some(step) = steps.next_if(|step| step.score >= point.threshold) {
            let counts = &mut so_far[(step.tag / STEPS) as usize];
            counts.iter_mut().zip(effect(step)).for_each(|(count, change)| *count += change);
        }
        for (row, counts) in by_cluster.chunks_mut(width).zip(&so_far) {
            row[2 * index..][..2].copy_from_slice(counts);
        }
    }
    draws.resample_rows(&by_cluster)
}
