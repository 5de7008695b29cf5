//! CVAT's XML, "for video" and "for images". A frame with no annotation is normal.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_io::file_types::{VIDEOS, has_extension};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::Table;
use super::rows::Rows;
use crate::keys::{stem, trailing_number};

pub const FILE_NAME: &str = "annotations.xml";

pub fn is_xml(text: &str) -> bool {
    ["<?xml", "<annotations"].iter().any(|start| text.trim_start().starts_with(start))
}

#[derive(Default)]
struct Export {
    /// The first text of each element of `meta` that says what was annotated.
    meta: HashMap<String, String>,
    tasks: usize,
    /// A class, and its first and last frame.
    intervals: Vec<(String, [i64; 2])>,
    /// Each with its classes.
    images: Vec<(String, Vec<String>)>,
    track_label: String,
    is_track_visible: bool,
}

/// The export of a job does not name its video, so then `file_name` does.
pub fn read(text: &str, file_name: &str) -> Result<Table> {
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
    export.into_table(file_name)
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
        match (path.len(), path.last().map_or("", String::as_str), name.as_str()) {
            (0, _, root) => ensure!(root == "annotations", "it is XML, but no export of CVAT"),
            (_, _, "task") => self.tasks += 1,
            (_, "task" | "job" | "meta", "name" | "source" | "size" | "start_frame" | "stop_frame") => {
                let text = quick_xml::escape::unescape(&reader.read_text(element.name())?)?.trim().to_owned();
                self.meta.entry(name).or_insert(text);
                return Ok(());
            }
            (1, _, "track") => (self.track_label, self.is_track_visible) = (attribute("label")?, false),
            (2, "track", _) if name != "attribute" => {
                let is_visible = optional("outside")?.is_none_or(|outside| outside == "0");
                self.follow_track(frame()?, is_visible);
            }
            (1, _, "tag") => self.intervals.push((attribute("label")?, [frame()?; 2])),
            (1, _, "image") => self.images.push((attribute("name")?, Vec::new())),
            (2, "image", _) => {
                let label = attribute("label")?;
                self.images.last_mut().into_iter().for_each(|(_, labels)| labels.push(label.clone()));
            }
            _ => {}
        }
        path.push(name);
        Ok(())
    }

    /// A track is seen from a shape up to the next one that is `outside`.
    fn follow_track(&mut self, frame: i64, is_visible: bool) {
        match self.intervals.last_mut().filter(|_| self.is_track_visible) {
            Some((_, [_, last])) => *last = (*last).max(frame - i64::from(!is_visible)),
            None if is_visible => self.intervals.push((self.track_label.clone(), [frame; 2])),
            None => {}
        }
        self.is_track_visible = is_visible;
    }

    fn into_table(mut self, file_name: &str) -> Result<Table> {
        let text = |key: &str| self.meta.get(key).map(String::as_str).filter(|text| !text.is_empty());
        let number = |key: &str| text(key)?.parse::<u32>().ok().map(i64::from);
        let source = text("source").filter(|source| has_extension(source, VIDEOS));
        ensure!(
            self.tasks <= 1 || (source.is_none() && self.intervals.is_empty()),
            "it is a project of several videos, whose frames CVAT numbers on; export each task, and give the folder"
        );
        let video = stem(source.or(text("name")).unwrap_or(file_name));
        let mut rows = Rows::default();
        for (name, labels) in &mut self.images {
            if labels.is_empty() {
                labels.push(BINARY_NORMAL.to_owned());
            }
            // The frames of a video are named `frame_000012`.
            match trailing_number(stem(name)).filter(|_| source.is_some() || !name.contains('.')) {
                Some(frame) => {
                    labels.iter().try_for_each(|label| rows.push_interval(video, [frame; 2], label))?
                }
                None => labels.iter().try_for_each(|label| rows.push_image(name, label))?,
            }
        }
        if !self.images.is_empty() {
            return Ok(rows.finish(Vec::new()));
        }
        let Some(last) = number("stop_frame").or(number("size").map(|size| size - 1)) else {
            bail!("its `meta` does not say which frames were annotated")
        };
        self.intervals.sort_by_key(|(_, frames)| *frames);
        let mut next = number("start_frame").unwrap_or(0);
        for (label, frames) in &self.intervals {
            if next < frames[0] {
                rows.push_interval(video, [next, frames[0] - 1], BINARY_NORMAL)?;
            }
            rows.push_interval(video, *frames, label)?;
            next = next.max(frames[1] + 1);
        }
        if next <= last {
            rows.push_interval(video, [next, last], BINARY_NORMAL)?;
        }
        Ok(rows.finish(Vec::new()))
    }
}
