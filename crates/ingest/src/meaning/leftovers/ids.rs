//! Left-over columns that look like a path, a video, a frame, a patient or a split.

use std::collections::HashMap;

use anyhow::Result;
use endolake_frames::{ABSENT, Check, Dictionary, TEST, usual_split};
use itertools::Itertools;

use super::evidence::{OF_PATIENTS, are_ids, has_word, holds_images, is_harmless, refusal};
use crate::formats::{Cells, Table};
use crate::meaning::frame_table::{FrameTable, VIDEO_OF_STILL, can_group_by};
use crate::meaning::keys::{Keys, PathRule};
use crate::meaning::readers;
use crate::meaning::roles::{Role, Roles};

/// The keys of a table's rows. Where they lack a part that another column seems to hold, the table gets a refusal.
pub fn read_keys(table: &mut Table, roles: &Roles, rule: &PathRule, has_own_videos: bool) -> Result<Keys> {
    let keys = Keys::read(table, roles, rule)?;
    let are_stills = keys.video.codes().iter().all(|code| *code == ABSENT);
    if !matches!(rule, PathRule::Stills) && (are_stills || !has_own_videos) {
        let check = check_keys(table, roles, &keys, rule, are_stills);
        table.checks.extend(check.map(|check| check.prefixed(&format!("{}: ", table.origin.name))));
    }
    Ok(keys)
}

fn check_keys(table: &Table, roles: &Roles, keys: &Keys, rule: &PathRule, are_stills: bool) -> Option<Check> {
    let name = |column: usize| table.headers[column].as_str();
    let names_frames = |column: &usize| {
        holds_images(&table.columns[*column]) && rule.apply(&table.columns[*column].text(0)).is_some()
    };
    if let Some(column) = roles.others().find(names_frames).filter(|_| are_stills && !roles.has(Role::Path)) {
        return Some(refusal(
            format!("`{}` holds the names of a video's frames", name(column)),
            name(column),
            &["path"],
        ));
    }
    let others = || {
        roles.others().filter(|column| !is_harmless(name(*column)) && !readers::is_usual_name(name(*column)))
    };
    let is_row_number =
        |numbers: &[i64]| numbers.iter().tuple_windows().all(|(a, b)| b.checked_sub(*a) == Some(1));
    let frames = match roles.get(Role::Frame) {
        Some(column) => vec![column],
        None => others()
            .filter(|column| {
                are_stills
                    && table.columns[*column].text(0).parse::<f64>().is_ok_and(|number| number.fract() == 0.0)
            })
            .collect(),
    };
    let frames = frames.into_iter().map(|column| (column, table.columns[column].integers())).collect_vec();
    if let Some(videos) =
        roles.get(Role::Video).filter(|_| are_stills).map(|column| table.columns[column].dictionary())
    {
        let is_frame = |(_, numbers): &&(usize, Vec<i64>)| {
            !(roles.has(Role::Path) && is_row_number(numbers)) && counts_frames(numbers, &videos)
        };
        let column = frames.iter().find(is_frame)?.0;
        return Some(refusal(
            format!("the rows are stills, though `{}` counts the frames of each video", name(column)),
            name(column),
            &["frame"],
        ));
    }
    let repeating = frames
        .iter()
        .filter(|(_, numbers)| !numbers.is_sorted_by(|a, b| a < b) && !numbers.iter().all_unique())
        .collect_vec();
    let is_worth_a_look = |column: &usize| {
        let ends = [0, table.len() - 1].map(|row| table.columns[*column].text(row));
        let is_counter = table.len() > 1
            && ends[1].parse::<usize>().is_ok_and(|last| last + 1 >= table.len())
            && ends[0].len() == 1;
        !is_counter && can_group_by(&table.columns[*column]) && (!repeating.is_empty() || !are_stills)
    };
    others().filter(is_worth_a_look).find_map(|column| {
        let videos = table.columns[column].dictionary();
        let parts_frames =
            repeating.iter().find(|(other, numbers)| *other != column && counts_frames(numbers, &videos));
        let splits_a_video = || {
            !are_stills
                && 2 * videos.value_count() <= keys.len()
                && are_ids(&videos.values())
                && value_of_each(keys.video.codes(), &videos).is_none()
        };
        let seen = match parts_frames {
            Some((frames, _)) => {
                format!("`{}` counts the frames for each value of `{}`", name(*frames), name(column))
            }
            None if splits_a_video() => {
                format!("the rows of one video have several ids in `{}`", name(column))
            }
            None => return None,
        };
        Some(refusal(
            seen,
            name(column),
            if roles.has(Role::Label) && !are_stills { &["video", "reader"] } else { &["video"] },
        ))
    })
}

