//! The FROC curve: lesions found against false events a video, as the threshold on the raw score falls.
//!
//! It is exact, and needs no pass for each threshold. As the threshold falls, an event appears at each local maximum
//! of the score, and two merge at each local minimum.

use serde::{Deserialize, Serialize};

use super::bootstrap::Draws;
use crate::definitions::FROC_RATES;
use crate::ranking::{Tagged, descending, ties};
use crate::state::VideoTrace;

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

/// A row of the `froc` table.
#[derive(Serialize, Deserialize)]
pub struct FrocRow {
    pub finding: Option<String>,
    pub point: usize,
    pub threshold: f64,
    pub false_events_per_video: f64,
    pub lesion_sensitivity: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

pub struct Froc {
    /// The curve, thinned. It keeps the best point at each of [`FROC_RATES`].
    pub points: Vec<Point>,
    /// For each sample, the false events and the lesions found at each of the points.
    by_sample: Vec<Vec<f64>>,
}

impl Froc {
    /// `steps` are those of the videos above `floor`. Each lesion has its peak and its cluster.
    pub fn new(
        steps: Vec<Tagged>,
        lesions: &[(Option<f64>, usize)],
        floor: f64,
        videos: f64,
        draws: Option<&Draws>,
    ) -> Self {
        let steps = in_order(steps, lesions, floor);
        let points = thinned_points(&steps, videos, lesions.len() as f64);
        let by_sample = draws.filter(|_| !points.is_empty()).map(|draws| resample(&steps, &points, draws));
        Self { points, by_sample: by_sample.unwrap_or_default() }
    }

    /// The most lesions found with at most that many false events: in a sample, or on the frames as they are.
    pub fn most_found(&self, false_events: f64, sample: Option<usize>) -> f64 {
        let found = |allowed: f64, found: f64| if allowed <= false_events { found } else { 0.0 };
        match sample.and_then(|sample| self.by_sample.get(sample)) {
            Some(counts) => counts.chunks(2).map(|point| found(point[0], point[1])).fold(0.0, f64::max),
            None => {
                self.points.iter().map(|point| found(point.false_events, point.found)).fold(0.0, f64::max)
            }
        }
    }
}

/// The first point that finds the most lesions with at most that many false events.
pub fn best_point(
    steps: Vec<Tagged>,
    lesions: &[(Option<f64>, usize)],
    floor: f64,
    false_events: f64,
) -> Option<Point> {
    let steps = in_order(steps, lesions, floor);
    let allowed = points(&steps).filter(|point| point.false_events <= false_events);
    allowed.reduce(|best, point| if point.found > best.found { point } else { best })
}

/// The steps of the false events and of the lesions, the highest first.
fn in_order(mut steps: Vec<Tagged>, lesions: &[(Option<f64>, usize)], floor: f64) -> Vec<Tagged> {
    steps.extend(lesions.iter().filter_map(|&(peak, cluster)| {
        Some(tagged(peak.filter(|peak| *peak > floor)?, cluster, Step::LesionIsFound))
    }));
    descending(&[&steps])
}

fn tagged(score: f64, cluster: usize, step: Step) -> Tagged {
    Tagged::one(score, cluster as u32 * STEPS + step as u32)
}

/// What a step adds to the false events, and to the lesions found.
fn effect(step: &Tagged) -> [f64; 2] {
    [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0]][(step.tag % STEPS) as usize]
}

/// Scores that cut a ranking into bins of equally many frames. Bin i holds those above edge i, up to the edge before.
pub struct Edges {
    frames: usize,
    passed: usize,
    scores: Vec<f64>,
}

/// For each bin, the false events that appear in it and those that go.
pub type BinnedSteps = Vec<[u32; 2]>;

impl Edges {
    pub fn new(frames: usize) -> Self {
        Self { frames, passed: 0, scores: Vec::new() }
    }

