//! Detectors and metrics against values worked by hand, and against pytorch-ood.

mod edge_cases;
mod fitting;
mod metrics;
mod oracle;
mod support;
mod worked;
