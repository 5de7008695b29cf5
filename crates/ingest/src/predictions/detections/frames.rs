//! Puts a detector's rows on their frames, and gives each frame its highest confidence for each class.

use std::collections::HashMap;

use anyhow::{Context, Result};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL};
use endolake_frames::{ABSENT, Check, Code, Dictionary, DictionaryValue};
use endolake_io::memory;
use endolake_io::text::simplified;
use itertools::Itertools;

use super::rows::BoxRows;
use super::seen::{check_step, seen_frames};
use crate::join::{BaseNames, join};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::roles::Role;
use crate::meaning::scores::Scores;
use crate::meaning::source::Source;
use crate::predictions::tables::Reader;

#[derive(Default)]
pub struct Detected {
    pub(super) boxes: BoxRows,
    /// For each run, the row of its frame.
    pub(super) frame_of_run: Vec<usize>,
    /// For each value of the boxes' classes, its place among the scores' classes.
    pub(super) place_of_class: Vec<usize>,
}

/// The frames are in order. The scores take every box. `labels` were read from `label_sources`.
pub fn read(
    reader: &mut Reader,
    sources: &mut [Source],
    mut labels: Option<&mut FrameTable>,
    label_sources: &[Source],
) -> Result<(FrameTable, Scores, Detected)> {
    let (mut boxes, mut runs, mut has_ids) = (Vec::new(), Vec::new(), false);
    for Source { roles, table, .. } in sources {
        // What reading the files has freed lies in pieces too small for the boxes.
        memory::give_back();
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
    let mut frames = seen_frames(reader, &runs.keys, labels.as_deref(), label_sources, has_ids)?;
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
    if !reader.input.takes_unscored_as_silent {
        reader.checks.extend(check_step(&frames.keys, &frame_of_run));
    }
    reader.checks.extend(pass_on_facts(&runs, &frame_of_run, &mut frames, labels.as_deref()));
    let (scores, place_of_class) = highest_confidences(reader, &boxes, &frame_of_run, frames.len());
    Ok((frames, scores, Detected { boxes, frame_of_run, place_of_class }))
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
