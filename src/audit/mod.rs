//! Leakage between splits.
