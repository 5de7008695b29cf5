//! Label Studio's JSON export: a task for each image or video. It counts frames from 1, and marks only what was found.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_frames::{Rectangle, SHARES, picture_size};
use endolake_io::file_types::{IMAGES, VIDEOS, has_extension};
use endolake_io::{Location, text};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::marks::Mark;
use super::paths::stem;
use super::rows::Rows;
use super::shapes::{turned_ellipse, turned_rectangle};
use super::table::{BoxUnit, Declared, Table, VideoLength};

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
    original_width: Option<f64>,
    original_height: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Marking {
    ranges: Vec<Range>,
    sequence: Vec<Keyframe>,
    frames_count: Option<f64>,
    /// Of the whole video, in seconds.
    duration: Option<f64>,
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
    time: Option<f64>,
    #[serde(flatten)]
    shape: Map<String, Value>,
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
    let name = Location::parse(&PREFIX.replace(&address.replace('\\', "/"), "")).to_string();
    let is_address = address.contains("://") || address.starts_with("/data/");
    if is_address { percent_decode_str(&name).decode_utf8_lossy().into_owned() } else { name }
}

/// What the tasks so far leave to be said.
#[derive(Default)]
pub struct Export {
    declared: Declared,
    tracks: usize,
    open_tasks: usize,
}

impl Export {
    pub fn flatten(&mut self, task: Map<String, Value>, rows: &mut Rows) -> Result<()> {
        let Task { data, mut annotations } =
            serde_path_to_error::deserialize(Value::from(task)).context("a Label Studio task")?;
        let mut names = data.values().filter_map(Value::as_str).map(original_name);
        let file = names.find(|name| has_extension(name, VIDEOS) || has_extension(name, IMAGES));
        let file = file.context("a Label Studio task names no image or video in its `data`")?;
        annotations.retain(|annotation| !annotation.was_cancelled);
        if annotations.iter().any(|annotation| annotation.ground_truth) {
            annotations.retain(|annotation| annotation.ground_truth);
        }
        // Shares come with a picture of 1 by 1.
        self.declared.box_unit = Some(BoxUnit::Pixels);
        self.open_tasks += usize::from(annotations.is_empty());
        for (reader, Annotation { result, .. }) in annotations.iter().enumerate() {
            let first_row = rows.count;
            match has_extension(&file, VIDEOS) {
                true => self.add_video(&file, result, rows)?,
                false => add_image(&file, result, rows)?,
            }
            if annotations.len() > 1 {
                rows.fill_from(first_row, "annotator", &(reader + 1).to_string());
            }
        }
        Ok(())
    }

    fn add_video(&mut self, file: &str, regions: &[Region], rows: &mut Rows) -> Result<()> {
        let (video, first_row) = (Some(stem(file)), rows.count);
        for Region { value, .. } in regions {
            let (classes, intervals) =
                (value.classes(), value.intervals().with_context(|| format!("`{file}`"))?);
            ensure!(intervals.is_empty() || !classes.is_empty(), "a region of `{file}` has no label");
            ensure!(
                !value.rest.contains_key("start"),
                "a region of `{file}` is in seconds; give such intervals as a table with `start_time` and `end_time`"
            );
            self.tracks += 1;
            let track = (value.sequence.len() > 1).then_some(self.tracks);
            let keyframe = |at: &Keyframe| Some((at.frame - 1, bounding_box(&at.shape, SHARES)?));
            let keyframes = &value.sequence.iter().filter_map(keyframe).collect_vec();
            for (label, frames) in classes.into_iter().cartesian_product(intervals) {
                rows.push_mark(Mark { video, frames, label, track, keyframes }, 1)?;
            }
        }
        self.declared.reviewed_videos.extend(video.map(str::to_owned));
        self.declared.lengths.extend(regions.iter().find_map(|Region { value, .. }| {
            Some(VideoLength {
                video: video.map(str::to_owned),
                frames: value.frames_count? as i64,
                step: 1,
                rate: value.rate(),
            })
        }));
        if rows.count == first_row {
            let has_classes = regions.iter().any(|region| !region.value.classes().is_empty());
            ensure!(!has_classes, "`{file}` has a label for the whole video, and none for its frames");
            rows.push_mark(
                Mark { video, frames: [0, 0], label: BINARY_NORMAL, track: None, keyframes: &[] },
                1,
            )?;
        }
        Ok(())
    }

