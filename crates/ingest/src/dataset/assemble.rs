//! Joins a dataset's tables with its images and videos.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use endolake_frames::{ABSENT, Checks, Dictionary, Reading};
use endolake_io::text;
use endolake_lake::Lake;
use itertools::Itertools;

use super::assembly::{Assembly, Reject};
use super::frames::{DatasetFrames, PixelFile};
use super::numbering::{self, Numbering};
use super::pictured::Pictured;
use super::pictures;
use super::tables::{self, MetadataTable};

use crate::meaning::class_names::{ClassNames, parse_flag};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::PathRule;
use crate::meaning::label_cells::Ignored;
use crate::meaning::{clock, folder_doubt, leftovers};
use crate::media::listing::{self, SourceFile};
use crate::media::{self, Media};
use crate::settings::DatasetSettings;

/// A class, and the left, top, right and bottom of a box around it.
pub type ClassBox = (String, [f64; 4]);

pub struct Assembled {
    pub frames: DatasetFrames,
    /// Rows that are given more than one split, with the others.
    pub further_splits: Vec<(usize, String)>,
    pub boxes: Vec<(String, ClassBox)>,
    pub rejects: Vec<Reject>,
    pub checks: Checks,
    pub reading: Reading,
    /// Whether images were looked for at the paths in its tables.
    pub follows_paths: bool,
}

pub fn assemble(settings: &DatasetSettings, lake: Option<(&Lake, &str)>) -> Result<Assembled> {
    let mut settings = settings.clone();
    for location in settings.locations_mut() {
        *location = location.absolute()?;
    }
    let mut rule = PathRule::new(settings.name_pattern.as_deref(), settings.stills)?;
    let mut checks = Checks::default();
    // Tables are read first where possible, so that a slip in one shows before an archive is unpacked.
    let has_metadata = !settings.metadata.is_empty();
    let tables = has_metadata.then(|| tables::read(&settings, &rule, &mut checks)).transpose()?;
    let media::Found { mut media, metadata, checks: more, .. } = media::find(&settings)?;
    checks.extend(more);
    let (mut tables, reading) = tables.map_or_else(
        || tables::read(&DatasetSettings { metadata, ..settings.clone() }, &rule, &mut checks),
        Ok,
    )?;
    tables.iter().for_each(|table| rule.learn_videos(&table.rows.keys));
    let has_local_paths =
        |table: &MetadataTable| table.rows.keys.has_paths() && !table.location.is_in_bucket();
    let follows_paths = settings.images.is_empty() && tables.iter().any(has_local_paths);
    if follows_paths {
        media.extend(tables::listed_images(&tables));
    }
    let checked = listing::inspect(&media, lake, settings.recheck)?;
    checks.extend(numbering::checks(&media, &checked, settings.count_frames)?);
    let mut pictured = Pictured::new(&media, &checked, &tables, &settings, &rule)?;

    let mut videos = pictured.rows.keys.video.values();
    for table in &mut tables {
        table.rows.keys.spell_videos_as(&videos);
        videos = videos.into_iter().chain(table.rows.keys.video.values()).unique().collect();
        for length in &table.lengths {
            let frames = length.video.as_ref().and_then(|video| pictured.videos.get(video));
            let count = frames.map(|frames| frames.end - frames.start).filter(|count| *count < i64::MAX);
            checks.extend(count.and_then(|count| clock::check_length(length, count, count)));
        }
    }

    let count = pictured.rows.len();
    let from_folders = std::mem::replace(&mut pictured.rows.labels, Dictionary::absent(count));
    let mut assembly = Assembly {
        names: settings.class_names(),
        media: &media,
        is_for_predictions: settings.is_for_predictions,
        pictured,
        unpictured: FrameTable::default(),
        left_out: Vec::new(),
        is_described: vec![false; count],
        missing: HashSet::new(),
        rejects: rejects(&media, &checked),
        checks,
    };
    for table in &tables {
        assembly.add(table, tables.len() == 1)?;
    }
    assembly.add_folder_labels(&from_folders, &tables);
    let has_video_column = tables.iter().any(|table| table.rows.keys.has_video_column);
    assembly.checks.extend(folder_doubt::check(&assembly.pictured.rows, &rule).filter(|_| !has_video_column));
    if !settings.is_for_predictions {
        assembly.report_mismatches(!tables.is_empty());
    }
    drop(tables);
    Ok(Assembled { follows_paths, reading, ..assembly.finish(&checked, &settings)? })
}

fn rejects(media: &[Media], checked: &[SourceFile]) -> Vec<Reject> {
    let reject = |(media, file): (&Media, &SourceFile)| {
        Some(Reject {
            reason: file.problem.clone()?,
            path: media.path.clone(),
            source: Some(media.source.location.to_string()),
            source_member: media.source.member.clone(),
        })
    };
    media.iter().zip(checked).filter_map(reject).collect()
}

