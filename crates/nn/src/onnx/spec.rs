//! What a graph takes, and which of its values are the features.

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct OnnxSpec {
    pub input: String,
    pub channels_last: bool,
    /// Where the graph fixes it.
    pub batch: Option<usize>,
    /// The width and height, where the graph fixes them.
    pub size: Option<[usize; 2]>,
    /// The name of the value that is stored.
    pub features: String,
    pub feature_width: usize,
}

impl OnnxSpec {
    pub fn input_shape(&self, images: usize, [width, height]: [usize; 2]) -> [usize; 4] {
        if self.channels_last { [images, height, width, 3] } else { [images, 3, height, width] }
    }
}
