//! Which frames a detector saw. Its rows show only those on which it drew a box.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};
use arrow::array::UInt32Array;
use endolake_frames::{ABSENT, Check, Code};
use endolake_io::text;
use itertools::Itertools;

use crate::formats::without_video_extension;
use crate::join::{BaseNames, join};
use crate::meaning::clock::declared_lengths;
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::Keys;
use crate::meaning::source::Source;
use crate::predictions::intervals::{frames_in, labelled_frames};
use crate::predictions::tables::Reader;
use crate::settings::Unlabelled;

/// Fewer frames than this may share a step by chance.
const FEWEST_THAT_SHOW_A_STEP: usize = 20;

/// Every labelled still, and the frames of each video that has a row. Another video may never have been run.
pub fn seen_frames(
    reader: &mut Reader,
    runs: &Keys,
    labels: Option<&FrameTable>,
    label_sources: &[Source],
    has_ids: bool,
) -> Result<FrameTable> {
    let is_silent = |video: &str| {
        reader.input.takes_unscored_as_silent && reader.shard.as_ref().is_none_or(|shard| (shard.owns)(video))
    };
    let named: HashSet<String> = runs.video.values().into_iter().collect();
    let labelled = match labels {
        Some(labels) => labelled_keys(&labels.keys, |video| named.contains(video) || is_silent(video))?,
        None => Keys::default(),
    };
    let matches = join(runs, &labelled, BaseNames::Anywhere);
    let unlabelled =
        runs.take(&matches.has_target.iter().positions(|has| !has).map(|run| run as u32).collect());
    let unlabelled = FrameTable::new(unlabelled).sorted().keys;
    let with_strays: HashSet<&str> =
        (0..unlabelled.len()).filter_map(|row| unlabelled.video.get(row)).collect();
    let with_rows: HashSet<&str> =
        matches.has_row.iter().positions(|has| *has).filter_map(|row| labelled.video.get(row)).collect();
    let was_run = |video: &str| with_rows.contains(video) || with_strays.contains(video) || is_silent(video);
    let seen = labelled.take(&rows_where(&labelled, |row| labelled.video.get(row).is_none_or(was_run)));
    if let Some(labels) = labels {
        let shares_a_video = with_strays.iter().any(|video| !labelled.rows_of_video(video).is_empty());
        ensure!(
            matches.has_target.contains(&true) || shares_a_video || reader.shard.is_some(),
            "no label matches a detection: the detections have {}, and the labels have {}. They join on video and \
             frame or on the picture's name; --column, --name-pattern and --video-pattern say where those are",
            runs.describe(0),
            labels.keys.describe(0)
        );
        if reader.input.unlabelled != Unlabelled::Normal {
            let is_of_yolo = label_sources.iter().any(|source| source.table.declared.numbers_classes);
            reader.checks.extend(check_pictures_have_labels(&unlabelled, is_of_yolo, has_ids)?);
        }
    }
    // A box on a frame with no label shows that the detector was run between the labels too.
    let is_whole = |video: &str| {
        with_strays.contains(video)
            || reader.input.unlabelled == Unlabelled::Normal
            || labels.is_some_and(|labels| labels.is_reviewed(video))
    };
    let known = FrameTable::new(Keys::concat(vec![seen, unlabelled.clone()])).sorted();
    let lengths = label_sources.iter().flat_map(declared_lengths).collect_vec();
    let first = i64::from(reader.input.label_offset.unwrap_or(0));
    let declared = lengths
        .iter()
        .filter_map(|own| Some((own.video.as_deref()?, first..=first.saturating_add(own.frames) - 1)));
    let between = frames_between(&known.keys, is_whole, &declared.collect())?;
    Ok(if between.len() == 0 {
        known
    } else {
        FrameTable::new(Keys::concat(vec![known.keys, between])).sorted()
    })
}

fn rows_where(keys: &Keys, is_wanted: impl Fn(usize) -> bool) -> UInt32Array {
    (0..keys.len()).filter(|row| is_wanted(*row)).map(|row| row as u32).collect()
}

