//! Labels that replace those of a dataset, such as those of a corrected review queue.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, LABEL_SEPARATOR};
use endolake_frames::{ABSENT, Check, Checks, ClassRole, ClassRoles, Code};
use endolake_io::encoding;
use endolake_io::text::{self, simplified};

use super::frames::DatasetFrames;
use super::scope::Scope;
use crate::formats::{Cells, Purpose, Table, Wanted, unguarded};
use crate::meaning::class_names::{ClassNames, is_missing, parse_flag};
use crate::meaning::keys::{Keys, PathRule};
use crate::meaning::label_cells::Ignored;
use crate::meaning::roles::{self, ColumnNames, Role};
use crate::settings::DatasetSettings;
use crate::sources;

/// The column by which a review queue tells its corrected rows from the others.
pub fn original_labels(table: &Table) -> Option<usize> {
    table.headers.iter().position(|header| simplified(header) == "originallabel")
}

/// Later rows and files win. `frames` are sorted, and `classes` are those of the whole dataset.
pub fn apply(
    frames: &mut DatasetFrames,
    settings: &DatasetSettings,
    scope: &Scope,
    classes: &BTreeSet<String>,
    checks: &mut Checks,
) -> Result<()> {
    let columns = ColumnNames::default();
    let wanted = Wanted {
        encoding: settings.encoding.as_deref().map(encoding::named).transpose()?,
        ..columns.wanted(Purpose::Labels)
    };
    let rule = PathRule::new(settings.name_pattern.as_deref(), false)?;
    let mut classes =
        Classes { known: classes.clone(), names: settings.class_names(), roles: settings.roles() };
    for location in &settings.corrections {
        let index = Index::new(frames);
        let mut changes = Vec::new();
        for mut table in sources::tables(location, &columns, wanted)? {
            table.checks.refuse()?;
            let roles = columns.assign(&table)?;
            let label = roles.get(Role::Label).ok_or_else(|| roles::missing(&table, Role::Label, ""))?;
            let (keys, original) = (Keys::read(&table, &roles, &rule)?, original_labels(&table));
            for row in 0..table.len() {
                let labels = classes.in_cell(&table.columns[label].text(row));
                if original.is_some_and(|column| classes.in_cell(&table.columns[column].text(row)) == labels)
                {
                    continue;
                }
                let labels = Ignored(&settings.ignore).remainder(&labels, settings.roles());
                let is_own = scope.has(keys.video.get(row).map(unguarded));
                let targets =
                    if is_own { index.find(&keys, row) } else { Some(Vec::new()) }.with_context(|| {
                        format!(
                            "{}: the dataset does not have {}",
                            table.origin.describe(row),
                            keys.describe(row)
                        )
                    })?;
                checks.extend(
                    labels.iter().filter_map(|class| classes.note_if_new(class, &table.origin.describe(row))),
                );
                changes.push((targets, labels));
            }
            checks.append(&mut table.checks);
        }
        if changes.is_empty() {
            checks.note(format!("{location} corrects nothing: each `label` is its `original_label`"));
        }
        let mut column = frames.table.labels.to_builder();
        for (targets, labels) in changes {
            let code = if labels.is_empty() { ABSENT } else { column.code(&labels) };
            targets.into_iter().for_each(|target| column.codes[target] = code);
        }
        frames.table.labels = column.finish();
    }
    if !settings.corrections.is_empty() && !settings.classes.is_empty() {
        let names = settings.class_names();
        let kept: Vec<_> = settings.classes.iter().map(|class| names.identity(class)).collect();
        let is_kept = |label: &String| kept.contains(&names.identity(label));
        let labels = &frames.table.labels;
        let kept_sets: Vec<bool> = labels.values().iter().map(|set| set.iter().all(is_kept)).collect();
        frames.rows.retain(|row| kept_sets.get(labels.codes()[*row] as usize) == Some(&true));
    }
    Ok(())
}

/// Finds the rows of the frames that a correction names.
struct Index<'a> {
    keys: &'a Keys,
    /// In order of video and frame.
    video_rows: &'a [usize],
    left_out: &'a [usize],
    stills: HashMap<String, usize>,
}

impl<'a> Index<'a> {
    fn new(frames: &'a DatasetFrames) -> Self {
        let keys = &frames.table.keys;
        let (video_rows, still_rows) =
            frames.rows.split_at(frames.rows.partition_point(|row| !keys.is_still(*row)));
        Self {
            keys,
            video_rows,
            left_out: &frames.left_out,
            stills: still_rows.iter().map(|&row| (keys.key(row), row)).collect(),
        }
    }

    fn find(&self, corrections: &Keys, row: usize) -> Option<Vec<usize>> {
        if let Some(&still) = self.stills.get(unguarded(corrections.path(row))) {
            return Some(vec![still]);
        }
        let (video, first) = (Some(unguarded(corrections.video.get(row)?)), corrections.frame[row]);
        let place = |row: &usize| (self.keys.video.get(*row), self.keys.frame[*row]);
        let start = self.video_rows.partition_point(|other| place(other) < (video, first));
        let last = corrections.last(row).max(first);
        let end = self.video_rows.partition_point(|other| place(other) <= (video, last));
        let left_out =
            self.left_out[self.left_out.partition_point(|other| place(other) < (video, first))..].iter();
        let covered = left_out
            .take_while(|other| place(other) <= (video, last))
            .filter(|other| self.keys.last(**other) <= last);
        let rows: Vec<usize> = self.video_rows[start..end].iter().chain(covered).copied().collect();
        (!rows.is_empty()).then_some(rows)
    }
}

struct Classes<'a> {
    known: BTreeSet<String>,
    names: ClassNames<'a>,
    roles: ClassRoles<'a>,
}

impl Classes<'_> {
    /// As the dataset spells them. An empty cell takes the label away.
    fn in_cell(&self, cell: &str) -> Vec<String> {
        let class = |spelling: &str| {
            let known =
                self.known.iter().find(|known| self.names.identity(known) == self.names.identity(spelling));
            let flagged =
                parse_flag(spelling).map(|is_lesion| if is_lesion { BINARY_LESION } else { BINARY_NORMAL });
            known.map(String::as_str).or(flagged).unwrap_or(spelling).to_owned()
        };
        let cell = unguarded(cell);
        if self.known.contains(cell) {
            return vec![cell.to_owned()];
        }
        let spellings = cell.split(LABEL_SEPARATOR).map(str::trim).filter(|spelling| !is_missing(spelling));
        spellings.map(class).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn note_if_new(&mut self, class: &str, place: &str) -> Option<Check> {
        let kind = match self.roles.of(class) {
            ClassRole::Lesion => "a lesion",
            ClassRole::Normal => "normal",
            ClassRole::Context => "context",
        };
        let others = text::list(&self.known);
        let is_new = self.known.insert(class.to_owned());
        is_new.then(|| {
            Check::note(
                Code::Input,
                format!(
                    "{place} brings the class `{class}`, which counts as {kind}; the others are {others}"
                ),
            )
        })
    }
}
