//! A dataset's tables: metadata and split files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use endolake_frames::{Agreement, Checks, Dictionary, split_name};
use endolake_io::{Entry, Location, encoding};
use endolake_lake::Scratch;

use crate::by_video::{Share, TablesRead, with_meaning};
use crate::formats::{self, Purpose, Table, VideoLength, Wanted};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::PathRule;
use crate::meaning::label_cells::Ignored;
use crate::meaning::readers::{self, Ballot};
use crate::meaning::roles::{self, ColumnNames, Role, Roles};
use crate::meaning::source::{self, Source, SourceSettings};
use crate::meaning::times::Clock;
use crate::meaning::{box_classes, clock, leftovers, one_hot, tracks, true_boxes};
use crate::media::Media;
use crate::settings::{DatasetSettings, Unlabelled};
use crate::sources;

pub struct MetadataTable {
    pub location: Location,
    pub rows: FrameTable,
    pub lengths: Vec<VideoLength>,
}

/// The tables of a dataset, or of one shard.
pub struct Tables {
    pub tables: Vec<MetadataTable>,
    pub read: TablesRead,
    pub agreement: Option<Agreement>,
    pub checks: Checks,
}

/// Those of the metadata, and then the split files.
pub fn locations(settings: &DatasetSettings) -> Vec<Location> {
    settings.metadata.iter().chain(settings.split.files.iter().map(|(_, file)| file)).cloned().collect()
}

pub fn source_settings<'a>(
    settings: &'a DatasetSettings,
    names: &'a ColumnNames,
) -> Result<SourceSettings<'a>> {
    let wanted = Wanted {
        sheet: settings.sheet.as_deref(),
        header: &settings.header,
        on_bad_row: settings.on_bad_row,
        encoding: settings.encoding.as_deref().map(encoding::named).transpose()?,
        ..names.wanted(Purpose::Metadata)
    };
    Ok(SourceSettings {
        wanted,
        names,
        video_pattern: settings.video_pattern.as_deref(),
        label_separator: settings.label_separator.as_deref(),
        clock: Clock { fps: settings.fps, first_frame: settings.first_frame.unwrap_or(0).into() },
        stills: settings.stills,
    })
}

/// `shares` has, by location, a shard's rows of each large table. The others are read whole.
pub fn read(settings: &DatasetSettings, shares: &[Option<(Share, &Scratch)>]) -> Result<Tables> {
    let names = ColumnNames::new(&settings.column, &settings.attribute)?;
    let rule = &PathRule::new(settings.name_pattern.as_deref(), settings.stills)?;
    let (how, locations, mut checks) =
        (source_settings(settings, &names)?, locations(settings), Checks::default());
    let mut sources = if shares.is_empty() {
        sources::read(&locations, how)?
    } else {
        let read = |(location, share): (_, &Option<(Share, &Scratch)>)| match share {
            Some((share, scratch)) => Ok(share.tables(how.wanted, scratch)?.into_iter().flatten().collect()),
            None => formats::read(location, how.wanted),
        };
        with_meaning(locations.iter().zip(shares).map(read).collect::<Result<_>>()?, how)?
    };
    let splits = settings
        .metadata
        .iter()
        .map(|_| None)
        .chain(settings.split.files.iter().map(|(split, _)| Some(split)));
    let classes = settings.class_names();
    box_classes::name(
        sources.iter_mut().filter(|source| source.table.declared.numbers_classes),
        &[],
        &classes,
    )?;
    checks.extend(source::check_declared_classes(&sources));

    let unlabelled_is_normal = settings.unlabelled == Unlabelled::Normal;
    let ballot = Ballot { rule: settings.readers, names: &classes, unlabelled_is_normal };
    let (mut tables, mut agreement) = (Vec::new(), None);
    for (index, (split, location)) in splits.zip(locations).enumerate() {
        let (mut parts, mut lengths) = (Vec::new(), Vec::new());
        for source in sources.iter_mut().filter(|source| source.location == index) {
            lengths.extend(clock::declared_lengths(source));
            let Source { roles, table, .. } = source;
            let rows;
            (rows, *roles) = table.read_good_rows(settings.on_bad_row, |table| {
                read_rows(table, roles.clone(), rule, settings)
            })?;
            parts.push(rows);
            checks.append(&mut table.checks);
            table.columns.clear();
        }
        let mut rows = FrameTable::concat(parts);
        if let Some(vote) = readers::vote(&rows, ballot) {
            (rows, agreement) = (vote.rows, Some(vote.agreement));
            checks.extend(vote.check);
        }
        tracks::to_lesion_ids(&mut rows, &classes);
        if let Some(split) = split {
            rows.splits = Dictionary::repeated(vec![split_name(split)], rows.len());
        }
        tables.push(MetadataTable { location, rows, lengths });
    }
    if !tables.is_empty() {
        names.check_all_found()?;
    }
    // Tables of whole videos go last, when every frame is known.
    tables.sort_by_key(|table| table.rows.keys.is_keyless(0));
    checks.refuse()?;
    let is_parted = |source: &Source| shares.get(source.location).is_some_and(Option::is_some);
    let read =
        sources.iter().map(|source| (source.table.origin.name.clone(), source.describe(), is_parted(source)));
    Ok(Tables { tables, read: read.collect(), agreement, checks })
}

fn read_rows(
    table: &mut Table,
    mut roles: Roles,
    rule: &PathRule,
    settings: &DatasetSettings,
) -> Result<(FrameTable, Roles)> {
    ensure!(
        super::corrections::original_labels(table).is_none(),
        "{} is a review queue, whose labels replace others: give it as --corrections, or `corrections` in a pipeline file",
        table.origin.name
    );
    ensure!(
        [Role::Path, Role::Video, Role::Patient].iter().any(|role| roles.has(*role)),
        roles::missing(table, Role::Path, ", and no video and frame columns")
    );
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
    table.checks.extend(leftovers::check_presence(table, &roles));
    let has_boxes = roles.boxes(table).is_some_and(|columns| !columns.is_ambiguous());
    let outlines = if has_boxes { true_boxes::outlines(table, &roles)? } else { Vec::new() };
    let mut rows = leftovers::read_rows(table, &roles, rule)?;
    rows.labels = one_hot.unwrap_or(rows.labels);
    rows.boxes = true_boxes::with_classes(outlines, &rows.labels);
    Ok((rows, roles))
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
