//! The labels that found no prediction.

use endolake_frames::{ABSENT, Frame, MissingLabels};

use crate::meaning::frame_table::FrameTable;
use crate::meaning::pairs::Pairs;

/// The labelled rows of which some frame has no score. `pairs` are those of the join, and `is_own` takes a video's code.
pub fn rows_without_scores(labels: &FrameTable, pairs: &Pairs, is_own: impl Fn(u32) -> bool) -> FrameTable {
    let mut scored_frames = vec![0_u32; labels.len()];
    pairs.iter().for_each(|(row, frames)| scored_frames[row] += frames.len() as u32);
    let lacks_a_score = |row: &u32| {
        let row = *row as usize;
        labels.labels.codes()[row] != ABSENT
            && is_own(labels.keys.video.codes()[row])
            && u64::from(scored_frames[row]) <= labels.keys.last(row).abs_diff(labels.keys.frame[row])
    };
    labels.take(&(0..labels.len() as u32).filter(lacks_a_score).collect())
}

pub fn missing_labels(rows: &FrameTable) -> MissingLabels {
    let FrameTable { keys, labels, splits, patient, attributes, .. } = rows;
    let mut columns = vec![keys.video.codes(), labels.codes(), splits.codes(), patient.codes()];
    columns.extend(attributes.iter().map(|(_, column)| column.codes()));
    let (mut missing, mut previous) = (MissingLabels::default(), None);
    for row in (0..rows.len()).filter(|&row| labels.codes()[row] != ABSENT) {
        let says_the_same =
            |previous: usize| columns.iter().all(|codes| codes.get(previous) == codes.get(row));
        if previous.replace(row).is_some_and(says_the_same) && !keys.is_still(row) {
            missing.push_like_the_last(keys.frame[row]..=keys.last(row));
            continue;
        }
        let frame = Frame { split: splits.get(row).map(|splits| splits.join("+")), ..rows.frame(row) };
        missing.push(frame, (!keys.is_still(row)).then(|| keys.last(row)));
    }
    missing
}
