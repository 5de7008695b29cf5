//! What stored features say of frames that look alike: each frame's cluster and the labels of its neighbours, and the
//! training frames that are most similar to one.

mod describe;
mod rows;
mod similar;
mod table;

pub use self::describe::{CLUSTERS, DescribeBlock, DrawSample, Subject};
pub use self::similar::{SimilarFrame, TrainingFrames};
pub use self::table::similar_frames;
