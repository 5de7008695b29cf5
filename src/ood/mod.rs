//! The OOD benchmark.
