//! A dataset's tables: metadata and split files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use endolake_frames::Dictionary;
use endolake_io::text::simplified;
use endolake_io::{Entry, Location};

use crate::class_names::is_missing;
use crate::frame_table::{FrameTable, MarkedBox, split_name};
use crate::keys::PathRule;
use crate::media::Media;
use crate::one_hot;
use crate::roles::{self, ColumnNames, Purpose, Role, Roles};
use crate::settings::{DatasetSettings, borrowed};
use crate::table::{self, Cells, Table, Wanted};

/// The usual columns of a box, as x and y in turn.
const BOX_COLUMNS: [&[&str]; 3] = [
    &["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"],
    &["x1", "y1", "x2", "y2"],
    &["xmin", "ymin", "xmax", "ymax"],
];

pub struct MetadataTable {
    pub location: Location,
    pub rows: FrameTable,
}

pub fn read(
    settings: &DatasetSettings,
    rule: &PathRule,
    warnings: &mut Vec<String>,
) -> Result<Vec<MetadataTable>> {
    let names = ColumnNames::new(borrowed(&settings.column))?;
    let wanted = Wanted { purpose: Purpose::Metadata, names: &names, sheet: settings.sheet.as_deref() };
    let split_files = settings.split.files.iter().map(|(split, file)| (Some(split), file));
    let mut tables = Vec::new();
    for (split, location) in settings.metadata.iter().map(|file| (None, file)).chain(split_files) {
        let mut parts = Vec::new();
        for mut table in table::read(location, wanted)? {
            let roles = names.assign(&table)?;
            parts.push(read_rows(&mut table, roles, rule, !settings.lesion.is_empty())?);
            warnings.append(&mut table.warnings);
        }
        let mut rows = FrameTable::concat(parts);
        if let Some(split) = split {
            rows.splits = Dictionary::repeated(vec![split_name(split)], rows.len());
        }
        tables.push(MetadataTable { location: location.clone(), rows });
    }
    if !tables.is_empty() {
        names.check_all_found()?;
    }
    // Tables of whole videos go last, when every frame is known.
    tables.sort_by_key(|table| table.rows.keys.is_keyless(0));
    Ok(tables)
}

fn read_rows(table: &mut Table, mut roles: Roles, rule: &PathRule, are_sets: bool) -> Result<FrameTable> {
    ensure!(
        super::corrections::original_labels(table).is_none(),
        "{} is a review queue, whose labels replace others: give it as --corrections, or `corrections` in a pipeline file",
        table.origin.name
    );
    ensure!(
        [Role::Path, Role::Video, Role::Patient].iter().any(|role| roles.has(*role)),
        roles::missing(table, Role::Path, ", and no video and frame columns")
    );
    let box_columns = BOX_COLUMNS.iter().find_map(|names| {
        let find = |name: &&str| roles.others().find(|column| simplified(&table.headers[*column]) == *name);
        names.iter().map(find).collect::<Option<Vec<usize>>>()
    });
    roles.claim(box_columns.as_deref().unwrap_or_default());
    let one_hot = if roles.has(Role::Label) {
        None
    } else {
        one_hot::read(table, &mut roles, Purpose::Metadata, are_sets)?
    };
    let mut rows = FrameTable::read(table, &roles, rule)?;
    rows.labels = one_hot.unwrap_or(rows.labels);
    if let Some(columns) = box_columns {
        rows.boxes = read_boxes(table, &columns, &rows.labels)?;
    }
    Ok(rows)
}

fn read_boxes(
    table: &Table,
    columns: &[usize],
    labels: &Dictionary<Vec<String>>,
) -> Result<BTreeMap<u32, Vec<MarkedBox>>> {
    let numbers: Vec<Vec<f64>> = columns.iter().map(|column| table.columns[*column].numbers()).collect();
    let mut boxes = BTreeMap::new();
    for row in 0..table.len() {
        if columns.iter().all(|column| is_missing(&table.columns[*column].text(row))) {
            continue;
        }
        if let Some(at) = numbers.iter().position(|numbers| !numbers[row].is_finite()) {
            return Err(table.error(
                row,
                columns[at],
                "is not a coordinate; give all of a box's corners or none",
            ));
        }
        let along = |axis| numbers.iter().skip(axis).step_by(2).map(|numbers| numbers[row]);
        let (low, high) =
            (|axis| along(axis).fold(f64::MAX, f64::min), |axis| along(axis).fold(f64::MIN, f64::max));
        let sides = [low(0), low(1), high(0), high(1)].map(f64::to_bits);
        if let Some(classes) = labels.get(row) {
            boxes.insert(row as u32, classes.into_iter().map(|class| (class.to_owned(), sides)).collect());
        }
    }
    Ok(boxes)
}

/// The images that tables name by paths from their own folder. A table none of whose paths leads anywhere has none.
pub fn listed_images(tables: &[MetadataTable]) -> Vec<Media> {
    let (mut media, mut seen) = (Vec::new(), BTreeSet::new());
    for table in tables {
        let Location::Local(file) = &table.location else { continue };
        let folder = file.parent().unwrap_or(Path::new(""));
        let paths = || table.rows.keys.paths().filter(|path| !path.is_empty());
        if !paths().any(|path| folder.join(path).is_file()) {
            continue;
        }
        for path in paths().filter(|path| seen.insert(folder.join(path))) {
            let location = Location::Local(folder.join(path));
            let stamp = location.stamp().unwrap_or_default();
            media.push(Media::of_file(Entry { path: path.to_owned(), location, stamp }, false));
        }
    }
    media
}
