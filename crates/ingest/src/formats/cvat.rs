//! CVAT's XML, "for video" and "for images". A frame with no annotation is normal.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_frames::{Rectangle, picture_size};
use endolake_io::file_types::{VIDEOS, has_extension};
use endolake_io::text;
use itertools::Itertools;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::marks::Mark;
use super::paths::{stem, trailing_number};
use super::rows::Rows;
use super::shapes::{turned_ellipse, turned_rectangle};
use super::table::{BoxUnit, Declared, Table, VideoLength};

const META: [&str; 7] = ["name", "source", "mode", "size", "start_frame", "stop_frame", "frame_filter"];
const FOR_IMAGES: &str = "export it as \"CVAT for images\"";

pub fn is_xml(text: &str) -> bool {
    ["<?xml", "<annotations"].iter().any(|start| text.trim_start().starts_with(start))
}

#[derive(Default)]
struct Export {
    /// The first text of each element of `meta` that says what was annotated.
    meta: HashMap<String, String>,
    tasks: usize,
    /// Each class that could be given, and the kind of mark that it is for.
    labels: Vec<(String, String)>,
    attributes: BTreeSet<String>,
    intervals: Vec<Interval>,
    images: Vec<Image>,
    /// The class of each.
    tracks: Vec<String>,
    is_track_visible: bool,
}

struct Interval {
    label: String,
    /// Both ends are included.
    frames: [i64; 2],
    track: Option<usize>,
    keyframes: Vec<(i64, Rectangle)>,
}

struct Image {
    name: String,
    subset: Option<String>,
    size: Option<[u32; 2]>,
    marks: Vec<(String, Option<Rectangle>)>,
}

pub fn read(text: &str) -> Result<Table> {
    let (mut reader, mut export, mut path) = (Reader::from_str(text), Export::default(), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let step = match reader.read_event().context("its XML is damaged")? {
            Event::Start(element) => export.start(&element, &mut path, &mut reader),
            Event::End(_) => Ok(_ = path.pop()),
            Event::Eof => break,
            _ => Ok(()),
        };
        let position = reader.buffer_position() as usize;
        step.with_context(|| {
            format!("line {}", 1 + text.bytes().take(position).filter(|byte| *byte == b'\n').count())
        })?;
    }
    ensure!(path.is_empty(), "its XML is cut short");
    export.into_table()
}

/// `None` for a tag, and for a shape with no area, such as a point or a line.
fn bounding_box(
    kind: &str,
    number: impl Fn(&str) -> Option<f64>,
    points: Option<String>,
) -> Option<Rectangle> {
    let (pair, turn) = (|x, y| Some([number(x)?, number(y)?]), number("rotation").unwrap_or(0.0));
    match kind {
        "box" => {
            let ([left, top], [right, bottom]) = (pair("xtl", "ytl")?, pair("xbr", "ybr")?);
            turned_rectangle([left, top, right, bottom], turn, [left.midpoint(right), top.midpoint(bottom)])
        }
        "mask" => {
            let ([left, top], [width, height]) = (pair("left", "top")?, pair("width", "height")?);
            Some(Rectangle { sides: [left, top, left + width, top + height], picture: None })
        }
        "ellipse" => Some(turned_ellipse(pair("cx", "cy")?, pair("rx", "ry")?, turn)),
        "polygon" => {
            let numbers: Vec<f64> =
                points?.split([',', ';']).map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
            Rectangle::around(numbers.as_chunks().0.iter().copied(), None)
        }
        _ => None,
    }
}

