//! The crate's one integration-test binary, with a module a topic.

mod class_maps;
mod fine_tuning;
mod gradients;
mod inference;
mod pytorch;
mod routes;
mod support;
mod training;
mod transformers;
mod weights;
