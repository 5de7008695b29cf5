//! Predicted intervals, spread over their frames.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use endolake_frames::Dictionary;
use endolake_io::memory;
use indicatif::HumanCount;
use itertools::Itertools;

use crate::join::{BaseNames, join};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::Keys;
use crate::meaning::pairs::Pairs;
use crate::meaning::scores::Scores;

/// A slip in one interval's end must not fill the memory.
const MOST_FRAMES: u64 = 100_000_000;
/// A little under what an evaluation was measured to take for each frame, and as much again while its video is judged.
const BYTES_PER_FRAME: u64 = 40;

/// Clips, which are all as long, score just the frames that they hold, by their mean. Any other intervals are proposals:
/// a frame takes the highest score of those that hold it, and 0 where none does.
pub fn spread(
    intervals: &FrameTable,
    scores: Scores,
    labels: Option<&FrameTable>,
    fills_gaps: bool,
) -> Result<(FrameTable, Scores)> {
    let are_clips = !scores.are_hard && !intervals.predicted.has_values() && are_clips(&intervals.keys);
    let (frames, mut pairs) = frames_of(intervals, labels.filter(|_| !are_clips), fills_gaps && !are_clips)?;
    memory::ensure_room_for_cells(frames.len(), scores.columns.len())?;
    ensure!(
        are_clips || scores.is_multi_label || scores.classes.is_empty(),
        "intervals with a score for each class must be clips of one length; or give each one class and one score"
    );
    let of_frames = |column: &Vec<f64>| {
        if are_clips {
            let mut totals = vec![(0.0, 0.0); frames.len()];
            for (row, held) in pairs.iter() {
                totals[held]
                    .iter_mut()
                    .for_each(|(total, count)| (*total, *count) = (*total + column[row], *count + 1.0));
            }
            return totals.into_iter().map(|(total, count)| total / f64::max(count, 1.0)).collect();
        }
        let mut highest = vec![if scores.are_logits { f64::MIN } else { 0.0 }; frames.len()];
        pairs.sort_by_row(|a, b| column[b].total_cmp(&column[a]));
        pairs.once_for_each_key(
            |_| Some(0),
            |row, held| highest[held].iter_mut().for_each(|score| *score = column[row].max(*score)),
        );
        highest
    };
    let columns = scores.columns.iter().map(of_frames).collect();
    Ok((frames, Scores { columns, header: None, ood_score: None, is_ood: None, ..scores }))
}

/// Each frame that the labels speak of, with nothing but its key.
pub fn labelled_frames(labels: &FrameTable) -> Result<FrameTable> {
    let keys = FrameTable::new(labels.keys.clone());
    Ok(if labels.keys.last_frame.is_empty() { keys.sorted() } else { frames_of(&keys, None, false)?.0 })
}

/// The frames of one span in each video, which has its own step.
pub fn frames_in(spans: BTreeMap<String, (RangeInclusive<i64>, usize)>) -> Result<Keys> {
    let (videos, spans): (Vec<_>, Vec<_>) = spans.into_iter().unzip();
    check_size(&spans.iter().map(|(span, _)| vec![span.clone()]).collect_vec(), &videos)?;
    Ok(keys_of(&videos, spans.into_iter().map(|(span, step)| span.step_by(step))))
}

/// `frames` are by video.
fn keys_of(videos: &[String], frames: impl Iterator<Item: Iterator<Item = i64>>) -> Keys {
    let (mut codes, mut numbers) = (Vec::new(), Vec::new());
    for (code, of_video) in frames.enumerate() {
        numbers.extend(of_video);
        codes.resize(numbers.len(), code as u32);
    }
    Keys { video: Dictionary::new(videos, codes), frame: numbers, has_video_column: true, ..Keys::default() }
}

