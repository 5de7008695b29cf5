//! What a table says about frames, apart from scores: keys, labels, patients, splits and attributes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;
use endolake_frames::classes::{BINARY_NORMAL, LABEL_SEPARATOR};
use endolake_frames::{ABSENT, Check, Code, Dictionary, DictionaryValue, Frame, LESION_ID, split_name};
use endolake_io::text::simplified;
use itertools::Itertools;
use rayon::prelude::*;

use super::class_names::{identity, is_missing};
use super::keys::{Keys, Order, PathRule, video_of_roboflow_image};
use super::label_cells::{is_list_of_fractions, label_sets};
use super::pairs::Pairs;
use super::roles::{Role, Roles};
use super::true_boxes::TrueBox;
use crate::formats::{Cells, Origin, Table, without_video_extension};

/// The attribute that holds the video of a still: one whose place in the video is not known.
pub const VIDEO_OF_STILL: &str = "video_id";
/// The attribute with a tool's tracks, until they become lesions.
pub const TRACK: &str = "track_id";
pub const FOLDER_ADVICE: &str = r"Say where in a path the video is with --name-pattern, as in '(?<video>[^/]+)/[^/]*?(?<frame>\d+)\.[^/]*$', or use --stills";
/// A column with more different values than this is no use for grouping, and would take long to keep.
const MOST_ATTRIBUTE_VALUES: usize = 200_000;

#[derive(Clone, Default)]
pub struct FrameTable {
    pub keys: Keys,
    pub labels: Dictionary<Vec<String>>,
    /// The classes that a model chose, where it gave no scores.
    pub predicted: Dictionary<Vec<String>>,
    /// More than one for a frame that leaks.
    pub splits: Dictionary<Vec<String>>,
    /// By row.
    pub boxes: BTreeMap<u32, Vec<TrueBox>>,
    pub patient: Dictionary<String>,
    pub attributes: Vec<(String, Dictionary<String>)>,
    /// The attributes whose columns nothing accounts for.
    pub leftovers: BTreeSet<String>,
    /// The attribute that the user has named as the reader.
    pub reader: Option<String>,
    /// In these, a frame without a label is normal.
    pub reviewed_videos: BTreeSet<String>,
    /// The tables that the rows came from, until they are reordered.
    pub origins: Vec<Arc<Origin>>,
}

