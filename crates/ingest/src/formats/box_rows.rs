//! A table with a box on each row, put together as numbers, since a detector may give millions.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Float64Array};
use endolake_frames::DictionaryBuilder;
use endolake_io::limits;

use super::marks::SIDE_HEADERS;
use super::table::Table;

#[derive(Default)]
pub struct BoxRows {
    images: DictionaryBuilder<String>,
    classes: DictionaryBuilder<String>,
    sides: [Vec<f64>; 4],
    confidences: Vec<f64>,
}

impl BoxRows {
    /// NaN is an empty cell.
    pub fn push(&mut self, image: &str, class: &str, sides: [f64; 4], confidence: f64) -> Result<()> {
        self.images.push(Some(image));
        self.classes.push(Some(class));
        self.sides.iter_mut().zip(sides).for_each(|(column, side)| column.push(side));
        self.confidences.push(confidence);
        limits::check_shape(self.confidences.len(), 7)
    }

    /// `headers` are those of the image and of the class.
    pub fn finish(self, headers: [&str; 2], has_confidences: bool) -> Table {
        let names =
            [self.images, self.classes].map(|names| Arc::new(names.finish().array().clone()) as ArrayRef);
        let numbers = self.sides.into_iter().chain(has_confidences.then_some(self.confidences));
        let numbers = numbers.map(|column| Arc::new(Float64Array::from(column)) as ArrayRef);
        let headers = headers.into_iter().chain(SIDE_HEADERS).chain(has_confidences.then_some("score"));
        Table::new(
            headers.map(str::to_owned).collect(),
            names.into_iter().chain(numbers).collect(),
            Vec::new(),
        )
    }
}
