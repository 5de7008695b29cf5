//! Reads users' tables, images and videos.
//!
//! [`table`] turns a file of any format into columns, [`roles`] finds what each column is for, and [`rows`] holds
//! what they say about frames. From there, [`read_predictions`] gives an evaluation its input, and [`ingest`] joins
//! them with the images and videos that [`media`] finds and stores a dataset. [`pixels`] reads its frames back.

mod class_names;
mod coded;
mod dataset;
mod download;
mod join;
mod keys;
mod limits;
mod location;
pub mod media;
mod one_hot;
pub mod pixels;
mod predictions;
mod roles;
mod rows;
mod settings;
mod shield;
mod table;
#[cfg(test)]
mod tests;

pub use self::dataset::{DatasetSummary, ingest, read_unsplit, video_of};
pub use self::download::{download, is_not_found};
pub use self::location::{Location, has_extension};
pub use self::predictions::{PredictionInput, read_predictions};
pub use self::rows::split_name;
pub use self::settings::{DatasetSettings, ReadingSettings, split_argument};
pub use self::shield::shielded;
