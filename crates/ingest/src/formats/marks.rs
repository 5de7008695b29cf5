//! What annotation tools mark on videos and images, as a plain table.

use anyhow::{Result, ensure};
use endolake_frames::Rectangle;
use serde_json::Value;

use super::rows::Rows;
use super::shapes::tracked_to;

pub const SIDE_HEADERS: [&str; 4] = ["x_min", "y_min", "x_max", "y_max"];
const SIZE_HEADERS: [&str; 2] = ["image_width", "image_height"];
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
    /// Its box on some of the frames, in their order. Empty for a mark with no shape.
    pub keyframes: &'a [(i64, Rectangle)],
}

impl Rows {
    /// With a `step` above 1, only every such frame was seen, and each of those gets a row. So does each frame of a box.
    pub fn push_mark(&mut self, mark: Mark, step: i64) -> Result<()> {
        let Mark { video, frames: [first, last], label, track, keyframes } = mark;
        let mut push = |from: i64, to: i64| {
            let place: &[_] = if step == 1 {
                &[("start_frame", from), ("end_frame", to)]
            } else {
                &[("frame_number", from)]
            };
            let place = place.iter().map(|(name, frame)| (*name, Value::from(*frame)));
            let cells = video.map(|video| ("video_id", video.into())).into_iter().chain(place);
            let cells = cells.chain([("label", label.into())]).chain(track.map(|id| ("track_id", id.into())));
            self.push_cells(cells.chain(box_cells(tracked_to(from, keyframes))))
        };
        if step == 1 && keyframes.is_empty() {
            return push(first, last);
        }
        ensure!(
            (last - first) / step < MOST_SEEN_FRAMES,
            "it spans over {MOST_SEEN_FRAMES} steps, which is the limit"
        );
        (first..=last).step_by(step as usize).try_for_each(|frame| push(frame, frame))
    }

    pub fn push_image(&mut self, path: &str, label: &str, rectangle: Option<Rectangle>) -> Result<()> {
        self.push_cells(
            [("path", path.into()), ("label", label.into())].into_iter().chain(box_cells(rectangle)),
        )
    }

    fn push_cells(&mut self, cells: impl Iterator<Item = (&'static str, Value)>) -> Result<()> {
        self.push(cells.map(|(name, value)| (name.to_owned(), value)))
    }
}

fn box_cells(rectangle: Option<Rectangle>) -> impl Iterator<Item = (&'static str, Value)> {
    rectangle.into_iter().flat_map(|Rectangle { sides, picture }| {
        let size = SIZE_HEADERS.into_iter().zip(picture.into_iter().flatten().map(Value::from));
        SIDE_HEADERS.into_iter().zip(sides.map(Value::from)).chain(size)
    })
}
