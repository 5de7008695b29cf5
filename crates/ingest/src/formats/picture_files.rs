//! A folder with a small file of boxes for each picture, as YOLO and Pascal VOC have it. It is one table.

use std::sync::Arc;

use anyhow::{Context, Result};
use endolake_frames::usual_split;
use endolake_io::encoding::into_text;
use endolake_io::file_types::{OTHER_TABLES, PARQUET, TEXT_TABLES, has_extension};
use endolake_io::{Entry, Location, limits};
use rayon::prelude::*;

use super::cells::Cells;
use super::table::Table;
use super::wanted::Purpose;
use super::{voc, yolo};

const CLASS_LISTS: [&str; 3] = ["classes.txt", "obj.names", "_darknet.labels"];
/// What tools put beside the files of the pictures.
const OTHER_FILES: [&str; 7] =
    ["notes.json", "train.txt", "val.txt", "valid.txt", "validation.txt", "test.txt", "trainval.txt"];

pub struct PictureFiles<'a> {
    files: Vec<&'a Entry>,
    is_yolo: bool,
    class_list: Option<&'a Entry>,
}

impl<'a> PictureFiles<'a> {
    /// `None` for a folder of any other tables.
    pub fn among(entries: &'a [Entry]) -> Option<Self> {
        let is_named =
            |entry: &Entry, names: &[&str]| names.contains(&&*entry.location.file_name().to_lowercase());
        let is_table = |entry: &&Entry| {
            [TEXT_TABLES, OTHER_TABLES, PARQUET].iter().any(|kinds| has_extension(&entry.path, kinds))
                && !(is_named(entry, &CLASS_LISTS)
                    || is_named(entry, &OTHER_FILES)
                    || entry.path.starts_with("README."))
        };
        let files: Vec<&Entry> = entries.iter().filter(is_table).collect();
        let [is_yolo, is_voc] =
            ["txt", "xml"].map(|kind| files.iter().all(|file| has_extension(&file.path, &[kind])));
        if files.is_empty() || !(is_yolo || is_voc) {
            return None;
        }
        let mut texts = files.iter().filter(|file| file.stamp.size > 0).map(|file| text_of(&file.location));
        let is_known = match texts.find(|text| text.as_ref().map_or(true, |text| !text.trim().is_empty())) {
            Some(first) => first
                .is_ok_and(|text| if is_yolo { yolo::is_labels(&text) } else { voc::is_annotation(&text) }),
            None => is_yolo,
        };
        let class_list = entries.iter().find(|entry| is_named(entry, &CLASS_LISTS));
        is_known.then_some(Self { files, is_yolo, class_list })
    }

    /// Folders such as `train` and `valid` give the labels their splits, so that they are not judged as one.
    pub fn read(&self, purpose: Purpose) -> Result<Table> {
        let mut table = self.read_boxes(purpose)?;
        let split_of = |path: &String| path.split('/').find_map(usual_split).map(str::to_owned);
        let splits = table.columns[0].dictionary().map(split_of);
        if purpose == Purpose::Labels && splits.values().len() > 1 {
            table.push_column("split", Arc::new(splits.array().clone()));
            table.own_columns += 1;
        }
        Ok(table)
    }

    fn read_boxes(&self, purpose: Purpose) -> Result<Table> {
        if !self.is_yolo {
            let files = self.read_each(voc::read_annotation)?;
            return voc::table(
                files.into_iter().map(|(path, annotation)| (Some(path), annotation)).collect(),
            );
        }
        let class_list = self.class_list.map(|list| text_of(&list.location)).transpose()?;
        yolo::table(self.read_each(|text| yolo::read_lines(text, purpose))?, class_list.as_deref(), purpose)
    }

    /// The error is that of the first bad file, whichever thread meets one first.
    fn read_each<T: Send>(&self, parse: impl Fn(&str) -> Result<T> + Sync) -> Result<Vec<(&'a str, T)>> {
        let read = |&Entry { path, location, .. }: &&'a Entry| {
            let parsed = text_of(location).and_then(|text| parse(&text));
            Ok((path.as_str(), parsed.with_context(|| format!("cannot read {location}"))?))
        };
        self.files.par_iter().map(read).collect::<Vec<_>>().into_iter().collect()
    }
}

fn text_of(file: &Location) -> Result<String> {
    into_text(file.read(limits::TEXT_BYTES)?)
}
