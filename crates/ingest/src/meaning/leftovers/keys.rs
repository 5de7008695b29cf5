//! Left-over columns that look like a path, a video or a frame.

use anyhow::Result;
use arrow::array::ArrayRef;
use endolake_frames::{ABSENT, Check, Dictionary};
use endolake_io::file_types::{VIDEOS, has_extension};
use itertools::Itertools;

use super::evidence::{are_ids, holds_images, is_harmless, refusal, value_of_each};
use super::extent::check_ends;
use crate::formats::{Cells, Table, parse_integer};
use crate::meaning::frame_table::{FrameTable, can_group_by};
use crate::meaning::keys::{Keys, PathRule};
use crate::meaning::roles::{Role, Roles};

/// Where the rows' keys lack a part that another column seems to hold, the table gets a refusal.
pub fn read_rows(table: &mut Table, roles: &Roles, rule: &PathRule) -> Result<FrameTable> {
    let keys = Keys::read(table, roles, rule)?;
    let check = match roles.get(Role::Video) {
        _ if matches!(rule, PathRule::Stills) => None,
        _ if keys.video.codes().iter().all(|code| *code == ABSENT) => check_stills(table, roles, rule),
        Some(column) if column < table.own_columns => None,
        _ => check_named_videos(table, roles, &keys),
    };
    let check = check.or_else(|| check_ends(table, roles, &keys));
    table.checks.extend(check.map(|check| check.prefixed(&format!("{}: ", table.origin.name))));
    FrameTable::read(table, roles, keys, rule)
}

fn suspects<'a>(table: &'a Table, roles: &'a Roles) -> impl Iterator<Item = (&'a str, usize)> {
    roles
        .others()
        .map(|column| (table.headers[column].as_str(), column))
        .filter(|(name, _)| !is_harmless(name))
}

/// Those with few enough values to name videos, and which do not merely number the rows.
fn groupings<'a>(table: &'a Table, roles: &'a Roles) -> impl Iterator<Item = (&'a str, Dictionary<String>)> {
    let may_group = |cells: &&_| can_group_by(cells) && !counts_rows(cells);
    suspects(table, roles)
        .filter_map(move |(name, at)| Some((name, table.columns.get(at).filter(may_group)?.dictionary())))
}

fn counts_rows(cells: &ArrayRef) -> bool {
    let number = |row: usize| cells.text(row).parse::<usize>().ok();
    [1, cells.len() - 1]
        .iter()
        .all(|row| *row < cells.len() && number(*row).is_some_and(|own| own.checked_sub(*row) == number(0)))
}

fn check_stills(table: &Table, roles: &Roles, rule: &PathRule) -> Option<Check> {
    let names_frames = |cells: &ArrayRef| holds_images(cells) && rule.apply(&cells.text(0)).is_some();
    let path = roles.others().find(|column| !roles.has(Role::Path) && names_frames(&table.columns[*column]));
    if let Some(name) = path.map(|column| &table.headers[column]) {
        return Some(refusal(format!("`{name}` holds the names of a video's frames"), name, &["path"]));
    }
    let is_number = |at: usize| parse_integer(&table.columns[at].text(0)).is_some();
    let frames =
        suspects(table, roles).map(|(_, at)| at).filter(|at| !roles.has(Role::Frame) && is_number(*at));
    let mut frames = frames.chain(roles.get(Role::Frame));
    let Some(videos) = roles.get(Role::Video).map(|column| table.columns[column].dictionary()) else {
        return frames.find_map(|column| check_repeats(table, roles, column, &["video"]));
    };
    let is_index = |cells: &ArrayRef| roles.has(Role::Path) && counts_rows(cells);
    let is_frame = |cells: &ArrayRef| !is_index(cells) && counts_frames(&cells.integers(), &videos);
    let name = &table.headers[frames.find(|column| is_frame(&table.columns[*column]))?];
    Some(refusal(
        format!("the rows are stills, though `{name}` counts each video's frames"),
        name,
        &["frame"],
    ))
}

/// For videos that only a file's name or the paths give.
fn check_named_videos(table: &Table, roles: &Roles, keys: &Keys) -> Option<Check> {
    let repeats = roles.get(Role::Frame).and_then(|at| check_repeats(table, roles, at, &["video", "reader"]));
    let are_videos = |(_, column): &(&str, Dictionary<String>)| {
        let values = column.values();
        let are_files = values.iter().all(|value| has_extension(value, VIDEOS));
        (are_files || (2 * values.len() <= keys.len() && are_ids(&values)))
            && value_of_each(keys.video.codes(), column).is_none()
    };
    let (name, _) = match repeats {
        Some(check) => return Some(check),
        None => groupings(table, roles).find(are_videos)?,
    };
    Some(refusal(
        format!("the rows are taken for one video, though `{name}` has several ids"),
        name,
        &["video"],
    ))
}

/// Finds the column under whose values the numbers of `frames` no longer repeat.
fn check_repeats(table: &Table, roles: &Roles, frames: usize, likely_roles: &[&str]) -> Option<Check> {
    let numbers = suspects(table, roles).next().map(|_| table.columns[frames].integers())?;
    if numbers.is_sorted_by(|a, b| a < b) || numbers.iter().all_unique() {
        return None;
    }
    let (name, _) = groupings(table, roles).find(|(_, videos)| counts_frames(&numbers, videos))?;
    Some(refusal(format!("`{}` counts anew for each `{name}`", table.headers[frames]), name, likely_roles))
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
