//! The crate's one integration-test binary, with a module a topic.

mod routes;
mod support;
mod training;
