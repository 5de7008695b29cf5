//! Reads users' tables, images and videos.
//!
//! [`table`] turns a file of any format into columns, [`roles`] finds what each column is for, and [`frame_table`] holds
//! what they say about frames. From there, [`read_predictions`] gives an evaluation its input, and [`ingest`] joins
//! them with the images and videos that [`media`] finds and stores a dataset. [`pixels`] reads its frames back.

mod class_names;
mod dataset;
mod folder_doubt;
mod frame_table;
#[cfg(test)]
#[path = "../../../tests/fuzz.rs"]
mod fuzz;
mod join;
mod keys;
mod label_cells;
mod media;
mod one_hot;
mod own_table;
pub mod pixels;
mod predictions;
mod roles;
mod settings;
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod times;

pub use self::dataset::{DatasetSummary, LeftOutLabel, ingest, ingest_pictures, read_unsplit, video_of};

pub use self::join::ends_alike;
pub use self::own_table::read_table;
pub use self::predictions::{PredictionInput, as_float32_prints, read_predictions};
pub use self::roles::is_reserved_column;
pub use self::settings::lists::one_or_many;
pub use self::settings::{CountFrames, DatasetSettings, OnBadFrame, ReadingSettings, split_argument};
