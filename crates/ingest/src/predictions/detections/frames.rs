//! The frames that a detector saw, each with its highest confidence for each class.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use arrow::array::UInt32Array;
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL};
use endolake_frames::{ABSENT, Check, Code, Dictionary, DictionaryValue};
use endolake_io::text::{self, simplified};
use itertools::Itertools;

use super::rows::BoxRows;
use crate::join::{BaseNames, join};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::Keys;
use crate::meaning::roles::Role;
use crate::meaning::scores::Scores;
use crate::meaning::source::Source;
use crate::predictions::intervals::{frames_in, labelled_frames};
use crate::predictions::tables::Reader;
use crate::settings::Unlabelled;

/// Fewer frames than this may share a step by chance.
const FEWEST_THAT_SHOW_A_STEP: usize = 20;

#[derive(Default)]
pub struct Detected {
    pub(super) boxes: BoxRows,
    /// For each run, the row of its frame.
    pub(super) frame_of_run: Vec<usize>,
    /// For each value of the boxes' classes, its place among the scores' classes.
    pub(super) place_of_class: Vec<usize>,
}

/// The frames are in order. The scores take every box.
pub fn read(
    reader: &mut Reader,
    sources: &mut [Source],
    mut labels: Option<&mut FrameTable>,
) -> Result<(FrameTable, Scores, Detected)> {
    let (mut boxes, mut runs, mut has_ids) = (Vec::new(), Vec::new(), false);
    for Source { roles, table, .. } in sources {
        let (own_boxes, own_runs) = table.read_good_rows(reader.input.on_bad_row, |table| {
            BoxRows::read(table, roles, &reader.rule, reader.input.scores)
        })?;
        boxes.push(own_boxes);
        runs.push(own_runs);
        has_ids |=
            roles.get(Role::Path).is_some_and(|column| simplified(&table.headers[column]) == "imageid");
        reader.checks.append(&mut table.checks);
        table.columns.clear();
    }
    let (boxes, runs) = (BoxRows::concat(boxes), FrameTable::concat(runs));
    labels.iter_mut().for_each(|labels| labels.keys.spell_videos_as(&runs.keys.video.values()));
    let mut frames = seen_frames(reader, &runs.keys, labels.as_deref(), has_ids)?;
    let mut frame_of_run = vec![None; runs.len()];
    for (run, rows) in join(&runs.keys, &frames.keys, BaseNames::Anywhere).pairs.iter() {
        frame_of_run[run] = Some(rows.start);
    }
    let placed = |(run, frame): (usize, Option<usize>)| {
        frame.with_context(|| {
            format!(
                "{} may be any of several labelled pictures; give more of its path",
                runs.keys.describe(run)
            )
        })
    };
    let frame_of_run: Vec<usize> = frame_of_run.into_iter().enumerate().map(placed).try_collect()?;
    reader.checks.extend(pass_on_facts(&runs, &frame_of_run, &mut frames, labels.as_deref()));
    let (scores, place_of_class) = highest_confidences(reader, &boxes, &frame_of_run, frames.len());
    Ok((frames, scores, Detected { boxes, frame_of_run, place_of_class }))
}

/// Every labelled still, and the frames of each video that has a row. Another video may never have been run.
fn seen_frames(
    reader: &mut Reader,
    runs: &Keys,
    labels: Option<&FrameTable>,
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
            reader.checks.extend(check_stills_have_labels(&unlabelled, has_ids)?);
        }
    }
    // A box on a frame with no label shows that the detector was run between the labels too.
    let is_whole = |video: &str| {
        with_strays.contains(video)
            || reader.input.unlabelled == Unlabelled::Normal
            || labels.is_some_and(|labels| labels.is_reviewed(video))
    };
    let known = FrameTable::new(Keys::concat(vec![seen, unlabelled.clone()])).sorted();
    let between = frames_between(&known.keys, is_whole)?;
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

