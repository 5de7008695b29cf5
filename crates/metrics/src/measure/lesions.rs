//! Lesions: runs of labelled frames that are joined across short gaps or by their ids, and whether an alert finds each.
//!
//! They follow from the labels alone. Where a video's rows hold all its labels, they are read off its segments, and
//! otherwise off its label runs.
//!
//! `sql/lesions.sql` defines them, and a property test holds this to it. The sweep and the groups by class need
//! them too, at a cost that no query has.

use std::collections::HashMap;
use std::ops::Range;

use endolake_frames::{ABSENT, LESION_ID, merged};
use itertools::Itertools;

use super::MeasuredSegment;
use crate::judged::{JudgedFrames, truth_of_labels};
use crate::settings::MaxGap;

#[derive(Clone)]
pub struct Lesion {
    /// An index into the timeline's videos.
    pub video: usize,
    pub first_frame: i64,
    pub last_frame: i64,
    pub id: Option<String>,
    /// Its runs of rows. It has none when no frame of it has a score, unless such frames are taken as silent.
    pub runs: Vec<Range<usize>>,
    /// The runs with the tolerance around them: the rows at which an alert finds it.
    pub reach: Vec<Range<usize>>,
    pub has_score: bool,
    pub is_found: bool,
    /// The class of a lesion that has no rows to tell it.
    labelled_class: String,
}

/// Neighbouring lesion frames with one id, or with none.
struct Piece<'a> {
    first_frame: i64,
    last_frame: i64,
    id: Option<&'a str>,
    /// A piece with no id joins the one before if that one ends at this frame or later.
    joins_from: i64,
    class: &'a str,
    has_score: bool,
}

impl Lesion {
    /// Those of the classes of which `is_lesion` holds, by video and first frame.
    pub fn all(
        frames: &JudgedFrames,
        segments: &[MeasuredSegment],
        is_lesion: &dyn Fn(&str) -> bool,
    ) -> Vec<Self> {
        let (truths, mut lesions) = (truth_of_labels(frames.scored, is_lesion), Vec::new());
        for video in 0..frames.timeline.videos.len() {
            let pieces = if frames.timeline.label_runs(video).is_empty() {
                let own = segments.partition_point(|segment| segment.video < video)
                    ..segments.partition_point(|segment| segment.video <= video);
                pieces_of_segments(frames, &segments[own], &truths)
            } else {
                pieces_of_label_runs(frames, video, is_lesion)
            };
            lesions.extend(join(pieces).iter().map(|pieces| Self::new(frames, video, pieces, &truths)));
        }
        lesions
    }

    fn new(frames: &JudgedFrames, video: usize, pieces: &[Piece], truths: &[Option<bool>]) -> Self {
        let (timeline, labels) = (&frames.timeline, frames.scored.labels.codes());
        let spans = merged(pieces.iter().map(|piece| piece.first_frame..=piece.last_frame));
        let mut runs = Vec::new();
        for span in &spans {
            let rows = frames.labelled_among(timeline.rows_between(video, *span.start(), *span.end()));
            for (is_lesion, rows) in &rows.chunk_by(|&row| truths[labels[row] as usize] == Some(true)) {
                runs.extend(
                    rows.minmax().into_option().filter(|_| is_lesion).map(|(first, last)| first..last + 1),
                );
            }
        }
        let reach =
            runs.iter().map(|rows| timeline.widened(video, rows, frames.settings.tolerance)).collect_vec();
        Self {
            video,
            first_frame: pieces[0].first_frame,
            last_frame: spans.last().map_or(0, |span| *span.end()),
            id: pieces[0].id.map(str::to_owned),
            has_score: pieces.iter().any(|piece| piece.has_score),
            is_found: reach
                .iter()
                .flat_map(|rows| frames.labelled_among(rows.clone()))
                .any(|row| frames.alerts[row]),
            labelled_class: pieces[0].class.to_owned(),
            runs,
            reach,
        }
    }

    /// Whether it is among the lesions that sensitivity is taken over.
    pub fn is_counted(&self, frames: &JudgedFrames) -> bool {
        !self.runs.is_empty() || frames.settings.counts_unscored_lesions()
    }

    pub fn class<'a>(&'a self, frames: &'a JudgedFrames) -> &'a str {
        if self.runs.is_empty() { &self.labelled_class } else { frames.class_of(self.runs.clone()) }
    }