/// A window slides through a video with no gap, and only its last may be cut short.
fn are_clips(keys: &Keys) -> bool {
    let videos = spans_by_video(keys, &keys.video.values());
    let sorted =
        |spans: Vec<RangeInclusive<i64>>| spans.into_iter().sorted_by_key(|span| *span.start()).collect_vec();
    let (videos, length) = (videos.into_iter().map(sorted).collect_vec(), |span: &RangeInclusive<i64>| {
        span.end() - span.start()
    });
    let neighbours = || videos.iter().flat_map(|spans| spans.iter().tuple_windows::<(_, _)>());
    let is_whole = |(span, next): &(&RangeInclusive<i64>, &RangeInclusive<i64>)| span.end() != next.end();
    neighbours().filter(is_whole).map(|(span, _)| length(span)).all_equal_value().is_ok()
        && neighbours().all(|(span, next)| next.start() - span.end() <= 1 && length(next) <= length(span))
}

/// A row for each frame of the videos that `intervals` name, with the classes of the intervals that hold it.
/// The frames are those of the labels, where they list frames, and otherwise those of either side's intervals.
/// With `fills_gaps` they run from the first of those to the last. Also returns each interval with each of its frames.
fn frames_of(
    intervals: &FrameTable,
    labels: Option<&FrameTable>,
    fills_gaps: bool,
) -> Result<(FrameTable, Pairs)> {
    let videos = intervals.keys.video.values();
    let mut spans = spans_by_video(&intervals.keys, &videos);
    if let Some(labels) = labels {
        for (spans, labelled) in spans.iter_mut().zip(spans_by_video(&labels.keys, &videos)) {
            if !labelled.is_empty() && labels.keys.last_frame.is_empty() && !fills_gaps {
                spans.clear();
            }
            spans.extend(labelled);
        }
    }
    let spans = spans.into_iter().map(|spans| merged(spans, fills_gaps)).collect_vec();
    check_size(&spans, &videos)?;
    let mut frames =
        FrameTable::new(keys_of(&videos, spans.into_iter().map(|spans| spans.into_iter().flatten())));
    let pairs = join(&intervals.keys, &frames.keys, BaseNames::Anywhere).pairs;
    frames.absorb(intervals, &pairs);
    Ok((frames, pairs))
}

/// Refuses, before any is made, more frames than the limit or the memory allows.
fn check_size(spans: &[Vec<RangeInclusive<i64>>], videos: &[String]) -> Result<()> {
    let length = |span: &RangeInclusive<i64>| span.end().abs_diff(*span.start()).saturating_add(1);
    let of_videos =
        videos.iter().zip(spans).flat_map(|(video, spans)| spans.iter().map(move |span| (video, span)));
    let Some((video, longest)) = of_videos.max_by_key(|(_, span)| length(span)) else { return Ok(()) };
    let in_longest = length(longest);
    let longest = format!("the longest, of video `{video}`, ends at {}", longest.end());
    let frames = spans.iter().flatten().map(length).fold(0, u64::saturating_add);
    ensure!(
        frames <= MOST_FRAMES,
        "the intervals hold over {} frames, which is the limit; {longest}",
        HumanCount(MOST_FRAMES)
    );
    memory::ensure_room((frames + in_longest) * BYTES_PER_FRAME)
        .with_context(|| format!("the intervals hold {} frames, and {longest}", HumanCount(frames)))
}

/// `videos` are sorted.
fn spans_by_video(keys: &Keys, videos: &[String]) -> Vec<Vec<RangeInclusive<i64>>> {
    let places: Vec<_> = keys.video.values().iter().map(|video| videos.binary_search(video).ok()).collect();
    let mut spans = vec![Vec::new(); videos.len()];
    for (row, &code) in keys.video.codes().iter().enumerate() {
        if let Some(&Some(video)) = places.get(code as usize) {
            spans[video].push(keys.frame[row]..=keys.last(row));
        }
    }
    spans
}

fn merged(mut spans: Vec<RangeInclusive<i64>>, fills_gaps: bool) -> Vec<RangeInclusive<i64>> {
    spans.sort_unstable_by_key(|span| *span.start());
    let mut merged = Vec::<RangeInclusive<i64>>::new();
    for span in spans {
        match merged.last_mut() {
            Some(last) if fills_gaps || span.start() <= last.end() => {
                *last = *last.start()..=*last.end().max(span.end());
            }
            _ => merged.push(span),
        }
    }
    merged
}
