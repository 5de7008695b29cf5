//! A tool's tracks as lesions, so that two which touch count as two.

use std::collections::{HashMap, HashSet};

use endolake_frames::{ABSENT, Dictionary, LESION_ID};
use itertools::Itertools;

use super::class_names::ClassNames;
use super::frame_table::{FrameTable, TRACK};

/// A frame has one lesion id, so a track that shares a frame with another lesion is counted as plain labels are.
pub fn to_lesion_ids(rows: &mut FrameTable, names: &ClassNames) {
    let Some(tracks) = rows.named(TRACK).filter(|_| rows.named(LESION_ID).is_none()) else { return };
    let (keys, labels) = (&rows.keys, &rows.labels);
    let of_set =
        labels.values().iter().map(|set| set.iter().any(|class| names.is_lesion(class))).collect_vec();
    let is_lesion =
        |row: &usize| of_set.get(labels.codes()[*row] as usize) == Some(&true) && !keys.is_still(*row);
    let track = |row: usize| (keys.video.codes()[row], tracks.codes()[row]);
    let (mut overlapping, mut furthest) = (HashSet::new(), HashMap::<u32, usize>::new());
    for row in (0..rows.len()).filter(is_lesion).sorted_by_key(|row| keys.frame[*row]) {
        let other = furthest.entry(track(row).0).or_insert(row);
        if keys.frame[row] <= keys.last(*other) && track(row) != track(*other) {
            overlapping.extend([track(row), track(*other)]);
        }
        *other = if keys.last(row) > keys.last(*other) { row } else { *other };
    }
    let id = |row: usize| {
        if is_lesion(&row) && !overlapping.contains(&track(row)) { track(row).1 } else { ABSENT }
    };
    let ids = Dictionary::new(&tracks.values(), (0..rows.len()).map(id).collect());
    rows.attributes.push((LESION_ID.to_owned(), ids));
}