    pub fn finish(self, rows: Rows) -> Table {
        let mut table = Table { declared: self.declared, ..rows.finish(Vec::new()) };
        if self.open_tasks > 0 {
            let tasks = text::count(self.open_tasks, "task");
            table.checks.note(format!("{tasks} with no annotation: the frames have no label"));
        }
        table
    }
}

fn add_image(file: &str, regions: &[Region], rows: &mut Rows) -> Result<()> {
    let mut classes = Vec::new();
    for Region { value, original_width, original_height } in regions {
        let shape =
            bounding_box(&value.rest, picture_size(*original_width, *original_height).unwrap_or(SHARES));
        classes.extend(value.classes().into_iter().map(|class| (class, shape)));
    }
    if classes.is_empty() {
        let is_shape =
            |region: &Region| ["x", "points", "rle"].iter().any(|key| region.value.rest.contains_key(*key));
        ensure!(!regions.iter().any(is_shape), "a region of `{file}` has no label");
        classes.push((BINARY_NORMAL, None));
    }
    classes.into_iter().try_for_each(|(class, shape)| rows.push_image(file, class, shape))
}

/// A shape's numbers are percentages of the picture. A rectangle turns about its top left corner.
fn bounding_box(shape: &Map<String, Value>, picture: [u32; 2]) -> Option<Rectangle> {
    let scaled = |[x, y]: [Option<&Value>; 2]| {
        Some([x?.as_f64()? * f64::from(picture[0]) / 100.0, y?.as_f64()? * f64::from(picture[1]) / 100.0])
    };
    let pair = |x: &str, y: &str| scaled([shape.get(x), shape.get(y)]);
    let turn = shape.get("rotation").and_then(Value::as_f64).unwrap_or(0.0);
    let around = match (shape.get("points").and_then(Value::as_array), pair("radiusX", "radiusY")) {
        (Some(points), _) => {
            Rectangle::around(points.iter().filter_map(|point| scaled([point.get(0), point.get(1)])), None)?
        }
        (_, Some(radii)) => turned_ellipse(pair("x", "y")?, radii, turn),
        // A key point has a width, and no height.
        _ => {
            let ([left, top], [width, height]) = (pair("x", "y")?, pair("width", "height")?);
            turned_rectangle([left, top, left + width, top + height], turn, [left, top])?
        }
    };
    Some(around.or_on(Some(picture)))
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

    /// Label Studio never looks at the video's own rate. It counts 24 frames a second unless its project says otherwise.
    fn rate(&self) -> Option<f64> {
        let of_keyframe =
            self.sequence.last().and_then(|keyframe| Some(keyframe.frame as f64 / keyframe.time?));
        let of_video = self.frames_count.zip(self.duration).map(|(frames, seconds)| frames / seconds);
        // The count is rounded, so a keyframe's time is more exact, where the two agree.
        let is_near = |rate: &f64| {
            self.duration
                .zip(self.frames_count)
                .is_none_or(|(seconds, frames)| (rate * seconds - frames).abs() <= 1.0)
        };
        of_keyframe.filter(is_near).or(of_video).filter(|rate| rate.is_finite() && *rate > 0.0)
    }

    /// Counted from 0.
    fn intervals(&self) -> Result<Vec<[i64; 2]>> {
        let mut intervals: Vec<_> = self.ranges.iter().map(|range| [range.start, range.end]).collect();
        for (index, Keyframe { frame, enabled, .. }) in self.sequence.iter().enumerate() {
            let next = self
                .sequence
                .get(index + 1)
                .map(|next| next.frame)
                .or(self.frames_count.map(|count| count as i64));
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