impl Assembly<'_> {
    fn finish(self, checked: &[SourceFile], settings: &DatasetSettings) -> Result<Assembled> {
        let Self { names, media, pictured, unpictured, left_out, rejects, mut checks, is_described, .. } =
            self;
        let is_unscored = match settings.is_for_predictions {
            true => pictures::unscored(&pictured.files, &is_described, media.len()),
            false => Vec::new(),
        };
        let frame_rows = pictured.rows.len() + unpictured.len();
        let mut rows = FrameTable::concat([pictured.rows, unpictured].into_iter().chain(left_out).collect());
        checks.extend(leftovers::check_groups(&rows));
        let ignored = names.ignored();
        let ignored = Ignored(&ignored);
        rows.label_reviewed_frames();
        ignored.apply(&mut rows.labels, settings.roles());
        rows.labels = names.unify(&rows.labels, &mut [])?;
        settings.unlabelled.apply(&mut rows.labels, &names);
        ignored.finish(&mut rows.labels);
        let is_kept = kept_label_sets(&rows.labels, &settings.classes, &names)?;

        let pixel_file = |(media, checked): (&Media, &SourceFile)| {
            Ok(PixelFile {
                source: media.source.location.to_string(),
                member: media.source.member.clone(),
                content_hash: checked.content_hash.clone(),
                numbering: media
                    .is_video
                    .then(|| Numbering::of(media, checked, settings.count_frames))
                    .transpose()?,
            })
        };
        let mut frames = DatasetFrames {
            rows: Vec::new(),
            left_out: Vec::new(),
            splits: rows.splits.map(|splits| splits.first().cloned()),
            table: rows,
            files: media.iter().zip(checked).map(pixel_file).collect::<Result<_>>()?,
            file_of_row: pictured.files,
            first_frame: i64::from(settings.first_frame.unwrap_or(0)),
        };
        let label = |row: usize| frames.table.labels.codes()[row];
        let is_wanted = |row: &usize| {
            is_unscored.get(*row) != Some(&true)
                && is_kept.get(label(*row) as usize).copied().unwrap_or(settings.classes.is_empty())
        };
        let is_frame = |row: &usize| {
            *row < frame_rows && frames.file(*row).is_none_or(|file| file.content_hash.is_some())
        };
        let (rows, mut left_out): (Vec<_>, Vec<_>) =
            (0..frames.table.len()).filter(is_wanted).partition(is_frame);
        left_out.retain(|row| label(*row) != ABSENT && !settings.is_for_predictions);
        (frames.rows, frames.left_out) = (rows, left_out);

        let mut further_splits = Vec::new();
        for &row in &frames.rows {
            let further = frames.table.splits.get(row).into_iter().flatten().skip(1);
            further_splits.extend(further.map(|split| (row, split.to_owned())));
        }
        let boxes = class_boxes(&frames, &names);
        Ok(Assembled {
            frames,
            further_splits,
            boxes,
            rejects,
            checks,
            reading: Reading::default(),
            follows_paths: false,
        })
    }
}

/// Each box with its frame's key, and its class as the dataset spells it.
fn class_boxes(frames: &DatasetFrames, names: &ClassNames) -> Vec<(String, ClassBox)> {
    let mut boxes = Vec::new();
    for &row in &frames.rows {
        for (spelling, sides) in frames.table.boxes.get(&(row as u32)).into_iter().flatten() {
            let labels = frames.labels(row);
            // Labels of 1 and 0 have become "lesion" and "normal", which sort in that order.
            let of_flag = if parse_flag(spelling) == Some(true) { labels.first() } else { labels.last() };
            let named = labels.iter().find(|class| names.identity(class) == names.identity(spelling));
            if let Some(class) = named.or(of_flag) {
                boxes.push((frames.table.keys.key(row), (class.to_string(), sides.map(f64::from_bits))));
            }
        }
    }
    boxes
}

fn kept_label_sets(
    labels: &Dictionary<Vec<String>>,
    classes: &[String],
    names: &ClassNames,
) -> Result<Vec<bool>> {
    let present: BTreeSet<String> = labels.values().into_iter().flatten().collect();
    for class in classes {
        let is_present = present.iter().any(|other| names.identity(other) == names.identity(class));
        ensure!(
            is_present,
            "`classes` lists `{class}`, but no frame has that label. {}",
            text::suggest(class, &present)
        );
    }
    let is_listed =
        |label: &String| classes.iter().any(|class| names.identity(class) == names.identity(label));
    Ok(labels.values().iter().map(|set| classes.is_empty() || set.iter().all(is_listed)).collect())
}