/// From the first known frame of each such video to its last, at the step that all of those keep.
fn frames_between(known: &Keys, is_whole: impl Fn(&str) -> bool) -> Result<Keys> {
    let mut spans = BTreeMap::new();
    for video in known.video.values().into_iter().filter(|video| is_whole(video)) {
        let numbers = &known.frame[known.rows_of_video(&video)];
        let steps = numbers.array_windows().map(|[before, after]| after.abs_diff(*before));
        let step =
            if numbers.len() < FEWEST_THAT_SHOW_A_STEP { 1 } else { steps.fold(0, greatest_common_divisor) };
        spans.extend(
            numbers.first().zip(numbers.last()).map(|(first, last)| (video, (*first..=*last, step as usize))),
        );
    }
    Ok(Keys { has_video_column: known.has_video_column, ..frames_in(spans)? })
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// YOLO's truth often has no file for a picture with nothing on it, whose false boxes would then go uncounted.
fn check_stills_have_labels(unlabelled: &Keys, has_ids: bool) -> Result<Option<Check>> {
    let stills = (0..unlabelled.len()).filter(|row| unlabelled.is_still(*row)).collect_vec();
    let Some(example) = stills.first().map(|row| unlabelled.describe(*row)) else { return Ok(None) };
    let advice = "give --unlabelled normal if such pictures are normal, or leave their boxes out";
    if has_ids {
        bail!("{example} is an image id that the truth lacks; {advice}");
    }
    let seen = format!(
        "the truth lacks {} of the detector's, such as {example}",
        text::count(stills.len(), "picture")
    );
    Ok(Some(Check::block(Code::UnmatchedLabels, seen, advice)))
}

/// A further column of the detections is known only where there is a box. So it counts only if it is the same throughout
/// each video, and then holds for all the video's frames.
fn pass_on_facts(
    runs: &FrameTable,
    frame_of_run: &[usize],
    frames: &mut FrameTable,
    labels: Option<&FrameTable>,
) -> Vec<Check> {
    fn spread<T: DictionaryValue>(
        column: &Dictionary<T>,
        frame_of_run: &[usize],
        videos: &[u32],
    ) -> Option<Dictionary<T>> {
        let mut of_video = HashMap::new();
        for (frame, &value) in frame_of_run.iter().zip(column.codes()).filter(|(_, value)| **value != ABSENT)
        {
            let video = Some(videos[*frame]).filter(|video| *video != ABSENT)?;
            (*of_video.entry(video).or_insert(value) == value).then_some(())?;
        }
        let codes = videos.iter().map(|video| of_video.get(video).copied().unwrap_or(ABSENT));
        (!of_video.is_empty()).then(|| Dictionary::new(&column.values(), codes.collect()))
    }
    let videos = frames.keys.video.codes();
    frames.patient = spread(&runs.patient, frame_of_run, videos).unwrap_or_default();
    frames.splits = spread(&runs.splits, frame_of_run, videos).unwrap_or_default();
    for (name, column) in &runs.attributes {
        frames.attributes.extend(spread(column, frame_of_run, videos).map(|column| (name.clone(), column)));
    }
    frames.leftovers = runs.leftovers.iter().filter(|name| frames.named(name).is_some()).cloned().collect();
    let has_gaps = |codes: &[u32]| codes.is_empty() || codes.contains(&ABSENT);
    let lost = [
        (
            "patient",
            runs.patient.has_values()
                && has_gaps(frames.patient.codes())
                && labels.is_none_or(|own| !own.patient.has_values()),
        ),
        (
            "split",
            runs.splits.has_values()
                && has_gaps(frames.splits.codes())
                && labels.is_none_or(|own| !own.splits.has_values()),
        ),
    ];
    let check = |(role, _): (&str, bool)| {
        let seen = format!("only the detections give the {role}, so some frames with no box have none");
        Check::block(Code::Columns, seen, format!("give the {role} with the labels"))
    };
    lost.into_iter().filter(|(_, is_lost)| *is_lost).map(check).collect()
}

/// Also gives, for each value of the boxes' classes, its place among the scores' classes.
fn highest_confidences(
    reader: &Reader,
    boxes: &BoxRows,
    frame_of_run: &[usize],
    frames: usize,
) -> (Scores, Vec<usize>) {
    let spellings = boxes.classes.values();
    // A file with no box has this class, which no detector gives.
    let named = spellings.iter().filter(|class| *class != BINARY_NORMAL);
    let mut classes = named.sorted().unique_by(|class| reader.names.identity(class)).cloned().collect_vec();
    let place = |spelling: &String| {
        classes.iter().position(|class| reader.names.identity(class) == reader.names.identity(spelling))
    };
    let place_of_class = spellings.iter().map(|spelling| place(spelling).unwrap_or(usize::MAX)).collect_vec();
    let mut columns = vec![vec![0.0; frames]; classes.len().max(1)];
    for (run, &frame) in boxes.runs.iter().zip(frame_of_run) {
        for row in run.rows.clone().filter(|row| boxes.rectangles[*row].is_some()) {
            if let Some(column) = columns.get_mut(place_of_class[boxes.classes.codes()[row] as usize]) {
                column[frame] = boxes.confidences[row].max(column[frame]);
            }
        }
    }
    if classes.iter().all(|class| reader.names.identity(class) == BINARY_LESION) {
        classes.clear();
    }
    let is_multi_label = !classes.is_empty();
    (
        Scores { classes, columns, is_multi_label, were_float32: boxes.were_float32, ..Scores::default() },
        place_of_class,
    )
}
