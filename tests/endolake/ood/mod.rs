//! Tests of ood.