/// In order, with each interval spelled out. A row with a path is kept whatever its video, since it may join by that.
fn labelled_keys(labels: &Keys, is_wanted: impl Fn(&str) -> bool) -> Result<Keys> {
    let is_wanted = labels.video.values().iter().map(|video| is_wanted(video)).collect_vec();
    let is_kept = |row: usize| {
        is_wanted.get(labels.video.codes()[row] as usize) != Some(&false) || !labels.path(row).is_empty()
    };
    ensure!(
        !(0..labels.len()).any(|row| labels.is_keyless(row)),
        "the labels of boxes need a path, or a video and a frame, on every row; --column names a column of those"
    );
    let is_interval = |row: usize| labels.last(row) > labels.frame[row];
    let single = labels.take(&rows_where(labels, |row| is_kept(row) && !is_interval(row)));
    let mut intervals = labels.take(&rows_where(labels, |row| is_kept(row) && is_interval(row)));
    intervals.video = intervals.video.sorted();
    let spelled_out = labelled_frames(&FrameTable::new(intervals))?.keys;
    let all = Keys::concat(vec![
        Keys { last_frame: Vec::new(), ..single },
        Keys { last_frame: Vec::new(), ..spelled_out },
    ]);
    Ok(FrameTable::new(Keys { has_video_column: labels.has_video_column, ..all }).sorted().keys)
}

/// From the first known frame of each such video to its last, at the step that all of those keep. With no step, a video
/// reaches to the ends that are `declared`.
fn frames_between(
    known: &Keys,
    is_whole: impl Fn(&str) -> bool,
    declared: &HashMap<&str, RangeInclusive<i64>>,
) -> Result<Keys> {
    let mut spans = BTreeMap::new();
    for video in known.video.values().into_iter().filter(|video| is_whole(video)) {
        let numbers = &known.frame[known.rows_of_video(&video)];
        let steps = numbers.array_windows().map(|[before, after]| after.abs_diff(*before));
        let step =
            if numbers.len() < FEWEST_THAT_SHOW_A_STEP { 1 } else { steps.fold(0, greatest_common_divisor) };
        let ends = declared
            .get(without_video_extension(&video))
            .filter(|_| step == 1)
            .map(|all| [all.start(), all.end()]);
        let ends =
            numbers.first().into_iter().chain(numbers.last()).chain(ends.into_iter().flatten()).minmax();
        spans.extend(ends.into_option().map(|(first, last)| (video, (*first..=*last, step as usize))));
    }
    Ok(Keys { has_video_column: known.has_video_column, ..frames_in(spans)? })
}

/// A detector that was run on every fifth frame would seem to be rightly silent on the four between.
pub fn check_step(frames: &Keys, frame_of_run: &[usize]) -> Option<Check> {
    let videos = frames.video.codes();
    let step_between = |(a, b): (usize, usize)| {
        (videos[a] == videos[b] && videos[a] != ABSENT).then(|| frames.frame[b].abs_diff(frames.frame[a]))
    };
    let steps = frame_of_run
        .iter()
        .copied()
        .sorted_unstable()
        .dedup()
        .tuple_windows()
        .filter_map(step_between)
        .collect_vec();
    let step = steps.iter().copied().fold(0, greatest_common_divisor);
    let has_others =
        || (0..frames.len()).tuple_windows().filter_map(step_between).any(|own| !own.is_multiple_of(step));
    (steps.len() >= FEWEST_THAT_SHOW_A_STEP && step > 1 && has_others()).then(|| {
        let seen = format!(
            "the boxes lie only on one frame in {step}, so the detector may never have seen the others"
        );
        Check::block(
            Code::UnscoredFrames,
            seen,
            "give the labels of only those frames, or --unscored missed if it saw all",
        )
    })
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// YOLO's truth often has no file for a picture with nothing on it, whose false boxes would then go uncounted.
/// In other formats, a video may be labelled only in part.
fn check_pictures_have_labels(unlabelled: &Keys, is_of_yolo: bool, has_ids: bool) -> Result<Option<Check>> {
    let pictures = (0..unlabelled.len()).filter(|row| is_of_yolo || unlabelled.is_still(*row)).collect_vec();
    let Some(example) = pictures.first().map(|row| unlabelled.describe(*row)) else { return Ok(None) };
    let advice = "give --unlabelled normal if such pictures are normal, or leave their boxes out";
    if has_ids {
        bail!("{example} is an image id that the truth lacks; {advice}");
    }
    let seen = format!(
        "the truth lacks {} of the detector's, such as {example}",
        text::count(pictures.len(), "picture")
    );
    Ok(Some(Check::block(Code::UnmatchedLabels, seen, advice)))
}
