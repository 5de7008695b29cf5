//! Training objectives and the step that applies them.
