//! Gives boxes in pixels the size of their pictures, where they have to be compared with boxes in shares.

use std::collections::HashMap;

use anyhow::Result;
use endolake_frames::{BoxesBuilder, FrameBox, Scored};
use serde::{Deserialize, Serialize};

use crate::parts::{Change, Contents, Edits};

/// Widths and heights, by the name of a video and by the key of a still.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PictureSizes {
    pub of_videos: HashMap<String, [u32; 2]>,
    pub of_stills: HashMap<String, [u32; 2]>,
}

impl PictureSizes {
    fn of(&self, scored: &Scored, row: usize) -> Option<[u32; 2]> {
        match scored.video.get(row) {
            Some(video) => self.of_videos.get(video).copied(),
            None => self.of_stills.get(&scored.frame_key(row)).copied(),
        }
    }
}

impl Change for PictureSizes {
    const NAME: &str = "Giving the boxes the size of their pictures";
    type Output = ();

    fn apply(&self, (mut scored, missing): Contents) -> Result<(Contents, ())> {
        if let Some(boxes) = scored.boxes.take() {
            let mut sized = BoxesBuilder::with_capacity(boxes.in_rows(0..scored.len()).len());
            for row in 0..scored.len() {
                let size = self.of(&scored, row);
                boxes.of(row).for_each(|own| {
                    sized.push_from(&boxes, FrameBox { rectangle: own.rectangle.or_on(size), ..own })
                });
                sized.end_frame();
            }
            scored.boxes = Some(sized.finish_like(&boxes));
        }
        Ok(((scored, missing), ()))
    }

    fn edits(&self) -> Edits {
        Edits::LabelsAndAttributes
    }
}
