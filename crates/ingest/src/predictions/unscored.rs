//! The labels that found no prediction.

use endolake_frames::{ABSENT, LabelRun, Unscored, most_common_step};
use itertools::Itertools;

use crate::frame_table::FrameTable;
use crate::join::rows_of_video;
use crate::keys::Keys;

/// `has_score` tells for each row of `labels` whether any of its frames is among `scored`. `pairs` are those of the join.
pub fn unscored(labels: &FrameTable, scored: &Keys, has_score: &[bool], pairs: &[(u32, u32)]) -> Unscored {
    let keys = &labels.keys;
    let classes = labels.labels.values().into_iter().flatten().collect();
    let mut unscored = Unscored { classes, ..Unscored::default() };
    if keys.last_frame.is_empty() && !has_score.contains(&false) {
        return unscored;
    }
    let is_labelled = |row: usize| labels.labels.codes()[row] != ABSENT;
    let (mut rows_of_videos, mut stills) = (vec![Vec::new(); keys.video.value_count()], Vec::new());
    for row in (0..keys.len()).filter(|&row| is_labelled(row)) {
        rows_of_videos.get_mut(keys.video.codes()[row] as usize).unwrap_or(&mut stills).push(row);
    }
    unscored.frames =
        stills.iter().filter(|&&row| !has_score[row]).map(|&row| keys.key(row)).unique().count();
    let mut has_label = vec![false; scored.len()];
    pairs.iter().for_each(|&(row, target)| has_label[target as usize] |= is_labelled(row as usize));

    for (video_id, mut rows) in keys.video.values().into_iter().zip(rows_of_videos) {
        rows.sort_by_key(|&row| keys.frame[row]);
        let scored_rows = rows_of_video(scored, &video_id);
        let lacking = if keys.last_frame.is_empty() {
            rows.iter().filter(|&&row| !has_score[row]).map(|&row| keys.frame[row]).dedup().count()
        } else {
            covered_frames(keys, &rows)
                .saturating_sub(scored_rows.clone().filter(|&row| has_label[row]).count())
        };
        unscored.frames = unscored.frames.saturating_add(lacking);
        if rows.iter().all(|&row| has_score[row]) {
            continue;
        }
        if scored_rows.is_empty() && rows.iter().all(|&row| !has_score[row]) {
            unscored.videos += 1;
            continue;
        }
        let step = match keys.last_frame.is_empty() {
            true => most_common_step(&rows.iter().map(|&row| keys.frame[row]).dedup().collect_vec()),
            false => 1,
        };
        // Labels of lone frames far apart have a step of their own, which does not make them neighbours.
        let step = step.min(most_common_step(&scored.frame[scored_rows]));
        unscored.add_video(rows.iter().map(|&row| LabelRun {
            video_id: video_id.clone(),
            first_frame: keys.frame[row],
            last_frame: keys.last(row),
            step,
            labels: labels.labels.get(row).into_iter().flatten().map(str::to_owned).collect(),
            lesion_id: labels.lesion_ids().and_then(|ids| ids.get(row)).map(str::to_owned),
            has_score: has_score[row],
        }));
    }
    unscored
}

/// The frames in any of some intervals, which come by first frame.
fn covered_frames(keys: &Keys, rows: &[usize]) -> usize {
    let (mut frames, mut reached) = (0_usize, -1);
    for &row in rows {
        let last = keys.last(row).max(reached);
        frames = frames.saturating_add(last.abs_diff(reached.max(keys.frame[row] - 1)) as usize);
        reached = last;
    }
    frames
}
