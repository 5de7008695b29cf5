//! The results of `sql/lesions.sql` and `sql/lesion_spans.sql`, placed among the frames.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use endolake_frames::classes::same_class;
use endolake_frames::coalesce_ranges;
use itertools::Itertools;

use crate::judged::{JudgedFrames, truth_of_labels};
use crate::sql::Results;
use crate::sql::columns::{counts, integers, texts, with_column};
use crate::sql::inputs::JUDGED_LABELS;

#[derive(Clone)]
pub struct Lesion {
    /// An index into the timeline's videos.
    pub video: usize,
    pub first_frame: i64,
    pub last_frame: i64,
    pub id: Option<String>,
    pub n_frames: usize,
    pub is_found: bool,
    pub has_score: bool,
    /// Its pairs of neighbouring frames, and those between which the alert changes.
    pub pairs: usize,
    pub alert_changes: usize,
    /// The place of the first of its video's top frames that shows it.
    pub top_rank: Option<usize>,
    /// Its runs of rows. It has none when no frame of it has a score, unless such frames are taken as silent.
    pub runs: Vec<Range<usize>>,
    /// The runs with the tolerance around them: the rows at which an alert finds it. They do not overlap.
    pub reach: Vec<Range<usize>>,
}

impl Lesion {
    /// By video and first frame.
    pub fn all(frames: &JudgedFrames, results: &mut Results) -> Result<Vec<Self>> {
        let truths = truth_of_labels(frames.scored, &|class| frames.problem.is_lesion_class(class));
        Ok(Self::read(frames, results, &[truths])?.remove(0))
    }

    /// The lesions of each class on its own, under the same alerts. The queries run once, on a copy of the videos for each class.
    pub fn of_classes(
        frames: &JudgedFrames,
        results: &mut Results,
        classes: &[String],
    ) -> Result<Vec<Vec<Self>>> {
        let runs = results.of("labelled_runs")?;
        let ([video, is_lesion], [first_frame]) =
            (counts(&runs, ["video_id", "is_lesion"])?, integers(&runs, ["first_frame"])?);
        let label_of = |run: usize| {
            frames.scored.labels.codes()
                [frames.timeline.rows_of_frames(video[run], first_frame[run], first_frame[run]).start]
        };
        let lesion_runs = is_lesion
            .iter()
            .positions(|is_lesion| *is_lesion == 1)
            .map(|run| (run, label_of(run)))
            .collect_vec();
        let (mut taken, mut videos, mut labels, mut truths) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (copy, class) in classes.iter().enumerate() {
            let (is_class, first_video) =
                (|other: &str| same_class(other, class), copy * frames.timeline.videos.len());
            truths.push(truth_of_labels(frames.scored, &is_class));
            labels.push(frames.judged_labels(&is_class, first_video)?);
            for &(run, _) in
                lesion_runs.iter().filter(|(_, label)| truths[copy][*label as usize] == Some(true))
            {
                taken.push(run as u32);
                videos.push((first_video + video[run]) as u32);
            }
        }
        let copies = with_column(
            &take_record_batch(&runs, &UInt32Array::from(taken))?,
            "video_id",
            Arc::new(UInt32Array::from(videos)),
        )?;
        let mut results = results.afresh();
        results.supply("labelled_runs", vec![copies]);
        results.supply(JUDGED_LABELS, labels);
        Self::read(frames, &mut results, &truths)
    }