/// Whether the numbers never repeat within a group, and mostly go up by one step.
fn counts_frames(numbers: &[i64], groups: &Dictionary<String>) -> bool {
    if numbers.iter().any(|number| *number < 0) || 2 * groups.value_count() > numbers.len() {
        return false;
    }
    let sorted = groups.codes().iter().zip(numbers).sorted_unstable();
    let steps = sorted.tuple_windows().filter(|(a, b)| a.0 == b.0).map(|(a, b)| b.1 - a.1).counts();
    let commonest = steps.values().copied().max().unwrap_or(0);
    !steps.contains_key(&0) && commonest >= 2 && 2 * commonest >= steps.values().sum()
}

/// The values of `column` for the units in their order, if no unit has two. A row with no unit is one of its own.
fn value_of_each(units: &[u32], column: &Dictionary<String>) -> Option<Vec<u32>> {
    let (mut known, mut values) = (HashMap::new(), Vec::new());
    for (unit, value) in units
        .iter()
        .zip(column.codes())
        .filter(|(_, value)| **value != ABSENT)
        .dedup_by(|a, b| a == b && *a.0 != ABSENT)
    {
        match known.insert(*unit, *value).filter(|_| *unit != ABSENT) {
            None => values.push(*value),
            Some(earlier) if earlier != *value => return None,
            Some(_) => {}
        }
    }
    Some(values)
}

/// For rows that have all their attributes. A patient or a split that goes unnoticed narrows the intervals, or hides a leak.
pub fn check_groups(rows: &FrameTable) -> Option<Check> {
    let of_stills = rows.named(VIDEO_OF_STILL).filter(|_| !rows.keys.video.has_values());
    let videos = of_stills.unwrap_or(&rows.keys.video);
    rows.left_over().filter(|(_, column)| (2..rows.len()).contains(&column.value_count())).find_map(|(name, column)| {
        let values = column.values();
        let splits: Option<Vec<&str>> = values.iter().map(|value| usual_split(value)).collect();
        if splits.is_some_and(|splits| splits.contains(&TEST)) && !rows.splits.has_values() {
            return Some(refusal(format!("`{name}` holds splits, and all of them would be judged as one"), name, &["split"]));
        }
        if rows.patient.has_values() || is_harmless(name) || readers::is_usual_name(name) {
            return None;
        }
        let of_units = value_of_each(videos.codes(), column)?;
        let ids = of_units.iter().unique().map(|code| values[*code as usize].clone()).collect_vec();
        // Sites are few and large, where patients are many and small.
        let are_small = !videos.has_values() || ids.len() >= 8 || of_units.len() <= 4 * ids.len();
        let is_id = (has_word(name, OF_PATIENTS) && !has_word(name, "patho pattern")) || (are_ids(&ids) && are_small);
        let (units, roles): (_, &[&str]) = if videos.has_values() { ("videos", &["patient"]) } else { ("stills", &["patient", "video"]) };
        let seen = || format!("`{name}` has ids such as `{}` that several {units} share, and these would count as independent", ids[0]);
        (is_id && (2..of_units.len()).contains(&ids.len())).then(|| refusal(seen(), name, roles))
    })
}
