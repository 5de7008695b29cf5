//! What a Rust program can call. No type of another crate shows here but `serde_json::Value`, so they stay free to change.

mod evaluation;
mod lake;

use std::error::Error;
use std::path::Path;

use endolake_io::{Location, describe_error, runtime};

pub use self::evaluation::{Evaluation, Metrics};
pub use self::lake::Lake;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Works inside an async runtime too, and gives errors the command's wording.
fn call<T: Send>(work: impl FnOnce() -> anyhow::Result<T> + Send) -> Result<T> {
    runtime::on_own_thread(work).map_err(|error| describe_error(&error).into())
}

fn location(file: &Path) -> Location {
    file.to_str().map_or_else(|| Location::Local(file.to_owned()), Location::parse)
}
