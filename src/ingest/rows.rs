//! What a table says about frames, apart from scores: keys, labels, patients, splits and attributes.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::{Result, bail};

use super::class_names::{identity, is_missing};
use super::keys::{Keys, Order, PathRule};
use super::roles::{Role, Roles};
use super::table::{Column, Origin, Table};
use crate::frames::{TEST, TRAIN, VALIDATION};
use crate::scored::{ABSENT, Coded, Dictionary};
use crate::text::simplified;

/// The attribute that holds the video of a still: one whose place in the video is not known.
pub const VIDEO_OF_STILL: &str = "video_id";
/// A column with more different values than this is no use for grouping, and would take long to keep.
const MOST_ATTRIBUTE_VALUES: usize = 200_000;

#[derive(Default)]
pub struct Rows {
    pub keys: Keys,
    pub labels: Coded<Vec<String>>,
    /// More than one for a frame that leaks.
    pub splits: Coded<Vec<String>>,
    pub boxes: Coded<Vec<MarkedBox>>,
    pub patient: Coded<String>,
    pub attributes: Vec<(String, Coded<String>)>,
    /// The tables that the rows came from, until they are reordered.
    origins: Vec<Origin>,
}

/// A class as its table spells it, and the bits of the box's left, top, right and bottom.
pub type MarkedBox = (String, [u64; 4]);

/// Our name for `train`, `val` and the like.
pub fn usual_split(word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().as_str() {
        "train" | "training" => Some(TRAIN),
        "val" | "valid" | "validation" => Some(VALIDATION),
        "test" | "testing" => Some(TEST),
        _ => None,
    }
}

pub fn split_name(word: &str) -> String {
    usual_split(word).unwrap_or(word).to_owned()
}

