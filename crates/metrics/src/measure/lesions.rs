//! Lesions: true runs that are joined across short gaps or by their ids, and whether an alert finds each.
//!
//! `sql/lesions.sql` defines them, and a property test holds this to it. The sweep and the groups by class need
//! them too, at a cost that no query has.

use std::collections::HashMap;
use std::ops::Range;

use endolake_frames::{ABSENT, LESION_ID, LabelRun};
use itertools::Itertools;

use super::MeasuredSegment;
use crate::judged::{JudgedFrames, truth_of_labels};
use crate::settings::UnscoredLesions;

#[derive(Clone)]
pub struct Lesion {
    /// An index into the timeline's videos.
    pub video: usize,
    pub first_frame: i64,
    pub last_frame: i64,
    pub id: Option<String>,
    /// Its runs of rows. It has none when no frame of it has a score.
    pub runs: Vec<Range<usize>>,
    /// The runs with the tolerance around them: the rows at which an alert finds it.
    pub reach: Vec<Range<usize>>,
    pub is_found: bool,
    /// The class of a lesion with no score, which has no rows to tell it.
    unscored_class: String,
}

/// Neighbouring lesion frames with one id, or with none.
struct Piece<'a, T> {
    first_frame: i64,
    last_frame: i64,
    id: Option<&'a str>,
    /// A piece with no id joins the one before when it starts at most this far after that one's end.
    joining_step: i64,
    content: T,
}

impl Lesion {
    /// Those of the classes of which `is_lesion` holds, by video and first frame.
    pub fn all(
        frames: &JudgedFrames,
        segments: &[MeasuredSegment],
        is_lesion: &dyn Fn(&str) -> bool,
    ) -> Vec<Self> {
        let (partly_scored, unscored) = labelled_lesions(frames, is_lesion);
        let mut lesions = scored_lesions(frames, segments, is_lesion, &partly_scored);
        lesions.extend(unscored);
        lesions.sort_by_key(|lesion| (lesion.video, lesion.first_frame));
        lesions
    }

