//! The frames that have pixels, with what their folders say about them.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use arrow::array::StringViewArray;
use endolake_frames::{Dictionary, usual_split};
use endolake_image::decode;

use super::numbering::Numbering;
use super::tables::MetadataTable;
use crate::formats::{NO_INTEGER, stem};
use crate::join::{BaseNames, join};
use crate::meaning::frame_table::{FrameTable, two_paths};
use crate::meaning::keys::{Keys, PathRule, take};
use crate::media::Media;
use crate::media::listing::SourceFile;
use crate::settings::DatasetSettings;

/// Folders that hold files of any class.
const NOT_CLASSES: [&str; 8] =
    ["images", "image", "img", "imgs", "frames", "data", "unlabelled", "unlabeled"];

pub struct Pictured {
    /// In order. The labels are those of class folders.
    pub rows: FrameTable,
    /// For each row, its file among the media.
    pub files: Vec<u32>,
    /// The frame numbers in each video file, also those that `every` leaves out.
    pub videos: HashMap<String, std::ops::Range<i64>>,
}

impl Pictured {
    pub fn new(
        media: &[Media],
        checked: &[SourceFile],
        tables: &[MetadataTable],
        settings: &DatasetSettings,
        rule: &PathRule,
    ) -> Result<Self> {
        let (videos, mut files): (Vec<u32>, Vec<u32>) =
            (0..media.len() as u32).partition(|file| media[*file as usize].is_video);
        let images: Vec<&Media> = files.iter().map(|file| &media[*file as usize]).collect();
        let mut parts = vec![image_rows(&images, tables, rule)];

        let (mut ranges, mut owners) = (HashMap::new(), HashMap::new());
        let first = i64::from(settings.first_frame.unwrap_or(0));
        for file in videos {
            let video = &media[file as usize];
            let id = stem(&video.path).to_owned();
            ensure!(!settings.stills, "{} is a video, so the dataset cannot be `stills`", video.source);
            if let Some(other) = owners.insert(id.clone(), video) {
                bail!("{} and {} are both video `{id}`; rename one", other.source, video.source);
            }
            let checked = &checked[file as usize];
            let repeats = Numbering::of(video, checked, settings.count_frames)?.repeats();
            let frames = checked.frames.map(|frames| frames + repeats);
            ranges.insert(id.clone(), frames.map_or(0..i64::MAX, |frames| first..first + frames));
            let frame: Vec<i64> =
                (first..first + frames.unwrap_or(0)).step_by(settings.every.unwrap_or(1) as usize).collect();
            files.extend(std::iter::repeat_n(file, frame.len()));
            let video_ids = Dictionary::repeated(id, frame.len());
            let mut rows = FrameTable::new(Keys { video: video_ids, frame, ..Keys::default() });
            if let Some(split) = video.folders().find_map(usual_split) {
                rows.splits = Dictionary::repeated(vec![split.to_owned()], rows.len());
            }
            parts.push(rows);
        }

        let rows = FrameTable::concat(parts);
        let Some(order) = rows.keys.order() else { return Ok(Self { rows, files, videos: ranges }) };
        // Images come first, so a frame that is in a video as well is read from its image.
        for (first, repeat) in order.pairs() {
            let [a, b] =
                [files[first], files[repeat]].map(|file| (&media[file as usize], &checked[file as usize]));
            if !b.0.is_video && !have_same_pixels(a, b)? {
                ensure!(
                    a.0.path != b.0.path,
                    "{} and {} differ, but have the same path in the dataset",
                    a.0.source,
                    b.0.source
                );
                bail!(two_paths(&rows.keys, first, repeat));
            }
        }
        Ok(Self { rows: rows.merged(&order), files: take(&files, &order.kept), videos: ranges })
    }
}

fn have_same_pixels(a: (&Media, &SourceFile), b: (&Media, &SourceFile)) -> Result<bool> {
    Ok(match (&a.1.content_hash, &b.1.content_hash) {
        (Some(first), Some(second)) if first != second => {
            decode(&a.0.source.read()?)? == decode(&b.0.source.read()?)?
        }
        _ => true,
    })
}

fn image_rows(images: &[&Media], tables: &[MetadataTable], rule: &PathRule) -> FrameTable {
    let paths = Some(StringViewArray::from_iter_values(images.iter().map(|image| &image.path)));
    let stills = Keys {
        video: Dictionary::absent(images.len()),
        frame: vec![0; images.len()],
        paths,
        ..Keys::default()
    };
    // A table's own video and frame columns count for more than a file's name.
    let (mut videos, mut frame) = (vec![None; images.len()], vec![NO_INTEGER; images.len()]);
    for keys in tables.iter().map(|table| &table.rows.keys).filter(|keys| keys.has_video_column) {
        for (row, images) in join(keys, &stills, BaseNames::SameFolders).pairs.iter() {
            if let Some(video) = keys.video.get(row) {
                videos[images.clone()].fill(Some(video));
                frame[images].fill(keys.frame[row]);
            }
        }
    }
    let mut keys = Keys { video: videos.into_iter().collect(), frame, ..stills };
    keys.complete_from_paths(rule);

    let classes =
        images.iter().enumerate().map(|(row, image)| class_folder(image, keys.video.get(row), rule));
    let labels = one_each(classes);
    let mut rows = FrameTable::new(keys);
    rows.labels = labels;
    rows.name_videos_of_stills(rule);
    rows.splits = one_each(images.iter().map(|image| image.folders().find_map(usual_split)));
    rows
}

fn one_each<'a>(names: impl Iterator<Item = Option<&'a str>>) -> Dictionary<Vec<String>> {
    names.collect::<Dictionary<String>>().map(|name| Some(vec![name.trim().to_owned()]))
}

/// The first folder that tells images apart and is no split or video, or else the last that they all share.
fn class_folder<'a>(image: &'a Media, video: Option<&str>, rule: &PathRule) -> Option<&'a str> {
    let is_video = |folder: &str| {
        video.is_some_and(|video| {
            folder == video || (matches!(rule, PathRule::Pattern(_)) && folder.contains(video))
        })
    };
    let may_be_class = |folder: &&str| {
        usual_split(folder).is_none()
            && !NOT_CLASSES.contains(&folder.to_lowercase().as_str())
            && !is_video(folder)
    };
    let last_shared = image.folders().take(image.shared_folders).last();
    image.folders().skip(image.shared_folders).chain(last_shared).find(may_be_class)
}
