//! Users' files: datasets, splits, archives, downloads, video, the audit and the limits.

mod archives;
mod audit;
mod datasets;
pub mod files;
mod limits;
pub mod mangled;
mod memory;
mod real;
mod remote;
pub mod s3;
mod splits;
pub mod video;
