//! Any model's predictions, with their labels, from files: whole, or a shard of a few videos at a time.

mod blank_labels;
mod by_position;
mod detections;
mod doubts;
mod input;
mod intervals;
mod reader;
mod repeats;
pub mod shards;
mod tables;
mod unscored;
mod video_tables;
mod whole;

pub use self::input::{LabellingDataset, PredictionInput, in_full};
pub use self::whole::{Predictions, inspect, read_predictions};
