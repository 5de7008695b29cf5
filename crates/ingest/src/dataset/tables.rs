//! A dataset's tables: metadata and split files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use endolake_frames::{Checks, Dictionary, split_name};
use endolake_io::text::simplified;
use endolake_io::{Entry, Location};

use crate::class_names::is_missing;
use crate::frame_table::{FrameTable, MarkedBox};
use crate::keys::PathRule;
use crate::label_cells::Ignored;
use crate::media::Media;
use crate::one_hot;
use crate::roles::{self, ColumnNames, Purpose, Role, Roles};
use crate::settings::{DatasetSettings, borrowed};
use crate::sources::{self, Source, SourceSettings};
use crate::table::{Cells, Table, Wanted};
use crate::times::Clock;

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

pub fn read(settings: &DatasetSettings, rule: &PathRule, checks: &mut Checks) -> Result<Vec<MetadataTable>> {
    let names = ColumnNames::new(borrowed(&settings.column))?;
    let wanted = Wanted {
        sheet: settings.sheet.as_deref(),
        header: &settings.header,
        on_bad_row: settings.on_bad_row,
        ..Wanted::new(Purpose::Metadata, &names)
    };
    let source_settings = SourceSettings {
        wanted,
        video_pattern: settings.video_pattern.as_deref(),
        label_separator: settings.label_separator.as_deref(),
        clock: Clock { fps: settings.fps, first_frame: settings.first_frame.unwrap_or(0).into() },
        stills: settings.stills,
    };
    let split_files = settings.split.files.iter().map(|(split, file)| (Some(split), file.clone()));
    let (splits, locations): (Vec<_>, Vec<_>) =
        settings.metadata.iter().map(|file| (None, file.clone())).chain(split_files).unzip();
    let mut sources = sources::read(&locations, source_settings)?.into_iter().peekable();
    let mut tables = Vec::new();
    for (index, (split, location)) in splits.into_iter().zip(locations).enumerate() {
        let mut parts = Vec::new();
        while let Some(Source { roles, mut table, .. }) = sources.next_if(|source| source.location == index) {
            parts.push(table.read_good_rows(settings.on_bad_row, |table| {
                read_rows(table, roles.clone(), rule, settings)
            })?);
            checks.append(&mut table.checks);
        }
        let mut rows = FrameTable::concat(parts);
        if let Some(split) = split {
            rows.splits = Dictionary::repeated(vec![split_name(split)], rows.len());
        }
        tables.push(MetadataTable { location, rows });
    }
    if !tables.is_empty() {
        names.check_all_found()?;
    }
    // Tables of whole videos go last, when every frame is known.
    tables.sort_by_key(|table| table.rows.keys.is_keyless(0));
    Ok(tables)
}

fn read_rows(
    table: &mut Table,
    mut roles: Roles,
    rule: &PathRule,
    settings: &DatasetSettings,
) -> Result<FrameTable> {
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
        one_hot::read(
            table,
            &mut roles,
            Purpose::Metadata,
            !settings.lesion.is_empty(),
            Ignored(&settings.ignore),
        )?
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
    let has_box = |row: usize| !columns.iter().all(|column| is_missing(&table.columns[*column].text(row)));
    for (column, numbers) in columns.iter().zip(&numbers) {
        let problem = "is not a coordinate; give all of a box's corners or none";
        table.check_cells(*column, |row| !numbers[row].is_finite() && has_box(row), problem)?;
    }
    let mut boxes = BTreeMap::new();
    for row in (0..table.len()).filter(|row| has_box(*row)) {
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