    pub fn has_score(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Whether it is among the lesions that sensitivity is taken over.
    pub fn is_counted(&self, frames: &JudgedFrames) -> bool {
        self.has_score() || frames.settings.unscored == UnscoredLesions::Missed
    }

    pub fn class<'a>(&'a self, frames: &'a JudgedFrames) -> &'a str {
        if self.has_score() { frames.class_of(self.runs.clone()) } else { &self.unscored_class }
    }

    /// The labelled rows that decide its group and cluster: its own, or else the nearest one of its video.
    pub fn deciding_rows(&self, frames: &JudgedFrames) -> Vec<Range<usize>> {
        if self.has_score() {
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
        self.deciding_rows(frames).first().map_or(0, |rows| frames.cells.of_labelled_row(rows.start).cluster)
    }

    /// The highest of `scores` within its reach.
    pub fn peak(&self, frames: &JudgedFrames, scores: &[f64]) -> Option<f64> {
        let rows = self.reach.iter().flat_map(|rows| frames.labelled_among(rows.clone()));
        rows.map(|row| scores[row]).reduce(f64::max)
    }

    fn of_pieces<T>(video: usize, pieces: &[Piece<T>]) -> Self {
        Self {
            video,
            first_frame: pieces[0].first_frame,
            last_frame: pieces.iter().map(|piece| piece.last_frame).max().unwrap_or_default(),
            id: pieces[0].id.map(str::to_owned),
            runs: Vec::new(),
            reach: Vec::new(),
            is_found: false,
            unscored_class: String::new(),
        }
    }
}

fn scored_lesions(
    frames: &JudgedFrames,
    segments: &[MeasuredSegment],
    is_lesion: &dyn Fn(&str) -> bool,
    partly_scored: &[Lesion],
) -> Vec<Lesion> {
    let JudgedFrames { scored, settings, timeline, .. } = frames;
    let (truths, labels, ids) =
        (truth_of_labels(scored, is_lesion), scored.labels.codes(), scored.attribute(LESION_ID));
    let kind = |&row: &usize| (truths[labels[row] as usize], ids.map_or(ABSENT, |ids| ids.codes()[row]));
    let mut lesions = Vec::new();
    for segments in segments.chunk_by(|a, b| a.video == b.video) {
        let (video, mut pieces) = (segments[0].video, Vec::new());
        for segment in segments.iter().filter(|segment| segment.is_lesion) {
            for ((truth, id), rows) in &frames.labelled_among(segment.rows.clone()).chunk_by(kind) {
                let Some((first, last)) = rows.minmax().into_option().filter(|_| truth == Some(true)) else {
                    continue;
                };
                // Frames with no score leave a gap in a lesion, and must not make two of it.
                let first_frame = scored.frame_number[first];
                let begun = partly_scored
                    .partition_point(|lesion| (lesion.video, lesion.first_frame) <= (video, first_frame));
                let whole = partly_scored[..begun]
                    .last()
                    .filter(|lesion| lesion.video == video && first_frame <= lesion.last_frame);
                let since_start = whole.map_or(0, |lesion| first_frame - lesion.first_frame);
                pieces.push(Piece {
                    first_frame,
                    last_frame: scored.frame_number[last],
                    id: ids.and_then(|ids| ids.value(id)),
                    joining_step: since_start.max(i64::from(settings.lesion_gap) + 1),
                    content: first..last + 1,
                });
            }
        }
        for pieces in join(pieces) {
            let runs = pieces.iter().map(|piece| piece.content.clone()).collect_vec();
            let reach =
                runs.iter().map(|rows| timeline.widened(video, rows, settings.tolerance)).collect_vec();
            let is_found = reach
                .iter()
                .flat_map(|rows| frames.labelled_among(rows.clone()))
                .any(|row| frames.alerts[row]);
            lesions.push(Lesion { runs, reach, is_found, ..Lesion::of_pieces(video, &pieces) });
        }
    }
    lesions
}

/// The lesions as the labels alone give them, in videos that have labels with no score: those with no id that have
/// a scored frame, and all that have none.
fn labelled_lesions(frames: &JudgedFrames, is_lesion: &dyn Fn(&str) -> bool) -> (Vec<Lesion>, Vec<Lesion>) {
    let Some(unscored) = &frames.scored.unscored else { return Default::default() };
    let videos: HashMap<_, _> =
        (0..frames.timeline.videos.len()).map(|video| (frames.timeline.video_id(video), video)).collect();
    let (mut partly_scored, mut with_no_score) = (Vec::new(), Vec::new());
    for runs in unscored.label_runs.chunk_by(|a, b| a.video_id == b.video_id) {
        let Some(&video) = videos.get(runs[0].video_id.as_str()) else { continue };
        let lesion_class = |run: &LabelRun| run.labels.iter().find(|class| is_lesion(class)).cloned();
        let pieces = runs.iter().filter(|run| lesion_class(run).is_some()).map(|run| Piece {
            first_frame: run.first_frame,
            last_frame: run.last_frame,
            id: run.lesion_id.as_deref(),
            joining_step: run.step.max(i64::from(frames.settings.lesion_gap) + 1),
            content: run,
        });
        for pieces in join(pieces) {
            let unscored_class = lesion_class(pieces[0].content).unwrap_or_default();
            let lesion = Lesion { unscored_class, ..Lesion::of_pieces(video, &pieces) };
            if pieces.iter().all(|piece| !piece.content.has_score) {
                with_no_score.push(lesion);
            } else if lesion.id.is_none() {
                partly_scored.push(lesion);
            }
        }
    }
    partly_scored.sort_by_key(|lesion| (lesion.video, lesion.first_frame));
    (partly_scored, with_no_score)
}

/// One video's pieces, which come by first frame, as lesions.
fn join<'a, T>(pieces: impl IntoIterator<Item = Piece<'a, T>>) -> Vec<Vec<Piece<'a, T>>> {
    let mut lesions = Vec::<Vec<Piece<T>>>::new();
    // For each id, and for none: its latest lesion, and where that ends.
    let mut latest = HashMap::<Option<&str>, (usize, i64)>::new();
    for piece in pieces {
        match latest.get_mut(&piece.id) {
            Some((lesion, end))
                if piece.id.is_some() || piece.first_frame.saturating_sub(*end) <= piece.joining_step =>
            {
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