impl FrameTable {
    pub fn new(keys: Keys) -> Self {
        Self { labels: Dictionary::absent(keys.len()), keys, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn read(table: &mut Table, roles: &Roles, keys: Keys, rule: &PathRule) -> Result<Self> {
        [Role::Frame, Role::Path]
            .into_iter()
            .flat_map(|role| roles.all(role))
            .for_each(|column| table.release(column));
        let mut rows = Self::new(keys);
        let column_for = |role| roles.get(role).map(|column| table.columns[column].dictionary());
        if let Some(labels) = column_for(Role::Label) {
            let is_error: fn(&str) -> bool = |label| label.starts_with('#') && label.ends_with(['!', '?']);
            let checks = [
                (is_error, "is a spreadsheet's error, not a class; mend its formula"),
                (is_list_of_fractions, "is a soft label; give the class, or 0 and 1"),
            ];
            for (is_bad, problem) in checks {
                if labels.values().iter().any(|label| is_bad(label)) {
                    let column = roles.get(Role::Label).unwrap_or_default();
                    table.check_cells(column, |row| labels.get(row).is_some_and(is_bad), problem)?;
                }
            }
            rows.labels = label_sets(&labels, &table.class_names);
            if !rows.keys.last_frame.is_empty() {
                let advice = "any lesion there goes uncounted, so fill in the class";
                table.checks.extend(rows.blank_labels(table, roles, "an interval", advice));
            }
        }
        rows.reviewed_videos = table.declared.reviewed_videos.iter().cloned().collect();
        if let Some(splits) = column_for(Role::Split) {
            rows.splits = splits.map(|split| (!is_missing(split)).then(|| vec![split_name(split)]));
        }
        rows.patient = column_for(Role::Patient).unwrap_or(rows.patient);
        if rows.keys.video.codes().contains(&ABSENT)
            && let Some(videos) = column_for(Role::Video)
            && (0..rows.len()).any(|row| rows.keys.is_still(row) && videos.codes()[row] != ABSENT)
        {
            rows.attributes.push((VIDEO_OF_STILL.to_owned(), videos));
        }
        rows.name_videos_of_stills(rule);
        rows.attributes.extend(column_for(Role::Track).map(|tracks| (TRACK.to_owned(), tracks)));
        if let Some(column) = roles.get(Role::LesionId) {
            let (header, ids) = (&table.headers[column], table.columns[column].dictionary());
            rows.attributes
                .extend((simplified(header) != simplified(LESION_ID)).then(|| (header.clone(), ids.clone())));
            rows.attributes.push((LESION_ID.to_owned(), ids.map(|id| (!is_missing(id)).then(|| id.clone()))));
        }
        let only_groups =
            |column: &usize| matches!(roles.of(*column), None | Some(Role::Attribute | Role::Reader));
        let encoded = |column: usize| {
            can_group_by(&table.columns[column]).then(|| (column, table.columns[column].dictionary()))
        };
        let columns = (0..table.headers.len()).into_par_iter().filter(only_groups);
        for (column, values) in columns.filter_map(encoded).collect::<Vec<_>>() {
            let header = &table.headers[column];
            // An attribute whose name clashes with one of ours is renamed.
            let is_ours = [VIDEO_OF_STILL, "split", LESION_ID]
                .iter()
                .any(|name| simplified(name) == simplified(header));
            let is_taken =
                is_ours || rows.attributes.iter().any(|(name, _)| simplified(name) == simplified(header));
            let name = if is_taken { format!("{header} (column {})", column + 1) } else { header.clone() };
            rows.leftovers.extend((roles.of(column).is_none() && !is_taken).then(|| name.clone()));
            rows.reader = rows.reader.or((roles.of(column) == Some(Role::Reader)).then(|| name.clone()));
            rows.attributes.push((name, values));
        }
        rows.origins.push(Arc::new(table.origin.clone()));
        Ok(rows)
    }

    pub fn name_videos_of_stills(&mut self, rule: &PathRule) {
        let has_some = || self.keys.paths().any(|path| path.contains(".rf."));
        if !matches!(rule, PathRule::Stills) && self.named(VIDEO_OF_STILL).is_none() && has_some() {
            let videos: Dictionary<String> = self.keys.paths().map(video_of_roboflow_image).collect();
            self.attributes.extend(videos.has_values().then(|| (VIDEO_OF_STILL.to_owned(), videos)));
        }
    }

    /// Someone listed such a row for a reason, and a lesion that is left out cannot be missed.
    pub fn blank_labels(&self, table: &Table, roles: &Roles, subject: &str, advice: &str) -> Option<Check> {
        let mut rows = self.labels.codes().iter().positions(|code| *code == ABSENT);
        let first =
            table.error(rows.next()?, roles.get(Role::Label)?, format!("leaves {subject} without a class"));
        Some(Check::block(Code::UnmatchedLabels, format!("{first} ({} in all)", 1 + rows.count()), advice))
    }

    pub fn concat(mut parts: Vec<Self>) -> Self {
        let mut names: Vec<String> = Vec::new();
        for (name, _) in parts.iter().flat_map(|part| &part.attributes) {
            if !names.iter().any(|other| simplified(other) == simplified(name)) {
                names.push(name.clone());
            }
        }
        let (mut boxes, mut start) = (BTreeMap::new(), 0);
        for part in &mut parts {
            boxes.extend(mem::take(&mut part.boxes).into_iter().map(|(row, marked)| (start + row, marked)));
            start += part.len() as u32;
        }
        let attribute = |name: String| {
            let column =
                Dictionary::concat(parts.iter_mut().map(|part| mem::take(part.attribute(&name))).collect());
            (name, column)
        };
        Self {
            attributes: names.into_iter().map(attribute).collect(),
            labels: Dictionary::concat(parts.iter_mut().map(|part| mem::take(&mut part.labels)).collect()),
            predicted: concat_optional(&parts, |part| &part.predicted),
            splits: concat_optional(&parts, |part| &part.splits),
            patient: concat_optional(&parts, |part| &part.patient),
            boxes,
            leftovers: parts.iter().flat_map(|part| part.leftovers.clone()).collect(),
            reader: parts.iter().find_map(|part| part.reader.clone()),
            reviewed_videos: parts.iter().flat_map(|part| part.reviewed_videos.clone()).collect(),
            origins: parts.iter().flat_map(|part| part.origins.clone()).collect(),
            keys: Keys::concat(parts.into_iter().map(|part| part.keys).collect()),
        }
    }

    /// What a row says, but for its split and its pixels.
    pub fn frame(&self, row: usize) -> Frame {
        let Self { keys, labels, patient, attributes, .. } = self;
        let is_in_video = !keys.is_still(row);
        let attributes = attributes.iter().filter(|(name, _)| !(is_in_video && name == VIDEO_OF_STILL));
        Frame {
            frame_key: keys.key(row),
            path: Some(keys.path(row)).filter(|path| !path.is_empty()).map(str::to_owned),
            video_id: keys.video.get(row).map(str::to_owned),
            frame_number: is_in_video.then_some(keys.frame[row]),
            patient_id: patient.get(row).map(str::to_owned),
            labels: labels.get(row).into_iter().flatten().map(str::to_owned).collect(),
            attributes: attributes
                .filter_map(|(name, column)| Some((name.clone(), column.get(row)?.to_owned())))
                .collect(),
            ..Frame::default()
        }
    }

    pub fn named(&self, attribute: &str) -> Option<&Dictionary<String>> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, column)| column)
    }

    pub fn left_over(&self) -> impl Iterator<Item = &(String, Dictionary<String>)> {
        self.attributes.iter().filter(|(name, _)| self.leftovers.contains(name))
    }

    /// Adds the attribute if need be.
    fn attribute(&mut self, name: &str) -> &mut Dictionary<String> {
        let position = self.attributes.iter().position(|(other, _)| simplified(other) == simplified(name));
        let position = position.unwrap_or_else(|| {
            self.attributes.push((name.to_owned(), Dictionary::absent(self.len())));
            self.attributes.len() - 1
        });
        &mut self.attributes[position].1
    }

    pub fn take(&self, rows: &UInt32Array) -> Self {
        let copy = Self { origins: Vec::new(), ..self.clone() };
        // Arrow's arrays are shared, so a copy of all the rows takes next to no memory.
        let is_whole = rows.values().iter().copied().eq(0..self.len() as u32);
        if is_whole { copy } else { copy.into_rows(rows) }
    }

    /// A column at a time, so that the rows are never in memory twice.
    fn into_rows(mut self, rows: &UInt32Array) -> Self {
        self.keys = self.keys.take(rows);
        for column in [&mut self.labels, &mut self.predicted, &mut self.splits] {
            *column = column.take(rows);
        }
        for column in self.attributes.iter_mut().map(|(_, column)| column).chain([&mut self.patient]) {
            *column = column.take(rows);
        }
        let boxes =
            rows.values().iter().zip(0..).filter_map(|(old, new)| Some((new, self.boxes.get(old)?.clone())));
        Self { boxes: boxes.collect(), origins: Vec::new(), ..self }
    }

    /// In order, with rows that have one key folded into one.
    pub fn sorted(self) -> Self {
        match self.keys.order() {
            Some(order) => self.merged(&order),
            None => self,
        }
    }

    /// The kept rows, with what their repeats add to them.
    pub fn merged(self, Order { kept, repeats }: &Order) -> Self {
        if repeats.is_empty() {
            return self.into_rows(kept);
        }
        let repeated = self.take(&repeats.iter().map(|(row, _)| *row).collect());
        let mut merged = self.into_rows(kept);
        merged.absorb(&repeated, &repeats.iter().map(|(_, target)| *target as usize).enumerate().collect());
        merged
    }

    /// For each `(row, target)`, adds the labels and splits of `other`'s row, and fills in what is not known.
    pub fn absorb(&mut self, other: &Self, pairs: &Pairs) {
        let rows = self.len();
        self.leftovers.extend(other.leftovers.iter().cloned());
        self.reviewed_videos.extend(other.reviewed_videos.iter().cloned());
        combine(&mut self.labels, &other.labels, rows, pairs, Some(|ours, theirs| union(ours, theirs)));
        combine(&mut self.predicted, &other.predicted, rows, pairs, Some(|ours, theirs| union(ours, theirs)));
        combine(&mut self.splits, &other.splits, rows, pairs, Some(|ours, theirs| union(ours, theirs)));
        let with_boxes =
            pairs.iter().filter_map(|(row, targets)| Some((other.boxes.get(&(row as u32))?, targets)));
        for (theirs, target) in
            with_boxes.flat_map(|(boxes, targets)| targets.map(move |target| (boxes, target as u32)))
        {
            // Their order stays, since it decides between true boxes that fit a detection equally well.
            let ours = self.boxes.entry(target).or_default();
            ours.extend(theirs.iter().filter(|new| !ours.contains(new)).cloned().collect_vec());
        }
        combine(&mut self.patient, &other.patient, rows, pairs, None);
        for (name, theirs) in &other.attributes {
            let join: fn(&String, &String) -> String =
                |ours, theirs| format!("{ours}{LABEL_SEPARATOR}{theirs}");
            combine(self.attribute(name), theirs, rows, pairs, (name == LESION_ID).then_some(join));
        }
    }

    pub fn is_reviewed(&self, video: &str) -> bool {
        self.reviewed_videos.contains(without_video_extension(video))
    }

    pub fn label_reviewed_frames(&mut self) {
        if self.reviewed_videos.is_empty() {
            return;
        }
        let mut labels = self.labels.to_builder();
        let normal = labels.code(&vec![BINARY_NORMAL.to_owned()]);
        for (row, code) in labels.codes.iter_mut().enumerate().filter(|(_, code)| **code == ABSENT) {
            if self.keys.video.get(row).is_some_and(|video| self.is_reviewed(video)) {
                *code = normal;
            }
        }
        self.labels = labels.finish();
    }

    /// The file and row, for messages.
    pub fn origin(&self, mut row: usize) -> String {
        for origin in &self.origins {
            if row < origin.rows {
                return origin.describe(row);
            }
            row -= origin.rows;
        }
        String::new()
    }

    /// Refuses two paths for one frame, unless each lies in the folder of its own class or `is_one_frame` says so.
    pub fn check_one_path_a_frame(&self, is_one_frame: impl Fn(&str) -> bool) -> Result<()> {
        let Some(order) = (self.keys.has_paths()).then(|| self.keys.order()).flatten() else {
            return Ok(());
        };
        let is_in_class_folder = |row| {
            let folders: Vec<String> = self.keys.path(row).rsplit('/').skip(1).map(identity).collect();
            self.labels
                .get(row)
                .is_some_and(|labels| labels.iter().any(|label| folders.contains(&identity(label))))
        };
        for (first, repeat) in order.pairs().filter(|(first, repeat)| self.have_two_paths(*first, *repeat)) {
            let is_filed_twice = self.labels.get(first) != self.labels.get(repeat)
                && is_in_class_folder(first)
                && is_in_class_folder(repeat);
            if !is_filed_twice && !is_one_frame(&self.keys.key(first)) {
                bail!("{}: {}", self.origin(repeat), two_paths(&self.keys, first, repeat));
            }
        }
        Ok(())
    }

    pub fn have_two_paths(&self, a: usize, b: usize) -> bool {
        let (a, b) = (self.keys.path(a), self.keys.path(b));
        !a.is_empty() && !b.is_empty() && a != b
    }
}

