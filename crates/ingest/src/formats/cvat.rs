//! CVAT's XML, "for video" and "for images". A frame with no annotation is normal.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_io::file_types::{VIDEOS, has_extension};
use endolake_io::text;
use itertools::Itertools;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::marks::Mark;
use super::paths::{stem, trailing_number};
use super::rows::Rows;
use super::table::{Declared, Table, VideoLength};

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
    /// A class, its first and last frame, and its track.
    intervals: Vec<(String, [i64; 2], Option<usize>)>,
    images: Vec<Image>,
    /// The class of each.
    tracks: Vec<String>,
    is_track_visible: bool,
}

struct Image {
    name: String,
    subset: Option<String>,
    labels: Vec<String>,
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
        let mut text =
            || anyhow::Ok(quick_xml::escape::unescape(&reader.read_text(element.name())?)?.trim().to_owned());
        match (path.len(), path.last().map_or("", String::as_str), name.as_str()) {
            (0, _, root) => ensure!(root == "annotations", "it is XML, but no export of CVAT"),
            (_, _, "task") => self.tasks += 1,
            (_, "task" | "job" | "meta", key) if META.contains(&key) => {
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
                self.follow_track(frame()?, is_visible);
            }
            (1, _, "tag") => self.intervals.push((attribute("label")?, [frame()?; 2], None)),
            (1, _, "image") => self.images.push(Image {
                name: attribute("name")?,
                subset: optional("subset")?,
                labels: Vec::new(),
            }),
            (2, "image", _) => {
                let label = attribute("label")?;
                self.images.last_mut().into_iter().for_each(|image| image.labels.push(label.clone()));
            }
            _ => {}
        }
        path.push(name);
        Ok(())
    }

    /// A track is seen from a shape up to the next one that is `outside`.
    fn follow_track(&mut self, frame: i64, is_visible: bool) {
        match self.intervals.last_mut().filter(|_| self.is_track_visible) {
            Some((_, [_, last], _)) => *last = (*last).max(frame - i64::from(!is_visible)),
            None if is_visible => self
                .intervals
                .extend(self.tracks.last().map(|label| (label.clone(), [frame; 2], Some(self.tracks.len())))),
            None => {}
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
            ..Declared::default()
        };
        if self.images.is_empty() {
            ensure!(
                self.text("mode") != Some("annotation"),
                "its task is of images, so its frame numbers are only their places in the task; {FOR_IMAGES}"
            );
            let lost = of_kind("tag")
                .into_iter()
                .filter(|tag| self.intervals.iter().all(|(class, ..)| class != tag))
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
        for Image { name, subset, labels } in &self.images {
            let (first_row, subset) = (rows.count, subset.as_deref().filter(|_| has_subsets));
            // The frames of a video are named `frame_000012`.
            let frame = trailing_number(stem(name)).filter(|_| is_of_video);
            for label in labels.iter().map(String::as_str).chain(labels.is_empty().then_some(BINARY_NORMAL)) {
                match frame {
                    Some(frame) => {
                        rows.push_mark(Mark { video, frames: [frame; 2], label, track: None }, self.step())?
                    }
                    None => rows.push_image(&subset.into_iter().chain([name.as_str()]).join("/"), label)?,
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

        let of_tracks = self.intervals.iter().counts_by(|(_, _, track)| *track);
        let mut push = |frames, label, track| rows.push_mark(Mark { video, frames, label, track }, step);
        for (label, [first, end], track) in self.intervals.iter().sorted_by_key(|(_, frames, _)| *frames) {
            if next < *first {
                push([next, first - 1], BINARY_NORMAL, None)?;
            }
            // CVAT writes a lone shape as a track of one frame. Such shapes join their neighbours, as tags do.
            push([*first, *end], label, track.filter(|_| end - first >= step || of_tracks[track] > 1))?;
            next = next.max(first + ((end - first) / step + 1) * step);
        }
        if next <= last { push([next, last], BINARY_NORMAL, None) } else { Ok(()) }
    }
}