    /// The labelled rows that decide its group: its own, or else the nearest one of its video.
    pub fn deciding_rows(&self, frames: &JudgedFrames) -> Vec<Range<usize>> {
        if !self.runs.is_empty() {
            return self.runs.clone();
        }
        let video = &frames.timeline.videos[self.video].rows;
        let place = frames.timeline.rows_between(self.video, self.first_frame, self.first_frame).start;
        let before = (video.start..place).rfind(|&row| frames.cells.truths[row].is_some());
        let neighbours = before.into_iter().chain(frames.labelled_among(place..video.end).next());
        let nearest =
            neighbours.min_by_key(|&row| frames.scored.frame_number[row].abs_diff(self.first_frame));
        nearest.map(|row| row..row + 1).into_iter().collect()
    }

    pub fn cluster(&self, frames: &JudgedFrames) -> usize {
        frames.cells.cluster_of_video[self.video]
    }

    /// The highest of `scores` within its reach.
    pub fn peak(&self, frames: &JudgedFrames, scores: &[f64]) -> Option<f64> {
        let rows = self.reach.iter().flat_map(|rows| frames.labelled_among(rows.clone()));
        rows.map(|row| scores[row]).reduce(f64::max)
    }
}

fn pieces_of_segments<'a>(
    frames: &JudgedFrames<'a>,
    segments: &[MeasuredSegment],
    truths: &[Option<bool>],
) -> Vec<Piece<'a>> {
    let (scored, mut pieces) = (frames.scored, Vec::new());
    let (labels, ids) = (scored.labels.codes(), scored.attribute(LESION_ID));
    let kind = |&row: &usize| (truths[labels[row] as usize], ids.map_or(ABSENT, |ids| ids.codes()[row]));
    for segment in segments.iter().filter(|segment| segment.is_lesion) {
        for ((truth, id), rows) in &frames.labelled_among(segment.rows.clone()).chunk_by(kind) {
            let Some((first, last)) = rows.minmax().into_option().filter(|_| truth == Some(true)) else {
                continue;
            };
            pieces.push(Piece {
                first_frame: scored.frame_number[first],
                last_frame: scored.frame_number[last],
                id: ids.and_then(|ids| ids.value(id)),
                joins_from: scored.frame_number[first]
                    .saturating_sub(i64::from(frames.settings.lesion_gap) + 1),
                class: "",
                has_score: true,
            });
        }
    }
    pieces
}

fn pieces_of_label_runs<'a>(
    frames: &JudgedFrames<'a>,
    video: usize,
    is_lesion: &dyn Fn(&str) -> bool,
) -> Vec<Piece<'a>> {
    let (settings, mut labelled_until, mut pieces) = (&frames.settings, i64::MIN, Vec::new());
    // Telling a class is slow, and a video has few.
    let mut verdicts = HashMap::new();
    for runs in frames.timeline.label_runs(video).chunk_by(|a, b| a.first_frame == b.first_frame) {
        for run in runs {
            let class =
                run.labels.iter().find(|class| *verdicts.entry(*class).or_insert_with(|| is_lesion(class)));
            let Some(class) = class else { continue };
            let max_gap = match settings.max_gap {
                MaxGap::Auto => run.step,
                MaxGap::Unlimited => i64::MAX,
                MaxGap::Frames(frames) => frames,
            };
            // `max_gap` bridges only frames that have no label at all.
            let across_a_gap = labelled_until.max(run.first_frame.saturating_sub(max_gap));
            let as_a_neighbour =
                run.first_frame.saturating_sub(run.step.max(i64::from(settings.lesion_gap) + 1));
            pieces.push(Piece {
                first_frame: run.first_frame,
                last_frame: run.last_frame,
                id: run.lesion_id.as_deref(),
                joins_from: across_a_gap.min(as_a_neighbour),
                class,
                has_score: run.has_score,
            });
        }
        labelled_until = runs.iter().map(|run| run.last_frame).fold(labelled_until, i64::max);
    }
    pieces
}

/// One video's pieces, which come by first frame, as lesions.
fn join(pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
    let mut lesions = Vec::<Vec<Piece>>::new();
    // For each id, and for none: its latest lesion, and where that ends.
    let mut latest = HashMap::<Option<&str>, (usize, i64)>::new();
    for piece in pieces {
        match latest.get_mut(&piece.id) {
            Some((lesion, end)) if piece.id.is_some() || *end >= piece.joins_from => {
                *end = piece.last_frame.max(*end);
                lesions[*lesion].push(piece);
            }
            _ => {
                latest.insert(piece.id, (lesions.len(), piece.last_frame));
                lesions.push(vec![piece]);
            }
        }
    }
    lesions
}