impl Export {
    fn start(
        &mut self,
        element: &BytesStart,
        path: &mut Vec<String>,
        reader: &mut Reader<&[u8]>,
    ) -> Result<()> {
        let name = String::from_utf8_lossy(element.name().as_ref()).into_owned();
        let optional = |key: &str| match element.try_get_attribute(key)? {
            Some(attribute) => anyhow::Ok(Some(attribute.unescape_value()?.into_owned())),
            None => Ok(None),
        };
        let attribute = |key: &str| optional(key)?.with_context(|| format!("a `{name}` has no `{key}`"));
        let frame =
            || anyhow::Ok(attribute("frame")?.parse::<u32>().context("a `frame` is no frame number")?.into());
        let number = |key: &str| optional(key).ok()??.parse::<f64>().ok();
        let shape = || {
            let points = optional("points")?;
            let has_area =
                (name == "box" && optional("xtl")?.is_some()) || (name == "polygon" && points.is_some());
            let shape = bounding_box(&name, number, points);
            ensure!(shape.is_some() || !has_area, "a `{name}` has a coordinate that is no number");
            Ok(shape)
        };
        let mut text =
            || anyhow::Ok(quick_xml::escape::unescape(&reader.read_text(element.name())?)?.trim().to_owned());
        match (path.len(), path.last().map_or("", String::as_str), name.as_str()) {
            (0, _, root) => ensure!(root == "annotations", "it is XML, but no export of CVAT"),
            (_, _, "task") => self.tasks += 1,
            (_, "task" | "job" | "meta", key) if META.contains(&key) => {
                self.meta.entry(name).or_insert(text()?);
                return Ok(());
            }
            (_, "original_size", _) => {
                self.meta.entry(name).or_insert(text()?);
                return Ok(());
            }
            (_, "label", "name") => return text().map(|class| self.labels.push((class, "any".to_owned()))),
            (_, "label", "type") => {
                return text().map(|kind| {
                    self.labels.last_mut().into_iter().for_each(|label| label.1.clone_from(&kind))
                });
            }
            (_, _, "attribute") => self.attributes.extend(optional("name")?),
            (1, _, "track") => {
                self.tracks.push(attribute("label")?);
                self.is_track_visible = false;
            }
            (2, "track", _) => {
                let is_visible = optional("outside")?.is_none_or(|outside| outside == "0");
                let size = picture_size(
                    self.number("width").map(|side| side as f64),
                    self.number("height").map(|side| side as f64),
                );
                self.follow_track(frame()?, is_visible, shape()?.map(|shape| shape.or_on(size)));
            }
            (1, _, "tag") => self.intervals.push(Interval {
                label: attribute("label")?,
                frames: [frame()?; 2],
                track: None,
                keyframes: Vec::new(),
            }),
            (1, _, "image") => self.images.push(Image {
                name: attribute("name")?,
                subset: optional("subset")?,
                size: picture_size(number("width"), number("height")),
                marks: Vec::new(),
            }),
            (2, "image", _) => {
                let label = attribute("label")?;
                if let Some(image) = self.images.last_mut() {
                    image.marks.push((label, shape()?.map(|shape| shape.or_on(image.size))));
                }
            }
            _ => {}
        }
        path.push(name);
        Ok(())
    }

