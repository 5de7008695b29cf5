//! Predictions that name classes and give no probabilities: a class for each row, or for each interval of frames.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use endolake_frames::{ABSENT, Dictionary};
use endolake_io::memory;
use indicatif::HumanCount;
use itertools::Itertools;

use super::scores::Scores;
use crate::frame_table::FrameTable;
use crate::join::{BaseNames, join};
use crate::keys::Keys;
use crate::label_cells::{is_list_of_fractions, label_sets};
use crate::table::{Cells, Table, parse_number};

/// A slip in one interval's end must not fill the memory.
const MOST_FRAMES: u64 = 100_000_000;
/// A little under what an evaluation was measured to take for each frame, and as much again while its video is judged.
const BYTES_PER_FRAME: u64 = 40;
const MOST_CLASSES: usize = 1000;

/// The class of each row.
pub fn read(table: &Table, column: usize) -> Result<Dictionary<Vec<String>>> {
    let cells = table.columns[column].dictionary();
    let is_fraction = |cell: &String| {
        is_list_of_fractions(cell)
            || parse_number(cell).is_some_and(|number| number.is_finite() && number.fract() != 0.0)
    };
    if let Some(row) = cells.position(is_fraction) {
        let advice =
            format!("is no class; if these are scores, give --column score={}", table.headers[column]);
        return Err(table.error(row, column, advice));
    }
    let classes = label_sets(&cells, &table.class_names);
    ensure!(
        classes.values().iter().flatten().unique().count() <= MOST_CLASSES,
        "{}: the column `{}` has over {MOST_CLASSES} values, too many for classes",
        table.origin.name,
        table.headers[column]
    );
    let problem = "names no class; write the normal class, or remove the row";
    table.check_cells(column, |row| classes.codes()[row] == ABSENT, problem)?;
    Ok(classes)
}

/// A column of 1 and 0 for each class.
pub fn to_scores(predicted: &Dictionary<Vec<String>>, scores: Scores) -> Result<Scores> {
    let sets = predicted.values();
    let classes = Vec::from_iter(BTreeSet::from_iter(sets.iter().flatten().cloned()));
    let rows = predicted.codes().len();
    memory::ensure_room_for_cells(rows, classes.len()).with_context(|| {
        format!("the predictions name {} classes for {} frames", classes.len(), HumanCount(rows as u64))
    })?;
    let column = |class: &String| {
        let of_set: Vec<f64> = sets.iter().map(|set| f64::from(set.contains(class))).collect();
        predicted.codes().iter().map(|&code| of_set[code as usize]).collect()
    };
    let is_multi_label = scores.is_multi_label || sets.iter().any(|set| set.len() > 1);
    Ok(Scores { columns: classes.iter().map(column).collect(), classes, is_multi_label, ..scores })
}

/// A row for each frame of the videos that `intervals` name, with the classes of the intervals that hold it.
/// The frames are those of the labels, where they list frames, and otherwise those of either side's intervals.
/// With `fills_gaps` they run from the first of those to the last.
pub fn frames_of(
    intervals: &FrameTable,
    labels: Option<&FrameTable>,
    fills_gaps: bool,
) -> Result<FrameTable> {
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
    let (mut codes, mut numbers) = (Vec::new(), Vec::new());
    for (code, spans) in spans.into_iter().enumerate() {
        numbers.extend(spans.into_iter().flatten());
        codes.resize(numbers.len(), code as u32);
    }
    let video = Dictionary::new(&videos, codes);
    let mut frames =
        FrameTable::new(Keys { video, frame: numbers, has_video_column: true, ..Keys::default() });
    frames.absorb(intervals, &join(&intervals.keys, &frames.keys, BaseNames::Anywhere).pairs);
    Ok(frames)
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