pub fn two_paths(keys: &Keys, a: usize, b: usize) -> String {
    format!(
        "`{}` and `{}` differ, yet both give {}. {FOLDER_ADVICE}",
        keys.path(a),
        keys.path(b),
        keys.describe(a)
    )
}

/// Concatenates a column that takes no memory in the parts that lack it.
fn concat_optional<T: DictionaryValue>(
    parts: &[FrameTable],
    column: impl Fn(&FrameTable) -> &Dictionary<T>,
) -> Dictionary<T> {
    if !parts.iter().any(|part| column(part).has_values()) {
        return Dictionary::default();
    }
    let filled =
        |part| if column(part).has_values() { column(part).clone() } else { Dictionary::absent(part.len()) };
    Dictionary::concat(parts.iter().map(filled).collect())
}

pub fn can_group_by(column: &ArrayRef) -> bool {
    const STEP: usize = 20;
    if column.data_type().is_nested() {
        return false;
    }
    if column.len() <= MOST_ATTRIBUTE_VALUES || matches!(column.data_type(), DataType::Dictionary(..)) {
        return true;
    }
    // Real values repeat early. If nine in ten of the first ones differ, it is a measurement or a row id.
    let sample: HashSet<_> = (0..=MOST_ATTRIBUTE_VALUES).step_by(STEP).map(|row| column.text(row)).collect();
    sample.len() < MOST_ATTRIBUTE_VALUES / STEP * 9 / 10
}

