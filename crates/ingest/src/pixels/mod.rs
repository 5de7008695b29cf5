//! The pixels of a dataset's frames, from images, archives or videos.

mod sections;
mod sources;
mod stressed;
#[cfg(test)]
mod tests;

use std::borrow::Borrow;

use anyhow::{Context, Result, ensure};
use endolake_frames::Frame;
use endolake_image::{Framing, Rgb, decode};
use endolake_io::archive;
use endolake_io::hash::hash_bytes;
use endolake_io::runtime::with_many_requests;
use endolake_io::video::{Decoder, Selection};
use rayon::prelude::*;

pub use self::sections::{Section, sections};
use self::sources::{CHANGED, checked_file, ffmpeg_size, place_in_video, selection, source, video_source};
pub use self::stressed::SeededStress;
use crate::media::Source;

/// Raise it when [`for_network`] would give a video's frame other pixels. It is part of the id of all that is made
/// from them, so features of two kinds are never mixed.
pub const VIDEO_LOGIC: &str = "2";

/// The role of [`VIDEO_LOGIC`] among a recipe's inputs.
pub const VIDEO_ROLE: &str = "video_pixels";

/// The frames in order, framed for a network. Each must have a `content_hash`. A video is decoded with that
/// many `threads`, and images in parallel unless it is 1.
///
/// A video is read forwards: a step back starts it again, so shuffle the pixels and not the frames.
pub fn for_network<F: Borrow<Frame> + Sync>(
    frames: &[F],
    framing: Framing,
    batch_size: usize,
    threads: usize,
) -> impl Iterator<Item = Result<Vec<Rgb>>> + Send {
    Reader { framing: Some(framing), ffmpeg_size: ffmpeg_size(framing), threads, video: None, held: None }
        .batches(frames, batch_size)
}

/// As [`for_network`], but the caller has yet to apply `framing`. A video may have its size already.
pub fn before_framing<F: Borrow<Frame> + Sync>(
    frames: &[F],
    framing: Framing,
    batch_size: usize,
    threads: usize,
) -> impl Iterator<Item = Result<Vec<Rgb>>> + Send {
    Reader { framing: None, ffmpeg_size: ffmpeg_size(framing), threads, video: None, held: None }
        .batches(frames, batch_size)
}

/// As [`for_network`], but slower: a video's frame gets the very pixels that it would get as a lossless image.
pub fn thumbnails<F: Borrow<Frame> + Sync>(
    frames: &[F],
    side: usize,
    batch_size: usize,
) -> impl Iterator<Item = Result<Vec<Rgb>>> + Send {
    let threads = rayon::current_num_threads();
    let framing = Framing::whole([side; 2]);
    Reader { framing: Some(framing), ffmpeg_size: None, threads, video: None, held: None }
        .batches(frames, batch_size)
}

/// As [`for_network`], but each frame keeps its own size.
pub fn whole<F: Borrow<Frame> + Sync>(
    frames: &[F],
    batch_size: usize,
) -> impl Iterator<Item = Result<Vec<Rgb>>> + Send {
    let threads = rayon::current_num_threads();
    Reader { framing: None, ffmpeg_size: None, threads, video: None, held: None }.batches(frames, batch_size)
}

fn framed(framing: Option<Framing>, image: Rgb) -> Result<Rgb> {
    match framing {
        Some(framing) => framing.apply(image),
        None => Ok(image),
    }
}

/// The `source_member` and `content_hash` of a video's frame.
pub(super) fn in_video(video: &str, index: i64) -> String {
    format!("{video}#{index}")
}

pub fn hash_is_of_video_frame(content_hash: &str) -> bool {
    content_hash.contains('#')
}

pub fn is_in_video_file(frame: &Frame) -> bool {
    frame.content_hash.as_deref().is_some_and(hash_is_of_video_frame)
}

enum Pixels<'a> {
    Resized(Rgb),
    Encoded(Source, &'a str),
}

struct OpenVideo {
    hash: String,
    decoder: Decoder,
    selection: Selection,
    /// The index of the frame that the decoder gives next.
    position: i64,
}

