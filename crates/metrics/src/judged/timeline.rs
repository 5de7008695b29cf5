//! Where the videos and their gaps lie among the scored frames.

use std::ops::Range;

use endolake_frames::{LabelRun, Scored, is_dense, most_common_step};

use crate::settings::MaxGap;

const ROWS_PER_CHUNK: usize = 1 << 17;
const STILLS_PER_STEP: usize = 1 << 14;

#[derive(Clone)]
pub struct Video {
    pub rows: Range<usize>,
    /// The most common step between its scored frames.
    pub step: i64,
    pub max_gap: i64,
    /// False if the model left it out, and it is here only for its lesions to be missed. It then adds to no burden.
    pub has_scores: bool,
}

#[derive(Clone)]
pub struct Timeline<'a> {
    scored: &'a Scored,
    pub videos: Vec<Video>,
    /// Rows of one video with no gap. A rule starts afresh in each.
    pub stretches: Vec<Range<usize>>,
}

impl<'a> Timeline<'a> {
    pub fn new(scored: &'a Scored, max_gap: MaxGap) -> Self {
        let lay_out = |(video_id, rows): (&str, Range<usize>)| {
            let has_scores = !scored.unscored.silent_videos.contains(video_id);
            let numbers = &scored.frame_number[rows.clone()];
            let step = most_common_step(numbers);
            let max_gap = max_gap.frames(step);
            let (mut stretches, mut row) = (Vec::new(), rows.start);
            if is_dense(numbers) {
                stretches.push(rows.clone());
            } else {
                for stretch in numbers.chunk_by(|a, b| b.saturating_sub(*a) <= max_gap) {
                    stretches.push(row..row + stretch.len());
                    row += stretch.len();
                }
            }
            (Video { rows, step, max_gap, has_scores }, stretches)
        };
        let (videos, stretches): (Vec<_>, Vec<_>) = scored.videos().map(lay_out).unzip();
        Self { scored, videos, stretches: stretches.concat() }
    }

    pub fn video_id(&self, video: usize) -> &'a str {
        self.scored.video.get(self.videos[video].rows.start).unwrap_or_default()
    }

    /// Empty where a video's lesions follow from its rows.
    pub fn label_runs(&self, video: usize) -> &'a [LabelRun] {
        self.scored.unscored.runs_of(self.video_id(video))
    }

    /// How many of some videos the model scored.
    pub fn count_scored(&self, videos: impl IntoIterator<Item = usize>) -> f64 {
        videos.into_iter().filter(|&video| self.videos[video].has_scores).count() as f64
    }

    /// The videos among rows that hold whole videos.
    pub fn videos_in(&self, rows: &Range<usize>) -> &[Video] {
        let first_from = |row| self.videos.partition_point(|video| video.rows.start < row);
        &self.videos[first_from(rows.start)..first_from(rows.end)]
    }

    /// A video's rows with frame numbers from `first` to `last`.
    pub fn rows_between(&self, video: usize, first: i64, last: i64) -> Range<usize> {
        let rows = &self.videos[video].rows;
        let numbers = &self.scored.frame_number[rows.clone()];
        let start = rows.start + numbers.partition_point(|&number| number < first);
        start..rows.start + numbers.partition_point(|&number| number <= last)
    }

    /// As [`Self::rows_between`], for frames that are both there.
    pub fn rows_of_frames(&self, video: usize, first: i64, last: i64) -> Range<usize> {
        let (rows, numbers) = (&self.videos[video].rows, &self.scored.frame_number);
        // Most videos have every frame, which spares the search.
        let guess = |number: i64| {
            let row = rows.start.checked_add(number.abs_diff(numbers[rows.start]) as usize)?;
            (row < rows.end && numbers[row] == number).then_some(row)
        };
        guess(first)
            .zip(guess(last))
            .map_or_else(|| self.rows_between(video, first, last), |(first, last)| first..last + 1)
    }

    /// Some rows of a video, with those within `frames` frame numbers of them.
    pub fn widened(&self, video: usize, rows: &Range<usize>, frames: u32) -> Range<usize> {
        let (numbers, all) = (&self.scored.frame_number, &self.videos[video].rows);
        // Frame numbers rise by 1 or more a row, so no row further away than `frames` is near.
        let before = &numbers[rows.start.saturating_sub(frames as usize).max(all.start)..rows.start];
        let after = &numbers[rows.end..all.end.min(rows.end + frames as usize)];
        let too_early = before.partition_point(|number| number.abs_diff(numbers[rows.start]) > frames.into());
        let near_after =
            after.partition_point(|number| number.abs_diff(numbers[rows.end - 1]) <= frames.into());
        rows.start - (before.len() - too_early)..rows.end + near_after
    }

    /// The stretches among rows that hold whole videos.
    pub fn stretches_in(&self, rows: &Range<usize>) -> &[Range<usize>] {
        let first_from = |row| self.stretches.partition_point(|stretch| stretch.start < row);
        &self.stretches[first_from(rows.start)..first_from(rows.end)]
    }

    /// All rows in chunks of whole videos, and of stills, that are small enough for the cache.
    pub fn chunks(&self) -> Vec<Range<usize>> {
        let (stills_start, len) = (self.scored.video_frames(), self.scored.len());
        let still_ends =
            (stills_start..len).step_by(STILLS_PER_STEP).map(|start| len.min(start + STILLS_PER_STEP));
        let (mut chunks, mut start) = (Vec::new(), 0);
        for end in self.videos.iter().map(|video| video.rows.end).chain(still_ends) {
            if end - start >= ROWS_PER_CHUNK || end == len {
                chunks.push(start..end);
                start = end;
            }
        }
        chunks
    }
}