    /// A track is seen from a shape up to the next one that is `outside`.
    fn follow_track(&mut self, frame: i64, is_visible: bool, shape: Option<Rectangle>) {
        if is_visible && !self.is_track_visible {
            let (label, track) = (self.tracks.last().cloned().unwrap_or_default(), Some(self.tracks.len()));
            self.intervals.push(Interval { label, frames: [frame; 2], track, keyframes: Vec::new() });
        }
        if let Some(seen) = self.intervals.last_mut().filter(|_| is_visible || self.is_track_visible) {
            seen.frames[1] = seen.frames[1].max(frame - i64::from(!is_visible));
            seen.keyframes.extend(shape.filter(|_| is_visible).map(|shape| (frame, shape)));
        }
        self.is_track_visible = is_visible;
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.meta.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    fn number(&self, key: &str) -> Option<i64> {
        self.text(key)?.trim_start_matches("step=").parse::<u32>().ok().map(i64::from)
    }

    fn into_table(self) -> Result<Table> {
        let source = self.text("source").filter(|source| has_extension(source, VIDEOS));
        ensure!(
            self.tasks <= 1 || (source.is_none() && self.intervals.is_empty()),
            "it is a project of several videos, whose frames CVAT numbers on; export each task, and give the folder"
        );
        // The export of a job names no video.
        let video = source.or(self.text("name")).map(stem);
        let of_kind = |wanted: &str| {
            self.labels
                .iter()
                .filter(|(_, kind)| kind == wanted)
                .map(|(class, _)| class.clone())
                .collect::<BTreeSet<_>>()
        };
        let mut rows = Rows::default();
        let mut declared = Declared {
            classes: self.labels.iter().map(|(class, _)| class.clone()).collect(),
            box_unit: Some(BoxUnit::Pixels),
            ..Declared::default()
        };
        if self.images.is_empty() {
            ensure!(
                self.text("mode") != Some("annotation"),
                "its task is of images, so its frame numbers are only their places in the task; {FOR_IMAGES}"
            );
            let lost = of_kind("tag")
                .into_iter()
                .filter(|tag| self.intervals.iter().all(|interval| interval.label != *tag))
                .collect_vec();
            ensure!(
                lost.is_empty(),
                "it declares the tag {}, and \"CVAT for video\" leaves tags out; {FOR_IMAGES}",
                text::list(&lost)
            );
            declared.droppable_classes = of_kind("any");
            self.push_video(video, &mut rows)?;
        } else {
            let is_of_video = source.is_some() || self.images.iter().all(|image| !image.name.contains('.'));
            self.push_images(video, is_of_video, &mut rows)?;
        }
        // A job may be any part of its video, and so is a task that starts late.
        let last = self
            .number("stop_frame")
            .filter(|_| source.is_some() && self.tasks == 1 && self.number("start_frame") == Some(0));
        declared.lengths.extend(last.map(|last| VideoLength {
            video: video.map(str::to_owned),
            frames: last + 1,
            step: self.step(),
            rate: None,
        }));
        let mut table = Table { declared, ..rows.finish(Vec::new()) };
        if !self.attributes.is_empty() {
            table
                .checks
                .note(format!("the attributes of its marks are not read: {}", text::list(&self.attributes)));
        }
        Ok(table)
    }

    fn push_images(&self, video: Option<&str>, is_of_video: bool, rows: &mut Rows) -> Result<()> {
        let has_subsets = !self.images.iter().map(|image| &image.subset).all_equal();
        for Image { name, subset, marks, .. } in &self.images {
            let (first_row, subset) = (rows.count, subset.as_deref().filter(|_| has_subsets));
            // The frames of a video are named `frame_000012`.
            let frame = trailing_number(stem(name)).filter(|_| is_of_video);
            let given = marks.iter().map(|(label, shape)| (label.as_str(), *shape));
            for (label, shape) in given.chain(marks.is_empty().then_some((BINARY_NORMAL, None))) {
                match frame {
                    Some(frame) => {
                        let keyframe = shape.map(|shape| (frame, shape));
                        let mark = Mark {
                            video,
                            frames: [frame; 2],
                            label,
                            track: None,
                            keyframes: keyframe.as_slice(),
                        };
                        rows.push_mark(mark, self.step())?
                    }
                    None => {
                        rows.push_image(&subset.into_iter().chain([name.as_str()]).join("/"), label, shape)?
                    }
                }
            }
            subset.inspect(|subset| rows.fill_from(first_row, "split", subset));
        }
        Ok(())
    }

    fn step(&self) -> i64 {
        self.number("frame_filter").unwrap_or(1).max(1)
    }

    fn push_video(&self, video: Option<&str>, rows: &mut Rows) -> Result<()> {
        let (mut next, step) = (self.number("start_frame").unwrap_or(0), self.step());
        let Some(last) = self
            .number("stop_frame")
            .or(self.number("size").map(|size| next + (size - 1).saturating_mul(step).min(u32::MAX.into())))
        else {
            bail!("its `meta` does not say which frames were annotated")
        };

        let of_tracks = self.intervals.iter().counts_by(|interval| interval.track);
        let mut push = |frames, label, track, keyframes| {
            rows.push_mark(Mark { video, frames, label, track, keyframes }, step)
        };
        for Interval { label, frames: [first, end], track, keyframes } in
            self.intervals.iter().sorted_by_key(|interval| interval.frames)
        {
            if next < *first {
                push([next, first - 1], BINARY_NORMAL, None, &[])?;
            }
            // CVAT writes a lone shape as a track of one frame. Such shapes join their neighbours, as tags do.
            push(
                [*first, *end],
                label,
                track.filter(|_| end - first >= step || of_tracks[track] > 1),
                keyframes,
            )?;
            next = next.max(first + ((end - first) / step + 1) * step);
        }
        if next <= last { push([next, last], BINARY_NORMAL, None, &[]) } else { Ok(()) }
    }
}
