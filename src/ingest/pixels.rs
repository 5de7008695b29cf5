//! The pixels of a dataset's frames, from images, archives or videos.

use std::borrow::Borrow;

use anyhow::{Context, Result, ensure};
use endolake_nn::image::{Rgb, decode, resize};
use rayon::prelude::*;

use super::location::Location;
use super::media::video::{self, Decoder};
use super::media::{Holder, archive, hash_bytes};
use crate::frames::Frame;
use crate::runtime::with_many_requests;

/// Bounds the frames of a video that are held at their full size.
const FULL_SIZE_BYTES: usize = 64 << 20;
const CHANGED: &str = "it has changed since the dataset was made; ingest it again";

/// The frames in order, decoded and resized in parallel. Each must have a `content_hash`.
/// A video is read forwards: a step back starts it again, so shuffle the pixels and not the frames.
pub fn batches<F: Borrow<Frame> + Sync>(
    frames: &[F],
    width: usize,
    height: usize,
    batch_size: usize,
) -> impl Iterator<Item = Result<Vec<Rgb>>> + Send {
    let mut video = None;
    frames.chunks(batch_size.max(1)).map(move |frames| {
        let mut batch = Vec::with_capacity(frames.len());
        let (mut pending, mut held) = (Vec::new(), 0);
        for (index, frame) in frames.iter().enumerate() {
            let pixels = Pixels::of(frame.borrow(), &mut video)?;
            held += if let Pixels::Decoded(image) = &pixels { image.pixels.len() } else { 0 };
            pending.push(pixels);
            if held > FULL_SIZE_BYTES || index + 1 == frames.len() {
                let is_remote = matches!(&pending[0], Pixels::Encoded(holder, _) if holder.is_remote());
                let resized = pending.par_drain(..).map(|pixels| resize(pixels.decode()?, width, height));
                batch.append(&mut with_many_requests(is_remote, || resized.collect::<Result<_>>())?);
                held = 0;
            }
        }
        Ok(batch)
    })
}

/// The `source_member` and `content_hash` of a video's frame.
pub(super) fn in_video(video: &str, index: i64) -> String {
    format!("{video}#{index}")
}

pub fn is_in_video_file(frame: &Frame) -> bool {
    frame.content_hash.as_ref().is_some_and(|hash| hash.contains('#'))
}

enum Pixels<'a> {
    Decoded(Rgb),
    Encoded(Holder, &'a str),
}

struct OpenVideo {
    hash: String,
    decoder: Decoder,
}

impl<'a> Pixels<'a> {
    fn of(frame: &'a Frame, video: &mut Option<OpenVideo>) -> Result<Self> {
        let (source, hash) =
            frame.source.as_deref().zip(frame.content_hash.as_deref()).with_context(|| {
                format!("`{}` has no pixels; ingest the dataset with its images or videos", frame.frame_key)
            })?;
        let mut holder = Holder { source: Location::parse(source), member: frame.source_member.clone() };
        let Some((hash, index)) = hash.split_once('#') else {
            // Unpacked here, so that the pool's threads do not all wait for it.
            holder.member.as_ref().map(|_| archive::open(&holder.source)).transpose()?;
            return Ok(Self::Encoded(holder, hash));
        };
        let member = frame.source_member.as_deref().and_then(|member| member.rsplit_once('#'));
        holder.member = member.map(|(member, _)| member.to_owned()).filter(|member| !member.is_empty());
        let image = read_video_frame(&holder, hash, index.parse()?, video);
        Ok(Self::Decoded(image.with_context(|| format!("cannot read {holder}"))?))
    }

    fn decode(self) -> Result<Rgb> {
        let (holder, hash) = match self {
            Self::Decoded(image) => return Ok(image),
            Self::Encoded(holder, hash) => (holder, hash),
        };
        let bytes =
            holder.read().context("a frame's image is gone; put it back, or ingest the dataset again")?;
        ensure!(hash_bytes(&bytes) == hash, "cannot read {holder}: {CHANGED}");
        decode(&bytes).with_context(|| format!("cannot read {holder}"))
    }
}

fn read_video_frame(holder: &Holder, hash: &str, index: i64, open: &mut Option<OpenVideo>) -> Result<Rgb> {
    open.take_if(|video| video.hash != hash || video.decoder.position > index);
    let video = match open {
        Some(video) => video,
        None => {
            let path = holder.file()?;
            ensure!(video::hash_file(&path)? == hash, CHANGED);
            open.insert(OpenVideo { hash: hash.to_owned(), decoder: Decoder::open(&path)? })
        }
    };
    loop {
        let image =
            video.decoder.next_frame()?.context("it has fewer frames than at first; ingest it again")?;
        if video.decoder.position > index {
            return Ok(image);
        }
    }
}
