//! Reading and writing the world outside: files, buckets, downloads, archives and videos, and the log.

pub mod archive;
pub mod cache;
pub mod download;
pub mod encoding;
mod error;
pub mod file_types;
#[cfg(test)]
#[path = "../../../tests/fuzz.rs"]
mod fuzz;
pub mod hash;
pub mod limits;
mod location;
pub mod log;
pub mod memory;
mod panics;
mod pinned;
pub mod private;
pub mod progress;
pub mod runtime;
pub mod s3;
pub mod shutdown;
mod temporary;
pub mod text;
pub mod video;

pub use self::error::describe_error;
pub use self::location::{Entry, Location, ObjectReader, Opened, Stamp};
pub use self::panics::catch_panic;
pub use self::pinned::{CHANGED, PinnedFile};
pub use self::temporary::TempFolder;

/// The path in an environment variable. An empty variable is an unset one.
pub fn path_variable(name: &str) -> Option<std::path::PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}