fn union<T: Clone + Ord>(ours: &[T], theirs: &[T]) -> Vec<T> {
    let mut set = [ours, theirs].concat();
    set.sort();
    set.dedup();
    set
}

/// Where both columns have a value, and they differ, `merge` decides.
/// Without `merge`, a target keeps the first value that it gets.
fn combine<T: DictionaryValue>(
    ours: &mut Dictionary<T>,
    theirs: &Dictionary<T>,
    rows: usize,
    pairs: &Pairs,
    merge: Option<fn(&T, &T) -> T>,
) {
    if !theirs.has_values() {
        return;
    }
    let mut column = ours.to_builder();
    column.codes.resize(rows, ABSENT);
    let new_codes: Vec<u32> = theirs.values().iter().map(|value| column.code(value)).collect();
    let mut merged = HashMap::new();
    let their_code = |row: usize| new_codes.get(theirs.codes()[row] as usize).copied();
    pairs.once_for_each_key(
        |row| their_code(row).map(|code| if merge.is_some() { code } else { 0 }),
        |row, targets| {
            let their = their_code(row).unwrap_or(ABSENT);
            for target in targets {
                let our = column.codes[target];
                let conflict = column.value(our).zip(column.value(their)).filter(|_| our != their);
                column.codes[target] = match (conflict, merge, merged.get(&(our, their))) {
                    (None, ..) => their,
                    (_, None, _) => our,
                    (.., Some(&code)) => code,
                    (Some((ours, theirs)), Some(merge), None) => {
                        let code = column.code(&merge(ours, theirs));
                        merged.insert((our, their), code);
                        code
                    }
                };
            }
        },
    );
    *ours = column.finish();
}
