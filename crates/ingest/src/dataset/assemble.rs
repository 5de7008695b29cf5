//! Joins a dataset's tables with its images and videos.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use endolake_frames::{ABSENT, Checks, Dictionary, Rectangle};
use itertools::Itertools;
use serde::Serialize;

use super::assembly::{Assembly, Reject, Strangers};
use super::frames::{DatasetFrames, PixelFile};
use super::numbering::Numbering;
use super::pictured::Pictured;
use super::pictures;
use super::scope::Scope;
use super::tables::MetadataTable;
use crate::meaning::class_names::ClassNames;
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::PathRule;
use crate::meaning::label_cells::Ignored;
use crate::meaning::leftovers::GroupSample;
use crate::meaning::{clock, folder_doubt, leftovers};
use crate::media::Media;
use crate::media::listing::SourceFile;
use crate::settings::DatasetSettings;

/// A box of a dataset, with its class as the dataset spells it. It is hashed as a list.
#[derive(Clone, PartialEq, Serialize)]
pub struct ClassBox(
    pub String,
    /// Left, top, right and bottom.
    pub [f64; 4],
    /// The size of the picture, and whether it is a crowd. A box with neither keeps the id that its dataset always had.
    #[serde(skip_serializing_if = "is_plain")]
    pub (Option<[u32; 2]>, bool),
);

fn is_plain(more: &(Option<[u32; 2]>, bool)) -> bool {
    *more == (None, false)
}

/// A dataset's frames, or those of one shard.
pub struct Assembled {
    pub frames: DatasetFrames,
    /// Rows that are given more than one split, with the others.
    pub further_splits: Vec<(usize, String)>,
    pub boxes: Vec<(String, ClassBox)>,
    pub rejects: Vec<Reject>,
    pub checks: Checks,
    pub strangers: Strangers,
    /// Empty unless it is a shard.
    pub groups: GroupSample,
    /// How often the files use each spelling of a class.
    pub spellings: Vec<(String, usize)>,
    /// The classes before `classes` chose among them.
    pub present: BTreeSet<String>,
}

/// The images and videos of one scope, each with what a look at it found.
pub struct Files<'a> {
    pub media: &'a [Media],
    pub checked: &'a [SourceFile],
    /// Whether the dataset has any, in this scope or another.
    pub has_media: bool,
}

/// `spellings` are those of all the shards, so that each names its classes alike.
pub fn assemble(
    settings: &DatasetSettings,
    scope: &Scope,
    Files { media, checked, has_media }: Files,
    mut tables: Vec<MetadataTable>,
    spellings: &[(String, usize)],
) -> Result<Assembled> {
    let (mut rule, mut checks) =
        (PathRule::new(settings.name_pattern.as_deref(), settings.stills)?, Checks::default());
    tables.iter().for_each(|table| rule.learn_videos(&table.rows.keys));
    let mut pictured = Pictured::new(media, checked, &tables, settings, &rule)?;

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
    let mut names = settings.class_names();
    names.uses_in_whole = spellings.to_vec();
    let mut assembly = Assembly {
        names,
        scope,
        media,
        has_media,
        is_for_predictions: settings.is_for_predictions,
        pictured,
        unpictured: FrameTable::default(),
        left_out: Vec::new(),
        is_described: vec![false; count],
        missing: HashSet::new(),
        rejects: rejects(media, checked),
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
    assembly.finish(checked, settings)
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
        let strangers = if settings.is_for_predictions { Strangers::default() } else { self.strangers() };
        let Self {
            names,
            scope,
            media,
            pictured,
            unpictured,
            left_out,
            rejects,
            mut checks,
            is_described,
            ..
        } = self;
        let is_unscored = match settings.is_for_predictions {
            true => pictures::unscored(&pictured.files, &is_described, media.len()),
            false => Vec::new(),
        };
        let frame_rows = pictured.rows.len() + unpictured.len();
        let mut rows = FrameTable::concat([pictured.rows, unpictured].into_iter().chain(left_out).collect());
        let groups = if scope.is_whole() { GroupSample::default() } else { GroupSample::of(&rows) };
        checks.extend(scope.is_whole().then(|| leftovers::check_groups(&rows)).flatten());
        let ignored = names.ignored();
        let ignored = Ignored(&ignored);
        rows.label_reviewed_frames();
        ignored.apply(&mut rows.labels, settings.roles());
        let uses = rows.labels.values().into_iter().zip(rows.labels.counts()).filter(|(_, count)| *count > 0);
        let spellings =
            uses.flat_map(|(set, count)| set.into_iter().map(move |spelling| (spelling, count))).collect();
        rows.labels = names.unify(&rows.labels, &mut [])?;
        settings.unlabelled.apply(&mut rows.labels, &names);
        ignored.finish(&mut rows.labels);
        let is_kept = kept_label_sets(&rows.labels, &settings.classes, &names);
        let present = rows.labels.values().into_iter().flatten().collect();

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
            strangers,
            groups,
            spellings,
            present,
        })
    }
}

/// Each box with its frame's key. The order of a table's rows makes no difference.
fn class_boxes(frames: &DatasetFrames, names: &ClassNames) -> Vec<(String, ClassBox)> {
    let mut boxes = Vec::new();
    for (row, of_frame) in
        frames.rows.iter().filter_map(|&row| Some((row, frames.table.boxes.get(&(row as u32))?)))
    {
        let labels = frames.labels(row);
        let in_order =
            of_frame.iter().sorted_by_key(|own| (&own.class, own.rectangle.sides.map(f64::to_bits)));
        let named = in_order.filter_map(|own| {
            let Rectangle { sides, picture } = own.rectangle;
            Some(ClassBox(own.class_among(&labels, names)?.to_owned(), sides, (picture, own.is_crowd)))
        });
        let different = named.unique_by(|ClassBox(class, sides, _)| (class.clone(), sides.map(f64::to_bits)));
        boxes.extend(different.map(|own| (frames.table.keys.key(row), own)));
    }
    boxes
}

fn kept_label_sets(labels: &Dictionary<Vec<String>>, classes: &[String], names: &ClassNames) -> Vec<bool> {
    let is_listed =
        |label: &String| classes.iter().any(|class| names.identity(class) == names.identity(label));
    labels.values().iter().map(|set| classes.is_empty() || set.iter().all(is_listed)).collect()
}
