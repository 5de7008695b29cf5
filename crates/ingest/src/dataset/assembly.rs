//! Lays each of a dataset's tables over its frames, and keeps what lands on none.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use arrow::array::UInt32Array;
use endolake_frames::{ABSENT, Check, Checks, Code, Dictionary};
use endolake_io::text;
use itertools::Itertools;
use serde::Serialize;

use super::pictured::Pictured;
use super::pictures;
use super::scope::Scope;
use super::tables::MetadataTable;
use crate::formats::without_video_extension;
use crate::join::{BaseNames, ends_alike, join};
use crate::meaning::class_names::ClassNames;
use crate::meaning::frame_table::{FrameTable, VIDEO_OF_STILL};
use crate::meaning::pairs::Pairs;
use crate::media::Media;

pub const NO_LABELS: &str =
    "no table gives a label; if one has a column of them, name it with --column label=NAME";

const MATCHING_ADVICE: &str =
    "name each video's file as the labels name the video, and check --first-frame and --fps";

/// A row of `rejects`.
#[derive(Serialize)]
pub struct Reject {
    pub path: String,
    pub source: Option<String>,
    pub source_member: Option<String>,
    pub reason: String,
}

pub struct Assembly<'a> {
    pub names: ClassNames<'a>,
    pub scope: &'a Scope,
    /// Those of the scope.
    pub media: &'a [Media],
    /// Whether the dataset has any, in this scope or another.
    pub has_media: bool,
    pub is_for_predictions: bool,
    pub pictured: Pictured,
    /// Frames that only tables know, in order.
    pub unpictured: FrameTable,
    /// Labels that give the dataset no frame, and intervals that reach beyond those that it has.
    pub left_out: Vec<FrameTable>,
    pub is_described: Vec<bool>,
    /// Listed paths that have no file.
    pub missing: HashSet<String>,
    pub rejects: Vec<Reject>,
    pub checks: Checks,
}

