//! Where a frame's pixels are, and how its video is to be decoded.

use anyhow::{Context, Result, ensure};
use endolake_frames::Frame;
use endolake_image::{Filter, Framing};
use endolake_io::video::{self, Selection};
use endolake_io::{Location, PinnedFile};

use crate::media::Source;

pub const CHANGED: &str = "it has changed since the dataset was made; ingest it again";

/// ffmpeg's faster scaling stands in only for a bilinear resize of the whole frame.
pub fn ffmpeg_size(framing: Framing) -> Option<[usize; 2]> {
    (framing.filter == Filter::Bilinear && framing.crop.is_none()).then_some(framing.size)
}

/// The hash of a frame's video file, and its index there.
pub fn place_in_video(frame: &Frame) -> Option<(&str, i64)> {
    let (hash, index) = frame.content_hash.as_deref()?.split_once('#')?;
    Some((hash, index.parse().ok()?))
}

/// The sparsest selection with `first` and all the later frames that follow it in the same video.
pub fn selection<'a>((hash, first): (&str, i64), following: impl Iterator<Item = &'a Frame>) -> Selection {
    let (mut step, mut latest) = (0, first);
    for (_, index) in following.filter_map(place_in_video).take_while(|(other, _)| *other == hash) {
        if index < latest {
            break;
        }
        (step, latest) = (greatest_common_divisor(step, index - latest), index);
    }
    Selection { first, step: step.max(1), ..Selection::ALL }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Where a frame's pixels are, and their hash.
pub fn source(frame: &Frame) -> Result<(Source, &str)> {
    let (source, hash) = frame.source.as_deref().zip(frame.content_hash.as_deref()).with_context(|| {
        format!("`{}` has no pixels; ingest the dataset with its images or videos", frame.frame_key)
    })?;
    Ok((Source { location: Location::parse(source), member: frame.source_member.clone() }, hash))
}

pub fn video_source(frame: &Frame) -> Result<Source> {
    let member = frame.source_member.as_deref().and_then(|member| member.rsplit_once('#'));
    let member = member.map(|(member, _)| member.to_owned()).filter(|member| !member.is_empty());
    Ok(Source { member, ..source(frame)?.0 })
}

pub fn checked_file(source: &Source, hash: &str) -> Result<PinnedFile> {
    let file = PinnedFile::new(source.file()?);
    ensure!(video::hash_file(&file)? == hash, CHANGED);
    Ok(file)
}
