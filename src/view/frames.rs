//! Frames as JPEG files, quickly enough to scrub: a video file is decoded a block at a time, and blocks are kept.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use endolake_frames::Frame;
use endolake_image::{Rgb, encode_jpeg};
use endolake_ingest::pixels::is_in_video_file;
use endolake_lake::{Artifact, Lake};

use crate::pictures::{Drawing, FrameSeeker, Overlay, Pictures};

const BLOCK_FRAMES: usize = 128;
const BLOCKS_KEPT: usize = 24;
const LONGEST_SIDE: usize = 1024;
const JPEG_QUALITY: u8 = 92;

/// Holds the video that was last looked at.
#[derive(Default)]
pub struct FrameCache(Mutex<Option<OpenVideo>>);

/// Whose pictures are shown, and what is drawn on them.
pub struct Shown {
    pub pictures_of: Artifact,
    /// In a comparison, the pictures may be the baseline's.
    pub boxes_of: Artifact,
    pub drawing: Drawing,
}

struct OpenVideo {
    /// The ids of a [`Shown`], and its drawing.
    shown: (String, String, Drawing),
    seeker: FrameSeeker,
    overlay: Overlay,
    /// By their first row, the newest last.
    blocks: VecDeque<(usize, Vec<Vec<u8>>)>,
}

impl FrameCache {
    pub fn of_video(&self, lake: &Lake, shown: &Shown, video: &str, number: i64) -> Result<Vec<u8>> {
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let identity = (shown.pictures_of.id.clone(), shown.boxes_of.id.clone(), shown.drawing);
        open.take_if(|open| open.shown != identity || open.seeker.video_id() != video);
        let OpenVideo { seeker, overlay, blocks, .. } = match &mut *open {
            Some(open) => open,
            none => {
                let seeker = Pictures::of(lake, &shown.pictures_of)?
                    .seeker(video)?
                    .context("that video has no pictures")?;
                none.insert(OpenVideo {
                    shown: identity,
                    overlay: shown.overlay(lake, &seeker)?,
                    seeker,
                    blocks: VecDeque::new(),
                })
            }
        };
        let row = seeker.row(number).context("that frame has no picture")?;
        // Heat maps of a whole block would keep the first frame waiting.
        if !is_in_video_file(&seeker.frames[row]) || shown.drawing == Drawing::HeatMaps {
            return Ok(seeker.read(&[row], encode(overlay))?.concat());
        }
        let first = row - row % BLOCK_FRAMES;
        let block =
            match blocks.iter().position(|(start, _)| *start == first).and_then(|at| blocks.remove(at)) {
                Some((_, block)) => block,
                None => seeker.read(
                    &Vec::from_iter(first..seeker.frames.len().min(first + BLOCK_FRAMES)),
                    encode(overlay),
                )?,
            };
        let frame = block[row - first].clone();
        blocks.push_back((first, block));
        blocks.drain(..blocks.len().saturating_sub(BLOCKS_KEPT));
        Ok(frame)
    }

    pub fn still(lake: &Lake, shown: &Shown, key: &str) -> Result<Vec<u8>> {
        let seeker = Pictures::of(lake, &shown.pictures_of)?.stills(&HashSet::from([key]))?;
        seeker.frames.first().context("that still has no picture")?;
        Ok(seeker.read(&[0], encode(&shown.overlay(lake, &seeker)?))?.concat())
    }
}

impl Shown {
    fn overlay(&self, lake: &Lake, seeker: &FrameSeeker) -> Result<Overlay> {
        let mut overlay = Overlay::new(lake, &self.boxes_of, self.drawing)?;
        overlay.load(lake, seeker.frames.iter().map(|frame| frame.frame_key.as_str()))?;
        Ok(overlay)
    }
}

fn encode(overlay: &Overlay) -> impl Fn(&Frame, Rgb) -> Result<Vec<u8>> {
    |frame, image| encode_jpeg(&overlay.draw(frame, image, LONGEST_SIDE)?, JPEG_QUALITY)
}
