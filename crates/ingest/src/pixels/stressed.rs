//! A frame's picture under a stress.

use anyhow::Result;
use endolake_frames::Frame;
use endolake_image::{Rgb, Stress};
use endolake_io::hash::{sha256, short_hash};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::dataset::video_of;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeededStress {
    pub stress: Stress,
    pub seed: u64,
}

impl SeededStress {
    /// All the frames of a video get the same draws, so that a smear or a bubble does not jump between neighbours.
    pub fn apply(self, frame: &Frame, image: &Rgb) -> Result<Rgb> {
        self.stress.apply(image, self.seed_of(frame))
    }

    /// A hash of all that it does to these frames.
    pub fn identity(self, frames: &[Frame]) -> String {
        let seeds = frames.iter().map(|frame| self.seed_of(frame)).dedup_with_count();
        sha256(format!("{} {} {:?}", Stress::LOGIC, self.stress, seeds.format(" ")))
    }

    fn seed_of(self, frame: &Frame) -> u64 {
        short_hash(format!("{} {}", self.seed, video_of(frame).unwrap_or(&frame.frame_key)))
    }
}