    pub fn pass(&mut self, sorted: &[Tagged]) {
        for frame in sorted {
            self.passed += frame.count as usize;
            while self.scores.len() + 1 < COARSE_BINS
                && (self.scores.len() + 1) * self.frames / COARSE_BINS < self.passed
            {
                self.scores.push(frame.score);
            }
        }
    }

    pub fn count_steps(&self, video: &VideoTrace, scores: &[f64], floor: f64, bins: &mut BinnedSteps) {
        bins.resize(COARSE_BINS, [0; 2]);
        false_event_steps(video, scores, floor, |score, step| {
            bins[self.scores.partition_point(|edge| *edge >= score)][step as usize] += 1
        });
    }

    /// A score at and below which some videos always have over [`MOST_FALSE_EVENTS`] each, or else `floor`.
    pub fn end_of_curve(&self, bins: &BinnedSteps, videos: usize, floor: f64) -> f64 {
        let (mut false_events, mut end) = (0.0, floor);
        for (bin, counts) in bins.iter().enumerate() {
            let [appear, go] = counts.map(f64::from);
            if false_events - go <= MOST_FALSE_EVENTS * videos as f64 {
                end = self.scores.get(bin).copied().unwrap_or(floor);
            }
            false_events += appear - go;
        }
        end.max(floor)
    }
}

pub fn add_steps(video: &VideoTrace, scores: &[f64], floor: f64, steps: &mut Vec<Tagged>) {
    false_event_steps(video, scores, floor, |score, step| steps.push(tagged(score, video.cluster, step)));
}

/// Gives `push` each threshold above `floor` at which a video's count of false events changes.
///
/// Between two frames that are near a lesion, that count is the frames that alert, less the pairs of neighbours that
/// both do. When the whole stretch alerts, its one event has been taken away at both ends, so one is added back.
fn false_event_steps(video: &VideoTrace, scores: &[f64], floor: f64, mut push: impl FnMut(f64, Step)) {
    // `rising` is the last frame's step, which a higher neighbour cancels. `lowest` is since a frame near a lesion.
    let (mut previous, mut rising, mut lowest) = (None::<(f64, bool)>, None::<f64>, None::<f64>);
    for span in &video.spans {
        previous = previous.filter(|_| span.follows);
        for &score in &scores[span.rows.clone()] {
            if score <= floor {
                previous = None;
                continue;
            }
            let near = span.is_near;
            let neighbour = previous.replace((score, near));
            let (before, mut own) = (rising.take(), (!near).then_some(score));
            match neighbour {
                Some((neighbour, was_near)) if !near || !was_near => {
                    let lower = score.min(neighbour);
                    lowest = lowest.map(|lowest| lowest.min(lower));
                    if before != Some(lower) {
                        before.into_iter().for_each(|peak| push(peak, Step::FalseEventAppears));
                        if own.take_if(|own| *own == lower).is_none() {
                            push(lower, Step::FalseEventGoes);
                        }
                    }
                    lowest
                        .filter(|_| near)
                        .into_iter()
                        .for_each(|lowest| push(lowest, Step::FalseEventAppears));
                }
                _ => {
                    before.into_iter().for_each(|peak| push(peak, Step::FalseEventAppears));
                    lowest = None;
                }
            }
            rising = own;
            lowest = if near { Some(score) } else { lowest };
        }
    }
    rising.into_iter().for_each(|peak| push(peak, Step::FalseEventAppears));
}

fn points(steps: &[Tagged]) -> impl Iterator<Item = Point> {
    let mut point = Point { threshold: f64::INFINITY, false_events: 0.0, found: 0.0 };
    ties(steps).map(move |tied| {
        for [false_events, found] in tied.iter().map(effect) {
            point.false_events += false_events;
            point.found += found;
        }
        Point { threshold: tied[0].score, ..point }
    })
}

fn thinned_points(steps: &[Tagged], videos: f64, lesions: f64) -> Vec<Point> {
    let (mut kept, mut best, mut last) = (Vec::<Point>::new(), [None::<Point>; FROC_RATES.len()], None);
    for point in points(steps) {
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
    draws.resample_rows(&by_cluster, <[_]>::to_vec)
}
