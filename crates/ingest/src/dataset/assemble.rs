//! Joins a dataset's tables with its images and videos.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use arrow::array::UInt32Array;
use endolake_frames::Dictionary;
use endolake_io::text;
use endolake_lake::Lake;
use serde::Serialize;

use super::frames::{DatasetFrames, PixelFile};
use super::numbering::{self, Numbering};
use super::pictured::Pictured;
use super::pictures;
use super::tables::{self, MetadataTable};
use crate::class_names::{ClassNames, parse_flag};
use crate::folder_doubt;
use crate::frame_table::{FrameTable, VIDEO_OF_STILL};
use crate::join::{BaseNames, ends_alike, join, rows_of_video};
use crate::keys::PathRule;
use crate::label_cells::Ignored;
use crate::media::listing::{self, SourceFile};
use crate::media::{self, Media};
use crate::settings::{DatasetSettings, borrowed};

pub const NO_LABELS: &str =
    "no table gives a label; if one has a column of them, name it with --column label=NAME";

/// A row of `rejects`.
#[derive(Serialize)]
pub struct Reject {
    pub path: String,
    pub source: Option<String>,
    pub source_member: Option<String>,
    pub reason: String,
}

/// A class, and the left, top, right and bottom of a box around it.
pub type ClassBox = (String, [f64; 4]);

pub struct Assembled {
    pub frames: DatasetFrames,
    /// Rows that are given more than one split, with the others.
    pub further_splits: Vec<(usize, String)>,
    pub boxes: Vec<(String, ClassBox)>,
    pub rejects: Vec<Reject>,
    pub warnings: Vec<String>,
    /// Whether images were looked for at the paths in its tables.
    pub follows_paths: bool,
}

