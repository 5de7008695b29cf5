//! The crate's one integration-test binary, with a module a topic.

mod gradients;
mod inference;
mod pytorch;
mod routes;
mod support;
mod training;
mod transformers;
mod weights;
