//! Reads a few frames from anywhere in a video, without decoding all that comes before them.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Error, Result};
use endolake_frames::Frame;
use endolake_image::{Framing, Rgb};
use endolake_ingest::pixels::{self, Section};

const LEAST_SECTION_FRAMES: i64 = 100;
const BATCH: usize = 16;

/// One video's frames in order, or some stills.
pub struct FrameSeeker {
    pub frames: Vec<Frame>,
    /// Empty unless the frames are in one long video file.
    sections: Vec<Section>,
    /// Of that file's frames.
    size: [usize; 2],
}

impl FrameSeeker {
    pub fn new(frames: Vec<Frame>) -> Result<Self> {
        let sections = pixels::sections(&frames, LEAST_SECTION_FRAMES)?;
        let mut size = [0; 2];
        if !sections.is_empty() {
            let first = &pixels::whole(&frames[..1], 1).next().context("a section has a frame")??[0];
            size = [first.width, first.height];
        }
        Ok(Self { frames, sections, size })
    }

    pub fn video_id(&self) -> &str {
        self.frames.first().and_then(|frame| frame.video_id.as_deref()).unwrap_or_default()
    }

    /// The rows of the frames with those numbers.
    pub fn rows(&self, numbers: RangeInclusive<i64>) -> Range<usize> {
        let first = self.frames.partition_point(|frame| frame.frame_number < Some(*numbers.start()));
        first..first.max(self.frames.partition_point(|frame| frame.frame_number <= Some(*numbers.end())))
    }

    pub fn row(&self, number: i64) -> Option<usize> {
        self.rows(number..=number).next()
    }

    /// What `keep` makes of the frame in each of `rows`, which rise.
    pub fn read<T>(&self, rows: &[usize], keep: impl Fn(&Frame, Rgb) -> Result<T>) -> Result<Vec<T>> {
        let section_of = |row: usize| self.sections.partition_point(|section| section.rows.end <= row);
        let mut kept = Vec::new();
        for rows in rows.chunk_by(|a, b| section_of(*a) == section_of(*b)) {
            // A section checks that its seek was right. If it was not, the video is read from its start.
            let sought =
                self.sections.get(section_of(rows[0])).and_then(|at| self.read_section(at, rows, &keep).ok());
            kept.extend(sought.map_or_else(|| self.read_forwards(rows, &keep), Ok)?);
        }
        Ok(kept)
    }

    /// As [`Self::read`], by row, but an image that is gone takes no other with it. Its error goes to `failures`.
    pub fn read_skipping_missing<T>(
        &self,
        rows: &[usize],
        keep: impl Fn(&Frame, Rgb) -> Result<T>,
        failures: &mut Vec<Error>,
    ) -> Vec<(usize, T)> {
        let is_video = self.frames.iter().any(pixels::is_in_video_file);
        let parts = rows.chunks(if is_video { usize::MAX } else { 1 });
        let read = parts.map(|rows| Ok(rows.iter().copied().zip(self.read(rows, &keep)?)));
        read.filter_map(|part| part.map_err(|error| failures.push(error)).ok()).flatten().collect()
    }

    fn read_section<T>(
        &self,
        section: &Section,
        rows: &[usize],
        keep: impl Fn(&Frame, Rgb) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut kept, mut row) = (Vec::new(), section.rows.start);
        for images in section.batches(&self.frames, Framing::whole(self.size), BATCH)? {
            for image in images? {
                if rows.binary_search(&row).is_ok() {
                    kept.push(keep(&self.frames[row], image)?);
                }
                row += 1;
            }
        }
        Ok(kept)
    }

    fn read_forwards<T>(&self, rows: &[usize], keep: impl Fn(&Frame, Rgb) -> Result<T>) -> Result<Vec<T>> {
        let frames: Vec<&Frame> = rows.iter().map(|&row| &self.frames[row]).collect();
        let mut kept = Vec::new();
        for images in pixels::whole(&frames, BATCH) {
            for image in images? {
                kept.push(keep(frames[kept.len()], image)?);
            }
        }
        Ok(kept)
    }
}
