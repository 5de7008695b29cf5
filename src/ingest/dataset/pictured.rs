//! The frames that have pixels, with what their folders say about them.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use endolake_nn::image::decode;

use super::tables::Described;
use crate::ingest::join::{BaseNames, join};
use crate::ingest::keys::{Keys, PathRule, stem, take};
use crate::ingest::media::Media;
use crate::ingest::media::listing::SourceFile;
use crate::ingest::rows::{Rows, two_paths, usual_split};
use crate::ingest::settings::DatasetSettings;
use crate::ingest::table::NO_INTEGER;
use crate::scored::{ABSENT, Coded, Dictionary};

/// Folders that hold files of any class.
const NOT_CLASSES: [&str; 8] =
    ["images", "image", "img", "imgs", "frames", "data", "unlabelled", "unlabeled"];

pub struct Pictured {
    /// In order. The labels are those of class folders.
    pub rows: Rows,
    /// For each row, its file among the media.
    pub files: Vec<u32>,
    /// The frame numbers in each video file, also those that `every` leaves out.
    pub videos: HashMap<String, std::ops::Range<i64>>,
}

impl Pictured {
    pub fn new(
        media: &[Media],
        checked: &[SourceFile],
        tables: &[Described],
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
            ensure!(!settings.stills, "{} is a video, so the dataset cannot be `stills`", video.holder);
            if let Some(other) = owners.insert(id.clone(), video) {
                bail!("{} and {} are both video `{id}`; rename one", other.holder, video.holder);
            }
            let frames = checked[file as usize].frames;
            ranges.insert(id.clone(), frames.map_or(0..i64::MAX, |frames| first..first + frames));
            let frame: Vec<i64> =
                (first..first + frames.unwrap_or(0)).step_by(settings.every.unwrap_or(1) as usize).collect();
            files.extend(std::iter::repeat_n(file, frame.len()));
            let codes = vec![0; frame.len()];
            let mut rows = Rows::new(Keys {
                video: Coded { values: vec![id], codes: codes.clone() },
                frame,
                ..Keys::default()
            });
            if let Some(split) = video.folders().find_map(usual_split) {
                rows.splits = Coded { values: vec![vec![split.to_owned()]], codes };
            }
            parts.push(rows);
        }

        let rows = Rows::concat(parts);
        let Some(order) = rows.keys.order() else { return Ok(Self { rows, files, videos: ranges }) };
        // Images come first, so a frame that is in a video as well is read from its image.
        for (first, repeat) in order.pairs() {
            let [a, b] =
                [files[first], files[repeat]].map(|file| (&media[file as usize], &checked[file as usize]));
            if !b.0.is_video && !have_same_pixels(a, b)? {
                ensure!(
                    a.0.path != b.0.path,
                    "{} and {} differ, but have the same path in the dataset",
                    a.0.holder,
                    b.0.holder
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
            decode(&a.0.holder.read()?)? == decode(&b.0.holder.read()?)?
        }
        _ => true,
    })
}

fn image_rows(images: &[&Media], tables: &[Described], rule: &PathRule) -> Rows {
    let path = images.iter().map(|image| &image.path).collect();
    let stills =
        Keys { video: Coded::absent(images.len()), frame: vec![0; images.len()], path, ..Keys::default() };
    // A table's own video and frame columns count for more than a file's name.
    let (mut videos, mut frame) = (vec![""; images.len()], vec![NO_INTEGER; images.len()]);
    for keys in tables.iter().map(|table| &table.rows.keys).filter(|keys| keys.has_video_column) {
        for (row, image) in join(keys, &stills, BaseNames::SameFolders).pairs {
            if let Some(video) = keys.video.get(row as usize) {
                (videos[image as usize], frame[image as usize]) = (video, keys.frame[row as usize]);
            }
        }
    }
    let mut keys = Keys { video: Coded::from_texts(videos.into_iter()), frame, ..stills };
    keys.complete_from_paths(rule);

    let classes =
        images.iter().enumerate().map(|(row, image)| class_folder(image, keys.video.get(row), rule));
    let labels = one_each(classes);
    let mut rows = Rows::new(keys);
    rows.labels = labels;
    rows.splits = one_each(images.iter().map(|image| image.folders().find_map(usual_split)));
    rows
}

fn one_each<'a>(names: impl Iterator<Item = Option<&'a str>>) -> Coded<Vec<String>> {
    let mut sets = Dictionary::<Vec<String>>::default();
    let codes =
        names.map(|name| name.map_or(ABSENT, |name| sets.code(&vec![name.trim().to_owned()]))).collect();
    Coded { values: sets.values, codes }
}

/// The first folder that tells images apart and is no split or video, or else the last that they all share.
fn class_folder<'a>(image: &'a Media, video: Option<&String>, rule: &PathRule) -> Option<&'a str> {
    let is_video = |folder: &str| {
        video.is_some_and(|video| {
            folder == video || (matches!(rule, PathRule::Pattern(_)) && folder.contains(video.as_str()))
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
