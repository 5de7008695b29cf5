//! Finds the frames that a table's rows are about.

use std::collections::HashMap;
use std::ops::Range;

use endolake_io::file_types::{IMAGES, OTHER_IMAGES, has_extension};

use crate::meaning::keys::Keys;
use crate::meaning::pairs::Pairs;

/// The deepest tail of folders that is tried, when paths start from different roots.
const LONGEST_TAIL: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum BaseNames {
    /// Match whatever folders they are in.
    Anywhere,
    /// Match only where one path ends with the other.
    SameFolders,
}

pub struct Matches {
    pub pairs: Pairs,
    pub has_target: Vec<bool>,
    pub has_row: Vec<bool>,
}

impl Matches {
    fn add(&mut self, row: usize, target: usize) {
        self.pairs.push(row, target..target + 1);
        self.has_target[row] = true;
        self.has_row[target] = true;
    }
}

/// On video and frame, else on the whole path, else on an end of it that is unique on both sides.
/// `targets` are in order, with no frame twice.
pub fn join(rows: &Keys, targets: &Keys, base_names: BaseNames) -> Matches {
    let mut matches = Matches {
        pairs: Pairs::default(),
        has_target: vec![false; rows.len()],
        has_row: vec![false; targets.len()],
    };
    join_frames(rows, targets, &mut matches);
    for parts in [usize::MAX].into_iter().chain((1..=LONGEST_TAIL).rev()) {
        let are_some_left = matches.has_target.contains(&false) && matches.has_row.contains(&false);
        if are_some_left && rows.has_paths() && targets.has_paths() {
            join_paths(rows, targets, parts, base_names, &mut matches);
        }
    }
    let lacks_extensions = |keys: &Keys| keys.paths().any(|path| !path.is_empty() && !is_image(path));
    for parts in (1..=LONGEST_TAIL).rev().filter(|_| {
        rows.has_paths() && targets.has_paths() && (lacks_extensions(rows) || lacks_extensions(targets))
    }) {
        if matches.has_target.contains(&false) && matches.has_row.contains(&false) {
            join_stems(rows, targets, parts, &mut matches);
        }
    }
    matches
}

fn join_frames(rows: &Keys, targets: &Keys, matches: &mut Matches) {
    let videos: Vec<Range<usize>> =
        rows.video.values().iter().map(|video| targets.rows_of_video(video)).collect();
    let mut next = 0;
    for (row, code) in rows.video.codes().iter().enumerate() {
        let Some(video) = videos.get(*code as usize) else { continue };
        // Rows mostly come in order, which spares the search.
        if !video.contains(&next) || targets.frame[next] != rows.frame[row] {
            next =
                video.start + targets.frame[video.clone()].partition_point(|frame| *frame < rows.frame[row]);
        }
        let (first, last) = (next, rows.last(row));
        next += match last == rows.frame[row] {
            true => usize::from(next < video.end && targets.frame[next] == last),
            false => targets.frame[next..video.end].partition_point(|frame| *frame <= last),
        };
        matches.pairs.push(row, first..next);
        matches.has_target[row] = next > first;
    }
    matches.pairs.once_for_each_key(|_| Some(0), |_, targets| matches.has_row[targets].fill(true));
}

fn join_paths(rows: &Keys, targets: &Keys, parts: usize, base_names: BaseNames, matches: &mut Matches) {
    let (row_tails, target_tails) =
        (unique_tails(rows, |path| tail(path, parts)), unique_tails(targets, |path| tail(path, parts)));
    let was_taken = matches.has_row.clone();
    for (row, path) in rows.paths().enumerate() {
        let tail = tail(path, parts);
        let (Some(Some(_)), Some(&Some(target))) = (row_tails.get(tail), target_tails.get(tail)) else {
            continue;
        };
        let other = targets.path(target);
        let are_frames = !rows.is_still(row) && !targets.is_still(target);
        let is_same = match are_frames {
            true => path == other && !(rows.has_video_column && targets.has_video_column),
            false => ends_alike(path, other) || (parts == 1 && base_names == BaseNames::Anywhere),
        };
        if is_same && !matches.has_target[row] && !was_taken[target] {
            matches.add(row, target);
        }
    }
}

/// A file of boxes, or an id, stands for the image of the same name, whatever that one's extension.
fn join_stems(rows: &Keys, targets: &Keys, parts: usize, matches: &mut Matches) {
    let [row_stems, target_stems] =
        [rows, targets].map(|keys| unique_tails(keys, |path| bare(tail(path, parts))));
    let was_taken = matches.has_row.clone();
    for (row, path) in rows.paths().enumerate() {
        let stem = bare(tail(path, parts));
        if let (Some(Some(_)), Some(&Some(target))) = (row_stems.get(stem), target_stems.get(stem))
            && !(is_image(path) && is_image(targets.path(target)))
            && (rows.is_still(row) || targets.is_still(target))
            && !matches.has_target[row]
            && !was_taken[target]
        {
            matches.add(row, target);
        }
    }
}

fn is_image(path: &str) -> bool {
    has_extension(path, IMAGES) || has_extension(path, OTHER_IMAGES)
}

fn bare(path: &str) -> &str {
    let has_one = is_image(path) || has_extension(path, &["txt", "xml"]);
    let stem = path.rsplit_once('.').filter(|_| has_one).map_or(path, |(stem, _)| stem);
    // Ultralytics gives `000012.jpg` the id 12.
    let is_number = stem.bytes().all(|byte| byte.is_ascii_digit());
    if is_number {
        &stem[stem.find(|digit| digit != '0').unwrap_or(stem.len().saturating_sub(1))..]
    } else {
        stem
    }
}

pub fn ends_alike(a: &str, b: &str) -> bool {
    a.rsplit('/').zip(b.rsplit('/')).all(|(a, b)| a == b)
}

/// For each tail, the first row that has it, or `None` if different frames or paths do.
fn unique_tails<'a>(keys: &'a Keys, tail_of: impl Fn(&'a str) -> &'a str) -> HashMap<&'a str, Option<usize>> {
    let mut tails = HashMap::new();
    let identity = |row: usize| (keys.path(row), keys.video.codes()[row], keys.frame[row]);
    for (row, path) in keys.paths().enumerate().filter(|(_, path)| !path.is_empty()) {
        let first = tails.entry(tail_of(path)).or_insert(Some(row));
        first.take_if(|first| identity(*first) != identity(row));
    }
    tails
}

fn tail(path: &str, parts: usize) -> &str {
    path.rmatch_indices('/').nth(parts - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}