struct Reader {
    framing: Option<Framing>,
    ffmpeg_size: Option<[usize; 2]>,
    threads: usize,
    video: Option<OpenVideo>,
    /// The pixels of the next frame, where it repeats the one before it.
    held: Option<Rgb>,
}

impl Reader {
    fn batches<F: Borrow<Frame> + Sync>(
        mut self,
        frames: &[F],
        batch_size: usize,
    ) -> impl Iterator<Item = Result<Vec<Rgb>>> + Send {
        let (batch_size, framing) = (batch_size.max(1), self.framing);
        (0..frames.len()).step_by(batch_size).map(move |start| {
            let rows = start..frames.len().min(start.saturating_add(batch_size));
            let pixels: Vec<_> =
                rows.map(|row| self.pixels_of_first(&frames[row..])).collect::<Result<_>>()?;
            let finish = |pixels| match pixels {
                Pixels::Resized(image) => Ok(image),
                Pixels::Encoded(source, hash) => framed(framing, read_image(&source, hash)?),
            };
            let is_remote =
                |pixels: &Pixels| matches!(pixels, Pixels::Encoded(source, _) if source.is_remote());
            let has_images = pixels.iter().any(|pixels| matches!(pixels, Pixels::Encoded(..)));
            if pixels.iter().any(is_remote) {
                with_many_requests(true, || pixels.into_par_iter().map(finish).collect())
            } else if has_images && self.threads > 1 {
                pixels.into_par_iter().map(finish).collect()
            } else {
                // On this thread, which leaves the pool to the network.
                pixels.into_iter().map(finish).collect()
            }
        })
    }

    /// The pixels of the first of `frames`. The rest tell a video's decoder what it may skip.
    fn pixels_of_first<'a, F: Borrow<Frame>>(&mut self, frames: &'a [F]) -> Result<Pixels<'a>> {
        let frame = frames[0].borrow();
        let Some(place) = place_in_video(frame) else {
            let (source, hash) = source(frame)?;
            // Unpacked here, so that the pool's threads do not all wait for it.
            source.member.as_ref().map(|_| archive::open(&source.location)).transpose()?;
            return Ok(Pixels::Encoded(source, hash));
        };
        let image = match self.held.take() {
            Some(image) => image,
            None => {
                let source = video_source(frame)?;
                let image = self.read_video_frame(&source, place, frames[1..].iter().map(Borrow::borrow));
                framed(self.framing, image.with_context(|| format!("cannot read {source}"))?)?
            }
        };
        let is_repeated = frames.get(1).is_some_and(|next| place_in_video(next.borrow()) == Some(place));
        self.held = is_repeated.then(|| image.clone());
        Ok(Pixels::Resized(image))
    }

    fn read_video_frame<'a>(
        &mut self,
        source: &Source,
        (hash, index): (&str, i64),
        following: impl Iterator<Item = &'a Frame>,
    ) -> Result<Rgb> {
        self.video
            .take_if(|video| video.hash != hash || index < video.position || !video.selection.holds(index));
        let video = match &mut self.video {
            Some(video) => video,
            closed => {
                let selection = selection((hash, index), following);
                let decoder =
                    Decoder::open(&checked_file(source, hash)?, selection, self.ffmpeg_size, self.threads)?;
                closed.insert(OpenVideo { hash: hash.to_owned(), decoder, selection, position: index })
            }
        };
        loop {
            let is_wanted = video.position == index;
            video.position += video.selection.step;
            let image =
                video.decoder.next_frame()?.context("it has fewer frames than at first; ingest it again")?;
            if is_wanted {
                return Ok(image);
            }
        }
    }
}

fn read_image(source: &Source, hash: &str) -> Result<Rgb> {
    let bytes = source.read().context("a frame's image is gone; put it back, or ingest the dataset again")?;
    ensure!(hash_bytes(&bytes) == hash, "cannot read {source}: {CHANGED}");
    decode(&bytes).with_context(|| format!("cannot read {source}"))
}
