//! A dataset's labels with their boxes, as it stores them.

use serde::{Deserialize, Serialize};

use crate::Rectangle;

/// A row of the `findings` table.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FindingRow {
    pub frame_key: String,
    pub class: String,
    x_min: Option<f64>,
    y_min: Option<f64>,
    x_max: Option<f64>,
    y_max: Option<f64>,
    picture_width: Option<u32>,
    picture_height: Option<u32>,
    is_crowd: Option<bool>,
}

impl FindingRow {
    pub fn new(frame_key: &str, class: &str, rectangle: Option<Rectangle>, is_crowd: bool) -> Self {
        let [x_min, y_min, x_max, y_max] = rectangle.map_or([None; 4], |own| own.sides.map(Some));
        let [picture_width, picture_height] =
            rectangle.and_then(|own| own.picture).map_or([None; 2], |size| size.map(Some));
        let (frame_key, class, is_crowd) =
            (frame_key.to_owned(), class.to_owned(), rectangle.and(Some(is_crowd)));
        Self { frame_key, class, x_min, y_min, x_max, y_max, picture_width, picture_height, is_crowd }
    }

    pub fn rectangle(&self) -> Option<Rectangle> {
        let picture = self.picture_width.zip(self.picture_height).map(Into::into);
        Some(Rectangle { sides: [self.x_min?, self.y_min?, self.x_max?, self.y_max?], picture })
    }

    pub fn is_crowd(&self) -> bool {
        self.is_crowd == Some(true)
    }
}
