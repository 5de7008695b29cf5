//! A detector's boxes. It writes nothing for a frame with no detection, so the labels say which frames there are.

mod column;
mod frames;
mod recognition;
mod rows;
mod seen;

pub use self::column::boxes_of_frames;
pub use self::frames::read;
pub use self::recognition::prepare;
