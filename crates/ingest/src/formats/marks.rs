//! What annotation tools mark on videos and images, as a plain table.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::rows::Rows;

/// A damaged frame number must not fill the memory with rows.
const MOST_SEEN_FRAMES: i64 = 1_000_000;

/// A class on some frames of a video.
pub struct Mark<'a> {
    /// `None` where only the file's name tells it.
    pub video: Option<&'a str>,
    /// Both ends are included.
    pub frames: [i64; 2],
    pub label: &'a str,
    /// Tells apart the objects that were followed from frame to frame.
    pub track: Option<usize>,
}

impl Rows {
    /// With a `step` above 1, only every such frame was seen, and each of those gets a row.
    pub fn push_mark(
        &mut self,
        Mark { video, frames: [first, last], label, track }: Mark,
        step: i64,
    ) -> Result<()> {
        let mut push = |place: &[(&str, i64)]| {
            let place = place.iter().map(|(name, frame)| (*name, Value::from(*frame)));
            let cells = video.map(|video| ("video_id", video.into())).into_iter().chain(place);
            let cells = cells.chain([("label", label.into())]).chain(track.map(|id| ("track_id", id.into())));
            self.push(cells.map(|(name, value)| (name.to_owned(), value)))
        };
        ensure!(
            step == 1 || (last - first) / step < MOST_SEEN_FRAMES,
            "it spans over {MOST_SEEN_FRAMES} steps, which is the limit"
        );
        match step {
            1 => push(&[("start_frame", first), ("end_frame", last)]),
            _ => (first..=last).step_by(step as usize).try_for_each(|frame| push(&[("frame_number", frame)])),
        }
    }

    pub fn push_image(&mut self, path: &str, label: &str) -> Result<()> {
        self.push([("path".to_owned(), path.into()), ("label".to_owned(), label.into())])
    }
}
