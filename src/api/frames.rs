//! A dataset's pixels, for a model of the caller's own.

use serde_json::Value;

use super::{Lake, Result, call, parse};
use crate::frames::Selection;

/// A frame of a dataset, with what a row of predictions needs to name it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// `None` for a still.
    pub video_id: Option<String>,
    /// `None` for a still.
    pub frame_number: Option<i64>,
    /// As the dataset's table or folder names the image.
    pub path: Option<String>,
    /// Empty when the frame has no label.
    pub labels: Vec<String>,
    pub width: usize,
    pub height: usize,
    /// Rows from the top, with a byte each of red, green and blue for a pixel.
    pub pixels: Vec<u8>,
}

impl Lake {
    /// Gives `visit` a dataset's frames in order, in batches of one size, until it fails.
    /// `settings` has the keys `split`, `size`, `batch_size`, `stress` and `seed`, as `endolake frames` has the flags.
    pub fn frames(
        &self,
        dataset: &str,
        settings: Value,
        mut visit: impl FnMut(Vec<Frame>) -> Result<()> + Send,
    ) -> Result<()> {
        call(|| {
            Selection::new(&self.store, dataset, &parse(settings)?)?.for_each_batch(|frames, images| {
                let batch = frames.iter().zip(images).map(|(frame, image)| Frame {
                    video_id: frame.video_id.clone(),
                    frame_number: frame.frame_number,
                    path: frame.path.clone(),
                    labels: frame.labels.clone(),
                    width: image.width,
                    height: image.height,
                    pixels: image.pixels,
                });
                visit(batch.collect()).map_err(anyhow::Error::from_boxed)
            })
        })
    }
}