pub fn assemble(settings: &DatasetSettings, lake: Option<(&Lake, &str)>) -> Result<Assembled> {
    let mut settings = settings.clone();
    for location in settings.locations_mut() {
        *location = location.absolute()?;
    }
    let mut rule = PathRule::new(settings.name_pattern.as_deref(), settings.stills)?;
    let mut warnings = Vec::new();
    // Tables are read first where possible, so that a slip in one shows before an archive is unpacked.
    let has_metadata = !settings.metadata.is_empty();
    let tables = has_metadata.then(|| tables::read(&settings, &rule, &mut warnings)).transpose()?;
    let media::Found { mut media, metadata, warnings: more, .. } = media::find(&settings)?;
    warnings.extend(more);
    let tables = tables.map_or_else(
        || tables::read(&DatasetSettings { metadata, ..settings.clone() }, &rule, &mut warnings),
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
    warnings.extend(numbering::warnings(&media, &checked, settings.count_frames)?);
    let mut pictured = Pictured::new(&media, &checked, &tables, &settings, &rule)?;

    let count = pictured.rows.len();
    let from_folders = std::mem::replace(&mut pictured.rows.labels, Dictionary::absent(count));
    let mut assembly = Assembly {
        names: ClassNames::new(borrowed(&settings.synonym), settings.roles()),
        media: &media,
        is_for_predictions: settings.is_for_predictions,
        pictured,
        unpictured: FrameTable::default(),
        is_described: vec![false; count],
        missing: HashSet::new(),
        rejects: rejects(&media, &checked),
        warnings,
    };
    for table in &tables {
        assembly.add(table, tables.len() == 1)?;
    }
    assembly.add_folder_labels(&from_folders, &tables);
    let has_video_column = tables.iter().any(|table| table.rows.keys.has_video_column);
    assembly
        .warnings
        .extend(folder_doubt::warning(&assembly.pictured.rows, &rule).filter(|_| !has_video_column));
    if !settings.is_for_predictions {
        assembly.report_mismatches(!tables.is_empty());
    }
    drop(tables);
    Ok(Assembled { follows_paths, ..assembly.finish(&checked, &settings)? })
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

struct Assembly<'a> {
    names: ClassNames<'a>,
    media: &'a [Media],
    is_for_predictions: bool,
    pictured: Pictured,
    /// Frames that only tables know, in order.
    unpictured: FrameTable,
    is_described: Vec<bool>,
    /// The paths that tables list in vain.
    missing: HashSet<String>,
    rejects: Vec<Reject>,
    warnings: Vec<String>,
}

impl Assembly<'_> {
    fn add(&mut self, MetadataTable { location, rows }: &MetadataTable, is_only_table: bool) -> Result<()> {
        let keys = &rows.keys;
        let base_names = if is_only_table { BaseNames::Anywhere } else { BaseNames::SameFolders };
        let pictured = &mut self.pictured.rows;
        let matches = join(keys, &pictured.keys, base_names);
        pictured.absorb(rows, &matches.pairs);
        self.is_described
            .iter_mut()
            .zip(&matches.has_row)
            .for_each(|(is_described, has_row)| *is_described |= has_row);
        if keys.has_paths() {
            // Files of one frame have already been compared by their pixels.
            let paths: HashSet<&str> = self.media.iter().map(|media| media.path.as_str()).collect();
            let lacking = (0..rows.len()).filter(|row| !paths.contains(keys.path(*row)));
            let lacking: HashSet<String> =
                lacking.filter(|_| !paths.is_empty()).map(|row| keys.key(row)).collect();
            rows.check_one_path_a_frame(|key| !paths.is_empty() && !lacking.contains(key))?;
        }
        // A table whose paths lead to the images lists them. One that only has their names is a catalogue.
        let lists_images = matches.pairs.iter().any(|(row, image)| {
            let (path, image) = (keys.path(*row as usize), pictured.keys.path(*image as usize));
            !path.is_empty() && (path == image || (path.contains('/') && ends_alike(path, image)))
        });

        let has_frames =
            pictured.len() > 0 || (self.unpictured.len() > 0 && !self.unpictured.keys.is_keyless(0));
        let (mut rest, mut keyless, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        let mut past_an_end = Vec::new();
        for row in (0..rows.len()).filter(|row| !matches.has_target[*row]) {
            let path = keys.path(row);
            match keys.video.get(row).and_then(|video| self.pictured.videos.get(video)) {
                Some(frames) if frames.contains(&keys.frame[row]) => {}
                Some(_) if self.is_for_predictions => {
                    past_an_end.push(row);
                    rest.push(row as u32);
                }
                Some(_) => outside.push(row),
                None if keys.is_keyless(row) && has_frames => keyless.push(row),
                None if lists_images && !self.is_for_predictions && !path.is_empty() => {
                    if self.missing.insert(path.to_owned()) {
                        let reason = format!("the file is missing, though {location} lists it");
                        self.rejects.push(Reject {
                            path: path.to_owned(),
                            source: None,
                            source_member: None,
                            reason,
                        });
                    }
                }
                None => rest.push(row as u32),
            }
        }
        self.warnings.extend(pictures::outside_videos(keys, &past_an_end, &self.pictured.videos));
        if !keyless.is_empty() {
            outside.extend(self.add_whole_videos(rows, &keyless)?);
        }

        let rest = rows.take(&rest.into());
        let matches = join(&rest.keys, &self.unpictured.keys, BaseNames::SameFolders);
        self.unpictured.absorb(&rest, &matches.pairs);
        let new: UInt32Array =
            (0..rest.len() as u32).filter(|row| !matches.has_target[*row as usize]).collect();
        let mut unmatched = outside.len();
        let mut example =
            outside.first().map(|row| format!("{} ({})", rows.origin(*row), keys.describe(*row)));
        if keys.last_frame.is_empty() {
            self.unpictured =
                FrameTable::concat(vec![std::mem::take(&mut self.unpictured), rest.take(&new)]).sorted();
        } else {
            ensure!(has_frames, "{location} has intervals of frames; give the videos or images with it");
            unmatched += new.len();
            example = example.or(new
                .values()
                .first()
                .map(|row| format!("the interval from {}", rest.keys.describe(*row as usize))));
        }
        if let Some(example) = example {
            let count = text::count(unmatched, "row");
            self.warnings
                .push(format!("{count} of {location} matched no frame of the videos, such as {example}"));
        }
        Ok(())
    }

    /// Rows that name a video and no frame give a patient, a split or attributes to all of it. Returns the unmatched.
    fn add_whole_videos(&mut self, rows: &FrameTable, keyless: &[usize]) -> Result<Vec<usize>> {
        let videos =
            rows.attributes.iter().find(|(name, _)| name == VIDEO_OF_STILL).map(|(_, videos)| videos);
        let video = |row: usize| videos.and_then(|videos| videos.get(row));
        if let Some(row) =
            keyless.iter().find(|row| video(**row).is_none() || rows.labels.get(**row).is_some())
        {
            anyhow::bail!(
                "{} does not say which frame it is about; give it a path, a video and a frame, or `start_frame` and \
                 `end_frame`, or name those columns with --column",
                rows.origin(*row)
            );
        }
        let mut matched = HashSet::new();
        for frames in [&mut self.pictured.rows, &mut self.unpictured] {
            let mut pairs = Vec::new();
            for (row, video) in keyless.iter().filter_map(|row| Some((*row, video(*row)?))) {
                let targets = rows_of_video(&frames.keys, video);
                matched.extend((!targets.is_empty()).then_some(row));
                pairs.extend(targets.map(|target| (row as u32, target as u32)));
            }
            frames.absorb(rows, &pairs);
        }
        Ok(keyless.iter().copied().filter(|row| !matched.contains(row)).collect())
    }

    /// Folders label what the tables do not, if they are class folders at all.
    fn add_folder_labels(&mut self, from_folders: &Dictionary<Vec<String>>, tables: &[MetadataTable]) {
        let identities =
            |set: &Vec<String>| set.iter().map(|class| self.names.identity(class)).collect::<Vec<_>>();
        let known: HashSet<String> = tables
            .iter()
            .flat_map(|table| table.rows.labels.values())
            .flat_map(|set| identities(&set))
            .collect();
        let in_folders: Vec<Vec<String>> = from_folders.values().iter().map(identities).collect();
        if !known.is_empty() && !in_folders.iter().flatten().any(|class| known.contains(class)) {
            return;
        }
        let rows = &mut self.pictured.rows;
        let in_tables: Vec<Vec<String>> = rows.labels.values().iter().map(identities).collect();
        let (mut pairs, mut conflicts) = (Vec::new(), Vec::new());
        for (row, (ours, theirs)) in rows.labels.codes().iter().zip(from_folders.codes()).enumerate() {
            match (in_tables.get(*ours as usize), in_folders.get(*theirs as usize)) {
                (None, Some(_)) => pairs.push((row as u32, row as u32)),
                (Some(table), Some(folders)) if !folders.iter().any(|class| table.contains(class)) => {
                    conflicts.push(row)
                }
                _ => {}
            }
        }
        if let Some(row) = conflicts.first() {
            let (count, example) = (text::count(conflicts.len(), "image"), rows.keys.path(*row));
            self.warnings.push(format!(
                "the table's label is used for {count} in another class's folder, such as `{example}`"
            ));
        }
        let mut folders = FrameTable::default();
        folders.labels = from_folders.clone();
        rows.absorb(&folders, &pairs);
    }

    fn report_mismatches(&mut self, has_tables: bool) {
        let Pictured { rows, files, .. } = &self.pictured;
        let is_unlisted =
            |row: &usize| !self.is_described[*row] && !self.media[files[*row] as usize].is_video;
        let unlisted: Vec<usize> = (0..rows.len()).filter(is_unlisted).collect();
        if let Some(row) = unlisted.first().filter(|_| has_tables) {
            let (count, example) = (text::count(unlisted.len(), "image"), rows.keys.path(*row));
            self.warnings.push(format!("the metadata lacks {count}, such as `{example}`"));
        }
        if has_tables && !rows.labels.has_values() && !self.unpictured.labels.has_values() {
            self.warnings.push(NO_LABELS.to_owned());
        }
        if !self.media.is_empty() && self.unpictured.len() > 0 {
            let (count, example) =
                (text::count(self.unpictured.len(), "frame"), self.unpictured.keys.describe(0));
            self.warnings.push(format!(
                "there is no image, and so will be no score, for {count} of the metadata, such as {example}"
            ));
        }
    }

    fn finish(self, checked: &[SourceFile], settings: &DatasetSettings) -> Result<Assembled> {
        let Self { names, media, pictured, unpictured, rejects, warnings, is_described, .. } = self;
        let is_unscored = match settings.is_for_predictions {
            true => pictures::unscored(&pictured.files, &is_described, media.len()),
            false => Vec::new(),
        };
        let mut rows = FrameTable::concat(vec![pictured.rows, unpictured]);
        let ignored = names.with_synonyms(&settings.ignore);
        let ignored = Ignored(&ignored);
        rows.label_reviewed_frames();
        ignored.apply(&mut rows.labels, settings.roles());
        rows.labels = names.unify(&rows.labels, &mut [])?;
        settings.unlabelled.apply(&mut rows.labels, settings.roles());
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
            splits: rows.splits.map(|splits| splits.first().cloned()),
            table: rows,
            files: media.iter().zip(checked).map(pixel_file).collect::<Result<_>>()?,
            file_of_row: pictured.files,
            first_frame: i64::from(settings.first_frame.unwrap_or(0)),
        };
        let belongs = |row: &usize| {
            let is_readable = frames.file(*row).is_none_or(|file| file.content_hash.is_some());
            let label = frames.table.labels.codes()[*row] as usize;
            is_readable
                && is_unscored.get(*row) != Some(&true)
                && is_kept.get(label).copied().unwrap_or(settings.classes.is_empty())
        };
        frames.rows = (0..frames.table.len()).filter(belongs).collect();

        let mut further_splits = Vec::new();
        for &row in &frames.rows {
            let further = frames.table.splits.get(row).into_iter().flatten().skip(1);
            further_splits.extend(further.map(|split| (row, split.to_owned())));
        }
        let boxes = class_boxes(&frames, &names);
        Ok(Assembled { frames, further_splits, boxes, rejects, warnings, follows_paths: false })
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