    /// `truths` says, for each copy of the videos, which labels are its lesions.
    fn read(
        frames: &JudgedFrames,
        results: &mut Results,
        truths: &[Vec<Option<bool>>],
    ) -> Result<Vec<Vec<Self>>> {
        let (spans, lesions) = (results.of("lesion_spans")?, results.of("lesions")?);
        let (span_ids, ids) = (texts(&spans, "lesion_id")?, texts(&lesions, "lesion_id")?);
        let spans_of_lesions = spans_by_lesion(&spans, &span_ids)?;
        let [video, n_frames, found] = counts(&lesions, ["video_id", "n_frames", "found"])?;
        let [pairs, alert_changes] = counts(&lesions, ["pairs", "alert_changes"])?;
        let [first_frame, last_frame] = integers(&lesions, ["first_frame", "last_frame"])?;
        let (videos, mut by_copy) = (frames.timeline.videos.len(), vec![Vec::new(); truths.len()]);
        for (row, id) in ids.iter().enumerate() {
            let spans =
                spans_of_lesions.get(&(video[row], first_frame[row], id)).map_or(&[][..], Vec::as_slice);
            let (copy, video) = (video[row] / videos, video[row] % videos);
            let runs = runs_among(frames, video, spans, &truths[copy]);
            let reach =
                runs.iter().map(|rows| frames.timeline.widened(video, rows, frames.settings.tolerance));
            by_copy[copy].push(Self {
                video,
                first_frame: first_frame[row],
                last_frame: last_frame[row],
                id: id.map(str::to_owned),
                n_frames: n_frames[row],
                is_found: found[row] == 1,
                has_score: spans.iter().any(|span| span.has_score),
                pairs: pairs[row],
                alert_changes: alert_changes[row],
                top_rank: None,
                reach: coalesce_ranges(reach).collect(),
                runs,
            });
        }
        Ok(by_copy)
    }

    /// Whether it is among the lesions that sensitivity is taken over.
    pub fn is_counted(&self, frames: &JudgedFrames) -> bool {
        self.n_frames > 0 || frames.settings.counts_unscored_lesions()
    }

    /// Its scored frames; with none, those from its first to its last.
    pub fn length(&self) -> f64 {
        if self.n_frames > 0 {
            self.n_frames as f64
        } else {
            self.last_frame.abs_diff(self.first_frame) as f64 + 1.0
        }
    }

    /// That of most of its frames, or else the first that its labels give.
    pub fn class<'a>(&self, frames: &'a JudgedFrames) -> &'a str {
        if !self.runs.is_empty() {
            return frames.class_of(self.runs.clone());
        }
        let runs = frames.timeline.label_runs(self.video);
        let from_here = &runs[runs.partition_point(|run| run.first_frame < self.first_frame)..];
        let mut classes = from_here.iter().filter(|run| run.lesion_id == self.id).flat_map(|run| &run.labels);
        classes.find(|class| frames.problem.is_lesion_class(class)).map_or("", String::as_str)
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
}

struct Span {
    start: i64,
    end: i64,
    has_score: bool,
}

/// A lesion's video, first frame and id.
type LesionKey<'a> = (usize, i64, Option<&'a str>);

fn spans_by_lesion<'a>(
    spans: &RecordBatch,
    ids: &'a StringArray,
) -> Result<HashMap<LesionKey<'a>, Vec<Span>>> {
    let [video, has_score] = counts(spans, ["video_id", "has_score"])?;
    let [lesion, start, end] = integers(spans, ["lesion_start", "span_start", "span_end"])?;
    let span = |row: usize| {
        let key = (video[row], lesion[row], ids.is_valid(row).then(|| ids.value(row)));
        (key, Span { start: start[row], end: end[row], has_score: has_score[row] == 1 })
    };
    Ok((0..spans.num_rows()).map(span).into_group_map())
}

/// The rows in some spans whose labels are lesions by `truths`.
fn runs_among(
    frames: &JudgedFrames,
    video: usize,
    spans: &[Span],
    truths: &[Option<bool>],
) -> Vec<Range<usize>> {
    let rows = spans
        .iter()
        .filter(|span| span.start <= span.end)
        .map(|span| frames.timeline.rows_of_frames(video, span.start, span.end));
    let runs = rows.flat_map(|rows| frames.cells.runs_in(rows)).filter(|(rows, _)| !rows.is_empty());
    let of_lesions = runs.filter(|(_, cell)| truths[frames.cells.cells[*cell].label as usize] == Some(true));
    coalesce_ranges(of_lesions.map(|(rows, _)| rows)).collect()
}
