//! Paired differences and gates.
