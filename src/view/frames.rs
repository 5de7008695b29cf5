//! Frames as JPEG files, quickly enough to scrub: a video file is decoded a block at a time, and blocks are kept.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use endolake_image::Rgb;
use endolake_ingest::pixels::is_in_video_file;
use endolake_lake::{Artifact, Lake};

use crate::pictures::{FrameSeeker, Pictures, jpeg};

const BLOCK_FRAMES: usize = 128;
const BLOCKS_KEPT: usize = 24;
const LONGEST_SIDE: usize = 1024;
const JPEG_QUALITY: u8 = 92;

/// Holds the video that was last looked at.
#[derive(Default)]
pub struct FrameCache(Mutex<Option<OpenVideo>>);

struct OpenVideo {
    evaluation: String,
    seeker: FrameSeeker,
    /// By their first row, the newest last.
    blocks: VecDeque<(usize, Vec<Vec<u8>>)>,
}

impl FrameCache {
    pub fn of_video(&self, lake: &Lake, evaluation: &Artifact, video: &str, number: i64) -> Result<Vec<u8>> {
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        open.take_if(|open| open.evaluation != evaluation.id || open.seeker.video_id() != video);
        let OpenVideo { seeker, blocks, .. } = match &mut *open {
            Some(open) => open,
            none => {
                let seeker =
                    Pictures::of(lake, evaluation)?.seeker(video)?.context("that video has no pictures")?;
                none.insert(OpenVideo { evaluation: evaluation.id.clone(), seeker, blocks: VecDeque::new() })
            }
        };
        let row = seeker.row(number).context("that frame has no picture")?;
        if !is_in_video_file(&seeker.frames[row]) {
            return Ok(seeker.read(&[row], encode)?.concat());
        }
        let first = row - row % BLOCK_FRAMES;
        let block =
            match blocks.iter().position(|(start, _)| *start == first).and_then(|at| blocks.remove(at)) {
                Some((_, block)) => block,
                None => seeker
                    .read(&Vec::from_iter(first..seeker.frames.len().min(first + BLOCK_FRAMES)), encode)?,
            };
        let frame = block[row - first].clone();
        blocks.push_back((first, block));
        blocks.drain(..blocks.len().saturating_sub(BLOCKS_KEPT));
        Ok(frame)
    }

    pub fn still(lake: &Lake, evaluation: &Artifact, key: &str) -> Result<Vec<u8>> {
        let seeker = Pictures::of(lake, evaluation)?.stills(&HashSet::from([key]))?;
        seeker.frames.first().context("that still has no picture")?;
        Ok(seeker.read(&[0], encode)?.concat())
    }
}

fn encode(image: Rgb) -> Result<Vec<u8>> {
    jpeg(image, LONGEST_SIDE, JPEG_QUALITY)
}
