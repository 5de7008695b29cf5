//! What a Rust program can call. No type of another crate shows here but `serde_json::Value`, so they stay free to change.

mod evaluation;
mod frames;
mod lake;
mod metrics;

use std::error::Error;
use std::path::Path;

use endolake_io::{Location, describe_error, runtime};
use endolake_metrics::Selection;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use self::evaluation::Evaluation;
pub use self::frames::Frame;
pub use self::lake::Lake;
pub use self::metrics::Metrics;
use crate::ood::{DetectorChoice, exported};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Benchmarks detectors on a Parquet file of any model's features, and returns what `endolake ood` prints as JSON.
///
/// `head` is safetensors with the last layer, which ViM needs. `settings` has the keys `detectors` and `set`, as in
/// `json!({"detectors": ["vim", "knn"], "set": {"vim.d": 64}})`.
pub fn ood(features: impl AsRef<Path>, head: Option<&Path>, settings: Value) -> Result<Value> {
    let (features, head) = (location(features.as_ref()), head.map(location));
    call(|| Ok(json!(exported::benchmark(&features, head.as_ref(), &parse::<DetectorChoice>(settings)?)?)))
}

/// Works inside an async runtime too, and gives errors the command's wording.
fn call<T: Send>(work: impl FnOnce() -> anyhow::Result<T> + Send) -> Result<T> {
    runtime::on_own_thread(work).map_err(|error| describe_error(&error).into())
}

fn location(file: &Path) -> Location {
    file.to_str().map_or_else(|| Location::Local(file.to_owned()), Location::parse)
}

fn parse<T: DeserializeOwned>(settings: Value) -> anyhow::Result<T> {
    Ok(serde_path_to_error::deserialize(settings)?)
}

fn take_keys(settings: &mut Map<String, Value>, keys: &[&str]) -> Value {
    keys.iter().filter_map(|key| settings.shift_remove_entry(*key)).collect::<Map<_, _>>().into()
}

fn take_selection(settings: &mut Map<String, Value>) -> anyhow::Result<Selection> {
    let mut selection: Selection = parse(take_keys(settings, &Selection::KEYS))?;
    selection.read_lists(&Location::parse("")).map(|()| selection)
}