impl Rows {
    pub fn new(keys: Keys) -> Self {
        Self { labels: Coded::absent(keys.len()), keys, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn read(table: &mut Table, roles: &Roles, rule: &PathRule) -> Result<Self> {
        let keys = Keys::read(table, roles, rule)?;
        [Role::Frame, Role::Path]
            .into_iter()
            .flat_map(|role| roles.all(role))
            .for_each(|column| table.release(column));
        let mut rows = Self::new(keys);
        let coded = |role| roles.get(role).map(|column| table.columns[column].coded());
        if let Some(labels) = coded(Role::Label) {
            if let Some(row) = labels.position(|label| label.starts_with('#') && label.ends_with(['!', '?']))
            {
                let column = roles.get(Role::Label).unwrap_or_default();
                return Err(table.error(
                    row,
                    column,
                    "is a spreadsheet's error, not a class; mend its formula",
                ));
            }
            // A dash means no label, unless it is the opposite of a plus.
            let has_plus = labels.values.iter().any(|label| label == "+");
            let is_blank = |label: &str| is_missing(label) || label == "?" || (label == "-" && !has_plus);
            rows.labels = labels.map(|label| (!is_blank(label)).then(|| vec![label.clone()]));
        }
        if let Some(splits) = coded(Role::Split) {
            rows.splits = splits.map(|split| (!is_missing(split)).then(|| vec![split_name(split)]));
        }
        rows.patient = coded(Role::Patient).unwrap_or(rows.patient);
        if rows.keys.video.codes.contains(&ABSENT)
            && let Some(videos) = coded(Role::Video)
            && (0..rows.len()).any(|row| rows.keys.is_still(row) && videos.codes[row] != ABSENT)
        {
            rows.attributes.push((VIDEO_OF_STILL.to_owned(), videos));
        }
        for column in roles.others().filter(|column| can_group_by(&table.columns[*column])) {
            let header = &table.headers[column];
            // A second video or split column, set aside by --column, must not pass for ours.
            let is_ours = [VIDEO_OF_STILL, "split"].iter().any(|name| simplified(name) == simplified(header));
            let is_taken =
                is_ours || rows.attributes.iter().any(|(name, _)| simplified(name) == simplified(header));
            let name = if is_taken { format!("{header} (column {})", column + 1) } else { header.clone() };
            rows.attributes.push((name, table.columns[column].coded()));
        }
        rows.origins.push(table.origin.clone());
        Ok(rows)
    }

    /// Also sorts the video ids, as [`Keys::order`] needs.
    pub fn concat(mut parts: Vec<Self>) -> Self {
        fn gather<T: Default>(parts: &mut [Rows], field: impl Fn(&mut Rows) -> &mut T) -> Vec<T> {
            parts.iter_mut().map(|part| std::mem::take(field(part))).collect()
        }
        fn sparse<T: Clone + Default + Eq + Hash>(
            parts: &mut [Rows],
            field: impl Fn(&mut Rows) -> &mut Coded<T>,
        ) -> Coded<T> {
            if parts.iter_mut().all(|part| field(part).values.is_empty()) {
                return Coded::default();
            }
            for part in parts.iter_mut() {
                let rows = part.len();
                field(part).codes.resize(rows, ABSENT);
            }
            Coded::concat(gather(parts, field))
        }
        let mut names: Vec<String> = Vec::new();
        for (name, _) in parts.iter().flat_map(|part| &part.attributes) {
            if !names.iter().any(|other| simplified(other) == simplified(name)) {
                names.push(name.clone());
            }
        }
        let attributes = names.into_iter().map(|name| {
            let column = Coded::concat(gather(&mut parts, |part| part.attribute(&name)));
            (name, column)
        });
        Self {
            attributes: attributes.collect(),
            labels: Coded::concat(gather(&mut parts, |part| &mut part.labels)),
            splits: sparse(&mut parts, |part| &mut part.splits),
            boxes: sparse(&mut parts, |part| &mut part.boxes),
            patient: sparse(&mut parts, |part| &mut part.patient),
            // Last, since the keys give each part's length.
            keys: Keys::concat(gather(&mut parts, |part| &mut part.keys)),
            origins: parts.into_iter().flat_map(|part| part.origins).collect(),
        }
    }

    /// Adds the attribute if need be.
    fn attribute(&mut self, name: &str) -> &mut Coded<String> {
        let position = self.attributes.iter().position(|(other, _)| simplified(other) == simplified(name));
        let position = position.unwrap_or_else(|| {
            self.attributes.push((name.to_owned(), Coded::absent(self.len())));
            self.attributes.len() - 1
        });
        &mut self.attributes[position].1
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            keys: self.keys.take(rows),
            labels: self.labels.take(rows),
            splits: self.splits.take(rows),
            boxes: self.boxes.take(rows),
            patient: self.patient.take(rows),
            attributes: self
                .attributes
                .iter()
                .map(|(name, column)| (name.clone(), column.take(rows)))
                .collect(),
            origins: Vec::new(),
        }
    }

    /// In order, with rows that have one key folded into one.
    pub fn sorted(self) -> Self {
        match self.keys.order() {
            Some(order) => self.merged(&order),
            None => self,
        }
    }

    /// A column at a time, so that the rows are never in memory twice.
    pub fn merged(mut self, Order { kept, repeats }: &Order) -> Self {
        let repeated = self.take(&repeats.iter().map(|(row, _)| *row).collect::<Vec<_>>());
        self.keys = self.keys.take(kept);
        [&mut self.labels, &mut self.splits].into_iter().for_each(|column| *column = column.take(kept));
        self.boxes = self.boxes.take(kept);
        let attributes = self.attributes.iter_mut().map(|(_, column)| column);
        attributes.chain([&mut self.patient]).for_each(|column| *column = column.take(kept));
        self.origins.clear();
        self.absorb(&repeated, &(0..).zip(repeats.iter().map(|(_, target)| *target)).collect::<Vec<_>>());
        self
    }

    /// For each `(row, target)`, adds the labels and splits of `other`'s row, and fills in what is not known.
    pub fn absorb(&mut self, other: &Self, pairs: &[(u32, u32)]) {
        let rows = self.len();
        combine(&mut self.labels, &other.labels, rows, pairs, |ours, theirs| union(ours, theirs));
        combine(&mut self.splits, &other.splits, rows, pairs, |ours, theirs| union(ours, theirs));
        combine(&mut self.boxes, &other.boxes, rows, pairs, |ours, theirs| union(ours, theirs));
        combine(&mut self.patient, &other.patient, rows, pairs, |ours, _| ours.clone());
        for (name, theirs) in &other.attributes {
            combine(self.attribute(name), theirs, rows, pairs, |ours, _| ours.clone());
        }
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
        let Some(order) = (self.keys.path.len() > 0).then(|| self.keys.order()).flatten() else {
            return Ok(());
        };
        let is_in_class_folder = |row| {
            let folders: Vec<String> = self.keys.path.get(row).rsplit('/').skip(1).map(identity).collect();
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
        let (a, b) = (self.keys.path.get(a), self.keys.path.get(b));
        !a.is_empty() && !b.is_empty() && a != b
    }
}

pub fn two_paths(keys: &Keys, a: usize, b: usize) -> String {
    format!(
        "`{}` and `{}` differ, yet both give {}. Say where in a path the video is with --name-pattern, \
         as in '(?<video>[^/]+)/[^/]*?(?<frame>\\d+)\\.', or use --stills",
        keys.path.get(a),
        keys.path.get(b),
        keys.describe(a)
    )
}

fn can_group_by(column: &Column) -> bool {
    let start = (0..column.len().min(MOST_ATTRIBUTE_VALUES + 1)).map(|row| column.text(row));
    let is_short = column.len() <= MOST_ATTRIBUTE_VALUES || matches!(column, Column::Coded(_));
    // Real values repeat early. A first stretch in which hardly any does marks a measurement or a row id.
    is_short
        || start.step_by(20).collect::<std::collections::HashSet<_>>().len()
            < MOST_ATTRIBUTE_VALUES / 20 * 9 / 10
}

fn union<T: Clone + Ord>(ours: &[T], theirs: &[T]) -> Vec<T> {
    let mut set = [ours, theirs].concat();
    set.sort();
    set.dedup();
    set
}

/// Where both columns have a value, and they differ, `merge` decides.
fn combine<T>(
    ours: &mut Coded<T>,
    theirs: &Coded<T>,
    rows: usize,
    pairs: &[(u32, u32)],
    merge: impl Fn(&T, &T) -> T,
) where
    T: Clone + Default + Eq + Hash,
{
    if theirs.values.is_empty() {
        return;
    }
    ours.codes.resize(rows, ABSENT);
    let mut dictionary = Dictionary::<T>::default();
    ours.values.iter().for_each(|value| _ = dictionary.code(value));
    let new_codes: Vec<u32> = theirs.values.iter().map(|value| dictionary.code(value)).collect();
    let mut merged = HashMap::new();
    for (row, target) in pairs {
        let Some(&their) = new_codes.get(theirs.codes[*row as usize] as usize) else { continue };
        let our = &mut ours.codes[*target as usize];
        if *our == ABSENT {
            *our = their;
        } else if *our != their {
            *our = *merged.entry((*our, their)).or_insert_with(|| {
                let value = merge(&dictionary.values[*our as usize], &dictionary.values[their as usize]);
                dictionary.code(&value)
            });
        }
    }
    ours.values = dictionary.values;
}