impl Assembly<'_> {
    pub fn add(
        &mut self,
        MetadataTable { location, rows, .. }: &MetadataTable,
        is_only_table: bool,
    ) -> Result<()> {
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
        let lists_images = matches.pairs.iter().any(|(row, images)| {
            let (path, image) = (keys.path(row), pictured.keys.path(images.start));
            !path.is_empty() && (path == image || (path.contains('/') && ends_alike(path, image)))
        });

        let has_frames = pictured.len() > 0
            || (self.has_media && !self.scope.is_whole())
            || (self.unpictured.len() > 0 && !self.unpictured.keys.is_keyless(0));
        let (mut rest, mut keyless, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        let (mut past_an_end, mut left_out) = (Vec::new(), Vec::new());
        let video_of = |row| keys.video.get(row).or_else(|| rows.named(VIDEO_OF_STILL)?.get(row));
        for row in (0..rows.len()).filter(|row| !matches.has_target[*row] && self.scope.has(video_of(*row))) {
            let path = keys.path(row);
            match keys.video.get(row).and_then(|video| self.pictured.videos.get(video)) {
                Some(frames) if frames.contains(&keys.frame[row]) => left_out.push(row),
                Some(_) if self.is_for_predictions => {
                    past_an_end.push(row);
                    rest.push(row as u32);
                }
                Some(_) => outside.push(row),
                None if keys.is_keyless(row) && has_frames => keyless.push(row),
                None if lists_images && !self.is_for_predictions && !path.is_empty() => {
                    left_out.push(row);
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
        self.checks.extend(pictures::outside_videos(keys, &past_an_end, &self.pictured.videos));
        left_out.extend(&outside);
        outside.extend(self.leave_out_parts_of_intervals(rows, &matches.pairs));
        self.leave_out(rows, left_out);
        if !keyless.is_empty() {
            let unknown = self.add_whole_videos(rows, &keyless)?;
            if let Some(row) = unknown.first() {
                let count = text::count(unknown.len(), "row");
                self.checks
                    .note(format!("{count} of {location} matched no video, such as {}", rows.origin(*row)));
            }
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
            self.leave_out(&rest, new.values().iter().map(|row| *row as usize).collect());
            self.leave_out_parts_of_intervals(&rest, &matches.pairs);
            unmatched += new.len();
            example = example.or(new
                .values()
                .first()
                .map(|row| format!("the interval from {}", rest.keys.describe(*row as usize))));
        }
        if let Some(example) = example {
            let count = text::count(unmatched, "row");
            let seen = format!("{count} of {location} matched no frame of the videos, such as {example}");
            let check = Check::block(Code::UnmatchedLabels, seen, MATCHING_ADVICE);
            self.checks.push(if rows.labels.has_values() { check } else { check.into_note() });
        }
        Ok(())
    }

    fn leave_out(&mut self, table: &FrameTable, mut rows: Vec<usize>) {
        rows.retain(|row| table.labels.codes()[*row] != ABSENT && !table.keys.is_keyless(*row));
        if !rows.is_empty() {
            self.left_out.push(table.take(&rows.into_iter().map(|row| row as u32).collect()));
        }
    }

    /// Keeps the intervals that matched only some of their frames. Returns those that run past their video's end.
    fn leave_out_parts_of_intervals(&mut self, table: &FrameTable, pairs: &Pairs) -> Vec<usize> {
        if table.keys.last_frame.is_empty() {
            return Vec::new();
        }
        let (mut table, mut partial, mut overlong) = (table.clone(), Vec::new(), Vec::new());
        for (row, matched) in pairs.iter() {
            let keys = &mut table.keys;
            let end = keys
                .video
                .get(row)
                .and_then(|video| self.pictured.videos.get(video))
                .map(|frames| frames.end);
            // One frame too many is an end that is not included, or a time that was rounded up.
            if end == Some(keys.last(row)) {
                keys.last_frame[row] -= 1;
            }
            overlong.extend(end.is_some_and(|end| keys.last(row) > end).then_some(row));
            partial.extend((matched.len() as u64 <= keys.last(row).abs_diff(keys.frame[row])).then_some(row));
        }
        self.leave_out(&table, partial);
        overlong
    }

    /// Rows that name a video and no frame give a patient, a split or attributes to all of it. Returns the unmatched.
    fn add_whole_videos(&mut self, rows: &FrameTable, keyless: &[usize]) -> Result<Vec<usize>> {
        let videos = rows.named(VIDEO_OF_STILL);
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
            let mut pairs = Pairs::default();
            for (row, video) in keyless.iter().filter_map(|row| Some((*row, video(*row)?))) {
                let mut spellings = [video, without_video_extension(video)]
                    .into_iter()
                    .map(|video| frames.keys.rows_of_video(video));
                let targets = spellings.find(|rows| !rows.is_empty()).unwrap_or_default();
                matched.extend((!targets.is_empty()).then_some(row));
                pairs.push(row, targets);
            }
            frames.absorb(rows, &pairs);
        }
        let row_of_video: HashMap<_, _> =
            keyless.iter().filter_map(|row| Some((video(*row)?, *row))).collect();
        for labels in &mut self.left_out {
            let pair = |target| Some((*row_of_video.get(labels.keys.video.get(target)?)?, target));
            let pairs: Pairs = (0..labels.len()).filter_map(pair).collect();
            labels.absorb(rows, &pairs);
        }
        Ok(keyless.iter().copied().filter(|row| !matched.contains(row)).collect())
    }

    /// Folders label what the tables do not, if they are class folders at all.
    pub fn add_folder_labels(&mut self, from_folders: &Dictionary<Vec<String>>, tables: &[MetadataTable]) {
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
        let (mut pairs, mut conflicts) = (Pairs::default(), Vec::new());
        for (row, (ours, theirs)) in rows.labels.codes().iter().zip(from_folders.codes()).enumerate() {
            match (in_tables.get(*ours as usize), in_folders.get(*theirs as usize)) {
                (None, Some(_)) => pairs.push(row, row..row + 1),
                (Some(table), Some(folders)) if !folders.iter().any(|class| table.contains(class)) => {
                    conflicts.push(row)
                }
                _ => {}
            }
        }
        if let Some(row) = conflicts.first() {
            let (count, example) = (text::count(conflicts.len(), "image"), rows.keys.path(*row));
            self.checks.note(format!(
                "the table's label is used for {count} in another class's folder, such as `{example}`"
            ));
        }
        rows.absorb(&FrameTable { labels: from_folders.clone(), ..FrameTable::default() }, &pairs);
    }

    pub fn report_mismatches(&mut self, has_tables: bool) {
        let Pictured { rows, files, .. } = &self.pictured;
        let is_unlisted =
            |row: &usize| !self.is_described[*row] && !self.media[files[*row] as usize].is_video;
        let unlisted: Vec<usize> = (0..rows.len()).filter(is_unlisted).collect();
        if let Some(row) = unlisted.first().filter(|_| has_tables) {
            let (count, example) = (text::count(unlisted.len(), "image"), rows.keys.path(*row));
            self.checks.note(format!("the metadata lacks {count}, such as `{example}`"));
        }
        if has_tables && !rows.labels.has_values() && !self.unpictured.labels.has_values() {
            self.checks.note(NO_LABELS);
        }
        if self.has_media && self.unpictured.len() > 0 {
            let (count, example) =
                (text::count(self.unpictured.len(), "frame"), self.unpictured.keys.describe(0));
            self.checks.note(format!(
                "there is no image, and so will be no score, for {count} of the metadata, such as {example}"
            ));
        }
    }

    pub fn strangers(&self) -> Strangers {
        let (pictured, tabled) = (&self.pictured.rows.keys, &self.unpictured);
        let is_unknown = |video: &String| !self.is_described[pictured.rows_of_video(video)].contains(&true);
        let labelled = (0..tabled.len()).filter(|row| tabled.labels.get(*row).is_some());
        let mut labelled = labelled.filter_map(|row| tabled.keys.video.get(row)).dedup();
        Strangers {
            unknown: pictured.video.values().into_iter().find(is_unknown),
            without_pixels: labelled
                .find(|video| pictured.rows_of_video(video).is_empty())
                .map(str::to_owned),
        }
    }
}

/// The first video with pixels that no table knows, and the first labelled one with no pixels.
#[derive(Default)]
pub struct Strangers {
    unknown: Option<String>,
    without_pixels: Option<String>,
}

impl Strangers {
    pub fn add(&mut self, other: Self) {
        self.unknown = self.unknown.take().or(other.unknown);
        self.without_pixels = self.without_pixels.take().or(other.without_pixels);
    }

    /// A table may list more videos than there are files. But not while it also knows nothing of some that there are.
    pub fn check(self) -> Option<Check> {
        let (unknown, lacking) = self.unknown.zip(self.without_pixels)?;
        let seen =
            format!("the labelled video `{lacking}` has no pixels, and no table knows the video `{unknown}`");
        Some(Check::block(Code::UnmatchedLabels, seen, MATCHING_ADVICE))
    }
}
