//! Reads users' tables, images and videos.
//!
//! There are three floors. [`formats`] turns the bytes of any format into a table. [`meaning`] finds what its columns are
//! for, and what is left unexplained. On top, [`read_predictions`] joins predictions with labels, and [`ingest`] joins
//! labels with the images and videos that [`media`] finds and stores a dataset. [`pixels`] reads its frames back.

mod by_video;
mod dataset;
mod formats;
#[cfg(test)]
#[path = "../../../tests/fuzz.rs"]
mod fuzz;
mod join;
mod meaning;
mod media;
mod own_table;
pub mod pixels;
mod predictions;
mod settings;
mod sources;
#[cfg(test)]
mod tests;

pub use self::dataset::{DatasetSummary, LeftOutLabel, ingest, ingest_pictures, read_unsplit, video_of};
pub use self::join::ends_alike;
pub use self::meaning::keys::is_named_as_frame;
pub use self::meaning::roles::is_reserved_column;
pub use self::meaning::scores::float32::as_float32_prints;
pub use self::own_table::read_table;
pub use self::predictions::{
    LabellingDataset, PredictionInput, Predictions, in_full, inspect, read_predictions, shards,
};
pub use self::settings::lists::one_or_many;
pub use self::settings::{CountFrames, DatasetSettings, Folds, OnBadFrame, ReadingSettings, split_argument};
