//! Labels that replace those of a dataset, such as those of a corrected review queue.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};

use crate::classes::{BINARY_LESION, BINARY_NORMAL, LABEL_SEPARATOR, is_normal};
use crate::frames::Frame;
use crate::ingest::class_names::{ClassNames, is_missing, parse_flag};
use crate::ingest::keys::{Keys, PathRule};
use crate::ingest::roles::{self, ColumnNames, Purpose, Role};
use crate::ingest::settings::{DatasetSettings, borrowed};
use crate::ingest::table::{self, Table, Wanted};
use crate::text::{self, simplified};

/// The column by which a review queue tells its corrected rows from the others.
pub fn original_labels(table: &Table) -> Option<usize> {
    table.headers.iter().position(|header| simplified(header) == "originallabel")
}

/// Later rows and files win. `frames` are in order within each video.
pub fn apply(frames: &mut Vec<Frame>, settings: &DatasetSettings, warnings: &mut Vec<String>) -> Result<()> {
    let columns = ColumnNames::default();
    let wanted = Wanted { purpose: Purpose::Labels, names: &columns, sheet: None };
    let rule = PathRule::new(settings.name_pattern.as_deref(), false)?;
    for location in &settings.corrections {
        let (index, mut classes) = (Index::new(frames), Classes::new(frames, settings));
        let mut changes = Vec::new();
        for mut table in table::read(location, wanted)? {
            let roles = columns.assign(&table)?;
            let label = roles.get(Role::Label).ok_or_else(|| roles::missing(&table, Role::Label, ""))?;
            let (keys, original) = (Keys::read(&table, &roles, &rule)?, original_labels(&table));
            for row in 0..table.len() {
                let labels = classes.in_cell(&table.columns[label].text(row));
                if original.is_some_and(|column| classes.in_cell(&table.columns[column].text(row)) == labels)
                {
                    continue;
                }
                let targets = index.find(&keys, row).with_context(|| {
                    format!(
                        "{}: the dataset does not have {}",
                        table.origin.describe(row),
                        keys.describe(row)
                    )
                })?;
                warnings.extend(
                    labels.iter().filter_map(|class| classes.warn_if_new(class, &table.origin.describe(row))),
                );
                changes.push((targets, labels));
            }
            warnings.append(&mut table.warnings);
        }
        if changes.is_empty() {
            warnings.push(format!("{location} corrects nothing: each `label` is its `original_label`"));
        }
        for (targets, labels) in changes {
            targets.into_iter().for_each(|target| frames[target].labels.clone_from(&labels));
        }
    }
    if !settings.corrections.is_empty() && !settings.classes.is_empty() {
        let names = Classes::new(&[], settings).names;
        let kept: Vec<_> = settings.classes.iter().map(|class| names.identity(class)).collect();
        let is_kept = |label: &String| kept.contains(&names.identity(label));
        frames.retain(|frame| !frame.labels.is_empty() && frame.labels.iter().all(is_kept));
    }
    Ok(())
}

/// Without the apostrophe that keeps a spreadsheet from running an exported cell.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(cell)
}

#[derive(Default)]
struct Index<'a> {
    stills: HashMap<&'a str, usize>,
    /// Each frame's number and place.
    videos: HashMap<&'a str, Vec<(i64, usize)>>,
}

impl<'a> Index<'a> {
    fn new(frames: &'a [Frame]) -> Self {
        let mut index = Self::default();
        for (at, frame) in frames.iter().enumerate() {
            match frame.video_id.as_ref().zip(frame.frame_number) {
                Some((video, number)) => index.videos.entry(video).or_default().push((number, at)),
                None => _ = index.stills.insert(&frame.frame_key, at),
            }
        }
        index
    }

    fn find(&self, keys: &Keys, row: usize) -> Option<Vec<usize>> {
        if let Some(&still) = self.stills.get(unguarded(keys.path.get(row))) {
            return Some(vec![still]);
        }
        let numbers = keys.frame[row]..=keys.last(row).max(keys.frame[row]);
        let frames = self.videos.get(unguarded(keys.video.get(row)?))?.iter();
        let found: Vec<usize> =
            frames.filter(|(number, _)| numbers.contains(number)).map(|(_, at)| *at).collect();
        (!found.is_empty()).then_some(found)
    }
}

struct Classes<'a> {
    known: BTreeSet<String>,
    names: ClassNames<'a>,
    normal: &'a [String],
}

impl<'a> Classes<'a> {
    fn new(frames: &[Frame], settings: &'a DatasetSettings) -> Self {
        let known: BTreeSet<&String> = frames.iter().flat_map(|frame| &frame.labels).collect();
        let names = ClassNames::new(borrowed(&settings.synonym), &settings.normal);
        Self { known: known.into_iter().cloned().collect(), names, normal: &settings.normal }
    }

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

    fn warn_if_new(&mut self, class: &str, place: &str) -> Option<String> {
        let kind = if is_normal(class, self.normal) { "normal" } else { "a lesion" };
        let others = text::list(&self.known);
        let is_new = self.known.insert(class.to_owned());
        is_new.then(|| {
            format!("{place} brings the class `{class}`, which counts as {kind}; the others are {others}")
        })
    }
}
