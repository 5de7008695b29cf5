//! How a metric's values are read: their unit, and which way is better.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Better {
    Higher,
    Lower,
    /// The metric describes the data, not the model.
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Count,
    /// Around 0 to 1.
    Share,
    Rate,
}
