//! A long video cut at keyframes into sections, which separate decoders can read at once.
//!
//! A seek can land on another frame than the container says, so no section is taken on trust. Each decodes one frame
//! past its end, and must find exactly the claimed number of frames before it. That frame must also have the very
//! pixels with which the next section starts. The first section does not seek, so if all succeed, all are right.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use endolake_frames::Frame;
use endolake_image::{Framing, Rgb};
use endolake_io::PinnedFile;
use endolake_io::hash::hash_bytes;
use endolake_io::video::{Decoder, Keyframe, Selection, keyframes};

use super::sources::{checked_file, ffmpeg_size, place_in_video, selection, video_source};

/// Where two sections meet.
struct Seam {
    keyframe: Keyframe,
    /// Of the keyframe's pixels, from whichever section decodes it first.
    hash: OnceLock<String>,
}

impl Seam {
    fn check(&self, image: &Rgb) -> Result<()> {
        let hash = hash_bytes(&image.pixels);
        ensure!(
            *self.hash.get_or_init(|| hash.clone()) == hash,
            "two sections disagree on the frame that they share"
        );
        Ok(())
    }
}

pub struct Section {
    /// Among the frames that were cut.
    pub rows: Range<usize>,
    file: PinnedFile,
    start: Option<Arc<Seam>>,
    end: Option<Arc<Seam>>,
}

/// Cuts `frames` into sections of at least `length` decoded frames. Empty unless they are rising frames of one video
/// file and make two sections or more.
pub fn sections(frames: &[Frame], length: i64) -> Result<Vec<Section>> {
    let Some(places) = frames.iter().map(place_in_video).collect::<Option<Vec<_>>>() else {
        return Ok(Vec::new());
    };
    let is_one_video = places.is_sorted_by(|a, b| a.0 == b.0 && a.1 < b.1);
    let Some(&(hash, _)) = places.last().filter(|&&(_, last)| is_one_video && last >= 2 * length) else {
        return Ok(Vec::new());
    };
    let source = video_source(&frames[0])?;
    let file = checked_file(&source, hash).with_context(|| format!("cannot read {source}"))?;
    let indices: Vec<i64> = places.iter().map(|place| place.1).collect();
    Ok(cut(&indices, keyframes(file.path()), file, length))
}

pub(super) fn cut(indices: &[i64], keyframes: Vec<Keyframe>, file: PinnedFile, length: i64) -> Vec<Section> {
    let (mut sections, mut start, mut first_row) = (Vec::new(), None::<Arc<Seam>>, 0);
    for keyframe in keyframes {
        let row = indices.partition_point(|&index| index < keyframe.index);
        // Every section needs a row, since a video counts as whole, and so as checked, when all its rows are there.
        if keyframe.index - origin(&start) >= length && first_row < row && row < indices.len() {
            let end = Some(Arc::new(Seam { keyframe, hash: OnceLock::new() }));
            sections.push(Section { rows: first_row..row, file: file.clone(), start, end: end.clone() });
            (start, first_row) = (end, row);
        }
    }
    if start.is_some() {
        sections.push(Section { rows: first_row..indices.len(), file, start, end: None });
    }
    sections
}

/// The index in the video of a section's first decoded frame.
fn origin(start: &Option<Arc<Seam>>) -> i64 {
    start.as_ref().map_or(0, |seam| seam.keyframe.index)
}

impl Section {
    /// As [`for_network`](super::for_network), for its rows of the `frames` that were cut. The last batch comes only
    /// when the checks have passed. After an error in any section, the rows of all are to be thrown away.
    pub fn batches(
        &self,
        frames: &[Frame],
        framing: Framing,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<Rgb>>>> {
        let frames = &frames[self.rows.clone()];
        let first = place_in_video(&frames[0]).context("a section's frames are not in a video")?;
        let selection = Selection {
            after: self.start.as_ref().map(|seam| seam.keyframe),
            until: self.end.as_ref().map(|seam| seam.keyframe),
            ..selection(first, frames[1..].iter())
        };
        let decoder = Decoder::open(&self.file, selection, ffmpeg_size(framing), 1)?;
        let mut reader = SectionReader { section: self, selection, decoder, position: origin(&self.start) };
        let count = frames.len().div_ceil(batch_size);
        Ok(frames.chunks(batch_size).zip(1..).map(move |(frames, number)| {
            let indices = frames.iter().filter_map(place_in_video).map(|place| place.1);
            let images = indices.map(|index| framing.apply(reader.frame(index)?)).collect::<Result<_>>()?;
            if number == count {
                reader.check_end()?;
            }
            Ok(images)
        }))
    }
}

struct SectionReader<'a> {
    section: &'a Section,
    selection: Selection,
    decoder: Decoder,
    /// The index of the first frame that has been neither read nor skipped.
    position: i64,
}

impl SectionReader<'_> {
    fn frame(&mut self, wanted: i64) -> Result<Rgb> {
        let mut latest = None;
        for index in (self.position..=wanted).filter(|&index| self.selection.holds(index)) {
            let image =
                self.decoder.next_frame()?.context("a section has fewer frames than the container says")?;
            let seams = [&self.section.start, &self.section.end].into_iter().flatten();
            seams.filter(|seam| seam.keyframe.index == index).try_for_each(|seam| seam.check(&image))?;
            latest = Some(image);
        }
        self.position = wanted + 1;
        latest.context("a frame was asked for twice")
    }

    fn check_end(&mut self) -> Result<()> {
        let Some(seam) = &self.section.end else { return self.decoder.stop() };
        self.frame(seam.keyframe.index)?;
        ensure!(self.decoder.next_frame()?.is_none(), "a section has more frames than the container says");
        Ok(())
    }
}
