//! Label Studio's JSON export: a task for each image or video. It counts frames from 1, and marks only what was found.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_frames::{Check, Code};
use endolake_io::file_types::{IMAGES, VIDEOS, has_extension};
use endolake_io::{Location, text};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Table;
use super::rows::Rows;
use crate::keys::stem;

#[derive(Deserialize)]
struct Task {
    data: Map<String, Value>,
    annotations: Vec<Annotation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotation {
    was_cancelled: bool,
    ground_truth: bool,
    result: Vec<Region>,
}

/// A relation between two regions has no value.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Region {
    value: Marking,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Marking {
    ranges: Vec<Range>,
    sequence: Vec<Keyframe>,
    frames_count: Option<i64>,
    /// The classes are under the name of the kind of region, such as `choices` or `rectanglelabels`.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Range {
    start: i64,
    end: i64,
}

#[derive(Deserialize)]
struct Keyframe {
    frame: i64,
    /// Whether the box lasts until the next keyframe.
    #[serde(default)]
    enabled: bool,
}

pub fn is_task(row: &Map<String, Value>) -> bool {
    row.get("data").is_some_and(Value::is_object) && row.get("annotations").is_some_and(Value::is_array)
}

/// A file's path without what Label Studio puts before it.
pub fn original_name(address: &str) -> String {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        let uploaded = r"^(?:.*/upload/\d+|images(?:/\d+)?)/[0-9a-f]{8}(?:-|__)";
        Regex::new(&format!(r"{uploaded}|^.*/local-files/?\?d=")).expect("the pattern is valid")
    });
    // A signed address loses its query.
    let name = Location::parse(&PREFIX.replace(address, "")).to_string();
    let is_address = address.contains("://") || address.starts_with("/data/");
    if is_address { percent_decode_str(&name).decode_utf8_lossy().into_owned() } else { name }
}

/// What the tasks so far leave to be said.
#[derive(Default)]
pub struct Export {
    reviewed_videos: Vec<String>,
    merged_tasks: usize,
    open_tasks: usize,
}

impl Export {
    pub fn flatten(&mut self, task: Map<String, Value>, rows: &mut Rows) -> Result<()> {
        let Task { data, mut annotations } =
            serde_json::from_value(task.into()).context("a Label Studio task")?;
        let mut names = data.values().filter_map(Value::as_str).map(original_name);
        let file = names.find(|name| has_extension(name, VIDEOS) || has_extension(name, IMAGES));
        let file = file.context("a Label Studio task names no image or video in its `data`")?;
        annotations.retain(|annotation| !annotation.was_cancelled);
        if annotations.iter().any(|annotation| annotation.ground_truth) {
            annotations.retain(|annotation| annotation.ground_truth);
        }
        self.merged_tasks += usize::from(annotations.len() > 1);
        if annotations.is_empty() {
            self.open_tasks += 1;
            return Ok(());
        }
        let (before, is_video) = (rows.count, has_extension(&file, VIDEOS));
        for Region { value } in annotations.iter().flat_map(|annotation| &annotation.result) {
            let (classes, intervals) =
                (value.classes(), value.intervals().with_context(|| format!("`{file}`"))?);
            ensure!(intervals.is_empty() || !classes.is_empty(), "a region of `{file}` has no label");
            ensure!(
                !is_video || !value.rest.contains_key("start"),
                "a region of `{file}` is in seconds; give such intervals as a table with `start_time` and `end_time`"
            );
            for class in classes {
                match is_video {
                    true => intervals
                        .iter()
                        .try_for_each(|frames| rows.push_interval(stem(&file), *frames, class))?,
                    false => rows.push_image(&file, class)?,
                }
            }
        }
        self.reviewed_videos.extend(is_video.then(|| stem(&file).to_owned()));
        let has_classes = || {
            annotations.iter().flat_map(|one| &one.result).any(|region| !region.value.classes().is_empty())
        };
        match is_video {
            _ if rows.count > before => Ok(()),
            true => {
                ensure!(!has_classes(), "`{file}` has a label for the whole video, and none for its frames");
                rows.push_interval(stem(&file), [0, 0], BINARY_NORMAL)
            }
            false => {
                let is_shape = |region: &Region| {
                    ["x", "points", "rle"].iter().any(|key| region.value.rest.contains_key(*key))
                };
                ensure!(
                    !annotations.iter().flat_map(|one| &one.result).any(is_shape),
                    "a region of `{file}` has no label"
                );
                rows.push_image(&file, BINARY_NORMAL)
            }
        }
    }

    pub fn finish(self, rows: Rows) -> Table {
        let mut table = rows.finish(Vec::new());
        let tasks = |count| (count > 0).then(|| text::count(count, "task"));
        table.checks.extend(tasks(self.merged_tasks).map(|tasks| {
            let seen =
                format!("{tasks} with several annotations and no ground truth: the labels of all count");
            Check::block(Code::Readers, seen, "mark one annotation of each as the ground truth")
        }));
        if let Some(tasks) = tasks(self.open_tasks) {
            table.checks.note(format!("{tasks} with no annotation: the frames have no label"));
        }
        Table { reviewed_videos: self.reviewed_videos, ..table }
    }
}

impl Marking {
    fn classes(&self) -> Vec<&str> {
        let is_of_classes = |key: &str| key.ends_with("labels") || ["choices", "taxonomy"].contains(&key);
        let lists =
            self.rest.iter().filter(|(key, _)| is_of_classes(key)).filter_map(|(_, list)| list.as_array());
        // A taxonomy gives the path to its class.
        lists
            .flatten()
            .filter_map(|class| class.as_array().map_or(Some(class), |path| path.last())?.as_str())
            .collect()
    }

    /// Counted from 0.
    fn intervals(&self) -> Result<Vec<[i64; 2]>> {
        let mut intervals: Vec<_> = self.ranges.iter().map(|range| [range.start, range.end]).collect();
        for (index, Keyframe { frame, enabled }) in self.sequence.iter().enumerate() {
            let next = self.sequence.get(index + 1).map(|next| next.frame).or(self.frames_count);
            let last = if *enabled {
                next.context("a box lasts to the end, and there is no `framesCount`")?
            } else {
                *frame
            };
            intervals.push([*frame, last]);
        }
        ensure!(intervals.iter().flatten().all(|frame| *frame >= 1), "a region has a frame below 1");
        Ok(intervals.into_iter().map(|frames| frames.map(|frame| frame - 1)).collect())
    }
}
